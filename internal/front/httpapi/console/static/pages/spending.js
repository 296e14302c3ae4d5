/** @import { Me, Usage, Visit } from "../../api.ts" */
/** @import { BudgetUse, Dimension, Spending, SpendingLine, Sum } from "../../operate.ts" */
import { address, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, cachedShare, cost, costOf, count, number, percent, tokensOf } from "../lib/format.js";
import { budgets, userName } from "../operate/budgets.js";
import { chart, dayName, swatch } from "../operate/chart.js";
import { live } from "../operate/live.js";
import { cards, inCents, notice, remark, section, tiles, timeZone, withheld } from "../operate/parts.js";
import { empty, heading, select } from "../ui/states.js";

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {(usage: Usage) => number} of
 * @property {(n: number) => string} format
 * @property {(usage: Usage) => string} describe
 * @property {(use: BudgetUse) => number | undefined} limit
 */

/** @param {Usage} usage */
const spent = (usage) => costOf({ ...usage, cost_usd: inCents(usage.cost_usd) });

/** @type {Record<"cost" | "tokens", Measure>} */
const measures = {
  cost: { name: "Cost", of: (usage) => usage.cost_usd, format: cost, describe: spent, limit: (use) => use.cost },
  tokens: {
    name: "Tokens", of: tokensOf, format: amount,
    describe: (usage) => amount(tokensOf(usage)),
    limit: (use) => use.tokens,
  },
};

/** @type {Record<Dimension, {title: string, label: (name: string) => string}>} */
const dimensions = {
  agent: { title: "Agent", label: (name) => name || "Outside runs" },
  user: { title: "User", label: userName },
  model: { title: "Model", label: (name) => name },
};

const lengths = ["7", "30", "90"];
const maxRows = 50;
const namesInADay = 3;

/** @param {Sum[]} sums @returns {Sum} */
function add(sums) {
  /** @param {(sum: Sum) => number} of */
  const total = (of) => sums.reduce((n, sum) => n + of(sum), 0);
  const usage = {
    input_tokens: total((sum) => sum.usage.input_tokens),
    cached_input_tokens: total((sum) => sum.usage.cached_input_tokens),
    output_tokens: total((sum) => sum.usage.output_tokens),
    cost_usd: total((sum) => sum.usage.cost_usd),
    estimated: sums.some((sum) => sum.usage.estimated),
    unpriced: sums.some((sum) => sum.usage.unpriced),
  };
  return { runs: total((sum) => sum.runs), usage };
}

/** @param {number} later days @returns {Date} the start of a day, by this browser's calendar */
function startOfDay(later) {
  const now = new Date(Date.now());
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() + later);
}

/** @param {number} length @returns {string[]} the last days, each such as 2026-01-31 */
function period(length) {
  const days = Array.from({ length }, (_, i) => startOfDay(i + 1 - length));
  const inUTC = days.map((day) => new Date(Date.UTC(day.getFullYear(), day.getMonth(), day.getDate())));
  return inUTC.map((day) => day.toISOString().slice(0, 10));
}

/**
 * Returns the lowest budget that bounds just what a bar of the chart shows.
 * @param {BudgetUse[]} uses @param {Me} me @param {Measure} measure
 */
function dailyBudget(uses, me, measure) {
  const daily = uses.filter((use) => use.per === "day" && Date.parse(use.renews) === startOfDay(1).getTime());
  return Math.min(...daily.filter((use) => !me.admin || !use.each).map((use) => measure.limit(use) ?? Infinity));
}

/**
 * Sums lines by their names, the largest first.
 * @param {SpendingLine[]} lines @param {Dimension} by @param {Measure} measure
 */
function ranked(lines, by, measure) {
  const named = lines.filter((line) => by !== "model" || line.model); // the line with no model only counts runs
  const sums = Array.from(Map.groupBy(named, (line) => line[by] ?? ""), ([name, own]) => ({ name, ...add(own) }));
  return sums.toSorted((a, b) => measure.of(b.usage) - measure.of(a.usage) || tokensOf(b.usage) - tokensOf(a.usage));
}

/** @param {Usage} usage */
const figures = (usage) => [amount(tokensOf(usage)), percent(cachedShare(usage)), spent(usage)];

/** @param {(Sum & {name: string})[]} sums @param {Dimension} by */
function namesTable(sums, by) {
  const { title, label } = dimensions[by];
  const countsRuns = by !== "model"; // a run may use several
  /** @param {string} name @param {Sum} sum @param {number} rank */
  const row = (name, { runs, usage }, rank) => ({
    key: name,
    cells: [[swatch(rank), h("b", {}, name)], ...(countsRuns ? [number(runs)] : []), ...figures(usage)],
  });
  const rows = sums.slice(0, maxRows).map((sum, rank) => row(label(sum.name), sum, rank));
  const rest = sums.slice(maxRows);
  if (rest.length > 0) rows.push(row(count(rest.length, "other"), add(rest), maxRows));
  return section(`By ${by}`, cards([title, ...(countsRuns ? ["#Runs"] : []), "#Tokens", "#Cached", "#Cost"], rows));
}

