/** @import { Me } from "../../api.ts" */
import { ApiError, get, request, setToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { leaveForProvider } from "../lib/provider.js";
import { signOut } from "../ui/bar.js";
import { empty, field, form } from "../ui/states.js";

/** @param {string} token */
async function isKnown(token) {
  if (!/^[ -~]+$/.test(token)) return false; // a header could not carry it
  try {
    return (await (await request("v1/me", {}, token)).json()).can_decide;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return false;
    throw error;
  }
}

/** @param {Me} me */
export function guestPage(me) {
  return empty(`${me.name} has no role, and the console is for staff`, h("button", { click: signOut }, "Sign out"));
}

/**
 * Signing in keeps the address, so that a webhook's link still leads to its approval.
 * @param {string} [problem] why the last try at the identity provider failed
 */
export async function signInPage(problem) {
  const { issuer } = await get("sign-in", {}).catch(() => ({})); // a token can be typed all the same
  const input = h("input", { type: "password", name: "token", required: true, "data-focus": true, autocomplete: "current-password" });
  const send = async () => {
    const token = input.value.trim();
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
    h("p", "muted", "Use your token from the pack’s ", h("code", {}, "users"), ", the value of ", h("code", {}, "TROUPE_TOKEN"), ", or the link that ", h("code", {}, "troupe serve"), " printed."),
    form("stack", send, field("Token", input), h("button", issuer ? "" : "primary", "Sign in")),
  );
}
