// Waiting and polling. A hidden tab does neither, and so holds none of the browser's few connections.
import { ApiError } from "./api.js";

/** @param {number} ms @returns {Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @returns {Promise<unknown>} once the tab is in view */
export async function visible() {
  return document.hidden && new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}

/**
 * Calls update every so often, until the signal aborts or update returns false.
 * @param {AbortSignal} signal
 * @param {number} ms
 * @param {() => Promise<boolean | void>} update
 * @returns {() => void} asks for an update soon. Updates never overlap.
 */
export function poll(signal, ms, update) {
  const soonest = 200;
  /** @type {((value?: unknown) => void) | undefined} */
  let wake;
  const woken = () => new Promise((resolve) => (wake = resolve));
  const loop = async () => {
    for (let asked = woken(), again = true; !signal.aborted; await sleep(soonest)) {
      await (again ? Promise.race([asked, sleep(ms)]) : asked);
      await visible();
      asked = woken();
      again = !signal.aborted && (await update().catch(passing)) !== false;
    }
  };
  /** The banner already says that the server is away. @param {unknown} error */
  const passing = (error) => {
    if (!signal.aborted && !(error instanceof ApiError)) reportError(error);
  };
  void loop();
  return () => wake?.();
}
