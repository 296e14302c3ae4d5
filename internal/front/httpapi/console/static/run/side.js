// The panels beside a timeline: the meter, the tree of runs, and the facts.
/** @import { Run } from "../../api.ts" */
import { address } from "../lib/api.js";
import { h, sized } from "../lib/dom.js";
import { amount, cachedShare, cost, costOf, duration, number, percent, runLink, tokensOf, words } from "../lib/format.js";
import { facts, when } from "../ui/states.js";

/** @param {string} label @param {number} used @param {number | undefined} limit @param {(n: number) => string} format */
function gauge(label, used, limit, format) {
  return h("div", "gauge",
    h("span", "muted", label),
    h("span", {}, h("b", {}, format(used)), limit !== undefined && h("span", "muted", ` / ${format(limit)}`)),
    limit !== undefined && sized(h("div", used >= 0.8 * limit ? "bar near" : "bar"), used / limit),
  );
}

/** @param {Run} run @param {number} activeMs */
export function meter({ usage, limits, turns, tool_calls: calls }, activeMs) {
  return h("section", { class: "panel meter", "aria-label": "Meter" },
    gauge("Cost", usage.cost_usd, limits.cost, (usd) => (usd === usage.cost_usd ? costOf(usage) : cost(usd))),
    gauge("Tokens", tokensOf(usage), limits.tokens, amount),
    gauge("Turns", turns, limits.turns, number),
    gauge("Time", activeMs, limits.time_ms, duration),
    gauge("Input cached", cachedShare(usage), undefined, percent),
    gauge("Tool calls", calls, undefined, number),
  );
}

/** @param {Run[]} runs of one tree, the latest first @param {string} current */
export function tree(runs, current) {
  const ids = new Set(runs.map((run) => run.id));
  /** @type {Map<string, Run[]>} */
  const children = new Map();
  for (const run of runs) {
    const parent = run.parent && ids.has(run.parent) ? run.parent : "";
    children.set(parent, [run, ...(children.get(parent) ?? [])]);
  }
  /** @param {string} parent @returns {HTMLElement | false} */
  const branch = (parent) => children.has(parent) && h("ul", {}, children.get(parent)?.map((run) => h("li", {}, leaf(run, current), branch(run.id))));
  return h("nav", { class: "panel tree", "aria-label": "Tree of runs" }, branch(""));
}

/** @param {Run} run @param {string} current */
function leaf({ id, agent, status, usage }, current) {
  return h("a", { href: runLink(id), "aria-current": id === current && "page" },
    h("span", { class: "dot", "data-status": status, role: "img", "aria-label": words(status) }),
    h("span", "grow", agent),
    h("span", "took", usage.cost_usd > 0 ? cost(usage.cost_usd) : amount(tokensOf(usage))),
  );
}

/** @param {Run} run */
export function about({ id, created, owner, thread, parent }) {
  return facts([
    ["Run", h("code", "whole", id)],
    ["Started", when(created)],
    owner && ["By", owner],
    thread && ["Thread", h("a", { href: address("#/runs", { thread }) }, thread)],
    parent && ["Parent", h("a", { href: runLink(parent) }, h("code", {}, parent))],
  ]);
}
