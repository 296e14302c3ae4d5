// Pieces that Wiring, Spending, Triggers and Batches share.
/** @import { Child } from "../lib/dom.js" */
import { h, sized } from "../lib/dom.js";
import { dayAndMinute } from "../lib/format.js";
import { empty, heading, table } from "../ui/states.js";

/** @param {string} title @param {(Child | Child[])[]} children */
export const section = (title, ...children) =>
  h("section", { class: "part", "data-key": title }, h("h2", {}, title), ...children);

/** @param {Child[]} text */
export const remark = (...text) => text.some(Boolean) && h("p", "muted small-print", text);

/** @param {string} tone @param {Child[]} text */
export const notice = (tone, ...text) => h("p", `notice ${tone}`, text);

/** @param {[string, Child][]} figures each a name and its value */
export function tiles(figures) {
  return h("dl", "totals", figures.map(([name, value]) => h("div", "panel", h("dt", {}, name), h("dd", {}, value))));
}

/**
 * Makes a table whose rows become cards on a phone, so that no column is cut off.
 * @param {string[]} columns a leading # marks one of numbers
 * @param {{key: string, cells: (Child | Child[])[]}[]} rows
 */
export function cards(columns, rows) {
  /** @param {Child | Child[]} content @param {number} i */
  const cell = (content, i) => {
    const column = columns[i] ?? "";
    return h("td", { class: column.startsWith("#") && "number", "data-label": column.replace("#", "") },
      h("div", {}, content),
    );
  };
  const body = h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map(cell))));
  const element = table(columns, body);
  element.classList.add("cards");
  return element;
}

/**
 * Makes a bar that is filled from the left. It only illustrates figures that stand beside it.
 * @param {[string, number][]} parts each a tone and its share of the whole
 */
export function gauge(...parts) {
  return h("div", { class: "share", "aria-hidden": "true" },
    parts.map(([tone, share]) => sized(h("div", tone), share)),
  );
}

/** @param {string} title of the page @param {string} why */
export const withheld = (title, why) => h("div", "stack", heading(title), empty("This is not shown to you", why));

/** Spending is read in cents, but for sums that cents would blur. @param {number} usd */
export const inCents = (usd) => (usd < 0.1 ? usd : Math.round(usd * 100) / 100);

/** @param {string} time */
export const moment = (time) => h("span", "moment", dayAndMinute(time));

export const timeZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;
