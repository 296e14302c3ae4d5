// Changing a call's arguments, and showing what has changed.
/** @import { Opened, Schema, Source } from "../../api.ts" */
/** @import { Form } from "../ui/schema-form.js" */
import { fill, h } from "../lib/dom.js";
import { membersOf, objectOf } from "../lib/json.js";
import { reveal } from "../ui/code.js";
import { propertyField } from "../ui/schema-form.js";
import { field } from "../ui/states.js";

/**
 * Lists how an edit differs from a wait's arguments. One that is pinned cannot, though an edit may leave it out.
 * @param {Opened} wait
 * @param {Source} edit
 * @returns {HTMLElement | undefined} nothing if they are the same
 */
export function changesOf({ arguments: original = "{}", pinned = [] }, edit) {
  const before = membersOf(original);
  const after = membersOf(edit);
  const keys = new Set([...before.keys(), ...after.keys()]);
  const changed = Array.from(keys).filter((key) => !pinned.includes(key) && before.get(key) !== after.get(key));
  const rows = changed.map((key) => {
    const [was, is] = [before.get(key), after.get(key)];
    return h("li", {},
      h("b", {}, reveal(key)),
      " ",
      was === undefined ? h("span", "muted", "not set") : h("del", {}, reveal(was)),
      " → ",
      is === undefined ? h("span", "muted", "left out") : h("ins", {}, reveal(is)),
    );
  });
  return rows.length > 0 ? h("ul", { class: "changes", "aria-label": "Changes" }, rows) : undefined;
}

/** @param {string} key @param {Source | undefined} source */
function pinnedField(key, source) {
  const value = h("input", { class: "mono", readonly: true, value: source });
  const element = field(key, value, h("small", {}, "The agent pins this, so it cannot be changed."));
  return { key, title: key, element, read: () => source };
}

/**
 * Makes a form of a call's arguments. It reads as nothing while they are as they were.
 * @param {Opened} wait
 * @param {Schema} schema of the tool
 * @returns {Form}
 */
export function argumentForm(wait, schema) {
  const given = membersOf(wait.arguments ?? "{}");
  const keys = new Set([...given.keys(), ...Object.keys(schema.properties ?? {})]);
  const fields = Array.from(keys, (key) =>
    wait.pinned?.includes(key)
      ? pinnedField(key, given.get(key))
      : propertyField("argument", schema, key, given.get(key)),
  );
  const edit = () => objectOf(fields.map(({ key, read }) => [key, read()]));
  const summary = h("div", { role: "status" });
  const compare = () => {
    if (element.querySelector(".mono:invalid")) {
      return fill(summary, h("p", "muted", "A field is empty, or is not JSON."));
    }
    return fill(summary, changesOf(wait, edit()) ?? h("p", "muted", "Nothing is changed yet."));
  };
  /** @type {HTMLElement} */
  const element = h("div", { class: "stack editor", input: compare }, fields.map((member) => member.element), summary);
  compare();
  return {
    element,
    read: () => (element.querySelector(".mono:invalid") || changesOf(wait, edit()) ? edit() : undefined),
    titles: new Map(fields.map(({ key, title }) => [key, title])),
  };
}
