// How each step of a story looks.
/** @import { Interrupted, Outcome, Part, Received, Started } from "../../api.ts" */
/** @import { Call, ChildRun, Note, Step, Turn } from "./story.js" */
/** @import { Row } from "./tail.js" */
import { disclosure, fill, h } from "../lib/dom.js";
import {
  amount, cachedShare, costOf, count, duration, partsText, percent, preview, runLink, withLocalTimes, words,
} from "../lib/format.js";
import { isJSON, textOf } from "../lib/json.js";
import { codeBlock, isStructured, jsonBlock, media, reveal, scrollable } from "../ui/code.js";
import { markdown } from "../ui/markdown.js";
import { status, when } from "../ui/states.js";
import { changesOf } from "../waits/edit.js";

/**
 * @typedef {object} Nesting
 * @property {() => boolean} unfold says whether the next child is shown at once
 * @property {(id: string) => boolean} waits
 * @property {(id: string) => HTMLElement} timeline
 */

const runCode = "troupe__run_code";
const loadSkill = "troupe__load_skill";

/** @param {string} text */
export const answer = (text) => (isStructured(text) ? jsonBlock(text) : markdown(text));

/** @param {string} label @param {string | undefined} text */
const folded = (label, text) => text && disclosure("aside", [label], () => h("p", "verbatim", text));

/** @param {Note} note */
function noteContent({ text, detail, due, edit }) {
  if (due) return [h("b", {}, `Trying again at ${new Date(due).toLocaleTimeString()}`), " ", when(due)];
  return [h("b", {}, text), detail && ` ${detail}`, edit && changesOf(edit.wait, edit.json)];
}

/** @param {Note} note */
const noteLine = (note) => h("div", `note ${note.tone}`, noteContent(note));

/** @param {Note} note @returns {Row} */
function noteRow(note) {
  const element = h("li", "step", noteLine(note));
  let { due } = note;
  const update = () => {
    if (due !== note.due) fill(element, noteLine(note));
    due = note.due;
  };
  return { element, update };
}

/** What a person has written, with their files. @param {Part[]} parts @param {string} [caption] */
export function bubble(parts, caption) {
  const typed = partsText(parts.filter((part) => !part.name));
  const texts = parts.filter((part) => part.name && part.type === "text");
  return h("div", "prompt",
    caption && h("p", "caption", caption),
    h("p", "verbatim", typed),
    texts.map((file) => folded(`Attached ${file.name}`, file.text)),
    media(parts),
  );
}

/** @param {Received} event @param {string} [plain] the caption of a message from the run's owner */
export function messageBubble({ input, by, withdraw }, plain) {
  if (withdraw) return bubble(input, `${by ?? "The user"} took back the calls that had not begun`);
  return bubble(input, by ? `From ${by}, while it worked` : plain);
}

/** @param {string} code */
const script = (code) => scrollable(h("pre", "code script", code), "Script");

/** @param {Started} event */
function start(event) {
  const { input, instructions, fork } = event;
  if (event.script) return [script(partsText(input))];
  return [
    fork?.run && h("a", { class: "muted", href: runLink(fork.run) }, `↑ Forked from event ${fork.seq} of another run`),
    event.takes_over ? h("p", "note plain", h("b", {}, "Goes on from where a limit stopped it")) : bubble(input),
    folded("Instructions", instructions),
  ];
}

/** @param {Turn} turn */
function turnFacts({ event: { model, usage, duration_ms: ms }, turn }) {
  const cached = usage.cached_input_tokens > 0 ? ` (${percent(cachedShare(usage))} cached)` : "";
  const facts = [model, `${amount(usage.input_tokens)} in${cached}`, `${amount(usage.output_tokens)} out`];
  if (usage.cost_usd > 0) facts.push(costOf(usage));
  return h("p", "meta",
    h("b", {}, `Turn ${turn}`),
    h("span", "grow", facts.join(" · ")),
    h("span", "took", duration(ms)),
  );
}

/** @param {Turn} turn */
function reply(turn) {
  const { parts, program } = turn.event;
  const text = partsText(parts);
  return [
    !program && turnFacts(turn),
    folded("Thinking", partsText(parts, "thinking")),
    text && answer(text),
    ...media(parts),
  ];
}

/** @param {Interrupted} event */
export const cutReply = ({ text, duration_ms: ms }) => [
  h("p", "verbatim", text),
  h("p", "note warn", h("b", {}, `Cut off after ${duration(ms)}`)),
];

/** @param {Outcome} event @param {boolean} said whether the reply above is the output */
export function ending({ status: name, limit, error, output }, said) {
  return [
    !said && output && answer(textOf(output)),
    h("p", "outcome",
      status(name),
      limit && h("span", "muted", `It reached its limit on ${words(limit)}.`),
      error && h("code", "muted", error.code),
    ),
    error && h("p", "problem", withLocalTimes(error.message)),
  ];
}

