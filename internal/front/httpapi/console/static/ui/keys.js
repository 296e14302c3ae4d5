// Keyboard shortcuts. None decides an approval: that takes a press of its button.
import { dialog, facts } from "./states.js";

const help = [
  ["1 – 9", "Go to a page"],
  ["j, k", "Move to the next or previous row"],
  ["Enter", "Open the row"],
  ["/", "Move to the first field"],
  ["Ctrl + Enter", "Send a message"],
  ["Esc", "Leave a field, or close a dialog"],
];

/** @param {string} selector */
function shown(selector) {
  const found = Array.from(document.querySelectorAll(selector));
  return found.flatMap((e) => (e instanceof HTMLElement && e.offsetParent ? [e] : []));
}

/** @param {number} by */
function move(by) {
  const rows = shown("main :is(a.row, summary)");
  rows[Math.max(0, rows.findIndex((row) => row === document.activeElement) + by)]?.focus();
}

/** @param {number} n counts from 1 */
function goToTab(n) {
  const href = document.querySelectorAll("#bar nav a")[n - 1]?.getAttribute("href");
  if (href) location.assign(href);
}

const actions = new Map([
  ["j", () => move(1)],
  ["k", () => move(-1)],
  ["/", () => shown("main :is(textarea, select, input:not([type=radio], [type=checkbox]))")[0]?.focus()],
  ["?", () => dialog("Keyboard", [facts(help)])],
]);

export function listenForKeys() {
  for (let n = 1; n <= 9; n++) actions.set(String(n), () => goToTab(n));
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (!(target instanceof HTMLElement) || modified || document.querySelector("dialog")) return;
    if (target.matches("input, textarea, select")) {
      if (key === "Escape") target.blur();
    } else if (actions.has(key)) {
      event.preventDefault();
      actions.get(key)?.();
    }
  });
}
