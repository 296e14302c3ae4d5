// Shows what a tool or a model wrote, exactly.
/** @import { Child } from "../lib/dom.js" */
/** @import { Part } from "../../api.ts" */
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { isJSON, nesting, tokens } from "../lib/json.js";

const maxLaidOut = 100_000; // characters; longer JSON is shown as it came
const maxIndent = 20;

/** Spells out the characters that cannot be seen, or that reorder those around them. @param {string} json */
export function reveal(json) {
  return json.replaceAll(/[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u007f-\u009f]/gu, (hidden) =>
    hidden.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join(""),
  );
}

/** @param {string} source valid JSON */
export function jsonBlock(source) {
  if (source.length > maxLaidOut) return h("pre", "code", reveal(source));
  const all = Array.from(tokens(reveal(source)), ([token]) => token);
  let depth = 0;
  const laidOut = all.flatMap((token, i) => {
    const before = all[i - 1] ?? "", opened = nesting(before) > 0, closes = nesting(token) < 0;
    if (closes) depth--;
    const breaks = before === "," || opened !== closes;
    const space = breaks ? `\n${"  ".repeat(Math.min(depth, maxIndent))}` : before === ":" && " ";
    if (nesting(token) > 0) depth++;
    return [space, colour(token, all[i + 1])];
  });
  return h("pre", "code", laidOut);
}

/** @param {string} token @param {string | undefined} next */
function colour(token, next) {
  if ("{}[],:".includes(token)) return token;
  return h("span", next === ":" ? "key" : token.startsWith('"') ? "string" : "literal", token);
}

/** @param {string} text */
export const isStructured = (text) => /^\s*[[{]/.test(text) && isJSON(text);

/** @param {string} text */
export const codeBlock = (text) => (isStructured(text) ? jsonBlock(text) : h("pre", "code", text));

/** Bounds a block's height, and lets the keyboard scroll it. @param {HTMLElement} block @param {string} label */
export function scrollable(block, label) {
  block.classList.add("scrollable");
  block.tabIndex = 0;
  block.role = "group";
  block.ariaLabel = label;
  return block;
}

/** Pictures come from the journal, never from an address. @param {Part[] | undefined} parts @returns {Child[]} */
export function media(parts = []) {
  return parts.filter((part) => part.type === "media").map(({ mime = "", data = "", name }) => {
    if (/^image\/(png|jpeg|gif|webp)$/.test(mime)) {
      return h("img", { class: "media", src: `data:${mime};base64,${data}`, alt: name ?? mime });
    }
    return h("p", "muted", `${name ?? "A file"} (${mime}, ${bytes(atob(data).length)})`);
  });
}
