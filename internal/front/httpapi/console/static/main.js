// Signs in, and shows the page that the address names.
/** @import { Me } from "../api.ts" */
import { ApiError, get, setToken } from "./lib/api.js";
import { fill, find, h } from "./lib/dom.js";
import { returnFromProvider } from "./lib/provider.js";
import { guestPage, signInPage } from "./pages/sign-in.js";
import { routes, tabsFor } from "./routes.js";
import { showBar } from "./ui/bar.js";
import { listenForKeys } from "./ui/keys.js";
import { empty, failure } from "./ui/states.js";

const main = find("main");
let leaving = new AbortController();

/** Keeps the token of a printed link, and takes it out of the address bar and the history. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return;
  setToken(token);
  history.replaceState(null, "", "#/");
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const refused = await returnFromProvider().catch((error) => error);
  if (refused instanceof Error) return signInPage(refused.message);
  const [path = "", query] = location.hash.split("?", 2);
  const [, name = "", id = ""] = path.split("/");
  /** @type {Me} */
  const me = await get("v1/me", {}, signal);
  if (me.guest) return guestPage(me);
  showBar(me, tabsFor(me), name, signal);
  const page = routes.find((route) => route.name === name)?.page;
  if (!page) return empty("There is no such page", h("a", { href: "#/" }, "Start a run"));
  return page({ id: decodeURIComponent(id), query: new URLSearchParams(query), me, signal });
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  takeToken();
  document.querySelector("dialog")?.close(); // it would act on a run that is no longer shown
  main.ariaBusy = "true";
  const page = await load(signal).catch((error) => {
    if (!(error instanceof ApiError && error.status === 401)) return failure(error, show);
    fill(find("#bar"));
    return signInPage();
  });
  if (signal.aborted) return;
  const focused = document.activeElement?.id;
  fill(main, page);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · troupe`;
  scrollTo(0, 0);
  const wanted = matchMedia("(pointer: fine)").matches ? main.querySelector("[data-focus]") : null;
  /** @type {HTMLElement} */ ((focused && document.getElementById(focused)) || wanted || main).focus({ preventScroll: true });
}

addEventListener("hashchange", show);
listenForKeys();
await show();
