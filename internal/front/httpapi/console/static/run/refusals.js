// What people have refused in the runs under a run, of which its own journal says nothing.
/** @import { Run, WaitPage } from "../../api.ts" */
import { get } from "../lib/api.js";
import { outcomeOf } from "../waits/card.js";
import { refusalOf } from "../waits/verdict.js";

export class MembersRefusals {
  /** @type {Map<string, string | undefined>} by the ID of each wait that has closed */
  #closed = new Map();
  #readAt = ""; // how the run stood at the latest reading
  #signal;

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.#signal = signal;
  }

  get all() {
    return Array.from(this.#closed.values()).filter((refusal) => refusal !== undefined);
  }

  /** Reads them again if the run has changed. @param {Run} run */
  async update(run) {
    const standing = JSON.stringify([run.status, run.updated, run.waiting.map((wait) => wait.id)]);
    if (standing === this.#readAt) return;
    let cursor;
    do {
      /** @type {WaitPage} */
      const page = await get("v1/approvals", { root: run.id, all: true, cursor }, this.#signal);
      const unread = page.approvals.filter((wait) => wait.run !== run.id && !this.#closed.has(wait.id));
      await Promise.all(unread.map(async (wait) => {
        const closed = await outcomeOf(wait, this.#signal);
        if (closed) this.#closed.set(wait.id, refusalOf(wait, closed));
      }));
      cursor = page.next_cursor;
    } while (cursor);
    this.#readAt = standing;
  }
}
