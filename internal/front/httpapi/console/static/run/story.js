// Folds a run's events into the steps that its timeline shows. It touches no element.
/** @import { Closed, Finished, Opened, Outcome, Reply, RunEvent, Started } from "../../api.ts" */
import { count, duration, partsText, words } from "../lib/format.js";
import { textOf } from "../lib/json.js";

/** @typedef {{kind: "note", tone: "plain" | "good" | "warn" | "bad", text: string, detail?: string}} Note */
/**
 * @typedef {object} Call
 * @property {"call"} kind
 * @property {string} tool
 * @property {string} input its arguments, as written
 * @property {string} state pending, running, waiting, completed, failed or denied
 * @property {Note[]} notes
 * @property {number} version grows with each change
 * @property {string} [id]
 * @property {string} [progress]
 * @property {{id: string, agent: string, ms?: number}} [child]
 * @property {Finished} [result]
 */
/**
 * @typedef {Note | Call
 *   | {kind: "start", event: Started}
 *   | {kind: "reply", event: Reply, turn: number}
 *   | {kind: "end", event: Outcome, said: boolean}} Step
 */

/** @param {Note["tone"]} tone @param {string} text @param {string} [detail] @returns {Note} */
const note = (tone, text, detail) => ({ kind: "note", tone, text, detail });

/** @param {string} tool @param {string} input @returns {Call} */
const newCall = (tool, input) => ({ kind: "call", tool, input, state: "pending", notes: [], version: 0 });

/** @param {RunEvent} e @returns {Note | undefined} */
function remark(e) {
  switch (e.type) {
    case "run.resumed": return note("plain", e.requested ? "Resumed" : "Taken over from a process that died");
    case "pack.changed": return note("plain", "The pack has changed since the run last went on");
    case "model.failed": return note("warn", `${e.model} failed`, e.message);
    case "model.conceded": return note("plain", `Asked ${e.model} again, with less`, e.concessions.map((c) => c.loss ?? c.what).join("\n"));
    case "model.interrupted": return note("warn", `A call of ${e.model} came to nothing`, words(e.cause));
    case "model.switched": return note("warn", `Fell back from ${e.from} to ${e.to}`);
    case "model.summarised": return e.error ? note("warn", `${e.model} wrote no summary, so a list stands in`, e.error) : undefined;
    case "model.told": return e.last_turn ? note("plain", "Told the model that this is its last turn") : undefined;
    case "answer.rejected": return note("warn", e.empty ? "The reply arrived empty" : "The answer missed its contract", e.problem);
    case "context.compacted": return note("plain", `Compacted the context, ${e.hide_tools ? "putting a search in place of the tools" : e.dropped ? `summarising ${count(e.dropped, "message")}` : "truncating tool results"}`, e.summary);
    default: return undefined;
  }
}

/** @param {Opened} wait @param {Closed} end */
function verdict(wait, { decision, by, content, arguments: edit, note: remarks }) {
  const verbs = new Map([["approve", wait.kind === "input" ? "Answered" : "Approved"], ["edit", "Edited"], ["deny", "Denied"], ["timeout", "Timed out"]]);
  const text = `${verbs.get(decision) ?? "Withdrawn"}${by ? ` by ${by}` : ""}`;
  const agreed = decision === "approve" || decision === "edit";
  return note(agreed ? "good" : "bad", text, [content && textOf(content), edit, remarks].filter(Boolean).join(" · "));
}

export class Story {
  /** @type {Step[]} */
  steps = [];
  /** @type {Started | undefined} */
  started;
  /** @type {number[]} for each turn, the seq of its reply */
  turns = [];
  /** Time spent on models, tools and children, with overlaps counted once. */
  activeMs = 0;
  /** Whether the run has ended in a way that cannot be resumed. */
  over = false;

  /** @type {Call[]} those of the latest reply */
  #round = [];
  /** @type {Map<string, {opened: Opened, call?: Call}>} */
  #waits = new Map();
  #busyUntil = 0;

