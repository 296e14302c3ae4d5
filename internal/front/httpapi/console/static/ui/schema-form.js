// Makes a form from a JSON Schema.
/** @import { Schema, Source } from "../../api.ts" */
/** @import { Control } from "./controls.js" */
import { h } from "../lib/dom.js";
import { objectOf } from "../lib/json.js";
import { control } from "./controls.js";
import { field } from "./states.js";

/** @typedef {Control & {titles?: Map<string, string>}} Form titles are the labels of its fields, by their keys */

/** @param {string} label @param {HTMLElement} element @param {string} [description] */
function labelled(label, element, description) {
  const help = description && h("small", {}, description);
  if (!element.matches(".checks")) return field(label, element, help);
  return h("fieldset", "field", h("legend", {}, label), element, help);
}

/**
 * Makes a field for one property of an object.
 * @param {string} group prefixes the field's name
 * @param {Schema} schema of the object
 * @param {string} key
 * @param {Source} [first]
 */
export function propertyField(group, schema, key, first) {
  const property = schema.properties?.[key] ?? {};
  const required = schema.required?.includes(key) ?? false;
  const title = property.title ?? key;
  const { element, read } = control(property, required, first);
  element.setAttribute("name", `${group}.${key}`);
  const label = required ? title : `${title} (optional)`;
  return { key, title, read, element: labelled(label, element, property.description) };
}

/** @param {Schema | undefined} schema */
const defaultOf = (schema) => (schema?.default === undefined ? undefined : JSON.stringify(schema.default));

/** The form for a server's question. @param {Schema} schema @returns {Form} */
export function schemaForm(schema) {
  const { properties } = schema;
  if (!properties) {
    const { element, read } = control(schema, false, defaultOf(schema));
    return { element: labelled(schema.title ?? "Answer", element), read };
  }
  const fields = Object.keys(properties).map((key) => propertyField("answer", schema, key, defaultOf(properties[key])));
  /** A field that is left out would get its default, so a cleared one is null. @param {string} key */
  const cleared = (key) => (defaultOf(properties[key]) === undefined ? undefined : "null");
  return {
    element: h("div", "stack", fields.map(({ element }) => element)),
    read: () => objectOf(fields.map(({ key, read }) => [key, read() ?? cleared(key)])),
    titles: new Map(fields.map(({ key, title }) => [key, title])),
  };
}
