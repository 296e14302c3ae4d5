/** @import { DaySpending, Visit } from "../../api.ts" */
import { address, get } from "../lib/api.js";
import { h, sized } from "../lib/dom.js";
import { amount, cost, costOf, number, percent, tokensOf } from "../lib/format.js";
import { empty, heading, select, table } from "../ui/states.js";

/** @typedef {{of: (entry: DaySpending) => number, format: (n: number) => string}} Measure */

/** @type {Measure} */
const dollars = { of: (entry) => entry.usage.cost_usd, format: cost };
/** @type {Measure} */
const tokens = { of: (entry) => tokensOf(entry.usage), format: amount };

const colours = 6; // the last is shared by all the smaller spenders

/** @param {DaySpending[]} entries @param {Measure["of"]} of */
const sum = (entries, of) => entries.reduce((total, entry) => total + of(entry), 0);

/** @param {DaySpending[]} entries @returns {string[]} runs, tokens, cached share and cost */
function totals(entries) {
  const cached = sum(entries, (entry) => entry.usage.cached_input_tokens) / (sum(entries, (entry) => entry.usage.input_tokens) || 1);
  const spent = {
    cost_usd: sum(entries, dollars.of),
    estimated: entries.some((entry) => entry.usage.estimated),
    unpriced: entries.some((entry) => entry.usage.unpriced),
  };
  return [number(sum(entries, (entry) => entry.runs)), amount(sum(entries, tokens.of)), percent(cached), costOf(spent)];
}

/** @param {number} length @returns {string[]} the last days by this browser's clock */
function period(length) {
  const today = Date.now() - new Date().getTimezoneOffset() * 60_000;
  return Array.from({ length }, (_, i) => new Date(today - (length - 1 - i) * 86_400_000).toISOString().slice(0, 10));
}

/** @param {number} most @returns {number} a round number for the top of the axis */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** @param {string} day */
const dayName = (day) => new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} rank */
const series = (rank) => `series-${Math.min(rank + 1, colours)}`;

/** @param {string[]} days @param {DaySpending[]} entries @param {string[]} agents @param {Measure} measure */
function chart(days, entries, agents, { of, format }) {
  const columns = days.map((day) => entries.filter((entry) => entry.day === day).toSorted((a, b) => agents.indexOf(a.agent) - agents.indexOf(b.agent)));
  const top = ceiling(Math.max(...columns.map((column) => sum(column, of))));
  const labelEvery = Math.ceil(days.length / 5);
  const bars = columns.map((column, i) => {
    const name = dayName(days[i] ?? "");
    const title = [`${name}: ${format(sum(column, of))}`, ...column.map((entry) => `${entry.agent}: ${format(of(entry))}`)].join("\n");
    const parts = column.map((entry) => sized(h("div", series(agents.indexOf(entry.agent))), of(entry) / top));
    return h("div", { class: "day", role: "img", title }, parts, (days.length - 1 - i) % labelEvery === 0 && h("span", {}, name));
  });
  return h("figure", "panel chart", h("div", "axis", [top, top / 2, 0].map((n) => h("span", {}, format(n)))), h("div", "days", bars));
}

/** @param {string[]} days @param {DaySpending[]} entries @param {Measure} measure */
function report(days, entries, measure) {
  /** @param {string} agent */
  const own = (agent) => entries.filter((entry) => entry.agent === agent);
  const agents = Array.from(new Set(entries.map((entry) => entry.agent))).toSorted((a, b) => sum(own(b), measure.of) - sum(own(a), measure.of));
  const names = ["Runs", "Tokens", "Cached", "Cost"];
  const rows = agents.map((agent, rank) => h("tr", {},
    h("td", {}, h("span", `swatch ${series(rank)}`), h("a", { class: "row", href: address("#/runs", { agent }) }, agent || "Outside runs")),
    totals(own(agent)).map((total) => h("td", "number", total)),
  ));
  return [
    h("div", "totals", totals(entries).map((total, i) => h("div", "panel", h("span", "muted", names[i]), h("b", {}, total)))),
    chart(days, entries, agents, measure),
    table(["Agent", ...names.map((name) => `#${name}`)], h("tbody", {}, rows)),
  ];
}

/** @param {Visit} visit */
export async function spendingPage({ query, signal }) {
  const lengths = ["7", "30", "90"], length = lengths.find((days) => days === query.get("days")) ?? "30";
  const days = period(Number(length));
  /** @type {{days: DaySpending[]}} */
  const { days: entries } = await get("v1/spending", { since: days[0], timezone: Intl.DateTimeFormat().resolvedOptions().timeZone }, signal);
  const by = query.get("by") ?? (sum(entries, dollars.of) > 0 ? "cost" : "tokens");
  const change = () => location.assign(address("#/spending", { by: measures.value, days: periods.value }));
  /** @type {HTMLSelectElement} */
  const measures = select({ id: "measure", "aria-label": "Measure", change }, [["cost", "Cost"], ["tokens", "Tokens"]], by);
  /** @type {HTMLSelectElement} */
  const periods = select({ id: "period", "aria-label": "Period", change }, lengths.map((n) => [n, `Last ${n} days`]), length);
  return h("div", "stack",
    heading("Spending", h("div", "buttons", measures, periods)),
    entries.length > 0 ? report(days, entries, by === "cost" ? dollars : tokens) : empty("Nothing spent", `No model was called in the last ${length} days.`),
  );
}
