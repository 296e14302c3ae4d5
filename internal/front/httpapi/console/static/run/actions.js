// What the owner of a run can do to it.
/** @import { Limits, Run } from "../../api.ts" */
/** @import { Story } from "./story.js" */
import { get, post, runPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { partsText, preview, runLink, words } from "../lib/format.js";
import { dialog, field, select } from "../ui/states.js";

/** @param {Run} run */
export const isFinal = (run) => ["completed", "failed", "cancelled"].includes(run.status);

/** @param {Run} run @param {() => void} changed */
function cancel(run, changed) {
  const warning = h("p", {}, "The run and its children stop, and cannot be resumed. Calls that have been made are not undone.");
  dialog("Cancel this run?", [warning], { label: "Cancel run", send: () => post(`${runPath(run.id)}/cancel`).then(changed) });
}

/** @param {Run} run @param {() => void} changed */
function resume(run, changed) {
  const timed = run.limit === "time";
  const key = /** @type {keyof Limits | undefined} */ (timed ? "time_ms" : run.limit), unit = timed ? 1000 : 1;
  const input = h("input", { type: "number", min: 0, step: "any", required: true, value: (key && (2 * (run.limits[key] ?? 0)) / unit) || "" });
  const send = () => post(`${runPath(run.id)}/resume`, key && { limits: { [key]: input.valueAsNumber * unit } }).then(changed);
  const body = [h("p", {}, "The run goes on from where it stopped."), run.limit && field(`New limit on ${words(run.limit)}${timed ? ", in seconds" : ""}`, input)];
  dialog("Resume this run", body, { label: "Resume", send });
}

/** @param {Run} run @param {Story} story */
function fork(run, { steps, started, turns }) {
  /** @type {[string, string][]} */
  const points = steps.flatMap((step, i) => {
    if (step.kind !== "reply") return [];
    const next = steps[i + 1], did = next?.kind === "call" ? next.tool : preview(partsText(step.event.parts)).slice(0, 40);
    return [[String((turns[step.turn - 1] ?? 2) - 1), `Turn ${step.turn}: ${did}`]];
  });
  const at = select({ name: "at" }, [["1", "The start"], ...points.slice(1)]), input = h("textarea", { name: "input" }, partsText(started?.input?.filter((part) => !part.name)));
  const send = async () => {
    const forked = await post(`${runPath(run.id)}/fork`, { at: Number(at.value), input: input.value === input.defaultValue ? undefined : input.value });
    location.assign(runLink(forked.id));
  };
  const advice = h("p", "muted", "A new run keeps the history up to that point, and goes on with the real model and tools. It asks before it repeats a write.");
  dialog("Fork this run", [field("Do again from", at), field("Input", input), advice], { label: "Fork", send });
}

/** @param {Run} run */
function save(run) {
  const name = h("input", { name: "file", required: true, value: `${run.agent.replaceAll("/", "-")}.yaml` });
  const send = async () => {
    const { yaml } = await get(`${runPath(run.id)}/test`, {});
    const href = URL.createObjectURL(new Blob([yaml], { type: "application/yaml" }));
    h("a", { href, download: name.value }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const advice = h("p", "muted", "Put the file in the pack’s ", h("code", {}, "tests"), " folder, and ", h("code", {}, "troupe test"), " replays it offline. It holds all that was said, less known secrets.");
  dialog("Save as a test", [field("File name", name), advice], { label: "Download", send });
}

/** @param {() => Run} current @param {Story} story @param {() => void} changed */
export function actions(current, story, changed) {
  const run = current();
  /** @param {string} label @param {typeof cancel} act */
  const button = (label, act) => h("button", { click: () => act(current(), changed) }, label);
  return [
    ["interrupted", "retry_required", "limit_reached"].includes(run.status) && button("Resume", resume),
    !isFinal(run) && run.status !== "limit_reached" && button("Cancel", cancel),
    button("Fork", () => fork(run, story)),
    !["queued", "running", "interrupted"].includes(run.status) && button("Save as test", save),
  ];
}
