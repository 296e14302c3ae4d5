// The user's conversations, which can be found by their words.
/** @import { Thread, ThreadPage, Visit } from "../../api.ts" */
import { address, get, randomID } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { threadLink } from "../lib/format.js";
import { poll } from "../lib/time.js";
import { pageLinks, searchBox } from "../ui/search.js";
import { empty, heading, status, when } from "../ui/states.js";

const searchAgainMs = 30_000; // a search reads journals, and so is repeated less often than a list

/** @param {Thread} thread */
function row({ name, agent, status: state, updated, preview, match }) {
  return h("li", {},
    h("a", { class: "row grow", href: threadLink(name) }, name),
    state !== "completed" && status(state),
    h("span", "tag", agent),
    when(updated),
    h("p", "gist", match ?? preview),
  );
}

/** @param {URLSearchParams} query @param {boolean} partial whether older threads have yet to be read */
function nothing(query, partial) {
  if (partial) return empty("Nothing so far", "Older conversations have not been read yet.");
  if (query.get("q")) return empty("No conversation has these words", "Only your own conversations are searched.");
  return empty("No conversations yet", "A conversation keeps its history from one message to the next.");
}

const newName = () => `${new Date().toLocaleDateString("en-CA")}-${randomID().slice(0, 4)}`;

/** @param {Visit} visit */
export async function threadsPage({ query, signal }) {
  const list = h("ul", "panel threads");
  const none = h("div", "stack");
  const pager = h("nav", { class: "buttons", "aria-label": "Pages of conversations" });
  let searched = { words: "", at: 0 };
  const update = async () => {
    const words = query.get("q") ?? "";
    if (words && words === searched.words && Date.now() - searched.at < searchAgainMs) return;
    /** @type {ThreadPage} */
    const { threads, next_cursor: next } = await get("v1/threads", { q: words, cursor: query.get("cursor") }, signal);
    refresh(list, threads.map(row));
    list.hidden = threads.length === 0;
    refresh(none, [list.hidden && nothing(query, next !== undefined)]);
    refresh(pager, pageLinks("#/threads", query, next));
    searched = { words, at: Date.now() };
  };
  await update();
  const search = searchBox("Search by words", "#/threads", query, poll(signal, 5000, update));
  const start = h("a", { class: "button primary", href: address("#/", { thread: newName() }) }, "New conversation");
  return h("div", "stack narrow",
    heading("Conversations", h("div", "buttons filters", search, start)), list, none, pager,
  );
}
