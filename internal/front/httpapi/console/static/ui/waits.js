// Approvals and questions, as cards on which to decide them.
/** @import { Me, Wait } from "../../api.ts" */
/** @import { Control } from "./schema-form.js" */
import { post } from "../lib/api.js";
import { arrange, h, outsideLink } from "../lib/dom.js";
import { runLink } from "../lib/format.js";
import { objectOf } from "../lib/json.js";
import { inboxChanged } from "./bar.js";
import { jsonBlock } from "./code.js";
import { schemaForm } from "./schema-form.js";
import { facts, field, form, when } from "./states.js";

/** @param {string[]} options @returns {Control} */
function optionList(options) {
  const labels = options.map((value) => h("label", "option", h("input", { type: "radio", name: "option", value, required: true }), value));
  const element = h("div", { class: "options", role: "radiogroup", "aria-label": "Options" }, labels);
  return { element, read: () => JSON.stringify(element.querySelector(":checked")?.getAttribute("value")) };
}

/** @param {Wait} wait @param {Me} me @returns {HTMLElement | undefined} why it is not this user's to decide */
function obstacle(wait, me) {
  if (wait.kind === "completion") return h("p", "muted", "The MCP client that started this run owes it a reply from its model.");
  if (!me.can_decide) return h("p", "muted", "Deciding needs a token. ", h("a", { href: "#/sign-in" }, "Sign in"), ", or open the link that troupe serve printed.");
  if (!me.admin && (wait.role && wait.role !== "guest" ? !me.roles.includes(wait.role) : wait.owner !== me.id)) {
    return h("p", "muted", wait.role ? `Someone with the role ${wait.role} decides this.` : `${wait.owner} decides this.`);
  }
  return undefined;
}

/** The second half of a double click could land on the next card. @param {MouseEvent} event */
const ignoreRepeat = (event) => event.detail > 1 && event.preventDefault();

/** @param {Wait} wait @param {(verdict: string) => void} decided */
function decision(wait, decided) {
  const answer = wait.options ? optionList(wait.options) : wait.schema ? schemaForm(JSON.parse(wait.schema)) : undefined;
  const asks = answer !== undefined || wait.kind === "input";
  const note = h("textarea", { name: "note", rows: 1, placeholder: "Kept in the journal. The agent reads it." });
  /** @param {string} pressed */
  const send = async (pressed) => {
    const approved = pressed === "approve";
    const body = objectOf([["decision", JSON.stringify(pressed)], ["note", JSON.stringify(note.value)], ["content", approved ? answer?.read() : undefined]]);
    await post(`v1/approvals/${encodeURIComponent(wait.id)}`, body);
    inboxChanged();
    decided(approved ? (asks ? "Answered" : "Approved") : asks ? "Declined" : "Denied");
  };
  const buttons = h("div", { class: "buttons", click: ignoreRepeat }, // Enter in a field presses the first
    h("button", { class: "primary", value: "approve" }, asks ? "Answer" : "Approve"),
    h("button", { class: "danger", value: "deny", formnovalidate: true }, asks ? "Decline" : "Deny"),
  );
  return form("stack", send, answer?.element, field("Note (optional)", note), buttons);
}

/** @param {Wait} wait @param {Me} me @param {() => void} decided */
export function waitCard(wait, me, decided) {
  /** @type {HTMLElement} */
  const controls = obstacle(wait, me) ?? decision(wait, (verdict) => {
    controls.replaceWith(h("p", { class: "verdict", role: "status" }, `${verdict}. `, h("a", { href: runLink(wait.root) }, "Follow the run")));
    decided();
  });
  const title = wait.message ? [" asks"] : wait.tool ? [" wants to call ", h("code", {}, wait.tool)] : [" is waiting"];
  const about = [
    wait.reason && ["Why", wait.reason],
    wait.message && wait.tool && ["During", h("code", {}, wait.tool)],
    wait.url && ["Open", outsideLink(wait.url, wait.url)],
    wait.role && ["Who decides", wait.role],
    wait.owner && ["Started by", wait.owner],
    wait.deadline && ["Expires", when(wait.deadline)],
  ];
  return h("article", "panel wait stack",
    h("header", {}, h("h2", {}, h("a", { href: runLink(wait.root) }, wait.agent), title), when(wait.opened)),
    wait.message && h("p", "question", wait.message),
    wait.arguments && !(wait.message && wait.arguments === "{}") && jsonBlock(wait.arguments),
    facts(about),
    controls,
  );
}

/**
 * Keeps a card for each wait, so that an update loses nothing typed.
 * @param {Me} me
 * @param {() => void} decided
 */
export function waitList(me, decided) {
  const element = h("div", "stack waits");
  /** @type {Map<string, HTMLElement>} */
  let cards = new Map();
  /** @param {Wait[]} waits */
  const show = (waits) => {
    cards = new Map(waits.map((wait) => [wait.id, cards.get(wait.id) ?? waitCard(wait, me, decided)]));
    arrange(element, Array.from(cards.values()));
  };
  return { element, show };
}
