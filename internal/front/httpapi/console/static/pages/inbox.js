/** @import { Run, Visit, Wait } from "../../api.ts" */
import { address, get, runPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { runLink } from "../lib/format.js";
import { poll } from "../lib/time.js";
import { empty, heading } from "../ui/states.js";
import { waitCard, waitList } from "../ui/waits.js";

/** The page that a webhook links to. @param {Visit} visit */
async function oneWait({ id, me, signal }) {
  /** @type {Wait} */
  const wait = await get(`v1/approvals/${encodeURIComponent(id)}`, {}, signal);
  /** @type {Run} */
  const run = await get(runPath(wait.run), {}, signal);
  const body = run.waiting.some((open) => open.id === id)
    ? waitCard(wait, me, () => {})
    : empty("This is no longer open", "It was decided, withdrawn or timed out. ", h("a", { href: runLink(wait.run) }, "See what happened"), ".");
  return h("div", "stack narrow", heading("Inbox", h("div", "buttons", h("a", { class: "button", href: "#/inbox" }, "See all"))), body);
}

/** @param {Visit} visit */
export async function inboxPage(visit) {
  if (visit.id) return oneWait(visit);
  const { me, query, signal } = visit;
  const none = empty("Nothing is waiting for you", "When a run needs an approval or an answer, it appears here.");
  const older = h("a", { class: "button" }, "Older");
  /** @type {Wait[]} */
  let shown = [];
  const update = async () => {
    /** @type {{approvals: Wait[], next_cursor?: string}} */
    const { approvals, next_cursor: cursor } = await get("v1/approvals", { cursor: query.get("cursor") }, signal);
    // No card comes or goes above another, which would move a different Approve under a finger.
    const known = new Set(shown.map((wait) => wait.id)), open = new Set(approvals.map((wait) => wait.id));
    shown = [...shown, ...approvals.filter((wait) => !known.has(wait.id))];
    list.show(shown);
    shown.forEach((wait, i) => list.element.children[i]?.classList.toggle("closed", !open.has(wait.id) && !cursor));
    none.hidden = shown.length > 0;
    [older.hidden, older.href] = [!cursor, address("#/inbox", { cursor })];
  };
  const list = waitList(me, poll(signal, 3000, update));
  await update();
  return h("div", "stack narrow", heading("Inbox"), list.element, none, h("nav", "buttons", older));
}
