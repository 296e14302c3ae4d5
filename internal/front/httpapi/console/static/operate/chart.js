// A chart of stacked bars, one for each day. A table beside it must give the same figures.
import { h, sized } from "../lib/dom.js";

const colours = 6; // the last is shared by all the smaller series

/** @param {number} rank */
const colour = (rank) => `series-${Math.min(rank + 1, colours)}`;

/** @param {number} rank */
export const swatch = (rank) => h("span", `swatch ${colour(rank)}`);

/** @param {string} day such as 2026-01-31 */
export const dayName = (day) =>
  new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {number} most @returns {number} a round number for the top of the axis */
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(most || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/** @param {number[]} values by rank @returns {number[]} one for each colour */
const merged = (values) => [...values.slice(0, colours - 1), sum(values.slice(colours - 1))];

/**
 * @param {object} chart
 * @param {string} chart.label
 * @param {string[]} chart.series the names, the largest first
 * @param {{day: string, values: number[]}[]} chart.bars each has a value for each series
 * @param {(n: number) => string} chart.format
 * @param {number} [chart.budget] for a day
 */
export function chart({ label, series, bars, format, budget = Infinity }) {
  const most = Math.max(...bars.map((bar) => sum(bar.values)));
  const nearBudget = budget <= 4 * most; // one far above would flatten the bars
  const top = ceiling(nearBudget ? Math.max(most, budget) : most);
  const labelEvery = Math.ceil(bars.length / 4); // four dates fit a phone
  const columns = bars.map(({ day, values }, i) => h("div",
    { class: "day", title: `${dayName(day)}: ${format(sum(values))}` },
    merged(values).map((value, rank) => value > 0 && sized(h("div", colour(rank)), value / top)),
    (bars.length - 1 - i) % labelEvery === 0 && h("span", {}, dayName(day)),
  ));
  const names = series.length > colours ? [...series.slice(0, colours - 1), "All others"] : series;
  return h("figure", "panel",
    h("div", { class: "chart", role: "img", "aria-label": label },
      h("div", "axis", [top, top / 2, 0].map((n) => h("span", {}, format(n)))),
      h("div", "plot", h("div", "days", columns), nearBudget && sized(h("div", "limit"), budget / top)),
    ),
    h("figcaption", "legend",
      names.map((name, rank) => h("span", {}, swatch(rank), name)),
      nearBudget && h("span", {}, h("span", "swatch limit"), `Today's budget, ${format(budget)}`),
    ),
  );
}