/** @param {Call} call @returns {Record<string, unknown>} */
const argumentsOf = ({ input }) => (isJSON(input) && JSON.parse(input)) || {};

/** @param {Call} call */
export function callDetails(call) {
  const { input, result } = call;
  const text = partsText(result?.content);
  const code = call.tool === runCode && argumentsOf(call).code;
  const outcome = result && result.outcome !== "returned" && ` (${words(result.outcome)})`;
  return [
    input && h("h3", {}, typeof code === "string" ? "Script" : "Arguments"),
    input && (typeof code === "string" ? script(code) : scrollable(codeBlock(input), "Arguments")),
    result && h("h3", {}, result.is_error ? "Error" : "Result", outcome),
    text && scrollable(codeBlock(text), "Result"),
    result?.structured && result.structured !== text && scrollable(jsonBlock(result.structured), "Structured result"),
    ...media(result?.content),
    result?.shown_bytes !== undefined &&
      h("p", "muted", `The model was shown the first ${count(result.shown_bytes, "byte")}.`),
  ];
}

/** @param {Call} call @returns {[string, string]} its name, and what stands beside that */
function callTitle(call) {
  if (call.tool === runCode) return ["Script", String(argumentsOf(call).code ?? "")];
  if (call.tool !== loadSkill) return [call.tool, call.input];
  const { name = "", file = "" } = argumentsOf(call);
  return [call.state === "completed" ? "Loaded skill" : "Load skill", `${name} ${file}`];
}

/** A call waits while its child run does. @param {Call} call @param {Nesting} nesting */
const stateOf = ({ state, children }, nesting) =>
  state === "running" && children.some(({ id }) => nesting.waits(id)) ? "waiting" : state;

/** @param {Call} call @param {string} state */
function callSummary(call, state) {
  const { result, progress, children } = call;
  const [name, beside] = callTitle(call);
  const gist = result ? partsText(result.content) || result.structured : progress;
  const ms = children.reduce((sum, child) => sum + (child.ms ?? 0), 0) || result?.duration_ms;
  return [
    h("span", { class: "dot", "data-status": state, role: "img", "aria-label": state }),
    h("b", {}, name),
    h("span", "grow", reveal(preview(beside))),
    h("span", "took", ms && call.state !== "running" ? duration(ms) : state),
    gist && h("span", "gist", preview(gist)),
  ];
}

/** @param {ChildRun} child @param {Nesting} nesting */
function childRun({ id, agent }, nesting) {
  const label = agent.endsWith("#code") ? "The script and its calls" : agent;
  const details = disclosure("child", [h("b", {}, label)], () => nesting.timeline(id));
  details.open = nesting.unfold();
  return h("div", "nested", details, h("a", { href: runLink(id) }, "Open run"));
}

/**
 * A call changes in place, so that it stays open and keeps its focus.
 * @param {Call} call
 * @param {Nesting} nesting
 * @returns {Row}
 */
function callRow(call, nesting) {
  const summary = h("summary");
  const body = h("div", "body");
  const notes = h("div", "notes");
  const showBody = () => details.open && fill(body, callDetails(call));
  /** @type {HTMLDetailsElement} */
  const details = h("details", { toggle: showBody }, summary, body);
  const element = h("li", "step call", details, notes);
  let version = -1;
  let childrenShown = 0;
  const update = () => {
    const state = stateOf(call, nesting);
    if (version === call.version && state === element.dataset.state) return;
    version = call.version;
    element.dataset.state = state;
    fill(summary, callSummary(call, state));
    fill(notes, call.notes.map(noteLine));
    showBody();
    element.append(...call.children.slice(childrenShown).map((child) => childRun(child, nesting)));
    childrenShown = call.children.length;
  };
  return { element, update };
}

/** @param {Exclude<Step, Call | Note>} step */
function contentOf(step) {
  switch (step.kind) {
    case "start":
      return start(step.event);
    case "message":
      return [messageBubble(step.event, "Sent while it worked")];
    case "reply":
      return reply(step);
    case "cut":
      return cutReply(step.event);
    case "summary":
      return [folded(`Summarised ${count(step.dropped, "earlier message")} for the model`, step.text || "(empty)")];
    default:
      return ending(step.event, step.said);
  }
}

/** @param {Step} step @param {Nesting} nesting @returns {Row} */
export function stepRow(step, nesting) {
  if (step.kind === "call") return callRow(step, nesting);
  if (step.kind === "note") return noteRow(step);
  return { element: h("li", `step ${step.kind}`, contentOf(step)) };
}
