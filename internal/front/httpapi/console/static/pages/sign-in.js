/** @import { Me } from "../../api.ts" */
import { get, hasStatus, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { leaveForProvider } from "../lib/provider.js";
import { setToken } from "../lib/session.js";
import { signOut } from "../ui/bar.js";
import { empty, field, form } from "../ui/states.js";

/** @param {string} token @returns {Promise<boolean>} */
export async function isKnown(token) {
  try {
    const response = await request("v1/me", {}, token);
    return (await response.json()).can_decide;
  } catch (error) {
    if (hasStatus(error, 401)) return false;
    throw error;
  }
}

/** @param {string} typed a token, or the link that troupe serve printed */
function tokenIn(typed) {
  const fragment = /https?:\/\/\S*#(token=\S+)/.exec(typed)?.[1];
  return new URLSearchParams(fragment).get("token") ?? typed.trim();
}

/** @param {Me} me */
export function guestPage(me) {
  return empty(`${me.name} has no role, and the console is for staff`, h("button", { click: signOut }, "Sign out"));
}

/**
 * Signing in keeps the address, so that a webhook's link still leads to its approval.
 * @param {string} [problem] why the last try failed, or the last session ended
 */
export async function signInPage(problem) {
  const { issuer } = await get("sign-in", {}).catch(() => ({})); // a token can be typed all the same
  const input = h("input", {
    type: "password", name: "token", required: true, "data-focus": true, autocomplete: "current-password",
  });
  const send = async () => {
    const token = tokenIn(input.value);
    if (!(await isKnown(token))) throw new Error("The server does not know this token.");
    setToken(token);
    if (location.hash === "#/sign-in") history.replaceState(null, "", "#/inbox");
    location.reload();
  };
  return h("div", "panel stack sign-in",
    h("img", { src: "icon.svg", alt: "" }),
    h("h1", {}, "Sign in"),
    problem && h("p", { class: "problem", role: "alert" }, problem),
    issuer && form("stack", leaveForProvider, h("button", "primary", `Continue with ${new URL(issuer).host}`)),
    h("p", "muted",
      "Use your token from the pack’s ", h("code", {}, "users"), ", the value of ", h("code", {}, "TROUPE_TOKEN"),
      ", or the link that ", h("code", {}, "troupe serve"), " printed.",
    ),
    form("stack", send, field("Token", input), h("button", issuer ? "" : "primary", "Sign in")),
  );
}
