// Folds a run's events into the steps that its timeline shows. It touches no element.
/** @import { Closed, Finished, Interrupted, Opened } from "../../api.ts" */
/** @import { Outcome, Received, Reply, RunEvent, Started } from "../../api.ts" */
import { count, markText, partsText, words } from "../lib/format.js";
import { textOf } from "../lib/json.js";
import { refusalOf, verdictOf } from "../waits/verdict.js";

/**
 * @typedef {object} Note
 * @property {"note"} kind
 * @property {"plain" | "good" | "warn" | "bad"} tone
 * @property {string} text
 * @property {string} [detail]
 * @property {string} [due] the time of the next try, until that has begun
 * @property {{wait: Opened, json: string}} [edit]
 */
/** @typedef {{id: string, agent: string, ms?: number}} ChildRun */
/**
 * @typedef {object} Call
 * @property {"call"} kind
 * @property {string} tool
 * @property {string} input its arguments, as written
 * @property {string} state pending, running, waiting, completed, failed or denied
 * @property {Note[]} notes
 * @property {ChildRun[]} children more than one if a limit stopped the first, and another went on with its work
 * @property {number} version grows with each change
 * @property {string} [id]
 * @property {string} [progress]
 * @property {Finished} [result]
 * @property {boolean} [refusedAtWait] which then says why
 */
/** @typedef {{kind: "reply", event: Reply, turn: number, seq: number, rejected?: boolean}} Turn */
/**
 * @typedef {Note | Call | Turn
 *   | {kind: "start", event: Started}
 *   | {kind: "message", event: Received}
 *   | {kind: "cut", event: Interrupted}
 *   | {kind: "summary", dropped: number, text: string}
 *   | {kind: "end", event: Outcome, said: boolean}} Step
 */

/** @param {Note["tone"]} tone @param {string} text @param {string} [detail] @returns {Note} */
const note = (tone, text, detail) => ({ kind: "note", tone, text, detail });

/** @param {string} tool @param {string} input @returns {Call} */
const newCall = (tool, input) => ({ kind: "call", tool, input, state: "pending", notes: [], children: [], version: 0 });

/** @param {RunEvent} e @returns {Step | undefined} the step of an event that bears on no other */
function stepOf(e) {
  switch (e.type) {
    case "run.resumed":
      return note("plain", e.requested ? "Resumed" : "Taken over from a process that died");
    case "run.moved":
      return note("plain", "It goes on with other settings", JSON.stringify({ station: e.station, ...e.flags }));
    case "run.marked":
      return note("plain", e.marks.map(markText).join(". "));
    case "pack.changed":
      return note("plain", "The pack has changed since the run last went on");
    case "model.failed":
      return note("warn", e.program ? "It failed" : `${e.model} failed`, e.message);
    case "model.conceded":
      return note(
        "plain",
        `Asked ${e.model} again`,
        e.concessions.map((c) => c.loss ?? c.change ?? `without ${c.what}`).join("\n"),
      );
    case "model.interrupted":
      return e.text ? { kind: "cut", event: e } : note("warn", `A call of ${e.model} came to nothing`, words(e.cause));
    case "model.switched":
      return note("warn", `Fell back from ${e.from} to ${e.to}`);
    case "model.summarised":
      if (e.account) {
        return note("plain", `${e.model} gave ${e.error ? "no" : "an"} account of where the run stands`,
          e.error ?? e.text,
        );
      }
      return e.error ? note("warn", `${e.model} wrote no summary, so a list stands in`, e.error) : undefined;
    case "answer.rejected":
      return note("warn", e.empty ? "The reply arrived empty" : "The answer missed its contract", e.problem);
    case "aside.closed":
      return e.problem ? note("warn", "The message got no answer yet", e.problem) : undefined;
    case "context.compacted":
      if (e.dropped) return { kind: "summary", dropped: e.dropped, text: e.summary ?? "" };
      if (e.hide_tools) return note("plain", "Put a search in place of the tools, to save context");
      return note("plain", "Truncated tool results, to save context",
        e.cleared ? count(e.cleared, "message") : undefined,
      );
    default:
      return undefined;
  }
}

