// One conversation, as a chat.
/** @import { Agent, Run, RunPage, Visit } from "../../api.ts" */
/** @import { Standing } from "../run/actions.js" */
import { ApiError, get } from "../lib/api.js";
import { arrange, h, refresh } from "../lib/dom.js";
import { draftOf } from "../lib/drafts.js";
import { pinToEnd } from "../lib/scroll.js";
import { Lanes } from "../lib/stream.js";
import { poll } from "../lib/time.js";
import { actionsOn, controlButtons, isFinal, obstacleNote } from "../run/actions.js";
import { Exchange } from "../run/exchange.js";
import { Family } from "../run/live.js";
import { inboxChanged } from "../ui/bar.js";
import { composer } from "../ui/composer.js";
import { form, heading } from "../ui/states.js";
import { waitList } from "../waits/card.js";

const runsAtATime = 20;

/** The exchanges of a thread that have been loaded, with no gap between them. */
class Transcript {
  element = h("ol", "exchanges");
  /** @type {Map<string, Exchange>} the oldest first */
  exchanges = new Map();
  /** @type {string | undefined} the cursor of the runs before these */
  earlier;
  #latestLane = new Lanes(1);
  #family;
  #filter;

  /** @param {Family} family @param {Record<string, string | boolean>} filter selects the thread's runs */
  constructor(family, filter) {
    this.#family = family;
    this.#filter = filter;
  }

  /** @param {string | undefined} cursor @returns {Promise<RunPage>} */
  #page(cursor) {
    return get("v1/runs", { ...this.#filter, cursor, limit: runsAtATime }, this.#family.signal);
  }

  /** Reads back as far as the runs that it has. @returns {Promise<Run>} the latest */
  async update() {
    let page = await this.#page(undefined);
    const runs = [...page.runs];
    const [latest] = runs;
    if (!latest) throw new ApiError(404, "There is no such conversation. It may have been deleted.");
    if (this.exchanges.size === 0) this.earlier = page.next_cursor;
    while (this.exchanges.size > 0 && page.next_cursor && !page.runs.some((run) => this.exchanges.has(run.id))) {
      page = await this.#page(page.next_cursor);
      runs.push(...page.runs);
    }
    const known = runs.findLastIndex((run) => this.exchanges.has(run.id));
    for (const run of runs.slice(0, known < 0 ? undefined : known + 1).toReversed()) {
      this.exchanges.set(run.id, this.#exchange(run, run === latest));
    }
    this.#draw();
    return latest;
  }

  async showEarlier() {
    const page = await this.#page(this.earlier);
    /** @type {[string, Exchange][]} */
    const older = page.runs.toReversed().map((run) => [run.id, this.#exchange(run, false)]);
    this.exchanges = new Map([...older, ...this.exchanges]);
    this.earlier = page.next_cursor;
    this.#draw();
  }

  /** @param {Run} run @param {boolean} isLatest */
  #exchange(run, isLatest) {
    const lanes = isLatest ? this.#latestLane : this.#family.lanes;
    const exchange = this.exchanges.get(run.id) ?? new Exchange(run, this.#family, lanes);
    exchange.live.superseded = !isLatest;
    exchange.update(run);
    return exchange;
  }

  #draw() {
    arrange(this.element, Array.from(this.exchanges.values(), (exchange) => exchange.element));
  }
}

/** @param {Standing} standing @returns {boolean} whether a message would be refused until the run has ended */
const isBusy = ({ run, can }) => !isFinal(run) && !can.send && can.cancel;

/** @param {Run} run @param {AbortSignal} signal @returns {Promise<Run[]>} its tree, if a member in it waits */
async function waitingTree(run, signal) {
  if (run.waiting.every((wait) => wait.run === run.id)) return [];
  return (await get("v1/runs", { root: run.id, limit: 500 }, signal)).runs;
}

/** @param {Visit} visit */
export async function threadPage({ id: name, query, me, signal }) {
  /** @type {Standing} */
  let standing;
  const update = async () => {
    const run = await transcript.update();
    if (standing && run.waiting.length !== standing.run.waiting.length) inboxChanged();
    standing = { run, can: await actionsOn(run.id, signal) };
    await draw();
    family.noteStatuses(await waitingTree(run, signal));
    await Promise.all(Array.from(transcript.exchanges.values(), (exchange) => exchange.readMembers()));
  };
  /** @type {(() => void) | undefined} */
  let wake;
  const changed = () => wake?.();
  const family = new Family(signal, changed);
  const of = query.get("of"); // a run, by which an admin reaches the thread of someone else
  const transcript = new Transcript(family, of ? { thread_of: of } : { thread: name, own: true });
  const waits = waitList({ me, family, onRun: true, decided: changed });

  const box = composer("Send", draftOf(me, `thread ${name}`), async (message, post) => {
    const { run } = standing;
    const show = transcript.exchanges.get(run.id)?.live.expectMessage();
    const reached = await post("v1/runs", { agent: run.agent, thread: name, join: true, ...message });
    if (reached.id === run.id) show?.(message);
    pinAgain();
    changed();
  });
  box.message.toggleAttribute("data-focus");
  const showEarlier = async () => {
    await transcript.showEarlier();
    earlier.hidden = !transcript.earlier;
  };
  /** @type {HTMLElement} */
  const earlier = form("earlier", showEarlier, h("button", {}, "Show earlier messages"));
  const buttons = h("div", "buttons");
  const remarks = h("div", "stack");

  /** @type {{agents: Agent[]}} */
  const { agents } = await get("v1/agents", {}, signal);
  const draw = async () => {
    const { run, can } = standing;
    const agent = agents.find((candidate) => candidate.name === run.agent);
    const isMine = run.owner === me.id;
    refresh(buttons, controlButtons(() => standing, changed));
    refresh(remarks, [
      obstacleNote(can),
      !isMine &&
        h("p", "muted", `This conversation is ${run.owner ?? "the command line"}’s, so you cannot reply in it.`),
      isMine && !agent && h("p", "muted", `You cannot start ${run.agent}, so you cannot reply.`),
    ]);
    earlier.hidden = !transcript.earlier;
    box.element.hidden = !isMine || !agent;
    box.element.querySelector(".primary")?.toggleAttribute("disabled", isBusy(standing));
    box.attachments.button.hidden = agent?.schema !== undefined;
    box.message.placeholder = can.send ? `Write to ${run.agent} while it works` : `Reply to ${run.agent}`;
    if (isBusy(standing)) box.message.placeholder = `${run.agent} takes no message until this run has ended`;
    await waits.show(run.waiting, can.decide);
  };
  await update();
  wake = poll(signal, 3000, update);

  const page = h("div", "stack narrow chat",
    heading(name, buttons), earlier, transcript.element, remarks, waits.element, box.element,
  );
  const pinAgain = pinToEnd(page, signal);
  return page;
}
