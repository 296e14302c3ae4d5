// The bar of tabs, which says who is signed in and how much waits for them.
/** @import { Me, WaitPage } from "../../api.ts" */
import { get } from "../lib/api.js";
import { fill, find, h } from "../lib/dom.js";
import { sessionChanged, setToken } from "../lib/session.js";
import { poll } from "../lib/time.js";

/** @typedef {{name: string, tab?: string}} Tab */

const tabsOnAPhone = 4; // the rest are under More
const mostCounted = 100;

const badge = h("span", "badge");
let counted = ""; // whose inbox the badge counts

/** @type {(() => void) | undefined} */
let recount;

/** Brings the inbox's badge up to date. */
export const inboxChanged = () => recount?.();

export function signOut() {
  setToken("");
  sessionStorage.clear();
  location.reload();
}

/** @param {Me} me */
const rightsOf = (me) => JSON.stringify([me.id, me.roles, me.can_decide]);

/** @param {Tab[]} tabs @param {string} page */
function navigation(tabs, page) {
  const links = tabs.map(({ name, tab }) =>
    h("a", { href: `#/${name}`, "aria-current": name === page && "page" }, tab, name === "inbox" && badge),
  );
  const toggle = () => more.setAttribute("aria-expanded", String(more.ariaExpanded !== "true"));
  /** @type {HTMLElement} */
  const more = h("button", { class: "more", "aria-expanded": "false", click: toggle }, "More");
  const rest = h("div", "rest", links.slice(tabsOnAPhone));
  return h("nav", { "aria-label": "Pages" }, links.slice(0, tabsOnAPhone), more, rest);
}

/** @param {AbortSignal} signal */
async function countInbox(signal) {
  /** @type {WaitPage} */
  const { decidable, next_cursor: more } = await get("v1/approvals", { limit: mostCounted }, signal);
  fill(badge, decidable.length > 0 && `${decidable.length}${more ? "+" : ""}`);
}

/** @param {Me} me @param {Tab[]} tabs @param {string} page @param {AbortSignal} signal */
export function showBar(me, tabs, page, signal) {
  if (counted !== rightsOf(me)) fill(badge);
  counted = rightsOf(me);
  const logo = h("img", { src: "icon.svg", alt: "" });
  const signIn = h("a", { class: "button quiet", href: "#/sign-in" }, "Sign in");
  fill(
    find("#bar"),
    h("a", { class: "brand", href: "#/", title: `troupe ${me.version}` }, logo, "troupe", h("span", {}, me.pack)),
    navigation(tabs, page),
    h("span", { class: "user", title: me.roles.join(", ") }, me.name),
    me.can_decide ? h("button", { class: "quiet", click: signOut }, "Sign out") : signIn,
  );
  recount = poll(signal, 10_000, async () => {
    // A server that needs no token takes an old one for nobody's, so no 401 would tell of it.
    const [now] = await Promise.all([get("v1/me", {}, signal), countInbox(signal)]);
    if (rightsOf(now) !== rightsOf(me)) sessionChanged();
  });
  recount();
}
