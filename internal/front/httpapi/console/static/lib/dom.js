// The one way in which anything enters the page. A string is always text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Makes an element. An attribute that is a function listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes or just the class
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes || undefined } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * Gives an element these children without moving those that it has, which would cost them their focus.
 * @param {Element} element
 * @param {Element[]} children
 */
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of Array.from(element.children)) if (!wanted.has(child)) child.remove();
  let next = element.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else element.insertBefore(child, next);
  }
}

/**
 * Like fill, but keeps each child that has not changed.
 * @param {Element} element
 * @param {(Element | false | undefined | "")[]} children
 */
export function refresh(element, children) {
  const old = new Map(Array.from(element.children, (child) => [child.outerHTML, child]));
  arrange(element, children.flatMap((child) => (child ? [old.get(child.outerHTML) ?? child] : [])));
}

/** @param {string} selector of something that index.html has */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Sets a length that the style sheet reads as var(--size).
 * @param {HTMLElement} element
 * @param {number} share from 0 to 1
 */
export function sized(element, share) {
  element.style.setProperty("--size", `${Math.min(share, 1) * 100}%`);
  return element;
}

/**
 * Makes a disclosure whose body is built when it is first opened.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => Child | Child[]} body
 */
export function disclosure(className, summary, body) {
  const details = h("details", className, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("div", "body", body())), { once: true });
  return details;
}

/**
 * Links to another site, if the address is one of the web or of mail.
 * @param {string} href
 * @param {Child[]} children
 */
export function outsideLink(href, ...children) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return h("span", {}, children);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}
