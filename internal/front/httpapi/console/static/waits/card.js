// An approval or a question, as a card on which to decide it or to read what was decided.
/** @import { Closed, Me, Review, Wait } from "../../api.ts" */
/** @import { Family } from "../run/live.js" */
import { get, request, waitPath } from "../lib/api.js";
import { arrange, fill, h, outsideLink } from "../lib/dom.js";
import { runLink } from "../lib/format.js";
import { parse, textOf } from "../lib/json.js";
import { inboxChanged } from "../ui/bar.js";
import { codeBlock, jsonBlock } from "../ui/code.js";
import { facts, messageOf, when } from "../ui/states.js";
import { decisionForm } from "./decision.js";
import { changesOf } from "./edit.js";
import { documentView, markView, stepsView } from "./evidence.js";
import { LaterMessages } from "./messages.js";
import { verdictOf } from "./verdict.js";

const unreadMessage = "A new message has come. Read it above, and then decide.";

/**
 * @typedef {object} Setting
 * @property {Me} me
 * @property {Family} family
 * @property {boolean} [onRun] whether the page shows the run already, with its request and its steps
 * @property {() => void} [decided]
 */
/** @typedef {{closed?: Closed, decidable?: boolean}} State what the server says of a wait, for this user */

/** @param {Wait} wait @param {AbortSignal} signal @returns {Promise<Closed | undefined>} nothing while it is open */
export async function outcomeOf(wait, signal) {
  const response = await request(`${waitPath(wait.id)}/outcome`, { signal });
  return parse(await response.text(), "content").closed;
}

/** @param {Wait} wait @param {Me} me */
function whoDecides(wait, me) {
  if (wait.kind === "completion") return ["The MCP client that started this run owes it a reply from its model."];
  if (!me.can_decide) {
    const link = h("a", { href: "#/sign-in" }, "Sign in");
    return ["Deciding needs a token. ", link, ", or open the link that troupe serve printed."];
  }
  const isOwners = !wait.role || wait.role === "guest";
  return [isOwners ? `${wait.owner} decides this.` : `Someone with the role ${wait.role} decides this.`];
}

/** @param {Wait} wait */
function title({ root, agent, message, tool }) {
  const link = h("a", { href: runLink(root) }, agent);
  if (message) return h("h2", {}, link, " asks");
  return tool ? h("h2", {}, link, " wants to call ", h("code", {}, tool)) : h("h2", {}, link, " is waiting");
}

/** A team's question has nothing in its arguments but what the card says in words. @param {Wait} wait */
function callOf({ arguments: json, message, options }) {
  if (!json || options || (message && json === "{}")) return undefined;
  return jsonBlock(json);
}

/** @param {Wait} wait @param {Closed} closed */
function verdictView(wait, closed) {
  const { tone, text } = verdictOf(wait, closed);
  return [
    h("p", `verdict ${tone}`,
      h("b", {}, text),
      closed.decided && when(closed.decided),
      h("a", { href: runLink(wait.root) }, "Follow the run"),
    ),
    closed.content && (wait.options ? h("p", "answer", textOf(closed.content)) : codeBlock(closed.content)),
    closed.arguments && changesOf(wait, closed.arguments),
    closed.note && h("p", "verbatim remark", closed.note),
  ];
}

/** Tells someone that what they pressed had no effect. @param {Closed} closed @param {Me} me */
function tooLateText({ by }, me) {
  if (!by) return "Your decision came too late, and had no effect.";
  if (by === me.id) return "You had already decided this, and that first decision stands.";
  return `Your decision had no effect: ${by} decided first, and theirs stands.`;
}

/** @param {Element} element */
function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

export class Card {
  /** @type {Closed | undefined} */
  closed;
  /** Says that its user is deciding, or has to be told that they came second. */
  mustStay = false;
  #setting;
  #messages;
  #steps;
  #controls = h("div", "stack controls");
  #outcome = h("div", { class: "stack decided", role: "status" });

  /**
   * Loads all that a card shows, so that only a new message moves anything in it later.
   * @param {Wait} wait
   * @param {Setting} setting
   * @param {State} state
   */
  static async load(wait, setting, state) {
    const { signal } = setting.family;
    const review = () => get(`${waitPath(wait.id)}/review`, {}, signal).catch(messageOf);
    const loaded = wait.kind === "completion" ? undefined : await review();
    signal.throwIfAborted();
    return new Card(wait, setting, state, loaded);
  }

