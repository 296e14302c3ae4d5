// Approvals and questions: those that are open, those that are decided, and the one that a webhook links to.
/** @import { Visit, Wait, WaitPage } from "../../api.ts" */
/** @import { Setting } from "../waits/card.js" */
import { get, waitPath } from "../lib/api.js";
import { arrange, h, refresh } from "../lib/dom.js";
import { poll } from "../lib/time.js";
import { actionsOn } from "../run/actions.js";
import { Family } from "../run/live.js";
import { inboxChanged } from "../ui/bar.js";
import { pageLinks } from "../ui/search.js";
import { empty, heading } from "../ui/states.js";
import { Card, outcomeOf } from "../waits/card.js";

const pollMs = 3000;
const decidedAtATime = 20;

/** @param {"open" | "decided" | "one"} shown @param {Node[]} body */
function frame(shown, ...body) {
  const tabs = h("nav", { class: "segments", "aria-label": "Which approvals" },
    h("a", { href: "#/inbox", "aria-current": shown === "open" && "page" }, "Open"),
    h("a", { href: "#/inbox?decided=true", "aria-current": shown === "decided" && "page" }, "Decided"),
  );
  return h("div", "stack narrow inbox", heading("Inbox", tabs), body);
}

const pager = () => h("nav", { class: "buttons", "aria-label": "Pages of approvals" });

/** @param {Visit} visit @param {Setting} setting */
async function oneWait({ id, signal }, setting) {
  /** @type {Wait} */
  const wait = await get(waitPath(id), {}, signal);
  const can = await actionsOn(wait.root, signal);
  const closed = await outcomeOf(wait, signal);
  const card = await Card.load(wait, setting, { closed, decidable: can.decide.includes(id) });
  poll(signal, pollMs, async () => {
    await card.check();
    await card.keepUp();
    if (card.closed) inboxChanged();
    return !card.closed;
  });
  return frame("one", card.element);
}

/** @param {Visit} visit @param {Setting} setting */
async function decidedWaits({ query, signal }, setting) {
  const list = h("div", "stack waits");
  const none = h("div", "stack");
  const links = pager();
  /** @type {Map<string, Card>} */
  const cards = new Map();
  /** @param {Wait} wait */
  const load = async (wait) => {
    const closed = cards.has(wait.id) ? undefined : await outcomeOf(wait, signal);
    if (closed) cards.set(wait.id, await Card.load(wait, setting, { closed }));
  };
  const update = async () => {
    const filter = { all: true, limit: decidedAtATime, cursor: query.get("cursor") };
    /** @type {WaitPage} */
    const { approvals, next_cursor: next } = await get("v1/approvals", filter, signal);
    await Promise.all(approvals.map(load));
    arrange(list, approvals.flatMap((wait) => cards.get(wait.id)?.element ?? []));
    const advice = next ? "Those on this page are all still open." : "What is approved, denied or answered stays here.";
    refresh(none, [list.childElementCount === 0 && empty("Nothing has been decided here", advice)]);
    refresh(links, pageLinks("#/inbox", query, next));
  };
  await update();
  poll(signal, 10_000, update);
  return frame("decided", list, none, links);
}

/** @param {Visit} visit @param {Setting} setting */
async function openWaits({ query, signal }, setting) {
  const list = h("div", "stack waits");
  const none = empty("Nothing is waiting for you", "When a run needs an approval or an answer, it appears here.");
  const links = pager();
  /** @type {Map<string, Card>} */
  const cards = new Map();
  const update = async () => {
    /** @type {WaitPage} */
    const page = await get("v1/approvals", { cursor: query.get("cursor") }, signal);
    const { approvals, decidable, next_cursor: next } = page;
    // No card comes or goes above another, which would move a different Approve under a finger.
    const fresh = approvals.filter((wait) => !cards.has(wait.id));
    const known = Array.from(cards.values());
    const loading = fresh.map((wait) => Card.load(wait, setting, { decidable: decidable.includes(wait.id) }));
    for (const card of await Promise.all(loading)) {
      cards.set(card.wait.id, card);
      list.append(card.element);
    }
    none.hidden = cards.size > 0;
    refresh(links, pageLinks("#/inbox", query, next));

    // A card that has left the page may have been decided, or only pushed off by newer ones.
    const listed = new Set(approvals.map((wait) => wait.id));
    const unlisted = known.filter((card) => !card.closed && !listed.has(card.wait.id));
    await Promise.all(unlisted.map((card) => card.check()));
    if (fresh.length > 0 || unlisted.some((card) => card.closed)) inboxChanged();
    await Promise.all(known.map((card) => card.keepUp()));
  };
  await update();
  poll(signal, pollMs, update);
  return frame("open", list, none, links);
}

/** @param {Visit} visit */
export function inboxPage(visit) {
  const setting = { me: visit.me, family: new Family(visit.signal) };
  if (visit.id) return oneWait(visit, setting);
  return visit.query.has("decided") ? decidedWaits(visit, setting) : openWaits(visit, setting);
}
