// One run: its timeline, what it waits for, and what can be done to it.
/** @import { Me, Run, RunPage, Visit } from "../../api.ts" */
/** @import { Standing } from "../run/actions.js" */
/** @import { LiveRun } from "../run/live.js" */
import { get, runPath } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { draftOf } from "../lib/drafts.js";
import { pinToEnd } from "../lib/scroll.js";
import { Lanes } from "../lib/stream.js";
import { poll } from "../lib/time.js";
import { actionsOn, controlButtons, copyButtons, isFinal, obstacleNote } from "../run/actions.js";
import { Family } from "../run/live.js";
import { about, conversationOf, isEvaluation, meter, notices, tree } from "../run/side.js";
import { Timeline } from "../run/timeline.js";
import { inboxChanged } from "../ui/bar.js";
import { composer } from "../ui/composer.js";
import { heading, status } from "../ui/states.js";
import { waitList } from "../waits/card.js";

/** @param {Timeline} timeline */
function views(timeline) {
  /** @param {string} label @param {boolean} raw */
  const tab = (label, raw) => {
    const change = () => timeline.showJournal(raw);
    return h("label", {}, h("input", { type: "radio", name: "view", checked: !raw, change }), label);
  };
  return h("div", { class: "segments", role: "radiogroup", "aria-label": "View" },
    tab("Timeline", false),
    tab("Journal", true),
  );
}

/** @param {string} id @param {Me} me @param {LiveRun} live */
function messageBox(id, me, live) {
  const box = composer("Send", draftOf(me, `run ${id}`), async (message, post) => {
    const show = live.expectMessage();
    await post(`${runPath(id)}/messages`, message);
    show(message);
  });
  box.message.placeholder = "Write to the agent while it works";
  return box;
}

/** @param {Run} run @param {Me} me */
function banner(run, me) {
  if (isEvaluation(run)) return h("p", "notice plain", "This run is a case of an evaluation, so it can only be read.");
  const href = conversationOf(run, me);
  return href && h("p", "notice plain",
    `This run is one exchange of ${run.thread}. `,
    h("a", { href }, "Open the conversation"),
  );
}

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Standing>} */
async function standingOf(id, signal) {
  const run = await get(runPath(id), {}, signal);
  return { run, can: await actionsOn(id, signal) }; // second, so that it is no older than the run
}

/** @param {Visit} visit */
export async function runPage({ id, me, signal }) {
  let standing = await standingOf(id, signal);
  /** @type {RunPage} */
  let relatives = { runs: [] };

  const update = async () => {
    const waiting = standing.run.waiting.length;
    standing = await standingOf(id, signal);
    const { run } = standing;
    if (run.parent || story.steps.some((step) => step.kind === "call" && step.children.length > 0)) {
      relatives = await get("v1/runs", { root: story.started?.ancestry?.runs?.[0] ?? id, limit: 500 }, signal);
      family.noteStatuses(relatives.runs);
    }
    if (run.waiting.length !== waiting) inboxChanged();
    await draw();
    return !isFinal(run) || !relatives.runs.every(isFinal);
  };
  const changed = poll(signal, 2000, update);
  const family = new Family(signal, changed);
  const timeline = new Timeline(id, family, new Lanes(1));
  const { story } = timeline.live;
  const waits = waitList({ me, family, onRun: true, decided: changed });
  const box = messageBox(id, me, timeline.live);
  const state = h("span", { role: "status" });
  const buttons = h("div", "buttons");
  const remarks = h("div", "stack");
  const side = h("aside", "stack");

  const draw = async () => {
    const { run, can } = standing;
    refresh(state, [status(run.status)]);
    refresh(buttons, [...controlButtons(() => standing, changed), ...copyButtons(standing, story)]);
    refresh(remarks, [...notices(run), obstacleNote(can)]);
    refresh(side, [meter(run, story), relatives.runs.length > 1 && tree(relatives, id), about(run, me)]);
    box.element.hidden = !can.send && !box.message.value; // what is being typed is not snatched away
    await waits.show(isEvaluation(run) ? [] : run.waiting, can.decide);
  };
  await draw();

  const { run } = standing;
  const column = h("div", "stack column", banner(run, me), timeline.element, remarks, waits.element, box.element);
  if (!isFinal(run)) pinToEnd(column, signal);
  return h("div", "run", heading(run.agent, state, views(timeline), buttons), side, column);
}
