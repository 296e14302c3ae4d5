// What the lists that can be searched share.
import { address } from "../lib/api.js";
import { h } from "../lib/dom.js";

const pauseMs = 250;

/**
 * A box that searches as one types. It keeps its words in the address, as q.
 * @param {string} label
 * @param {string} page such as "#/runs"
 * @param {URLSearchParams} query which it changes
 * @param {() => void} changed
 */
export function searchBox(label, page, query, changed) {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  const search = () => {
    if (!box.isConnected) return;
    query.set("q", box.value.trim());
    query.delete("cursor");
    history.replaceState(history.state, "", address(page, Object.fromEntries(query)));
    changed();
  };
  const input = () => {
    clearTimeout(timer);
    timer = setTimeout(search, pauseMs);
  };
  /** @type {HTMLInputElement} */
  const box = h("input", { id: "search", type: "search", "aria-label": label, placeholder: label, input });
  box.value = query.get("q") ?? "";
  return box;
}

/**
 * Links to the first page of a list, and to the next.
 * @param {string} page
 * @param {URLSearchParams} query
 * @param {string | undefined} next its cursor
 */
export function pageLinks(page, query, next) {
  const { cursor, ...filter } = Object.fromEntries(query);
  const older = filter.q ? "Search older" : "Older";
  return [
    cursor && h("a", { class: "button", href: address(page, filter) }, "Latest"),
    next && h("a", { class: "button", href: address(page, { ...filter, cursor: next }) }, older),
  ];
}
