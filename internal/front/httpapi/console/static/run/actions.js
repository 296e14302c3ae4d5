// What can be done to a run. The server says which of it can succeed.
/** @import { Actions, Raise, Run } from "../../api.ts" */
/** @import { Story } from "./story.js" */
import { get, once, post, runPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cost, duration, number, partsText, preview, runLink, withLocalTimes, words } from "../lib/format.js";
import { dialog, field, select } from "../ui/states.js";

/** @typedef {{run: Run, can: Actions}} Standing */

/** @param {Run} run */
export const isFinal = (run) => ["completed", "failed", "cancelled"].includes(run.status);

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Actions>} */
export const actionsOn = (id, signal) => get(`${runPath(id)}/actions`, {}, signal);

/** @param {Run} run @param {() => void} changed */
function cancel(run, changed) {
  const warning = h("p", {},
    "The run and its children stop, and cannot be resumed. Calls that have been made are not undone.",
  );
  const send = () => post(`${runPath(run.id)}/cancel`).then(changed);
  dialog("Cancel this run?", [warning], { label: "Cancel run", send });
}

/** A field that takes only a limit under which the run would go on. @param {Raise} raise */
function limitField({ limit, above, least = 0, most = Infinity }) {
  const isTime = limit === "time_ms";
  const unit = isTime ? 1000 : 1;
  const format = new Map([["time_ms", duration], ["cost", cost]]).get(limit) ?? number;
  const suggested = Math.min(Number((2 * Math.max(above, least)).toPrecision(6)), most);
  const read = () => input.valueAsNumber * unit;
  const problem = () => {
    if (read() <= above) return `It must be above ${format(above)}, which is used up.`;
    if (read() < least) return `The next call needs at least ${format(least)}.`;
    return read() > most ? `Only an admin can go above ${format(most)}.` : "";
  };
  /** @type {HTMLInputElement} */
  const input = h("input", {
    type: "number",
    name: "limit",
    required: true,
    step: isTime || limit === "cost" ? "any" : 1,
    value: suggested / unit,
    input: () => input.setCustomValidity(problem()),
  });
  const label = isTime ? "New limit on time, in seconds" : `New limit on ${words(limit)}`;
  const range = `Above ${format(above)}${most < Infinity ? `, and at most ${format(most)}` : ""}.`;
  return { limit, read, element: field(label, input, h("small", {}, range)) };
}

/** @param {Standing} standing @param {() => void} changed */
function resume({ run, can }, changed) {
  const fields = (can.raise ?? []).map(limitField);
  const limits = () => Object.fromEntries(fields.map(({ limit, read }) => [limit, read()]));
  const send = () => post(`${runPath(run.id)}/resume`, { limits: limits() }).then(changed);
  const body = [h("p", {}, "The run goes on from where it stopped."), ...fields.map(({ element }) => element)];
  dialog("Resume this run", body, { label: "Resume", send });
}

/** @param {Story} story @returns {[string, string][]} the last event to keep, and a label */
function forkPoints({ turns, turnDueAt }) {
  /** @type {[string, string][]} */
  const points = [["1", "The start"]];
  for (const { event, turn, seq } of turns.slice(1)) {
    const call = event.parts?.find((part) => part.type === "call");
    points.push([String(seq - 1), `Turn ${turn}: ${call?.name ?? preview(partsText(event.parts)).slice(0, 40)}`]);
  }
  if (turnDueAt) points.push([String(turnDueAt), `Turn ${turns.length + 1}, which has no reply`]);
  return points;
}

/** @param {Run} run @param {Story} story */
function fork(run, story) {
  const typed = partsText(story.started?.input.filter((part) => !part.name));
  const at = select({ name: "at" }, forkPoints(story));
  const input = h("textarea", { name: "input" }, typed);
  const original = input.value;
  const postOnce = once();
  const send = async () => {
    const changed = input.value !== original;
    if (changed && !input.value.trim()) {
      throw new Error("A fork needs an input. Write one, or close this to keep the old one.");
    }
    const forking = { at: Number(at.value), input: changed ? input.value : undefined };
    const forked = await postOnce(`${runPath(run.id)}/fork`, forking);
    location.assign(runLink(forked.id));
  };
  const advice = h("p", "muted",
    "A new run keeps the history up to that point, and goes on with the real model and tools. ",
    "It asks before it repeats a write.",
  );
  dialog("Fork this run", [field("Do again from", at), field("Input", input), advice], { label: "Fork", send });
}

/** @param {Run} run */
function save(run) {
  const name = h("input", { name: "file", required: true, value: `${run.agent.replaceAll("/", "-")}.yaml` });
  const send = async () => {
    const { yaml } = await get(`${runPath(run.id)}/test`, {});
    const href = URL.createObjectURL(new Blob([yaml], { type: "application/yaml" }));
    h("a", { href, download: `${name.value.trim().replace(/\.ya?ml$/i, "")}.yaml` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const advice = h("p", "muted",
    "Put the file in the pack’s ", h("code", {}, "tests"), " folder, and ",
    h("code", {}, "troupe test"), " replays it offline. ",
    "It holds all that was said, less known secrets.",
  );
  dialog("Save as a test", [field("File name", name), advice], { label: "Download", send });
}

/** @param {string} label @param {() => void} click */
const button = (label, click) => h("button", { click }, label);

/** The buttons that move a run on or stop it. @param {() => Standing} current @param {() => void} changed */
export function controlButtons(current, changed) {
  const { can } = current();
  return [
    can.resume && button("Resume", () => resume(current(), changed)),
    can.cancel && button("Cancel", () => cancel(current().run, changed)),
  ];
}

/** The buttons that make something new of a run. @param {Standing} standing @param {Story} story */
export function copyButtons({ run, can }, story) {
  return [
    can.fork && story.started && button("Fork", () => fork(run, story)),
    can.save && button("Save as test", () => save(run)),
  ];
}

/** @param {Actions} can */
export const obstacleNote = ({ obstacle }) =>
  obstacle && h("p", "muted obstacle", `It cannot be resumed: ${withLocalTimes(obstacle)}.`);