  /**
   * @param {Wait} wait
   * @param {Setting} setting
   * @param {State} state
   * @param {Review | string | undefined} loaded or why it was not
   */
  constructor(wait, setting, { closed, decidable }, loaded) {
    const { me, family, onRun } = setting;
    const review = typeof loaded === "string" ? undefined : loaded;
    this.wait = wait;
    this.#setting = setting;
    this.#messages = onRun || !review ? undefined : new LaterMessages(wait, review.messages ?? [], family.signal);
    const about = facts([
      !onRun && review?.request ? ["Request", h("span", "verbatim", review.request)] : undefined,
      this.#messages && ["Said since", this.#messages.element],
      wait.reason && ["Why it asks", wait.reason],
      wait.kind === "input" && wait.tool ? ["During", h("code", {}, wait.tool)] : undefined,
      wait.url && ["Open", outsideLink(wait.url, wait.url)],
      wait.owner && ["Started by", wait.owner],
      wait.role && ["Who decides", wait.role],
    ]);
    this.#steps = onRun ? undefined : stepsView(wait, undefined, family);
    const evidence = h("div", "evidences",
      review?.document && documentView(review.document, !closed),
      wait.marks?.map((mark) => markView(mark, family)),
      this.#steps,
    );
    this.element = h("article", "panel wait stack",
      h("header", {}, title(wait), when(wait.opened)),
      wait.message && h("p", "question", wait.message),
      callOf(wait),
      about,
      typeof loaded === "string" && h("p", "problem", `Its request and any document did not load: ${loaded}`),
      evidence,
      this.#controls,
      this.#outcome,
    );
    if (closed) this.#close(closed);
    else this.#offer(decidable ? this.#form(review) : h("p", "muted", whoDecides(wait, me)));
  }

  /** @param {HTMLElement} control */
  #offer(control) {
    const { deadline } = this.wait;
    this.#messages?.show(undefined);
    fill(this.#controls, deadline && h("p", "muted", "Expires ", when(deadline), "."), control);
  }

  /** @param {Review | undefined} review */
  #form(review) {
    return decisionForm(this.wait, review, async (approves, send) => {
      this.mustStay = true;
      let tooLate = false;
      try {
        if (approves && (await this.#readMessages())) throw new Error(unreadMessage);
        tooLate = !(await send());
      } finally {
        this.mustStay = tooLate;
      }
      await this.#decided(tooLate);
    });
  }

  /** @param {boolean} tooLate */
  async #decided(tooLate) {
    await this.check();
    const lost = tooLate && this.closed && tooLateText(this.closed, this.#setting.me);
    if (lost) this.#outcome.prepend(h("p", "notice warn", lost));
    this.element.style.minHeight = "";
    this.#outcome.querySelector("a")?.focus({ preventScroll: true });
    inboxChanged();
    this.#setting.decided?.();
  }

  /** @returns {Promise<boolean>} whether there is a message that the card did not show */
  async #readMessages() {
    const messages = this.#messages;
    if (!messages) return false;
    const shown = messages.count;
    await messages.update();
    if (messages.count === shown) return false;
    messages.show(this.closed);
    return true;
  }

  /** Shows any new message, if the card is open and someone may be reading it. */
  async keepUp() {
    if (!this.closed && isInView(this.element)) await this.#readMessages();
  }

  /** Asks whether anyone has decided, and shows it if so. */
  async check() {
    const closed = await outcomeOf(this.wait, this.#setting.family.signal);
    if (!closed || this.closed) return;
    // It keeps its height, or another card's Approve could move under a finger.
    this.element.style.minHeight = `${this.element.offsetHeight}px`;
    this.#close(closed);
    await this.#readMessages(); // one of them may have withdrawn it
  }

  /** @param {Closed} closed */
  #close(closed) {
    this.closed = closed;
    this.element.classList.add("closed");
    this.#messages?.show(closed);
    if (this.#steps) {
      const steps = stepsView(this.wait, closed, this.#setting.family);
      steps.open = this.#steps.open;
      this.#steps.replaceWith(steps);
    }
    fill(this.#controls);
    fill(this.#outcome, verdictView(this.wait, closed));
  }
}

/**
 * Keeps a card for each of a run's waits, so that an update loses nothing typed.
 * @param {Setting} setting
 */
export function waitList(setting) {
  const element = h("div", "stack waits");
  /** @type {Card[]} */
  let cards = [];
  /** @param {Wait[]} waits @param {string[]} decidable the IDs of those that are this user's to decide */
  const show = async (waits, decidable) => {
    const known = new Map(cards.map((card) => [card.wait.id, card]));
    /** @param {Wait} wait */
    const load = (wait) => Card.load(wait, setting, { decidable: decidable.includes(wait.id) });
    const open = await Promise.all(waits.map(async (wait) => known.get(wait.id) ?? load(wait)));
    cards = [...cards.filter((card) => card.mustStay && !open.includes(card)), ...open];
    arrange(element, cards.map((card) => card.element));
  };
  return { element, show };
}