/** @param {Opened} wait @param {Closed} closed @returns {Note} */
function verdictNote(wait, closed) {
  const { tone, text } = verdictOf(wait, closed);
  const detail = [closed.content && textOf(closed.content), closed.note].filter(Boolean).join(" · ");
  return { ...note(tone, text, detail), edit: closed.arguments ? { wait, json: closed.arguments } : undefined };
}

/** @param {Reply} reply */
const speaks = (reply) =>
  reply.parts?.some((part) => part.type === "media" || (part.type === "text" && part.text?.trim()));

/** @param {Opened} wait */
const asksAPerson = (wait) => wait.kind === "approval" || wait.kind === "input";

export class Story {
  /** @type {Step[]} */
  steps = [];
  /** @type {Step[]} those of the steps that a conversation shows */
  said = [];
  /** @type {Turn[]} */
  turns = [];
  /** @type {Started | undefined} */
  started;
  /** @type {Outcome | undefined} how it has ended, unless it has been resumed since */
  ended;
  /** How many messages it has been sent since it started. */
  messages = 0;
  /** @type {Set<string>} why calls were not made, in a few words each */
  refusals = new Set();
  /** Whether it has had a child run, a script's included. */
  hasChildren = false;
  /** Time spent on models, tools and children, with overlaps counted once. */
  activeMs = 0;

  /** @type {Call[]} those of the latest reply */
  #round = [];
  /** @type {{turn: number, round: Call[]} | undefined} the calls that wait while a message is answered */
  #held;
  /** @type {Map<string, {opened: Opened, call?: Call, retry?: Note}>} */
  #waits = new Map();
  #busyUntil = 0;
  #heardAt = 0; // the seq of the latest event that gave the model something to reply to

  /** Whether the run has ended in a way that cannot be resumed. */
  get over() {
    if (!this.ended || this.ended.status === "retry_required") return false;
    return this.ended.status !== "limit_reached" || this.started?.ancestry?.runs !== undefined;
  }

  /** The seq after which a turn was due that has no reply, if there is one. */
  get turnDueAt() {
    const unanswered = this.#heardAt > (this.turns.at(-1)?.seq ?? Infinity);
    return unanswered && this.#round.every((call) => call.result) ? this.#heardAt : undefined;
  }

  /** The call that is being made, if there is one. */
  get calling() {
    return this.#round.find((call) => call.state === "running");
  }

  /** @param {RunEvent} e */
  add(e) {
    if ("duration_ms" in e && e.duration_ms) this.#spend(Date.parse(e.time), e.duration_ms);
    if (["tool.finished", "answer.rejected", "message.received"].includes(e.type)) this.#heardAt = e.seq;
    const step = stepOf(e);
    if (step) this.#push(step, step.kind === "cut");
    this.#fold(e);
  }

