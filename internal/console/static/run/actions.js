// What the owner of a run can do to it.
/** @import { Limits, Run } from "../../api.ts" */
import { post, runPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { dialog, field } from "../ui/states.js";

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

/** @param {() => Run} current @param {() => void} changed */
export function actions(current, changed) {
  const run = current();
  /** @param {string} label @param {typeof cancel} act */
  const button = (label, act) => h("button", { click: () => act(current(), changed) }, label);
  return [
    ["interrupted", "retry_required", "limit_reached"].includes(run.status) && button("Resume", resume),
    !isFinal(run) && run.status !== "limit_reached" && button("Cancel", cancel),
  ];
}