  /** @param {RunEvent} e */
  add(e) {
    if ("duration_ms" in e && e.duration_ms) this.#spend(Date.parse(e.time), e.duration_ms);
    const aside = remark(e);
    if (aside) this.steps.push(aside);
    switch (e.type) {
      case "run.started":
        this.started = e;
        this.steps.push({ kind: "start", event: e });
        break;
      case "model.replied": this.#replied(e); break;
      case "model.lent": this.call(e.call).notes.push(note("plain", `The server borrowed ${e.model}`, `${e.prompt} ⇒ ${partsText(e.parts)}`)); break;
      case "tool.started": Object.assign(this.call(e.call), { tool: e.tool, input: e.arguments, state: "running" }); break;
      case "tool.interrupted": this.call(e.call).notes.push(note("warn", "Cut off", e.message)); break;
      case "tool.finished": {
        const state = e.outcome === "denied" ? "denied" : e.is_error ? "failed" : "completed";
        Object.assign(this.call(e.call), { tool: e.tool, result: e, state });
        break;
      }
      case "wait.opened": this.#opened(e, e.time); break;
      case "wait.closed": this.#closed(e); break;
      case "run.ended": this.#ended(e); break;
      default:
    }
  }

  /** Returns a call that is about to change. @param {string} id "TURN.N": the Nth call of a reply */
  call(id) {
    const place = Number(id.split(".")[1]) - 1;
    let call = this.#round[place];
    if (!call || (call.id ?? id) !== id) this.steps.push((call = this.#round[place] = newCall("", "")));
    call.id = id;
    call.version++;
    return call;
  }

  /** @param {number} until @param {number} ms */
  #spend(until, ms) {
    this.activeMs += Math.max(0, Math.min(ms, until + 1 - this.#busyUntil));
    this.#busyUntil = until;
  }

  /** @param {Reply & {seq: number}} event */
  #replied(event) {
    this.#round = (event.parts ?? []).filter((part) => part.type === "call").map((part) => newCall(part.name ?? "", part.arguments ?? part.text ?? ""));
    this.steps.push({ kind: "reply", event, turn: this.turns.push(event.seq) }, ...(event.warnings ?? []).map((text) => note("warn", text)), ...this.#round);
  }

  /** @param {Opened} opened @param {string} time */
  #opened(opened, time) {
    const { kind, child, agent = "" } = opened;
    let call = opened.call ? this.call(opened.call) : undefined;
    if (child && !call) this.steps.push((call = newCall(agent, "")));
    this.#waits.set(opened.id, { opened, call });
    const notes = call?.notes ?? this.steps;
    if (call && child) Object.assign(call, { tool: call.tool || agent, child: { id: child, agent }, state: "running" });
    if (kind === "retry") notes.push(note("plain", `Trying again in ${duration(Date.parse(opened.deadline ?? time) - Date.parse(time))}`));
    if (kind === "task" && call) call.progress = "Running as a task";
    if (kind === "approval" || kind === "input") {
      notes.push(note("warn", `Asked ${opened.role ?? "a person"}`, opened.message ?? opened.reason));
      if (call) call.state = "waiting";
    }
  }

  /** @param {Closed} closed */
  #closed(closed) {
    const { opened, call } = this.#waits.get(closed.id) ?? {};
    this.#waits.delete(closed.id);
    if (opened?.kind === "approval" || opened?.kind === "input") (call?.notes ?? this.steps).push(verdict(opened, closed));
    if (!call) return;
    call.version++;
    if (call.state === "waiting") call.state = "running";
    if (call.child && opened?.child) [call.child.ms, call.state] = [closed.duration_ms, closed.decision === "approve" ? "completed" : "failed"];
  }

  /** @param {Outcome} event */
  #ended(event) {
    this.over = event.status !== "retry_required" && (event.status !== "limit_reached" || this.started?.ancestry?.runs !== undefined);
    this.steps.push({ kind: "end", event, said: this.steps.at(-1)?.kind === "reply" });
  }
}
