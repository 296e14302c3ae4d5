// How each step of a story looks.
/** @import { Outcome, Reply, Started } from "../../api.ts" */
/** @import { Call, Note, Step } from "./story.js" */
/** @import { Row } from "./tail.js" */
import { disclosure, fill, h } from "../lib/dom.js";
import { amount, cachedShare, cost, count, duration, partsText, percent, preview, runLink, words } from "../lib/format.js";
import { textOf } from "../lib/json.js";
import { codeBlock, isStructured, jsonBlock, media, reveal } from "../ui/code.js";
import { markdown } from "../ui/markdown.js";
import { status } from "../ui/states.js";

/** @typedef {{open: boolean, timeline: (id: string) => HTMLElement}} Nesting how to show a child, and whether to at once */

/** @param {string} text */
const answer = (text) => (isStructured(text) ? jsonBlock(text) : markdown(text));

/** @param {string} label @param {string | undefined} text */
const aside = (label, text) => text && disclosure("aside", [label], () => h("p", "verbatim", text));

/** @param {Note} note */
const noteLine = ({ tone, text, detail }) => h("p", `note ${tone}`, h("b", {}, text), detail && ` ${detail}`);

/** @param {Started} event */
function start({ input, instructions, previous, fork }) {
  return [
    previous && h("a", { class: "muted", href: runLink(previous) }, "↑ Earlier in this thread"),
    fork?.run && h("a", { class: "muted", href: runLink(fork.run) }, `↑ Forked from event ${fork.seq} of another run`),
    h("div", "prompt", h("p", "verbatim", partsText(input)), media(input)),
    aside("Instructions", instructions),
  ];
}

/** @param {Reply} event @param {number} turn */
function reply({ model, parts, usage, duration_ms: ms }, turn) {
  const text = partsText(parts);
  const cached = usage.cached_input_tokens > 0 ? ` (${percent(cachedShare(usage))} cached)` : "";
  const facts = [model, `${amount(usage.input_tokens)} in${cached}`, `${amount(usage.output_tokens)} out`, usage.cost_usd > 0 && cost(usage.cost_usd)];
  return [
    h("p", "meta", h("b", {}, `Turn ${turn}`), h("span", "grow", facts.filter(Boolean).join(" · ")), h("span", "took", duration(ms))),
    aside("Thinking", partsText(parts, "thinking")),
    text && answer(text),
    ...media(parts),
  ];
}

/** @param {Outcome} event @param {boolean} said whether the reply above is the output */
function end({ status: name, limit, error, output }, said) {
  return [
    !said && output && answer(textOf(output)),
    h("p", "outcome", status(name), limit && h("span", "muted", `It reached its limit on ${words(limit)}.`), error && h("code", "muted", error.code)),
    error && h("p", "problem", error.message),
  ];
}

/** @param {Call} call */
function callDetails({ input, result }) {
  const text = partsText(result?.content);
  return [
    input && h("h3", {}, "Arguments"),
    input && codeBlock(input),
    result && h("h3", {}, result.is_error ? "Error" : "Result", result.outcome !== "returned" && ` (${words(result.outcome)})`),
    text && codeBlock(text),
    result?.structured && result.structured !== text && jsonBlock(result.structured),
    ...media(result?.content),
    result?.shown_bytes !== undefined && h("p", "muted", `The model was shown the first ${count(result.shown_bytes, "byte")}.`),
  ];
}

/** @param {Call} call */
function callSummary({ tool, input, state, result, progress, child }) {
  const gist = result ? partsText(result.content) || result.structured : progress;
  const ms = child?.ms ?? result?.duration_ms;
  return [
    h("span", { class: "dot", "data-status": state, role: "img", "aria-label": state }),
    h("b", {}, tool),
    h("span", "grow", reveal(preview(input))),
    h("span", "took", ms ? duration(ms) : state),
    gist && h("span", "gist", preview(gist)),
  ];
}

/** @param {{id: string, agent: string}} child @param {Nesting} nesting */
function childRun({ id, agent }, nesting) {
  const details = disclosure("child", [h("b", {}, agent), h("a", { href: runLink(id) }, "Open run")], () => nesting.timeline(id));
  details.open = nesting.open;
  return details;
}

/** A call changes in place, so that it stays open and keeps its focus. @param {Call} call @param {Nesting} nesting @returns {Row} */
function callRow(call, nesting) {
  const summary = h("summary"), body = h("div", "body"), notes = h("div", "notes");
  const showBody = () => details.open && fill(body, callDetails(call));
  /** @type {HTMLDetailsElement} */
  const details = h("details", { toggle: showBody }, summary, body);
  const element = h("li", "step call", details, notes);
  let version = -1, nested = false;
  const update = () => {
    if (version === call.version) return;
    version = call.version;
    element.dataset.state = call.state;
    fill(summary, callSummary(call));
    fill(notes, call.notes.map(noteLine));
    showBody();
    if (call.child && !nested) element.append(childRun(call.child, nesting));
    nested = call.child !== undefined;
  };
  return { element, update };
}

/** @param {Step} step @param {Nesting} nesting @returns {Row} */
export function stepRow(step, nesting) {
  switch (step.kind) {
    case "call": return callRow(step, nesting);
    case "start": return { element: h("li", "step start", start(step.event)) };
    case "reply": return { element: h("li", "step reply", reply(step.event, step.turn)) };
    case "end": return { element: h("li", "step end", end(step.event, step.said)) };
    default: return { element: h("li", "step", noteLine(step)) };
  }
}
