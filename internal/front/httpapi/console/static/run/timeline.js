// A run as it happens: its steps, the reply being written, and its children within it.
/** @import { Delta, RunEvent } from "../../api.ts" */
import { disclosure, fill, h } from "../lib/dom.js";
import { preview } from "../lib/format.js";
import { follow, Lanes } from "../lib/stream.js";
import { jsonBlock } from "../ui/code.js";
import { messageOf } from "../ui/states.js";
import { stepRow } from "./steps.js";
import { Story } from "./story.js";
import { tail } from "./tail.js";

const childLanes = 2;
const childrenOpened = 8; // the rest are opened by hand

/**
 * What the timelines of one page share.
 * @typedef {object} Family
 * @property {AbortSignal} signal
 * @property {Lanes} lanes
 * @property {number} opened
 * @property {() => void} changed
 */

/** @param {{event: RunEvent, source: string}} entry */
function journalRow({ event, source }) {
  const fields = source.slice(source.indexOf(`"${event.type}"`) + event.type.length + 3, -1);
  const summary = [h("span", "seq", String(event.seq)), h("b", {}, event.type), h("span", "grow", preview(fields)), h("span", "took", new Date(event.time).toLocaleTimeString())];
  return { element: h("li", "entry", disclosure("", summary, () => jsonBlock(source))) };
}

export class Timeline {
  seq = 0;
  story = new Story();
  /** @type {{event: RunEvent, source: string}[]} */
  #entries = [];
  #journal = tail(this.#entries, "event", journalRow);

  #thinking = h("p", "verbatim muted");
  #draft = h("p", "verbatim draft");
  #problem = h("p", { class: "problem", role: "alert" });
  #lastReply = 0; // the seq of the latest reply or failed attempt
  #stale = false; // the drafts are from an earlier connection
  #drawing = false;
  #steps;
  #family;

  /** @param {string} id @param {AbortSignal} signal @param {() => void} changed is called when it or a child has a new event */
  static top(id, signal, changed) {
    return new Timeline(id, new Lanes(1), { signal, lanes: new Lanes(childLanes), opened: 0, changed });
  }

  /** @param {string} id @param {Lanes} lanes @param {Family} family */
  constructor(id, lanes, family) {
    const nesting = {
      get open() {
        return family.opened++ < childrenOpened;
      },
      /** @param {string} child @returns {HTMLElement} */
      timeline: (child) => new Timeline(child, family.lanes, family).element,
    };
    this.#family = family;
    this.#steps = tail(this.story.steps, "step", (step) => stepRow(step, nesting));
    this.element = h("div", "timeline", this.#steps.element, this.#journal.element, this.#thinking, this.#draft, this.#problem);
    this.showJournal(false);
    follow(id, this, lanes, family.signal).catch((error) => fill(this.#problem, messageOf(error)));
  }

  /** @param {boolean} raw whether to show the events themselves, in place of the steps */
  showJournal(raw) {
    [this.#steps.element.hidden, this.#journal.element.hidden] = [raw, !raw];
    this.#drawSoon();
  }

  get over() {
    return this.story.over;
  }

  /** @param {RunEvent} event @param {string} source */
  event(event, source) {
    this.seq = event.seq;
    this.#entries.push({ event, source });
    this.story.add(event);
    if (["model.replied", "model.failed", "run.resumed", "run.ended"].includes(event.type)) this.#lastReply = event.seq;
    this.#drawSoon();
    this.#family.changed();
  }

  /** @param {Delta} delta */
  delta({ text, thinking, call, after }) {
    if (after < this.#lastReply) return;
    if (call) {
      this.story.call(call).progress = text;
      this.#drawSoon();
      return;
    }
    this.#dropDraftsBefore(this.#stale ? Infinity : after);
    this.#stale = false;
    const draft = thinking ? this.#thinking : this.#draft;
    draft.dataset.after = String(after);
    draft.append(text);
  }

  gap() {
    this.#stale = true;
  }

  /** @param {number} seq */
  #dropDraftsBefore(seq) {
    for (const draft of [this.#thinking, this.#draft]) if (Number(draft.dataset.after) < seq) fill(draft);
  }

  #drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      this.#dropDraftsBefore(this.#lastReply);
      this.#steps.draw();
      if (!this.#journal.element.hidden) this.#journal.draw();
    });
  }
}
