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
import { mayDecide, roleOf } from "./rights.js";
import { verdictOf } from "./verdict.js";

/**
 * @typedef {object} Setting
 * @property {Me} me
 * @property {Family} family
 * @property {boolean} [onRun] whether the page shows the run already, with its request and its steps
 * @property {() => void} [decided]
 */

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
  const role = roleOf(wait);
  return [role ? `Someone with the role ${role} decides this.` : `${wait.owner} decides this.`];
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

export class Card {
  closed = false;
  #setting;
  #controls = h("div", "stack controls");
  #outcome = h("div", { class: "stack decided", role: "status" });

  /**
   * Loads all that a card shows, so that nothing in it moves later.
   * @param {Wait} wait
   * @param {Setting} setting
   * @param {Closed} [closed]
   */
  static async load(wait, setting, closed) {
    const { signal } = setting.family;
    const review = wait.kind === "completion" ? undefined : await get(`${waitPath(wait.id)}/review`, {}, signal).catch(messageOf);
    signal.throwIfAborted();
    return new Card(wait, setting, review, closed);
  }

  /** @param {Wait} wait @param {Setting} setting @param {Review | string | undefined} loaded or why it was not @param {Closed} [closed] */
  constructor(wait, setting, loaded, closed) {
    const { me, family, onRun } = setting;
    const review = typeof loaded === "string" ? undefined : loaded;
    this.wait = wait;
    this.#setting = setting;
    const about = facts([
      !onRun && review?.request ? ["Request", h("span", "verbatim", review.request)] : undefined,
      wait.reason && ["Why it asks", wait.reason],
      wait.kind === "input" && wait.tool ? ["During", h("code", {}, wait.tool)] : undefined,
      wait.url && ["Open", outsideLink(wait.url, wait.url)],
      wait.owner && ["Started by", wait.owner],
      wait.role && ["Who decides", wait.role],
    ]);
    const evidence = h("div", "evidences",
      review?.document && documentView(review.document, !closed),
      wait.marks?.map((mark) => markView(mark, family)),
      !onRun && stepsView(wait, family),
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
    else this.#offer(me, review);
  }

  /** @param {Me} me @param {Review | undefined} review */
  #offer(me, review) {
    const { wait } = this;
    const decided = async () => {
      await this.check();
      this.element.style.minHeight = "";
      this.#outcome.querySelector("a")?.focus({ preventScroll: true });
      inboxChanged();
      this.#setting.decided?.();
    };
    fill(this.#controls,
      wait.deadline && h("p", "muted", "Expires ", when(wait.deadline), "."),
      mayDecide(wait, me) ? decisionForm(wait, review, decided) : h("p", "muted", whoDecides(wait, me)),
    );
  }

  /** Asks whether anyone has decided, and shows it if so. */
  async check() {
    const closed = await outcomeOf(this.wait, this.#setting.family.signal);
    if (!closed || this.closed) return;
    // It keeps its height, or another card's Approve could move under a finger.
    this.element.style.minHeight = `${this.element.offsetHeight}px`;
    this.#close(closed);
  }

  /** @param {Closed} closed */
  #close(closed) {
    this.closed = true;
    this.element.classList.add("closed");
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
  /** @param {Wait[]} waits */
  const show = async (waits) => {
    const known = new Map(cards.map((card) => [card.wait.id, card]));
    cards = await Promise.all(waits.map(async (wait) => known.get(wait.id) ?? Card.load(wait, setting)));
    arrange(element, cards.map((card) => card.element));
  };
  return { element, show };
}
