/** @import { Visit } from "../../api.ts" */
/** @import { Firing, Trigger } from "../../operate.ts" */
import { address, get, once } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { runLink, withLocalTimes } from "../lib/format.js";
import { live } from "../operate/live.js";
import { moment, notice, remark, timeZone, withheld } from "../operate/parts.js";
import { dialog, empty, field, heading, status, when } from "../ui/states.js";

/** Asks before it starts a run, and then shows that run. @param {Trigger} trigger */
function runNow({ name, agent, webhook }) {
  const post = once();
  const body = h("textarea", { name: "body", class: "mono delivery", required: true, spellcheck: "false" });
  const send = async () => {
    /** @type {Firing} */
    const fired = await post(`v1/triggers/${encodeURIComponent(name)}/run`, webhook ? { body: body.value } : {});
    if (!fired.run) throw new Error(`This body starts no run: the trigger's ${fired.reason}.`);
    location.assign(runLink(fired.run));
  };
  dialog(`Run ${name} now`, [
    h("p", {},
      `This starts ${agent} with the trigger's own input and owner.`,
      !webhook && " It does not take the place of a due time.",
    ),
    webhook && field(`The JSON that ${webhook} would send`, body),
  ], { label: "Run", send });
}

/** @param {Firing} firing */
function pastFiring({ outcome, time, manual, by, run, reason, status: state }) {
  const what = run && state ? h("a", { href: runLink(run) }, status(state)) : status(run ? "pruned" : outcome);
  const how = manual && (by ? `Run by ${by}` : "Run by hand");
  return h("li", { "data-key": run ?? time },
    h("div", {}, what, when(time)),
    remark([how, reason].filter(Boolean).join(": ")),
  );
}

/** @param {Trigger} trigger */
function nextTimes({ name, webhook, next }) {
  if (!webhook) {
    return h("ol", "next", next.map((time) => h("li", { "data-key": time }, h("div", {}, moment(time), when(time)))));
  }
  return h("p", {}, `Whenever ${webhook} posts to `, h("code", {}, new URL(`hooks/${name}`, location.href).href));
}

/** @param {Trigger} trigger */
function triggerCard(trigger) {
  const { name, agent, schedule, webhook, last, blocked } = trigger;
  const allRuns = address("#/runs", { agent, q: `trigger:${name}` });
  const button = { "data-key": `${agent} ${webhook}`, "aria-label": `Run now: ${name}`, click: () => runNow(trigger) };
  return h("article", { class: "panel trigger", "data-key": name },
    h("header", {},
      h("div", {},
        h("h2", {}, name),
        remark("Starts ", h("b", {}, agent), " · ", schedule ? h("code", {}, schedule) : `${webhook} webhook`),
      ),
      !blocked && h("button", button, "Run now"),
    ),
    blocked && notice("warn", `It cannot start a run now: ${withLocalTimes(blocked)}`),
    h("div", "times",
      h("div", {}, h("h3", {}, "Next"), nextTimes(trigger)),
      h("div", {},
        h("h3", {}, "Latest"),
        last.length > 0 ? h("ol", "past", last.map(pastFiring)) : remark("It has not fired yet."),
        last.some((firing) => firing.status) && h("a", { class: "all", href: allRuns }, `All runs of ${name}`),
      ),
    ),
  );
}

/** @param {Visit} visit */
export async function triggersPage({ me, signal }) {
  if (!me.admin) return withheld("Triggers", "Only admins see triggers and their runs.");
  return live(signal, 5000, async () => {
    /** @type {{triggers: Trigger[]}} */
    const { triggers } = await get("v1/triggers", {}, signal);
    if (triggers.length === 0) {
      const advice = [
        "A trigger starts runs on a schedule or a webhook. Add one under ",
        h("code", {}, "triggers"),
        " in the pack.",
      ];
      return [heading("Triggers"), empty("No triggers", ...advice)];
    }
    return [heading("Triggers"), remark(`Times are in ${timeZone()}.`), ...triggers.map(triggerCard)];
  });
}
