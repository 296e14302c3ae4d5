// Where a page is scrolled to.
import { randomID } from "./api.js";

/** @type {Map<string, number>} by entry of the history */
const positions = new Map();
let shownEntry = "";

history.scrollRestoration = "manual"; // the browser would do it before the page has loaded

/** Notes the position of the page that is being left. */
export function rememberScroll() {
  if (shownEntry) positions.set(shownEntry, scrollY);
  shownEntry = "";
}

/** Scrolls to where this entry of the history was left, or else to the top. */
export function restoreScroll() {
  shownEntry = history.state ?? randomID();
  history.replaceState(shownEntry, "");
  scrollTo(0, positions.get(shownEntry) ?? 0);
}

/**
 * Keeps the end of a growing element in view, until the reader scrolls up or opens something.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @returns {() => void} pins it again
 */
export function pinToEnd(element, signal) {
  let pinned = true;
  let lastY = 0;
  const scrolled = () => {
    const atEnd = scrollY + innerHeight > document.documentElement.scrollHeight - 40;
    pinned = atEnd || (pinned && scrollY >= lastY);
    lastY = scrollY;
  };
  addEventListener("scroll", scrolled, { signal });
  element.addEventListener("click", () => (pinned = false));
  const observer = new ResizeObserver(() => pinned && element.scrollIntoView({ block: "end" }));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return () => (pinned = true);
}
