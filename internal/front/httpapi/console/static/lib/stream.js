// Follows a run's events. EventSource cannot send a token, so this reads the stream itself.
/** @import { Delta, RunEvent } from "../../api.ts" */
import { address, ApiError, request, runPath } from "./api.js";
import { parse } from "./json.js";
import { sleep, visible } from "./time.js";

const retryMs = 1500;
const silenceMs = 40_000; // the server sends a heartbeat every 15 s
const turnMs = 1000;

/**
 * Connections to take turns on. A browser allows six to one server, and a team may have any number of children.
 */
export class Lanes {
  /** @type {((value?: unknown) => void)[]} */
  queue = [];

  /** @param {number} free */
  constructor(free) {
    this.free = free;
  }

  async enter() {
    if (this.free > 0) this.free--;
    else await new Promise((resolve) => this.queue.push(resolve));
  }

  leave() {
    const next = this.queue.shift();
    if (next) next();
    else this.free++;
  }
}

/**
 * @typedef {object} Follower
 * @property {number} seq of the last event that it has
 * @property {boolean} over whether no event can follow
 * @property {(event: RunEvent, source: string) => void} event
 * @property {(delta: Delta) => void} delta
 * @property {() => void} gap says that the connection has ended: the next one has the reply in progress from its start
 */

/**
 * Gives the follower each event once and in order, over as many connections as it takes.
 * It throws if the server refuses.
 * @param {string} id
 * @param {Follower} follower
 * @param {Lanes} lanes
 * @param {AbortSignal} signal
 */
export async function follow(id, follower, lanes, signal) {
  while (!follower.over && !signal.aborted) {
    await visible();
    await lanes.enter();
    const yielded = await connect(id, follower, lanes, signal).finally(() => lanes.leave());
    follower.gap();
    if (!yielded) await sleep(retryMs);
  }
}

/**
 * @param {string} id @param {Follower} follower @param {Lanes} lanes @param {AbortSignal} signal
 * @returns {Promise<boolean>} whether it was this side that hung up
 */
async function connect(id, follower, lanes, signal) {
  const hangUp = new AbortController();
  let heard = Date.now(), open = false;
  const watch = setInterval(() => {
    if (document.hidden || (open && lanes.queue.length > 0) || Date.now() - heard > silenceMs) hangUp.abort();
  }, turnMs);
  try {
    const url = address(`${runPath(id)}/events`, { after: follower.seq, deltas: "true" });
    const response = await request(url, { signal: AbortSignal.any([signal, hangUp.signal]) });
    for await (const lines of linesOf(response)) {
      [heard, open] = [Date.now(), true];
      for (const line of lines) deliver(line, follower);
    }
  } catch (error) {
    const refused = error instanceof ApiError
      ? error.status >= 400 && error.status < 500 && error.status !== 429
      : !(error instanceof DOMException);
    if (refused) throw error;
  } finally {
    clearInterval(watch);
  }
  return hangUp.signal.aborted;
}

/** Yields whole lines as they arrive, and ends quietly if the connection breaks. @param {Response} response */
async function* linesOf(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done) return;
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield lines;
  }
}

/**
 * The server writes each message's data on one line, and the data says what it is.
 * @param {string} line
 * @param {Follower} follower
 */
function deliver(line, follower) {
  if (!line.startsWith("data: ")) return;
  const source = line.slice("data: ".length);
  const message = parse(source);
  const event = message.type === "wait.closed" ? parse(source, "content") : message;
  if (message.seq > follower.seq) follower.event(event, source);
  else if ("after" in message) follower.delta(message);
}
