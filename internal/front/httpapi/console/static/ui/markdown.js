// The server parses Markdown into a tree. Until that arrives, or if it does not, the text shows as written.
/** @import { MarkdownNode } from "../../api.ts" */
import { post } from "../lib/api.js";
import { fill, h, outsideLink } from "../lib/dom.js";
import { sleep } from "../lib/time.js";

const tags = /** @type {const} */ ([
  "p", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "hr", "pre", "code", "em", "strong", "del",
  "table", "tr", "th", "td",
]);
const batchSize = 20;
const maxLength = 64 << 10;

/** @type {HTMLElement[]} */
const pending = [];
let working = false;

/** @param {MarkdownNode} node @returns {Node | string} */
function build({ tag, text = "", href, start, right, children = [] }) {
  if (!tag) return text;
  const inside = h("span", {}, text, children.map(build));
  if (href) return outsideLink(href, inside);
  const known = tags.find((name) => name === tag);
  return known ? h(known, { start, class: right && "right" }, Array.from(inside.childNodes)) : inside;
}

async function work() {
  working = true;
  await sleep(0); // for the texts of one frame to gather
  while (pending.length > 0) {
    const batch = pending.splice(-batchSize);
    const texts = batch.map((element) => element.textContent);
    /** @type {{trees: MarkdownNode[][]}} */
    const { trees } = await post("v1/markdown", { texts }).catch(() => ({ trees: [] }));
    trees.forEach((tree, i) => batch[i] && fill(batch[i], tree.map(build)));
  }
  working = false;
}

/** @param {string} text */
export function markdown(text) {
  const element = h("div", "prose", text);
  if (text.length <= maxLength) pending.push(element);
  if (!working) void work();
  return element;
}
