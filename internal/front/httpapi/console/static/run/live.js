// A run as it happens: its story so far, the reply being written, and the messages that it has yet to read.
/** @import { Delta, Run, RunEvent } from "../../api.ts" */
/** @import { Message } from "../ui/composer.js" */
import { fill, h } from "../lib/dom.js";
import { follow, Lanes } from "../lib/stream.js";
import { messageOf } from "../ui/states.js";
import { bubble } from "./steps.js";
import { Story } from "./story.js";

const sharedLanes = 2;
const childrenUnfolded = 8; // the rest are opened by hand

/** What the runs of one page share. */
export class Family {
  lanes = new Lanes(sharedLanes);
  /** @type {(run: string, event: RunEvent) => boolean} whether a run is shown only as it was before this event */
  endsAt = () => false;
  /** @type {Set<string>} the runs that wait, of which the journals of those above them say nothing */
  waiting = new Set();
  /** @type {(() => void)[]} are called when that changes */
  redraws = [];
  #unfolded = 0;

  /** @param {AbortSignal} signal @param {() => void} changed is called when any of them has a new event */
  constructor(signal, changed = () => {}) {
    this.signal = signal;
    this.changed = changed;
  }

  /** Returns a family on the same connections that shows the past. @param {Family["endsAt"]} endsAt */
  endingAt(endsAt) {
    return Object.assign(new Family(this.signal), { lanes: this.lanes, endsAt });
  }

  /** @param {string[]} ids */
  setWaiting(ids) {
    if (ids.length === this.waiting.size && ids.every((id) => this.waiting.has(id))) return;
    this.waiting = new Set(ids);
    for (const redraw of this.redraws) redraw();
  }

  /** @param {Run[]} runs those of a tree, as they now stand */
  noteStatuses(runs) {
    this.setWaiting(runs.filter((run) => run.status === "waiting").map((run) => run.id));
  }

  /** Says whether one more child may be shown without being asked for. */
  unfold() {
    return this.#unfolded++ < childrenUnfolded;
  }
}

/**
 * Reads a run's journal until something is found in it, or it ends.
 * @template T
 * @param {string} id
 * @param {Family} family
 * @param {(story: Story) => T | undefined} search
 */
export async function readUntil(id, family, search) {
  const story = new Story();
  const done = new AbortController();
  /** @type {T | undefined} */
  let found;
  const follower = {
    seq: 0,
    over: false,
    /** @param {RunEvent} event */
    event(event) {
      follower.seq = event.seq;
      story.add(event);
      found ??= search(story);
      if (found || story.over) done.abort();
    },
    delta() {},
    gap() {},
  };
  await follow(id, follower, family.lanes, AbortSignal.any([family.signal, done.signal]));
  return found;
}

export class LiveRun {
  seq = 0;
  story = new Story();
  /** @type {{event: RunEvent, source: string}[]} */
  entries = [];
  /** Says that its thread has gone on, so that no end of it can be resumed. */
  superseded = false;

  #loading = h("p", "muted", "Loading…");
  #thinking = h("p", "verbatim muted");
  #draft = h("p", "verbatim draft");
  #unread = h("div", "stack unread");
  #problem = h("p", { class: "problem", role: "alert" });
  /** What follows its steps. */
  present = h("div", "present", this.#loading, this.#thinking, this.#draft, this.#unread, this.#problem);

  /** @type {{place: number, element: HTMLElement}[]} messages that were sent from this page */
  #sent = [];
  #lastReply = 0; // the seq of the latest reply or failed attempt
  #stale = false; // the drafts are from an earlier connection
  #drawing = false;
  #cut = new AbortController();
  #id;
  #family;
  #draw;

  /**
   * @param {string} id
   * @param {Family} family
   * @param {Lanes} lanes
   * @param {() => void} draw is called at most once a frame
   */
  constructor(id, family, lanes, draw) {
    this.#id = id;
    this.#family = family;
    this.#draw = draw;
    family.redraws.push(() => this.#drawSoon());
    follow(id, this, lanes, AbortSignal.any([family.signal, this.#cut.signal])).catch((error) => {
      this.#loading.remove();
      fill(this.#problem, `This run can no longer be followed: ${messageOf(error)}`);
    });
  }

  get over() {
    return this.story.over || (this.superseded && this.story.ended !== undefined);
  }

  /** @param {RunEvent} event @param {string} source */
  event(event, source) {
    if (this.#family.endsAt(this.#id, event)) this.#cut.abort();
    if (this.#cut.signal.aborted) return;
    this.seq = event.seq;
    this.entries.push({ event, source });
    this.story.add(event);
    const endsReply = ["model.replied", "model.failed", "model.interrupted", "run.resumed", "run.ended"];
    if (endsReply.includes(event.type)) this.#lastReply = event.seq;
    this.#drawSoon();
    this.#family.changed();
  }

  /** @param {Delta} delta */
  delta({ text, thinking, call, after }) {
    if (after < this.#lastReply || this.#cut.signal.aborted) return;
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

  /** Is called before a message is sent. @returns {(message: Message) => void} shows it until the run has read it */
  expectMessage() {
    const place = Math.max(this.story.messages, this.#sent.at(-1)?.place ?? 0) + 1;
    return ({ input, attachments }) => {
      const text = [input, ...attachments.map((file) => `Attached ${file.name}`)].join("\n").trim();
      const element = bubble([{ type: "text", text }], "Sent. The agent reads it at its next turn.");
      this.#sent.push({ place, element });
      this.#drawSoon();
    };
  }

  /** @param {number} seq */
  #dropDraftsBefore(seq) {
    for (const draft of [this.#thinking, this.#draft]) {
      if (Number(draft.dataset.after) < seq) fill(draft);
    }
  }

  #drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => {
      this.#drawing = false;
      if (this.seq > 0) this.#loading.remove();
      this.#dropDraftsBefore(this.#lastReply);
      this.#sent = this.#sent.filter(({ place }) => place > this.story.messages && !this.story.ended);
      fill(this.#unread, this.#sent.map(({ element }) => element));
      this.#draw();
    });
  }
}
