// What stands beside a timeline: the meter, the tree of runs, the facts and the notices.
/** @import { Me, Run, RunPage } from "../../api.ts" */
/** @import { Story } from "./story.js" */
import { h, sized } from "../lib/dom.js";
import { amount, cachedShare, cost, costOf, count, duration, markText, number, percent } from "../lib/format.js";
import { runLink, threadLink, tokensOf, words } from "../lib/format.js";
import { facts, when } from "../ui/states.js";

/**
 * @param {string} label
 * @param {number} used
 * @param {number | undefined} limit
 * @param {(n: number) => string} format
 * @param {string} shown for what is used
 */
function gauge(label, used, limit, format, shown = format(used)) {
  return h("div", "gauge",
    h("span", "muted", label),
    h("span", {}, h("b", {}, shown), limit !== undefined && h("span", "muted", ` / ${format(limit)}`)),
    limit !== undefined && sized(h("div", used >= 0.8 * limit ? "bar near" : "bar"), used / limit),
  );
}

/** Shows the limit as it was set, and apart from it what messages have added. @param {Run} run */
function turnsGauge({ turns, limits, extra_turns: extra = 0 }) {
  if (extra === 0) return gauge("Turns", turns, limits.turns, number);
  /** @param {number} limit */
  const asSum = (limit) => `${number(limit - extra)} + ${number(extra)}`;
  const element = gauge("Turns", turns, limits.turns, asSum, number(turns));
  element.append(h("small", "muted", `Messages added ${count(extra, "turn")}.`));
  return element;
}

/** @param {Run} run @param {Story} story */
export function meter(run, { activeMs, started }) {
  const { usage, limits, turns, tool_calls: calls } = run;
  return h("section", { class: "panel meter", "aria-label": "Meter" },
    gauge("Cost", usage.cost_usd, limits.cost, cost, costOf(usage)),
    gauge("Tokens", tokensOf(usage), limits.tokens, amount),
    started?.script ? gauge("Turns", turns, undefined, number) : turnsGauge(run), // a script's own turns have no limit
    gauge("Time", activeMs, limits.time_ms, duration, activeMs > 0 ? duration(activeMs) : "–"),
    gauge("Input cached", cachedShare(usage), undefined, percent),
    gauge("Tool calls", calls, undefined, number),
  );
}

/**
 * @param {Run[]} runs
 * @returns {(run: Run) => string} one measure for all: dollars if each has a price, or else tokens
 */
function measureOf(runs) {
  const priced = runs.some(({ usage }) => usage.cost_usd > 0) && !runs.some(({ usage }) => usage.unpriced);
  return ({ usage }) => (priced ? costOf(usage) : `${amount(tokensOf(usage))} tokens`);
}

/** @param {RunPage} page the runs of one tree, the latest first @param {string} current */
export function tree({ runs, next_cursor: more }, current) {
  const ids = new Set(runs.map((run) => run.id));
  /** @type {Map<string, Run[]>} */
  const children = new Map();
  for (const run of runs) {
    const parent = run.parent && ids.has(run.parent) ? run.parent : "";
    children.set(parent, [run, ...(children.get(parent) ?? [])]);
  }
  const measure = measureOf(runs);
  /** @param {Run} run */
  const leaf = (run) => h("a", { href: runLink(run.id), "aria-current": run.id === current && "page" },
    h("span", { class: "dot", "data-status": run.status, role: "img", "aria-label": words(run.status) }),
    h("span", "grow", run.agent),
    h("span", "took", measure(run)),
  );
  /** @param {string} parent @returns {HTMLElement | undefined} */
  const branch = (parent) => {
    const items = children.get(parent)?.map((run) => h("li", {}, leaf(run), branch(run.id)));
    return items && h("ul", {}, items);
  };
  const partial = more && h("p", "muted", `These are the latest ${number(runs.length)}.`);
  return h("nav", { class: "panel tree", "aria-label": "Tree of runs" }, branch(""), partial);
}

/** @param {Run} run */
export const isEvaluation = (run) => run.pack?.endsWith("/eval") ?? false;

/** @param {Run} run @param {Me} me @returns {string | undefined} nothing if it has no thread that this user may read */
export function conversationOf(run, me) {
  if (!run.thread || run.parent || isEvaluation(run)) return undefined;
  if (run.owner === me.id) return threadLink(run.thread);
  return me.admin ? threadLink(run.thread, run.id) : undefined;
}

/** @param {Run} run @param {Me} me */
export function about(run, me) {
  const { id, created, owner, thread, parent, marks } = run;
  const conversation = conversationOf(run, me);
  return facts([
    ["Run", h("code", "whole", id)],
    ["Started", when(created)],
    owner && ["By", owner],
    thread && ["Thread", conversation ? h("a", { href: conversation }, thread) : thread],
    parent && ["Parent", h("a", { href: runLink(parent) }, h("code", {}, parent))],
    marks && ["Has read", h("ul", "marks", marks.map((mark) => h("li", {}, markText(mark))))],
  ]);
}

/** What a run went without, and when it tries again. @param {Run} run */
export function notices({ warnings = [], retry_at: retryAt, error }) {
  const retry = retryAt && h("p", "notice warn",
    `It tries again at ${new Date(retryAt).toLocaleTimeString()}, `, when(retryAt), ". ", error?.message,
  );
  return [...warnings.map((warning) => h("p", "notice warn", warning)), retry];
}
