// The control for one value of a JSON Schema. The server checks the answer; these only help to write it.
/** @import { Schema, Source } from "../../api.ts" */
import { h } from "../lib/dom.js";
import { isJSON } from "../lib/json.js";
import { select } from "./states.js";

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => Source | undefined} read gives JSON, or nothing if it is left empty
 */
/** @typedef {[Source, string][]} Choices each with its label */

/** @param {Schema} schema @returns {Choices | undefined} */
function choicesOf(schema) {
  if (schema.type === "boolean") return [["true", "Yes"], ["false", "No"]];
  const titled = schema.oneOf ?? schema.anyOf;
  if (titled?.every((choice) => choice.const !== undefined)) {
    return titled.map((choice) => [JSON.stringify(choice.const), choice.title ?? String(choice.const)]);
  }
  return schema.enum?.map((value, i) => [JSON.stringify(value), schema.enumNames?.[i] ?? String(value)]);
}

/**
 * Reads "T or null" as T, which is how many servers write an optional field.
 * @param {Schema} schema
 * @returns {Schema}
 */
function withoutNull(schema) {
  const others = schema.anyOf?.filter((option) => option.type !== "null");
  return others?.length === 1 ? { ...schema, anyOf: undefined, ...others[0] } : schema;
}

/** @param {Choices} choices @param {boolean} required @param {unknown} value @returns {Control} */
function oneOf(choices, required, value) {
  const element = select({ required }, [["", required ? "Choose…" : "None"], ...choices], JSON.stringify(value));
  return { element, read: () => element.value || undefined };
}

/** @param {Choices} choices @param {boolean} required @param {unknown[]} values @returns {Control} */
function someOf(choices, required, values) {
  const chosen = new Set(values.map((value) => JSON.stringify(value)));
  const boxes = choices.map(([value]) => h("input", { type: "checkbox", value, checked: chosen.has(value) }));
  const element = h("div", "checks", choices.map(([, label], i) => h("label", {}, boxes[i], label)));
  const read = () => {
    const checked = boxes.filter((box) => box.checked).map((box) => box.value);
    return required || checked.length > 0 ? `[${checked.join(",")}]` : undefined;
  };
  return { element, read };
}

/** @param {Schema} schema @param {boolean} required @param {string} value @returns {Control} */
function text({ format = "", minLength, maxLength }, required, value) {
  const type = new Map([["email", "email"], ["uri", "url"], ["date", "date"]]).get(format);
  const bounds = { required, minlength: minLength, maxlength: maxLength };
  const element = type ? h("input", { type, value, ...bounds }) : h("textarea", { rows: 1, ...bounds }, value);
  return { element, read: () => (element.value ? JSON.stringify(element.value) : undefined) };
}

/**
 * It is picked in the reader's time zone, and sent in UTC.
 * @param {boolean} required
 * @param {string} value
 * @returns {Control}
 */
function dateTime(required, value) {
  const element = h("input", { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59", required });
  const time = new Date(value);
  if (value) element.valueAsNumber = Math.floor(time.getTime() / 1000) * 1000 - time.getTimezoneOffset() * 60_000;
  const read = () => (element.value ? JSON.stringify(new Date(element.value)).replace(".000Z", "Z") : undefined);
  return { element, read };
}

/**
 * The digits are sent as they were typed.
 * @param {Schema} schema
 * @param {boolean} required
 * @param {Source} [value]
 * @returns {Control}
 */
function numeric({ type, minimum, maximum }, required, value) {
  const step = type === "integer" ? 1 : "any";
  const element = h("input", { type: "number", required, step, min: minimum, max: maximum, value });
  const read = () => {
    if (!element.value) return undefined;
    return isJSON(element.value) ? element.value : String(element.valueAsNumber); // as for "007" and ".5"
  };
  return { element, read };
}

/** @param {boolean} required @param {Source} [value] @returns {Control} */
function anyJSON(required, value) {
  const check = () => element.setCustomValidity(element.value && !isJSON(element.value) ? "This is not JSON." : "");
  /** @type {HTMLTextAreaElement} */
  const element = h("textarea", { class: "mono", rows: 3, required, placeholder: "JSON", input: check }, value);
  return { element, read: () => element.value.trim() || undefined };
}

/** @param {Choices} choices @param {unknown} item */
const among = (choices, item) => choices.some(([choice]) => choice === JSON.stringify(item));

/**
 * Picks the simplest control that can hold the value.
 * @param {Schema} schema
 * @param {boolean} required
 * @param {Source} [source]
 */
function fitting(schema, required, source) {
  /** @type {unknown} */
  const value = JSON.parse(source ?? "null") ?? undefined;

  const one = choicesOf(schema);
  if (one && (value === undefined || among(one, value))) return oneOf(one, required, value);
  const some = schema.items && choicesOf(schema.items);
  const items = value ?? [];
  if (some && Array.isArray(items) && items.every((item) => among(some, item))) return someOf(some, required, items);
  const isNumeric = schema.type === "number" || schema.type === "integer";
  if (isNumeric && typeof (value ?? 0) === "number") {
    return numeric(schema, required, value === undefined ? "" : source);
  }
  const string = value ?? "";
  if (schema.type !== "string" || typeof string !== "string") return anyJSON(required, source);
  const isTime = schema.format === "date-time" && (string === "" || !Number.isNaN(Date.parse(string)));
  return isTime ? dateTime(required, string) : text(schema, required, string);
}

/**
 * Makes a control. Until it is changed, it gives back its first value exactly as that was written.
 * @param {Schema} schema
 * @param {boolean} required
 * @param {Source} [first]
 * @returns {Control}
 */
export function control(schema, required, first) {
  const mayBeEmpty = first === '""' || first === "null";
  const { element, read } = fitting(withoutNull(schema), required && !mayBeEmpty, first);
  const untouched = read();
  return { element, read: () => (first !== undefined && read() === untouched ? first : read()) };
}