/** @param {Map<string, SpendingLine[]>} byDay @param {Dimension} by @param {Measure} measure */
function daysTable(byDay, by, measure) {
  const { title, label } = dimensions[by];
  const rows = Array.from(byDay, ([day, lines]) => {
    const { runs, usage } = add(lines);
    const sums = ranked(lines, by, measure);
    const largest = sums.slice(0, namesInADay).map((sum) => `${label(sum.name)} ${measure.describe(sum.usage)}`);
    if (sums.length > namesInADay) largest.push(count(sums.length - namesInADay, "other"));
    const cells = [h("b", "moment", dayName(day)), remark(largest.join(" · ")), number(runs), ...figures(usage)];
    return { key: day, cells };
  });
  return section("By day", cards(["Day", `${title}s`, "#Runs", "#Tokens", "#Cached", "#Cost"], rows.toReversed()));
}

/** @param {Spending} spending @param {string[]} days @param {Dimension} by @param {Measure} measure @param {Me} me */
function breakdown(spending, days, by, measure, me) {
  const sums = ranked(spending.days, by, measure);
  const byDay = Map.groupBy(spending.days, (line) => line.day ?? "");
  const bars = days.map((day) => {
    const own = new Map(byDay.get(day)?.map((line) => [line[by], measure.of(line.usage)]));
    return { day, values: sums.map(({ name }) => own.get(name) ?? 0) };
  });
  return [
    chart({
      label: `${measure.name} by day and ${by}. The tables below have the figures.`,
      series: sums.map(({ name }) => dimensions[by].label(name)),
      bars,
      format: measure.format,
      budget: dailyBudget(spending.budgets, me, measure),
    }),
    namesTable(sums, by),
    daysTable(byDay, by, measure),
  ];
}

/** @param {Sum} total */
const totals = ({ runs, usage }) => tiles([
  ["Cost", spent(usage)],
  ["Runs", number(runs)],
  ["Tokens", amount(tokensOf(usage))],
  ["Cached", percent(cachedShare(usage))],
]);

/** @param {Spending} byModel */
function unpricedNotice({ days: lines }) {
  const models = lines.filter((line) => line.usage.unpriced).map((line) => line.model);
  return notice("warn",
    `No price is known for ${models.join(", ")}, so the cost leaves out those calls. `,
    "Give the model a price in the pack.",
  );
}

/** @param {Me} me */
function scope(me) {
  const whose = me.admin ? "Everyone's calls" : "Only your own calls and budgets: an admin sees everyone's";
  return remark(`${whose}. Runs that have been pruned still count. Days are in ${timeZone()}.`);
}

/** @param {Me} me @param {Record<string, string>} chosen */
function choices(me, chosen) {
  /** @param {string} name @param {string} label @param {[string, string][]} options */
  const choice = (name, label, options) => {
    /** @param {{target: HTMLSelectElement}} event */
    const change = (event) => location.assign(address("#/spending", { ...chosen, [name]: event.target.value }));
    const attributes = {
      id: `spending-${name}`, "data-key": name + JSON.stringify(chosen), "aria-label": label, change,
    };
    return select(attributes, options, chosen[name]);
  };
  return h("div", "buttons",
    choice("measure", "Measure", [["cost", "Cost"], ["tokens", "Tokens"]]),
    choice("by", "Sum by",
      Object.keys(dimensions).filter((by) => me.admin || by !== "user").map((by) => [by, `By ${by}`]),
    ),
    choice("days", "Period", lengths.map((n) => [n, `${n} days`])),
  );
}

/**
 * @template {string} T
 * @param {string | null} asked @param {T[]} known @param {T} otherwise
 */
const oneOf = (asked, known, otherwise) => known.find((value) => value === asked) ?? otherwise;

/** @param {Visit} visit */
export async function spendingPage({ query, me, signal }) {
  if (!me.can_decide && !me.admin) {
    return withheld("Spending", "Sign in with a token to see what has been spent.");
  }
  const length = oneOf(query.get("days"), lengths, "30");
  const by = oneOf(query.get("by"), ["agent", "user", "model"], "agent");
  const element = await live(signal, 30_000, async () => {
    const days = period(Number(length));
    /** @param {string} sumBy @returns {Promise<Spending>} */
    const load = (sumBy) =>
      get("v1/spending", { since: days[0], until: days.at(-1), timezone: timeZone(), by: sumBy }, signal);
    const spending = await load(`day,${by}`);
    const { usage } = spending.total;
    const isFree = usage.cost_usd === 0 && tokensOf(usage) > 0;
    const measure = oneOf(query.get("measure"), ["cost", "tokens"], isFree ? "tokens" : "cost");
    const nothing = empty("Nothing spent",
      `No model was called ${me.admin ? "" : "for you "}in the last ${length} days.`,
    );
    const hasSpent = spending.days.length > 0;
    const [figure, ...tables] = hasSpent ? breakdown(spending, days, by, measures[measure], me) : [nothing];
    return [
      heading(me.admin ? "Spending" : "Your spending", choices(me, { measure, by, days: length })),
      scope(me),
      usage.unpriced && unpricedNotice(await load("model")),
      usage.estimated &&
        remark("A ~ marks a cost that is partly estimated, since a provider did not report what a call used."),
      totals(spending.total),
      figure,
      spending.budgets.length > 0 && section("Budgets", budgets(spending.budgets)),
      ...tables,
    ];
  });
  element.classList.add("spending");
  return element;
}
