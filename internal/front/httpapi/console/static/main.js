// Signs in, and shows the page that the address names.
/** @import { Me } from "../api.ts" */
import { get, hasStatus } from "./lib/api.js";
import { fill, find, h } from "./lib/dom.js";
import { returnFromProvider } from "./lib/provider.js";
import { rememberScroll, restoreScroll } from "./lib/scroll.js";
import { currentToken, followOtherTabs, onSessionChange, setToken } from "./lib/session.js";
import { guestPage, isKnown, signInPage } from "./pages/sign-in.js";
import { routes, tabsFor } from "./routes.js";
import { showBar } from "./ui/bar.js";
import { listenForKeys } from "./ui/keys.js";
import { empty, failure, keepAgesCurrent, messageOf } from "./ui/states.js";

const main = find("main");
let leaving = new AbortController();

/** Takes the token of a printed link out of the address bar and the history, and keeps it if it is good. */
async function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  history.replaceState(null, "", "#/");
  if (!(await isKnown(token))) throw new Error("The server does not know the token in this link. Is it whole?");
  setToken(token);
}

/** @param {string} [problem] */
function signedOut(problem) {
  onSessionChange(undefined);
  fill(find("#bar"));
  return signInPage(problem);
}

/** @param {AbortSignal} signal */
async function load(signal) {
  try {
    await takeToken();
    await returnFromProvider();
  } catch (error) {
    return signedOut(messageOf(error));
  }
  const [path = "", query] = location.hash.split("?", 2);
  const [, name = "", id = ""] = path.split("/");
  /** @type {Me} */
  const me = await get("v1/me", {}, signal);
  onSessionChange(startOver);
  if (me.guest) return guestPage(me);
  showBar(me, tabsFor(me), name, signal);
  const route = routes.find((candidate) => candidate.name === name);
  if (!route) return empty("There is no such page", h("a", { href: "#/" }, "Start a run"));
  return route.page({ id: decodeURIComponent(id), query: new URLSearchParams(query), me, signal });
}

/** @param {unknown} error */
function notLoaded(error) {
  if (!hasStatus(error, 401)) return failure(error, show);
  return signedOut(currentToken() && "The server no longer takes your token.");
}

/** Gives the focus to the field that had it, or else to the one that the page asks for. @param {string} [id] */
function focusPage(id) {
  const hasKeyboard = matchMedia("(pointer: fine)").matches;
  const asked = hasKeyboard ? main.querySelector("[data-focus]") : null;
  const target = (id && document.getElementById(id)) || asked || main;
  /** @type {HTMLElement} */ (target).focus({ preventScroll: true });
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  onSessionChange(undefined);
  rememberScroll();
  document.querySelector("dialog")?.close(); // it would act on a run that is no longer shown
  main.ariaBusy = "true";
  const page = await load(signal).catch(notLoaded);
  if (signal.aborted) return;
  const focused = document.activeElement?.id;
  fill(main, page);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · troupe`;
  restoreScroll();
  focusPage(focused);
}

/** Nothing of one user's page stays to be pressed while the next one's loads. */
function startOver() {
  fill(main);
  fill(find("#bar"));
  void show();
}

addEventListener("hashchange", show);
followOtherTabs(startOver);
listenForKeys();
keepAgesCurrent();
await show();
