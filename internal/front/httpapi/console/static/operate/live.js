// A part of a page that is drawn anew from fresh data, and yet keeps its focus, its selection and what is unfolded.
/** @import { Child } from "../lib/dom.js" */
import { h } from "../lib/dom.js";
import { poll } from "../lib/time.js";

/**
 * An element stands for the same thing if it has the same tag and data-key. One that has a listener needs a key.
 * @param {Node} old @param {Node} fresh
 */
function same(old, fresh) {
  const [was, is] = [old, fresh].map((node) => (node instanceof HTMLElement ? node.dataset.key : undefined));
  return old.nodeName === fresh.nodeName && was === is;
}

/** @param {HTMLElement} old @param {HTMLElement} fresh */
function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value; // the security policy forbids setting the attribute
    else old.setAttribute(name, value);
  }
}

/** Makes a node's children like another's, with the fewest changes. @param {Node} old @param {Node} fresh */
function patch(old, fresh) {
  const wanted = Array.from(fresh.childNodes);
  for (const [i, child] of wanted.entries()) {
    const rest = Array.from(old.childNodes).slice(i);
    const kept = rest.find((node) => same(node, child));
    if (!kept) {
      old.insertBefore(child, rest[0] ?? null);
      continue;
    }
    for (const skipped of rest.slice(0, rest.indexOf(kept))) skipped.remove();
    if (kept.isEqualNode(child)) continue;
    if (kept instanceof HTMLElement && child instanceof HTMLElement) {
      copyAttributes(kept, child);
      patch(kept, child);
    } else {
      kept.nodeValue = child.nodeValue;
    }
  }
  while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}

/** @param {HTMLElement} element @param {(Child | Child[])[]} children */
export const redraw = (element, ...children) => patch(element, h("div", {}, ...children));

/**
 * Draws now, and again every so often while the page is shown.
 * @param {AbortSignal} signal
 * @param {number} ms
 * @param {() => Promise<Child[]>} draw
 */
export async function live(signal, ms, draw) {
  const element = h("div", "stack operate", await draw());
  poll(signal, ms, async () => redraw(element, await draw()));
  return element;
}
