/** @import { Me } from "../../api.ts" */
import { get, setToken } from "../lib/api.js";
import { fill, find, h } from "../lib/dom.js";
import { poll } from "../lib/time.js";

const badge = h("span", "badge");

/** @type {(() => void) | undefined} */
let recount;

/** Brings the inbox's badge up to date. */
export const inboxChanged = () => recount?.();

export function signOut() {
  setToken("");
  location.reload();
}

/** @param {Me} me @param {{name: string, tab?: string}[]} tabs @param {string} page @param {AbortSignal} signal */
export function showBar(me, tabs, page, signal) {
  const links = tabs.map(({ name, tab: label }) => h("a", { href: `#/${name}`, "aria-current": name === page && "page" }, label, name === "inbox" && badge));
  fill(
    find("#bar"),
    h("a", { class: "brand", href: "#/", title: `troupe ${me.version}` }, h("img", { src: "icon.svg", alt: "" }), "troupe", h("span", {}, me.pack)),
    h("nav", { "aria-label": "Pages" }, links),
    h("span", { class: "user", title: me.roles.join(", ") }, me.name),
    me.can_decide ? h("button", { class: "quiet", click: signOut }, "Sign out") : h("a", { class: "button quiet", href: "#/sign-in" }, "Sign in"),
  );
  recount = poll(signal, 10_000, async () => {
    const { approvals, next_cursor: more } = await get("v1/approvals", { limit: 20 }, signal);
    fill(badge, approvals.length > 0 && `${approvals.length}${more ? "+" : ""}`);
  });
  recount();
}
