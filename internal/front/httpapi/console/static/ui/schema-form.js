// Makes fields from a JSON Schema. The server checks the answer; these only help to write it.
/** @import { Schema } from "../../api.ts" */
import { h } from "../lib/dom.js";
import { isJSON, objectOf } from "../lib/json.js";
import { field, select } from "./states.js";

/** @typedef {{element: HTMLElement, read: () => string | undefined}} Control read gives JSON, or nothing if it is left empty */

/** @param {Schema} schema @returns {[string, string][] | undefined} the JSON and the label of each */
function choices(schema) {
  const titled = schema.oneOf ?? schema.anyOf;
  if (titled?.every((choice) => choice.const !== undefined)) return titled.map((choice) => [JSON.stringify(choice.const), choice.title ?? String(choice.const)]);
  return schema.enum?.map((value, i) => [JSON.stringify(value), schema.enumNames?.[i] ?? String(value)]);
}

/** @param {[string, string][]} options @param {Schema} schema @param {boolean} required @returns {Control} */
function oneOf(options, schema, required) {
  const element = select({ required }, [["", "Choose…"], ...options], JSON.stringify(schema.default));
  return { element, read: () => element.value || undefined };
}

/** @param {[string, string][]} options @param {Schema} schema @param {boolean} required @returns {Control} */
function someOf(options, schema, required) {
  const preset = new Set([schema.default].flat().map((value) => JSON.stringify(value)));
  const element = h("select", { multiple: true }, options.map(([value, label]) => h("option", { value, selected: preset.has(value) }, label)));
  const read = () => (required || element.value ? `[${Array.from(element.selectedOptions, (option) => option.value).join(",")}]` : undefined);
  return { element, read };
}

/** @param {Schema} schema @param {boolean} required @returns {Control} */
function text(schema, required) {
  const type = new Map([["email", "email"], ["uri", "url"], ["date", "date"]]).get(schema.format ?? "") ?? "text";
  const placeholder = schema.format === "date-time" && "2026-01-31T09:00:00Z";
  const element = h("input", { type, required, placeholder, value: String(schema.default ?? ""), minlength: schema.minLength, maxlength: schema.maxLength });
  return { element, read: () => (element.value ? JSON.stringify(element.value) : undefined) };
}

/** The digits are sent as they were typed. @param {Schema} schema @param {boolean} required @returns {Control} */
function numeric(schema, required) {
  const step = schema.type === "integer" ? 1 : "any";
  const element = h("input", { type: "number", required, step, min: schema.minimum, max: schema.maximum, value: String(schema.default ?? "") });
  return { element, read: () => (isJSON(element.value) ? element.value : element.value && String(element.valueAsNumber)) || undefined };
}

/** @param {boolean} required @returns {Control} */
function anyJSON(required) {
  const check = () => element.setCustomValidity(element.value && !isJSON(element.value) ? "This is not JSON." : "");
  /** @type {HTMLTextAreaElement} */
  const element = h("textarea", { class: "mono", rows: 3, required, placeholder: "JSON", input: check });
  return { element, read: () => element.value || undefined };
}

/** @param {Schema} schema @param {boolean} required */
function control(schema, required) {
  const one = schema.type === "boolean" ? choices({ enum: [true, false], enumNames: ["Yes", "No"] }) : choices(schema);
  const some = schema.items && choices(schema.items);
  if (one) return oneOf(one, schema, required);
  if (some) return someOf(some, schema, required);
  if (schema.type === "number" || schema.type === "integer") return numeric(schema, required);
  return schema.type === "string" ? text(schema, required) : anyJSON(required);
}

/** @param {Schema} schema @returns {Control} */
export function schemaForm(schema) {
  if (!schema.properties) {
    const { element, read } = control(schema, false);
    return { element: field(schema.title ?? "Answer", element), read };
  }
  const members = Object.entries(schema.properties).map(([name, property]) => {
    const required = schema.required?.includes(name) ?? false;
    const { element, read } = control(property, required);
    element.setAttribute("name", `answer.${name}`);
    const label = `${property.title ?? name}${required ? "" : " (optional)"}`;
    return { name, read, element: field(label, element, property.description && h("small", {}, property.description)) };
  });
  return {
    element: h("div", "stack", members.map((member) => member.element)),
    read: () => objectOf(members.map((member) => [member.name, member.read()])),
  };
}
