/** @import { Child } from "../lib/dom.js" */
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { runLink } from "../lib/format.js";
import { form } from "./states.js";

/**
 * A box for a message, which starts a run and opens it.
 * @param {string} verb
 * @param {() => {agent: string, thread?: string}} target
 * @param {Child[]} beside the button
 */
export function composer(verb, target, ...beside) {
  const send = async () => {
    const run = await post("v1/runs", { ...target(), input: message.value });
    location.assign(runLink(run.id));
  };
  /** @param {KeyboardEvent} event */
  const keydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && element.requestSubmit();
  const message = h("textarea", { name: "input", "aria-label": "Message", required: true, keydown });
  /** @type {HTMLFormElement} */
  const element = form("panel composer", send, message, h("div", "buttons", beside, h("kbd", {}, "Ctrl + Enter"), h("button", "primary", verb)));
  return { element, message };
}
