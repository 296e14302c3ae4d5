// What an approver can open before they decide: the document, the sources of the run's marks, and its steps.
/** @import { Closed, Mark, ReviewedDocument, Wait } from "../../api.ts" */
/** @import { Family } from "../run/live.js" */
/** @import { Story } from "../run/story.js" */
import { disclosure, fill, h } from "../lib/dom.js";
import { markText, partsText, runLink } from "../lib/format.js";
import { readUntil } from "../run/live.js";
import { callDetails } from "../run/steps.js";
import { Timeline } from "../run/timeline.js";
import { codeBlock, scrollable } from "../ui/code.js";
import { messageOf } from "../ui/states.js";

const longDocument = 4000; // characters; a longer one starts folded

/**
 * It is shown as written, since Markdown could hide a part of it.
 * @param {ReviewedDocument} reviewed
 * @param {boolean} open
 */
export function documentView({ path, versions, problem }, open) {
  if (problem) return h("p", "muted", `${path} cannot be shown: ${problem}.`);
  const body = () => versions.flatMap(({ folder, text, truncated }) => [
    h("h3", {}, `In the ${folder === "review" ? "review folder" : "workspace"} when this card was loaded`),
    scrollable(h("pre", "code", text), path),
    truncated && h("p", "note warn", h("b", {}, "This is only the first 1 MiB of the file.")),
  ]);
  const details = disclosure("evidence document", ["Document ", h("code", {}, path)], body);
  details.open = open && versions.every(({ text }) => text.length < longDocument);
  return details;
}

/** @param {Mark} mark @param {Story} story @returns what brought the mark, once the story has got that far */
function sourceIn({ source, call }, story) {
  for (const step of story.steps) {
    if (source === "call" && step.kind === "call" && step.id === call && step.result) return callDetails(step);
    if (source === "input" && step.kind === "start") return [codeBlock(partsText(step.event.input))];
    if (source === "message" && step.kind === "message" && step.event.untrusted) {
      return [codeBlock(partsText(step.event.input))];
    }
  }
  return undefined;
}

/** @param {Mark} mark @param {Family} family */
export function markView(mark, family) {
  const body = () => {
    const element = h("div", "source", h("p", "muted", "Loading…"));
    const link = h("a", { href: runLink(mark.run) }, "Open the run");
    readUntil(mark.run, family, (story) => sourceIn(mark, story)).then(
      (source) => fill(element, source ?? h("p", "muted", "The run’s journal does not show it."), link),
      (error) => fill(element, h("p", "muted", `It cannot be shown: ${messageOf(error)}.`)),
    );
    return element;
  };
  return disclosure(`evidence mark ${mark.kind}`, [markText(mark)], body);
}

/**
 * It leaves out what followed the decision.
 * @param {Wait} wait
 * @param {Closed | undefined} closed
 * @param {Family} family
 */
export function stepsView(wait, closed, family) {
  const until = closed ? Date.parse(closed.decided ?? wait.opened) : Infinity;
  const before = family.endingAt((run, event) => {
    if (run === wait.run) return event.type === "wait.closed" && event.id === wait.id;
    return Date.parse(event.time) > until;
  });
  const markWaiting = async () => {
    const started = await readUntil(wait.run, family, (story) => story.started);
    before.setWaiting([wait.run, ...(started?.ancestry?.runs ?? [])]);
  };
  return disclosure("evidence steps", ["Steps that led here"], () => {
    if (wait.run !== wait.root) markWaiting().catch(() => {}); // the timeline says why a run cannot be read
    return new Timeline(wait.root, before).element;
  });
}
