// A run as a part of a conversation: what was said, with the work folded under it.
/** @import { Run } from "../../api.ts" */
/** @import { Lanes } from "../lib/stream.js" */
/** @import { Family } from "./live.js" */
/** @import { Step } from "./story.js" */
/** @import { Row } from "./tail.js" */
import { disclosure, h, refresh } from "../lib/dom.js";
import { costOf, count, duration, partsText, runLink } from "../lib/format.js";
import { media } from "../ui/code.js";
import { status, when } from "../ui/states.js";
import { LiveRun } from "./live.js";
import { MembersRefusals } from "./refusals.js";
import { notices } from "./side.js";
import { answer, bubble, cutReply, ending, messageBubble } from "./steps.js";
import { tail } from "./tail.js";
import { stepList } from "./timeline.js";

/** @param {Step} step @returns {Row} */
function saidRow(step) {
  switch (step.kind) {
    case "start":
      return { element: h("li", "said user", bubble(step.event.input)) };
    case "message":
      return { element: h("li", "said user", messageBubble(step.event)) };
    case "reply": {
      const text = partsText(step.event.parts);
      const element = h("li", "said", text && answer(text), media(step.event.parts));
      return { element, update: () => (element.hidden = step.rejected ?? false) };
    }
    case "cut":
      return { element: h("li", "said", cutReply(step.event)) };
    default:
      return { element: h("li", "said", step.kind === "end" && ending(step.event, step.said)) };
  }
}

export class Exchange {
  #run;
  #said;
  #members;
  #gist = h("span", "gist");
  #notices = h("div", "stack");
  /** @type {ReturnType<typeof stepList> | undefined} */
  #work;

  /** @param {Run} run @param {Family} family @param {Lanes} lanes */
  constructor(run, family, lanes) {
    this.#run = run;
    this.#members = new MembersRefusals(family.signal);
    this.live = new LiveRun(run.id, family, lanes, () => this.#draw());
    this.#said = tail(this.live.story.said, "message", saidRow);
    const work = disclosure("work", [this.#gist], () => {
      this.#work = stepList(this.live.story, family);
      this.#work.draw();
      return this.#work.element;
    });
    const footer = h("footer", {}, work, h("a", { href: runLink(run.id) }, "Open run"));
    this.element = h("li", "exchange", this.#said.element, this.live.present, this.#notices, footer);
    this.#draw();
  }

  /** @param {Run} run */
  update(run) {
    this.#run = run;
    this.#draw();
  }

  async readMembers() {
    if (!this.live.story.hasChildren) return;
    await this.#members.update(this.#run);
    this.#draw();
  }

  #draw() {
    const { story } = this.live;
    const { status: state, agent, turns, tool_calls: calls, usage, created } = this.#run;
    const facts = [agent];
    if (turns > 0) facts.push(count(turns, "turn"));
    if (calls > 0) facts.push(count(calls, "call"));
    if (story.activeMs >= 1) facts.push(duration(story.activeMs));
    if (usage.cost_usd > 0) facts.push(costOf(usage));
    if (story.calling && !story.ended) facts.push(`calling ${story.calling.tool}`);
    const unfinished = !story.ended && state !== "completed";
    const refusals = Array.from(new Set([...story.refusals, ...this.#members.all]));
    refresh(this.#gist, [
      unfinished && status(state),
      refusals.length > 0 && h("b", "refusals", refusals.join(" · ")),
      h("span", {}, facts.join(" · ")),
      when(created),
    ]);
    refresh(this.#notices, notices(this.#run));
    this.#said.draw();
    this.#work?.draw();
  }
}
