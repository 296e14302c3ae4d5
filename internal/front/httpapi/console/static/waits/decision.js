// The form in which an approval or a question is decided.
/** @import { Review, Source, Wait } from "../../api.ts" */
/** @import { Form } from "../ui/schema-form.js" */
import { hasStatus, post, waitPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { objectOf } from "../lib/json.js";
import { schemaForm } from "../ui/schema-form.js";
import { field, form, messageOf } from "../ui/states.js";
import { argumentForm } from "./edit.js";
import { isQuestion } from "./verdict.js";

/** @param {string[]} options @returns {Form} */
function optionList(options) {
  const radios = options.map((value) => h("input", { type: "radio", name: "option", value, required: true }));
  const labels = radios.map((radio) => h("label", "option", radio, radio.value));
  return {
    element: h("div", { class: "options", role: "radiogroup", "aria-label": "Options" }, labels),
    read: () => JSON.stringify(radios.find((radio) => radio.checked)?.value),
  };
}

/** @param {Wait} wait @returns {Form | undefined} */
function answerForm({ options, schema }) {
  if (options) return optionList(options);
  return schema ? schemaForm(JSON.parse(schema)) : undefined;
}

/**
 * Words the server's complaint by the form's labels, since the reader has seen no key and no ID.
 * @param {string} complaint
 * @param {Map<string, string> | undefined} titles
 */
function inFormsWords(complaint, titles) {
  /** @param {string} whole @param {string} before @param {string} key */
  const retitle = (whole, before, key) => (titles?.has(key) ? before + titles.get(key) : whole);
  return complaint
    .replace(/^the (answer|edit) does not fit \S+:\s*/, "")
    .replaceAll(/(^|; |\n(?:- )?|required ")([^\s:"[]+)(?=[:"[])/g, retitle);
}

/** The second half of a double click could land on the next card. @param {MouseEvent} event */
function ignoreRepeat(event) {
  if (event.detail > 1) event.preventDefault();
}

/** Enter in a field would approve the call, which takes a press of its own. @param {KeyboardEvent} event */
function ignoreEnter(event) {
  if (event.key === "Enter" && event.target instanceof HTMLInputElement) event.preventDefault();
}

/**
 * A button that opens a form of the call's arguments, and closes it again without its changes.
 * @param {Wait} wait
 * @param {Source | undefined} schema
 * @param {() => void} changed
 */
function editing(wait, schema, changed) {
  /** @type {Form | undefined} */
  let editor;
  const place = h("div", { class: "stack", input: changed, keydown: ignoreEnter });
  const toggle = () => {
    editor = editor ? undefined : argumentForm(wait, JSON.parse(schema ?? "{}"));
    fill(place, editor?.element);
    button.textContent = editor ? "Discard changes" : "Edit arguments";
    changed();
  };
  /** @type {HTMLElement} */
  const button = h("button", { type: "button", class: "quiet", click: toggle }, "Edit arguments");
  return { place, button, current: () => editor };
}

/**
 * @param {Wait} wait
 * @param {Review | undefined} review
 * @param {(approves: boolean, send: () => Promise<boolean>) => Promise<void>} decide is called for each press
 */
export function decisionForm(wait, review, decide) {
  const [yes, no] = isQuestion(wait) ? ["Answer", "Decline"] : ["Approve", "Deny"];
  const answer = answerForm(wait);
  const note = h("textarea", { name: "note", rows: 1, placeholder: "The agent reads it" });
  const approve = h("button", { class: "primary", value: "approve" }, yes);
  const deny = h("button", { class: "danger", value: "deny", formnovalidate: true }, no);
  const relabel = () => fill(approve, edit?.current()?.read() ? "Approve with changes" : yes);
  /** @type {ReturnType<typeof editing> | undefined} */
  const edit = wait.reason ? editing(wait, review?.schema, relabel) : undefined;

  /** @param {string} pressed @returns {Promise<boolean>} whether this decision was the first, and so stands */
  const send = async (pressed) => {
    const approved = pressed === "approve";
    const changed = approved ? edit?.current()?.read() : undefined;
    const body = objectOf([
      ["decision", JSON.stringify(changed ? "edit" : pressed)],
      ["note", JSON.stringify(note.value)],
      ["content", approved ? answer?.read() : undefined],
      ["arguments", changed],
    ]);
    try {
      await post(waitPath(wait.id), body);
      return true;
    } catch (error) {
      if (hasStatus(error, 409)) return false;
      const titles = (answer ?? edit?.current())?.titles;
      throw new Error(inFormsWords(messageOf(error), titles), { cause: error });
    }
  };
  /** @param {string} pressed */
  const submit = (pressed) => decide(pressed === "approve", () => send(pressed));

  const buttons = h("div", { class: "buttons", click: ignoreRepeat }, approve, deny, edit?.button);
  return form("stack", submit, answer?.element, edit?.place, field("Note (optional)", note), buttons);
}
