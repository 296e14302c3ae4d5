// Small pieces that every page uses.
/** @import { Attributes, Child } from "../lib/dom.js" */
import { ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { relative, words } from "../lib/format.js";

/** @param {string} name the status of a run, model or server */
export const status = (name) => h("span", { class: "status", "data-status": name }, words(name));

/** @param {string} time */
export function when(time) {
  return h("time", { datetime: time, title: new Date(time).toLocaleString(), "data-age": true }, relative(time));
}

function updateAges() {
  for (const element of Array.from(document.querySelectorAll("time[data-age]"))) {
    const age = relative(element.getAttribute("datetime") ?? "");
    if (element.textContent !== age) element.textContent = age;
  }
}

/** Keeps every age on the page current. */
export function keepAgesCurrent() {
  setInterval(updateAges, 5000);
  document.addEventListener("visibilitychange", updateAges);
}

/** @param {string} title @param {Child[]} beside */
export const heading = (title, ...beside) => h("header", "heading", h("h1", {}, title), beside);

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div", "empty", h("h2", {}, title), h("p", {}, advice));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  const missing = error instanceof ApiError && error.status === 404;
  const action = missing
    ? h("a", { class: "button", href: "#/runs" }, "See all runs")
    : h("button", { click: retry }, "Try again");
  return h("div", { class: "empty", role: "alert" },
    h("h1", {}, missing ? "Not found" : "This page did not load"),
    h("p", {}, messageOf(error)),
    action,
  );
}

/** @param {(Child[] | "" | undefined)[]} rows each a name and its value */
export const facts = (rows) =>
  h("dl", "facts", rows.flatMap((row) => (row ? [h("dt", {}, row[0]), h("dd", {}, row[1])] : [])));

/** @param {string} label @param {Child[]} control */
export const field = (label, ...control) => h("label", "field", h("span", {}, label), control);

/**
 * Makes a form that is sent once at a time, keeps what was typed, and shows why it failed.
 * @param {string} className
 * @param {(button: string) => Promise<unknown>} send is given the value of the button that was pressed
 * @param {(Child | Child[])[]} children
 */
export function form(className, send, ...children) {
  const problem = h("p", { class: "problem", role: "alert" });
  /** @param {SubmitEvent} event */
  const submit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problem);
    await send(event.submitter?.getAttribute("value") ?? "").catch((error) => fill(problem, messageOf(error)));
    element.ariaBusy = null;
  };
  const element = h("form", { class: className, submit }, ...children, problem);
  return element;
}

/**
 * Opens a dialog, which closes once its form has been sent.
 * @param {string} title
 * @param {Child[]} body
 * @param {{label: string, send: () => Promise<unknown>}} [action]
 */
export function dialog(title, body, action) {
  const close = () => element.close();
  const buttons = h("div", "buttons",
    h("button", { type: "button", click: close }, "Close"),
    action && h("button", "primary", action.label),
  );
  const content = form("stack", async () => action?.send().then(close), h("h2", {}, title), body, buttons);
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, close: () => element.remove() }, content);
  document.body.append(element);
  element.showModal();
}

/** @param {string[]} columns a leading # marks one of numbers @param {Element} body */
export function table(columns, body) {
  const head = h("tr", {}, columns.map((name) => h("th", name.startsWith("#") ? "number" : "", name.replace("#", ""))));
  return h("div", "panel table", h("table", {}, h("thead", {}, head), body));
}

/** @param {Attributes} attributes @param {[string, string][]} options @param {string | null} [chosen] */
export function select(attributes, options, chosen) {
  return h("select", attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}
