// What a run's user has said since the request, which may take it back.
/** @import { Closed, LaterMessage, Review, Run, Wait } from "../../api.ts" */
import { get, runPath, waitPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../ui/states.js";

/** @param {LaterMessage} message */
function messageView({ text, by, time }) {
  return h("li", {},
    h("p", "verbatim", text || "(only a file)"),
    h("p", "caption", by && `From ${by}, `, when(time)),
  );
}

export class LaterMessages {
  element = h("ol", "later");
  #wait;
  #messages;
  #signal;
  #readAt = ""; // when the runs had last changed, as of the latest reading

  /** @param {Wait} wait @param {LaterMessage[]} messages @param {AbortSignal} signal */
  constructor(wait, messages, signal) {
    this.#wait = wait;
    this.#messages = messages;
    this.#signal = signal;
  }

  get count() {
    return this.#messages.length;
  }

  /** Reads them again if a run has changed, since a review costs the server whole journals. */
  async update() {
    const { id, root, run } = this.#wait;
    /** @type {Run[]} */
    const runs = await Promise.all(Array.from(new Set([root, run]), (one) => get(runPath(one), {}, this.#signal)));
    const changedAt = runs.map(({ updated }) => updated).join();
    if (changedAt === this.#readAt) return;
    /** @type {Review} */
    const { messages = [] } = await get(`${waitPath(id)}/review`, {}, this.#signal);
    this.#readAt = changedAt;
    if (messages.length > this.count) this.#messages = messages;
  }

  /** @param {Closed | undefined} closed a decision, whose author cannot have read what came after it */
  show(closed) {
    const until = closed?.decided ? Date.parse(closed.decided) : Infinity;
    fill(this.element, this.#messages.filter(({ time }) => Date.parse(time) <= until).map(messageView));
  }
}
