// A run's steps with its children within them, or else the events of its journal.
/** @import { RunEvent } from "../../api.ts" */
/** @import { Lanes } from "../lib/stream.js" */
/** @import { Family } from "./live.js" */
/** @import { Story } from "./story.js" */
import { disclosure, h } from "../lib/dom.js";
import { preview } from "../lib/format.js";
import { jsonBlock } from "../ui/code.js";
import { LiveRun } from "./live.js";
import { stepRow } from "./steps.js";
import { tail } from "./tail.js";

/** @param {{event: RunEvent, source: string}} entry */
function journalRow({ event, source }) {
  const type = `"${event.type}",`;
  const fields = source.includes(type) ? source.slice(source.indexOf(type) + type.length, -1) : "";
  const summary = [
    h("span", "seq", String(event.seq)),
    h("b", {}, event.type),
    h("span", "grow", preview(fields)),
    h("span", "took", new Date(event.time).toLocaleTimeString()),
  ];
  return { element: h("li", "entry", disclosure("", summary, () => jsonBlock(source))) };
}

/** @param {Story} story @param {Family} family */
export function stepList(story, family) {
  const nesting = {
    unfold: () => family.unfold(),
    /** @param {string} child */
    waits: (child) => family.waiting.has(child),
    /** @param {string} child @returns {HTMLElement} */
    timeline: (child) => new Timeline(child, family).element,
  };
  return tail(story.steps, "step", (step) => stepRow(step, nesting));
}

export class Timeline {
  #steps;
  #journal;

  /** @param {string} id @param {Family} family @param {Lanes} lanes */
  constructor(id, family, lanes = family.lanes) {
    this.live = new LiveRun(id, family, lanes, () => this.#draw());
    this.#steps = stepList(this.live.story, family);
    this.#journal = tail(this.live.entries, "event", journalRow);
    this.element = h("div", "timeline", this.#steps.element, this.#journal.element, this.live.present);
    this.showJournal(false);
  }

  /** @param {boolean} raw whether to show the events themselves, in place of the steps */
  showJournal(raw) {
    this.#steps.element.hidden = raw;
    this.#journal.element.hidden = !raw;
    this.#draw();
  }

  #draw() {
    this.#steps.draw();
    if (!this.#journal.element.hidden) this.#journal.draw();
  }
}
