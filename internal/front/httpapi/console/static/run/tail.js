// Shows the end of a list that only grows, so that a long run costs no more than a short one.
import { arrange, h } from "../lib/dom.js";
import { count } from "../lib/format.js";

/** @typedef {{element: HTMLElement, update?: () => void}} Row */

const pageSize = 200;

/**
 * @template T
 * @param {T[]} items
 * @param {string} noun
 * @param {(item: T) => Row} makeRow
 */
export function tail(items, noun, makeRow) {
  /** @type {Map<T, Row>} */
  let rows = new Map();
  let size = pageSize;
  const list = h("ol", "tail");
  const hidden = h("span", "muted");
  /** @param {number} more */
  const widen = (more) => {
    size += more;
    draw();
  };
  const earlier = h("div", { class: "earlier", hidden: true }, hidden,
    h("button", { click: () => widen(pageSize) }, "Show more"),
    h("button", { click: () => widen(Infinity) }, "Show all"),
  );
  const draw = () => {
    const shown = items.slice(-size);
    rows = new Map(shown.map((item) => [item, rows.get(item) ?? makeRow(item)]));
    arrange(list, Array.from(rows.values(), (row) => row.element));
    for (const row of rows.values()) row.update?.();
    earlier.hidden = shown.length === items.length;
    hidden.textContent = count(items.length - shown.length, `earlier ${noun}`);
  };
  return { element: h("div", {}, earlier, list), draw };
}
