// Shows how much of each budget is used.
/** @import { BudgetUse } from "../../operate.ts" */
import { h } from "../lib/dom.js";
import { amount, cost, count, number } from "../lib/format.js";
import { when } from "../ui/states.js";
import { gauge, inCents, remark } from "./parts.js";

// Of those who have a budget each.
const shownAtFirst = 4;
const shownAtMost = 100;

/** @param {string} id */
export const userName = (id) => id || "Command line";

/** @param {BudgetUse} use */
function holder({ each, user, agent }) {
  if (user !== undefined) return userName(user);
  return agent ?? (each ? `No ${each} has spent yet` : "The whole pack");
}

/** @param {BudgetUse} use */
function meter(use) {
  const spent = [
    use.cost && `${cost(inCents(use.spent_cost_usd))} of ${cost(use.cost)}`,
    use.tokens && `${amount(use.spent_tokens)} of ${amount(use.tokens)} tokens`,
  ];
  const tone = use.percent >= 100 ? "bad" : use.percent >= 80 ? "warn" : "good";
  let used = use.percent >= 100 ? "used up" : `${use.percent}%`;
  if (use.percent === 0 && (use.cost ? use.spent_cost_usd : use.spent_tokens) > 0) used = "<1%";
  return h("div", "use",
    h("span", {}, holder(use)),
    h("span", "muted", spent.filter(Boolean).join(" · "), " · ", h("b", tone, used)),
    gauge([tone, use.percent / 100]),
  );
}

/** @param {BudgetUse} use */
function header({ cost: usd, tokens, per, each, renews }) {
  const limits = [usd && cost(usd), tokens && `${amount(tokens)} tokens`].filter(Boolean).join(" and ");
  const title = each ? `${limits} per ${per} for each ${each}` : `${limits} per ${per}`;
  return h("header", {}, h("h3", {}, title), h("span", "muted", "renews ", when(renews)));
}

/** @param {string} key @param {BudgetUse[]} uses of one budget */
function budgetCard(key, uses) {
  const fullest = uses.toSorted((a, b) => b.percent - a.percent);
  const more = fullest.slice(shownAtFirst, shownAtMost);
  const leftOut = fullest.length - shownAtMost;
  return h("article", { class: "panel budget", "data-key": key },
    uses[0] && header(uses[0]),
    fullest.slice(0, shownAtFirst).map(meter),
    more.length > 0 && h("details", {},
      h("summary", {}, `${number(fullest.length - shownAtFirst)} more`),
      more.map(meter),
      leftOut > 0 && remark(`And ${count(leftOut, "other")}, who have used no more than these.`),
    ),
  );
}

/** @param {BudgetUse[]} uses */
export function budgets(uses) {
  const byBudget = Map.groupBy(uses, (use) => `${use.description} until ${use.renews}`);
  return h("div", "budgets", Array.from(byBudget, ([key, own]) => budgetCard(key, own)));
}
