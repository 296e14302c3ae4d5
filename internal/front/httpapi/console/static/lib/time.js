// Waiting and polling. A hidden tab does neither, and so holds none of the browser's few connections.
import { ApiError } from "./api.js";
import { find } from "./dom.js";

const soonestMs = 200;
const slowMs = 10_000;

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @returns {Promise<void>} once the tab is in view */
export async function visible() {
  if (!document.hidden) return;
  await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/** @type {Map<unknown, string>} why each update that is behind is so */
const behind = new Map();

/** @param {unknown} update @param {string} [why] left out once it has caught up */
function setBehind(update, why) {
  if (why) behind.set(update, why);
  else behind.delete(update);
  const [first] = behind.values();
  const banner = find("#stale");
  banner.hidden = !first;
  banner.textContent = first ? `This page is out of date: ${first}` : "";
}

/**
 * Makes one update. If that fails or hangs, the page says that it is out of date.
 * @param {AbortSignal} signal
 * @param {() => Promise<boolean | void>} update
 * @returns {Promise<boolean>} whether to make another
 */
async function attempt(signal, update) {
  const slow = setTimeout(() => signal.aborted || setBehind(update, "the server is slow to answer"), slowMs);
  try {
    const again = await update();
    setBehind(update);
    return again !== false;
  } catch (error) {
    if (signal.aborted) return false;
    if (!(error instanceof ApiError)) reportError(error);
    setBehind(update, error instanceof Error ? error.message : String(error));
    return true;
  } finally {
    clearTimeout(slow);
  }
}

/**
 * Calls update every so often, until the signal aborts or update returns false.
 * @param {AbortSignal} signal
 * @param {number} ms
 * @param {() => Promise<boolean | void>} update
 * @returns {() => void} asks for an update soon. Updates never overlap.
 */
export function poll(signal, ms, update) {
  /** @type {((value?: unknown) => void) | undefined} */
  let wake;
  const woken = () => new Promise((resolve) => (wake = resolve));
  const loop = async () => {
    let asked = woken();
    let again = true;
    for (;;) {
      await (again ? Promise.race([asked, sleep(ms)]) : asked);
      await visible();
      if (signal.aborted) return;
      asked = woken();
      again = await attempt(signal, update);
      await sleep(soonestMs);
    }
  };
  signal.addEventListener("abort", () => setBehind(update));
  void loop();
  return () => wake?.();
}