  /** @param {RunEvent} e */
  #fold(e) {
    switch (e.type) {
      case "run.started":
        this.started = e;
        this.#push({ kind: "start", event: e }, true);
        break;
      case "run.resumed":
        this.ended = undefined;
        break;
      case "message.received":
        this.messages++;
        this.#push({ kind: "message", event: e }, true);
        break;
      case "aside.opened":
        this.#held = { turn: this.turns.length, round: this.#round };
        break;
      case "aside.closed":
        this.#round = this.#held?.round ?? this.#round;
        this.#held = undefined;
        break;
      case "model.replied":
        this.#replied(e);
        break;
      case "answer.rejected":
        Object.assign(this.turns.at(-1) ?? {}, { rejected: true });
        break;
      case "model.lent":
        this.call(e.call).notes.push(
          note("plain", `The server borrowed ${e.model}`, `${e.prompt} ⇒ ${partsText(e.parts)}`),
        );
        break;
      case "tool.started":
        Object.assign(this.call(e.call), { tool: e.tool, input: e.arguments, state: "running" });
        break;
      case "tool.edited":
        this.call(e.call).input = e.arguments;
        break;
      case "tool.interrupted":
        this.call(e.call).notes.push(note("warn", "Cut off", e.message));
        break;
      case "tool.finished":
        this.#finished(e);
        break;
      case "wait.opened":
        this.#opened(e);
        break;
      case "wait.closed":
        this.#closed(e);
        break;
      case "run.ended":
        this.#end(e);
        break;
      default:
    }
  }

  /** Returns a call that is about to change. @param {string} id "TURN.N": the Nth call of a reply */
  call(id) {
    const [turn = 0, n = 0] = id.split(".").map(Number);
    const round = this.#held && turn <= this.#held.turn ? this.#held.round : this.#round;
    let call = round[n - 1];
    if (!call || (call.id ?? id) !== id) {
      call = newCall("", "");
      round[n - 1] = call;
      this.steps.push(call);
    }
    call.id = id;
    call.version++;
    return call;
  }

  /** @param {Step} step @param {boolean | undefined} said */
  #push(step, said) {
    this.steps.push(step);
    if (said) this.said.push(step);
  }

  /** @param {number} until @param {number} ms */
  #spend(until, ms) {
    this.activeMs += Math.max(0, Math.min(ms, until + 1 - this.#busyUntil));
    this.#busyUntil = until;
  }

  /** @param {Reply & {seq: number}} event */
  #replied(event) {
    /** @type {Turn} */
    const turn = { kind: "reply", event, turn: this.turns.length + 1, seq: event.seq };
    const calls = (event.parts ?? []).filter((part) => part.type === "call");
    this.#round = calls.map((part) => newCall(part.name ?? "", part.arguments ?? part.text ?? ""));
    this.turns.push(turn);
    if (!event.program || speaks(event)) this.#push(turn, speaks(event)); // a program's calls say it all
    for (const warning of event.warnings ?? []) this.steps.push(note("warn", warning));
    for (const call of this.#round) this.steps.push(call);
  }

  /** @param {Finished} result */
  #finished(result) {
    const call = this.call(result.call);
    call.tool = result.tool;
    call.result = result;
    call.state = result.is_error ? "failed" : "completed";
    if (result.outcome !== "denied") return;
    call.state = "denied";
    if (!call.refusedAtWait) this.refusals.add(`${call.tool} refused`);
  }

  /** @param {Opened} opened */
  #opened(opened) {
    const call = opened.call ? this.call(opened.call) : undefined;
    const notes = call?.notes ?? this.steps;
    if (opened.child) {
      this.#waits.set(opened.id, { opened, call: this.#handOver(call, opened.child, opened.agent ?? "") });
      return;
    }
    /** @type {Note | undefined} */
    const retry = opened.kind === "retry" ? { ...note("plain", "Tried again"), due: opened.deadline } : undefined;
    this.#waits.set(opened.id, { opened, call, retry });
    if (retry) notes.push(retry);
    if (call && opened.kind === "task") call.progress = "Running as a task";
    if (asksAPerson(opened)) {
      notes.push(note("warn", `Asked ${opened.role ?? "a person"}`, opened.message ?? opened.reason));
    }
    if (call && asksAPerson(opened)) call.state = "waiting";
  }

  /** @param {Call | undefined} given @param {string} id of the child run @param {string} agent */
  #handOver(given, id, agent) {
    const call = given ?? newCall(agent, "");
    if (!given) this.steps.push(call);
    this.hasChildren = true;
    call.tool ||= agent;
    call.state = "running";
    call.children.push({ id, agent });
    return call;
  }

  /** @param {Closed} closed */
  #closed(closed) {
    const wait = this.#waits.get(closed.id);
    if (!wait) return;
    this.#waits.delete(closed.id);
    const { opened, call, retry } = wait;
    if (retry) retry.due = undefined;
    if (retry && closed.decision === "withdrawn") retry.text = "Stopped waiting to try again";
    if (asksAPerson(opened)) (call?.notes ?? this.steps).push(verdictNote(opened, closed));
    const refusal = asksAPerson(opened) ? refusalOf(opened, closed) : undefined;
    if (refusal) this.refusals.add(refusal);
    if (!call) return;
    call.refusedAtWait = refusal !== undefined;
    call.version++;
    if (call.state === "waiting") call.state = "running";
    const child = call.children.find(({ id }) => id === opened.child);
    if (child) child.ms = closed.duration_ms;
    if (child) call.state = closed.decision === "approve" ? "completed" : "failed";
  }

  /** @param {Outcome} event */
  #end(event) {
    const last = this.turns.at(-1);
    const said = last !== undefined && last === this.said.at(-1) && this.#round.length === 0;
    this.ended = event;
    this.#push({ kind: "end", event, said }, !said || event.status !== "completed");
  }
}
