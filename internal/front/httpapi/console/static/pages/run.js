/** @import { Run, RunPage, Visit } from "../../api.ts" */
import { get, runPath } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { poll } from "../lib/time.js";
import { actions, isFinal } from "../run/actions.js";
import { about, meter, tree } from "../run/side.js";
import { Timeline } from "../run/timeline.js";
import { inboxChanged } from "../ui/bar.js";
import { composer } from "../ui/composer.js";
import { heading, status } from "../ui/states.js";
import { waitList } from "../ui/waits.js";

/** Keeps the end of a growing element in view, until the reader scrolls up or opens something. @param {Element} element @param {AbortSignal} signal */
function pinToEnd(element, signal) {
  let pinned = true, lastY = 0;
  const scrolled = () => {
    pinned = scrollY + innerHeight > document.documentElement.scrollHeight - 40 || (pinned && scrollY >= lastY);
    lastY = scrollY;
  };
  addEventListener("scroll", scrolled, { signal });
  element.addEventListener("click", () => (pinned = false));
  const observer = new ResizeObserver(() => pinned && element.scrollIntoView({ block: "end" }));
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** @param {Timeline} timeline */
function views(timeline) {
  /** @param {string} label @param {boolean} raw */
  const tab = (label, raw) => h("label", {}, h("input", { type: "radio", name: "view", checked: !raw, change: () => timeline.showJournal(raw) }), label);
  return h("div", { class: "segments", role: "radiogroup", "aria-label": "View" }, tab("Timeline", false), tab("Journal", true));
}

/** @param {Run} run */
function replyBox({ agent, thread }) {
  const { element, message } = composer("Send", () => ({ agent, thread }));
  message.placeholder = `Reply in ${thread}`;
  return element;
}

/** @param {Visit} visit */
export async function runPage({ id, me, signal }) {
  /** @type {Run} */
  let run = await get(runPath(id), {}, signal);
  /** @type {Run[]} */
  let family = [];
  const changed = poll(signal, 2000, async () => {
    const waiting = run.waiting.length;
    run = await get(runPath(id), {}, signal);
    if (run.parent || timeline.story.steps.some((step) => step.kind === "call" && step.child)) {
      /** @type {RunPage} */
      const page = await get("v1/runs", { root: timeline.story.started?.ancestry?.runs?.[0] ?? id, limit: 500 }, signal);
      family = page.runs;
    }
    if (run.waiting.length !== waiting) inboxChanged();
    draw();
    return !isFinal(run) || !family.every(isFinal);
  });
  const timeline = Timeline.top(id, signal, changed);
  const waits = waitList(me, changed);
  const state = h("span", { role: "status" }), buttons = h("div", "buttons"), side = h("aside", "stack");
  const reply = run.thread && !run.parent && run.owner === me.id ? replyBox(run) : undefined;
  const draw = () => {
    refresh(state, [status(run.status)]);
    refresh(buttons, me.admin || run.owner === me.id ? actions(() => run, timeline.story, changed) : []);
    refresh(side, [meter(run, timeline.story.activeMs), family.length > 1 && tree(family, id), about(run)]);
    waits.show(run.waiting);
    if (reply) reply.hidden = !isFinal(run) && run.status !== "limit_reached";
  };
  draw();

  const column = h("div", "stack column", timeline.element, waits.element, reply);
  if (!isFinal(run)) pinToEnd(column, signal);
  return h("div", "run", heading(run.agent, state, views(timeline), buttons), side, column);
}
