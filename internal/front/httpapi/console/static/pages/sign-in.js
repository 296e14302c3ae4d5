import { ApiError, request, setToken } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, form } from "../ui/states.js";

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

/** Signing in keeps the address, so that a webhook's link still leads to its approval. */
export function signInPage() {
  const input = h("input", { type: "password", name: "token", required: true, "data-focus": true, autocomplete: "current-password" });
  const send = async () => {
    const token = input.value.trim();
    if (!(await isKnown(token))) throw new Error("The server does not know this token.");
    setToken(token);
    if (location.hash === "#/sign-in") history.replaceState(null, "", "#/inbox");
    location.reload();
  };
  return form("panel stack sign-in", send,
    h("img", { src: "icon.svg", alt: "" }),
    h("h1", {}, "Sign in"),
    h("p", "muted", "Use your token from the pack’s ", h("code", {}, "users"), ", the value of ", h("code", {}, "TROUPE_TOKEN"), ", or the link that ", h("code", {}, "troupe serve"), " printed."),
    field("Token", input),
    h("button", "primary", "Sign in"),
  );
}
