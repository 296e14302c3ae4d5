// The list of runs. The address holds its filter.
/** @import { Agent, Run, RunPage, Visit } from "../../api.ts" */
import { address, get } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { amount, costOf, preview, runLink, tokensOf, words } from "../lib/format.js";
import { textOf } from "../lib/json.js";
import { poll } from "../lib/time.js";
import { pageLinks, searchBox } from "../ui/search.js";
import { empty, heading, select, status, table, when } from "../ui/states.js";

const statuses = [
  "queued", "running", "waiting", "completed", "failed", "limit_reached", "retry_required", "interrupted", "cancelled",
];

/** An answer is shown as written: only a parser could tell Markdown's marks from its own. @param {Run} run */
function outcome({ waiting: [wait], error, limit, output = "null" }) {
  if (wait) return wait.message ?? `Needs an approval for ${wait.tool ?? "its next step"}`;
  if (limit) return `Reached its limit on ${words(limit)}`;
  if (error) return error.message;
  return output === "null" ? "" : textOf(output).trim();
}

/** @param {Run} run @param {string | undefined} input */
function row(run, input) {
  return h("tr", {},
    h("td", "state", status(run.status)),
    h("td", "agent",
      h("a", { class: "row", href: runLink(run.id) }, h("span", { class: "clipped", title: run.agent }, run.agent)),
      run.thread && h("span", "clipped muted", run.thread),
    ),
    h("td", "gist", h("span", "clipped input", input), h("span", "clipped muted", preview(outcome(run)))),
    h("td", "owner", h("span", "clipped", run.owner)),
    h("td", "number wide", amount(tokensOf(run.usage))),
    h("td", "number cost", costOf(run.usage)),
    h("td", "number muted began", when(run.created)),
  );
}

/** @param {URLSearchParams} query @param {string} name @param {string} value */
const withFilter = (query, name, value) =>
  address("#/runs", { ...Object.fromEntries(query), cursor: "", [name]: value });

/** @param {URLSearchParams} query @param {string} name @param {[string, string][]} options */
function choice(query, name, options) {
  /** @param {{target: HTMLSelectElement}} event */
  const change = (event) => location.assign(withFilter(query, name, event.target.value));
  const chosen = query.get(name) ?? "";
  const isListed = !chosen || options.some(([value]) => value === chosen);
  /** @type {[string, string][]} */
  const all = [["", `Any ${name}`], ...options];
  if (!isListed) all.push([chosen, chosen]);
  return select({ id: `filter-${name}`, "aria-label": name, change }, all, chosen);
}

/** @param {URLSearchParams} query @param {boolean} partial whether older runs have yet to be read */
function nothing(query, partial) {
  if (partial) return empty("Nothing so far", "Older runs have not been read yet.");
  if (Array.from(query.values()).some(Boolean)) {
    return empty("No run matches", h("a", { href: "#/runs" }, "Clear the filters"));
  }
  const start = h("a", { href: "#/" }, "Start one");
  return empty("No runs yet", "Runs from here, the API and the command line all appear in this list. ", start, ".");
}

/** @param {Visit} visit */
export async function runsPage({ query, signal }) {
  const body = h("tbody");
  const list = table(["Status", "Agent", "Input and outcome", "By", "#Tokens", "#Cost", "#Started"], body);
  const none = h("div", "stack");
  const pager = h("nav", { class: "buttons", "aria-label": "Pages of runs" });
  const update = async () => {
    /** @type {RunPage} */
    const page = await get("v1/runs", { ...Object.fromEntries(query), members: true }, signal);
    const { runs, previews, next_cursor: next } = page;
    refresh(body, runs.map((run) => row(run, previews?.[run.id])));
    list.hidden = runs.length === 0;
    refresh(none, [list.hidden && nothing(query, next !== undefined)]);
    refresh(pager, pageLinks("#/runs", query, next));
  };
  /** @type {[{agents: Agent[]}, void]} */
  const [{ agents }] = await Promise.all([get("v1/agents", {}, signal), update()]);
  const thread = query.get("thread");
  const filters = h("div", "buttons filters",
    thread && h("a", { class: "button", href: withFilter(query, "thread", ""), title: "Remove this filter" },
      `Thread ${thread} ×`,
    ),
    choice(query, "status", statuses.map((name) => [name, words(name)])),
    choice(query, "agent", agents.map(({ name }) => [name, name])),
    searchBox("Thread, user or input", "#/runs", query, poll(signal, 3000, update)),
  );
  return h("div", "stack runs", heading("Runs", filters), list, none, pager);
}
