/** @import { Agent, Run, RunPage, Visit } from "../../api.ts" */
import { address, get } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { amount, costOf, number, preview, runLink, tokensOf, words } from "../lib/format.js";
import { textOf } from "../lib/json.js";
import { poll } from "../lib/time.js";
import { empty, heading, select, status, table, when } from "../ui/states.js";

const statuses = ["queued", "running", "waiting", "completed", "failed", "limit_reached", "retry_required", "interrupted", "cancelled"];

/** @param {Run} run */
function gist({ waiting: [wait], error, limit, output = "null" }) {
  if (wait) return wait.message ?? `Needs an approval for ${wait.tool ?? "its next step"}`;
  if (limit) return `Reached its limit on ${words(limit)}`;
  return error?.message ?? (output === "null" ? "" : textOf(output).trim().split("\n\n", 1).join().replaceAll("**", ""));
}

/** @param {Run} run */
function row(run) {
  return h("tr", {},
    h("td", "state", status(run.status)),
    h("td", "agent", h("a", { class: "row", href: runLink(run.id) }, run.agent), run.thread && h("span", "tag", run.thread)),
    h("td", "gist", preview(gist(run))),
    h("td", "number wide", number(run.turns)),
    h("td", "number wide", amount(tokensOf(run.usage))),
    h("td", "number cost", costOf(run.usage)),
    h("td", "number muted began", when(run.created)),
  );
}

/** @param {Record<string, string>} filter @param {Agent[]} agents */
function filters(filter, agents) {
  /** @param {string} name */
  const control = (name) => ({
    id: `filter-${name}`,
    "aria-label": name,
    change: (/** @type {{target: HTMLInputElement}} */ event) => location.assign(address("#/runs", { ...filter, [name]: event.target.value })),
  });
  /** @param {string} name @param {string} all @param {string[]} values */
  const choice = (name, all, values) => select(control(name), ["", ...values].map((value) => [value, (name === "status" ? words(value) : value) || all]), filter[name]);
  return h("div", "buttons filters",
    choice("status", "Any status", statuses),
    choice("agent", "Any agent", agents.map((agent) => agent.name)),
    h("input", { ...control("thread"), type: "search", placeholder: "Thread", value: filter.thread }),
  );
}

/** @param {Visit} visit */
export async function runsPage({ query, signal }) {
  const { cursor, ...filter } = Object.fromEntries(query);
  const body = h("tbody"), list = table(["Status", "Agent", "Outcome", "#Turns", "#Tokens", "#Cost", "#Started"], body), pager = h("nav", "buttons");
  const none = query.size > 0
    ? empty("No run matches", h("a", { href: "#/runs" }, "Clear the filters"))
    : empty("No runs yet", "Runs from here, the API and the command line all appear in this list. ", h("a", { href: "#/" }, "Start one"), ".");
  const update = async () => {
    /** @type {RunPage} */
    const { runs, next_cursor: next } = await get("v1/runs", { ...filter, cursor }, signal);
    refresh(body, runs.map(row));
    [list.hidden, none.hidden] = [runs.length === 0, runs.length > 0];
    refresh(pager, [
      cursor && h("a", { class: "button", href: address("#/runs", filter) }, "Latest"),
      next && h("a", { class: "button", href: address("#/runs", { ...filter, cursor: next }) }, "Older"),
    ]);
  };
  const [{ agents }] = await Promise.all([get("v1/agents", {}, signal), update()]);
  poll(signal, 3000, update);
  return h("div", "stack runs", heading("Runs", filters(filter, agents)), list, none, pager);
}
