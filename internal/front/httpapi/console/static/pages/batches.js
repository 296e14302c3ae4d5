/** @import { Visit } from "../../api.ts" */
/** @import { Batch, FailedRow } from "../../operate.ts" */
/** @import { Child } from "../lib/dom.js" */
import { address, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { amount, cost, costOf, number, percent, runLink, tokensOf, words } from "../lib/format.js";
import { live } from "../operate/live.js";
import { cards, gauge, notice, remark, section, tiles, withheld } from "../operate/parts.js";
import { empty, heading, status, when } from "../ui/states.js";

/** @param {Batch} batch */
const fileName = ({ file }) => file.split(/[/\\]/).at(-1) ?? file;

/** @param {Batch} batch */
const progress = ({ total, done, failed }) =>
  gauge(["good", (done - failed) / (total || 1)], ["bad", failed / (total || 1)]);

/** @param {Batch} batch */
const doneOf = ({ done, total }) => `${number(done)} of ${number(total)}`;

/** @param {number} passed @param {number} done */
const rate = (passed, done) => (done > 0 ? percent(passed / done) : "–");

/** @param {Batch} batch */
function batchRow(batch) {
  const link = h("a", { class: "row", href: `#/batches/${encodeURIComponent(batch.id)}` }, fileName(batch));
  return {
    key: batch.id,
    cells: [
      [link, h("span", "tag", batch.kind)],
      status(batch.status),
      batch.agent,
      h("div", "progress", progress(batch), doneOf(batch)),
      h("span", batch.failed > 0 ? "toned bad" : "", number(batch.failed)),
      costOf(batch.usage),
      when(batch.created),
    ],
  };
}

/** @param {Visit} visit @returns {Promise<Child[]>} */
async function drawList({ query, signal }) {
  const cursor = query.get("cursor");
  /** @type {{batches: Batch[] | null, next_cursor?: string}} */
  const { batches, next_cursor: next } = await get("v1/batches", { cursor }, signal);
  const none = empty("No batches yet",
    h("code", {}, "troupe batch"), " and ", h("code", {}, "troupe eval"),
    " run an agent on each row of a file. Their progress appears here.",
  );
  return [
    heading("Batches and evaluations"),
    batches?.length
      ? cards(["File", "Status", "Agent", "Done", "#Failed", "#Cost", "#Started"], batches.map(batchRow))
      : none,
    h("div", "buttons",
      cursor && h("a", { class: "button", href: "#/batches" }, "Latest"),
      next && h("a", { class: "button", href: address("#/batches", { cursor: next }) }, "Older"),
    ),
  ];
}

/** Says that nothing keeps the figures up to date, if that is so. @param {Batch} batch */
function stopNotice({ kind, status: state, statuses, updated }) {
  if (state === "running" || state === "finished") return null;
  const cause = state === "interrupted"
    ? "Its command stopped reporting "
    : "Its command ended before every row was done, ";
  const inbox = h("a", { href: "#/inbox" }, "inbox");
  const waits = statuses.waiting ? [" Some rows waited for a decision in the ", inbox, "."] : [];
  const advice = ` Give the same command again to go on with the ${kind}.`;
  return notice("warn", cause, when(updated), ", and these figures are from then.", ...waits, advice);
}

/** @param {Batch} batch @returns {Child[]} */
function summary(batch) {
  const { done, failed, usage, budget_usd: budget, statuses } = batch;
  const passed = done < batch.total ? "Passed so far" : "Passed";
  const counts = Object.entries(statuses).map(([name, n]) => `${number(n)} ${words(name)}`);
  return [
    tiles([
      ["Done", doneOf(batch)],
      ["Failed", number(failed)],
      batch.kind === "evaluation" ? [passed, rate(done - failed, done)] : ["Tokens", amount(tokensOf(usage))],
      [budget ? `Cost, of ${cost(budget)}` : "Cost", costOf(usage)],
    ]),
    progress(batch),
    counts.length > 0 && remark(`Runs: ${counts.join(" · ")}`),
  ];
}

/** @param {Batch} batch */
function variantsTable({ variants = [] }) {
  const rows = variants.map(({ name, done, passed }) => ({
    key: name,
    cells: [h("b", {}, name), number(done), number(passed), rate(passed, done)],
  }));
  return variants.length > 1 && section("Variants", cards(["Variant", "#Done", "#Passed", "#Pass rate"], rows));
}

/** A case may fail with a run that has completed, which is no good news. @param {FailedRow} row */
const runOf = ({ run, status: state }) =>
  h("a", { href: runLink(run) }, state === "completed" ? "Open run" : status(state));

/** @param {Batch} batch */
function failuresTable({ kind, failed, variants = [], failed_rows: failures = [] }) {
  const isBatch = kind === "batch";
  const rows = failures.toSorted((a, b) => a.line - b.line).map((row) => ({
    key: `${row.line} ${row.run}`,
    cells: [
      [
        h("b", "moment", `Line ${number(row.line)}`),
        row.id && h("span", "tag", row.id),
        variants.length > 1 && remark(row.variant),
      ],
      runOf(row),
      row.reason,
    ],
  }));
  return rows.length > 0 && section(isBatch ? "Failed rows" : "Failed cases",
    failed > rows.length &&
      remark(`These are the first ${number(rows.length)} of ${number(failed)}. The command's --out has them all.`),
    cards(["Row", "Run", "Why"], rows),
  );
}

/** @param {Visit} visit @returns {Promise<Child[]>} */
async function drawBatch({ id, signal }) {
  /** @type {Batch} */
  const batch = await get(`v1/batches/${encodeURIComponent(id)}`, {}, signal);
  return [
    heading(fileName(batch), status(batch.status), h("span", "tag", batch.kind)),
    remark(
      batch.agent && `${batch.agent} on `, h("code", {}, batch.file),
      " · started ", when(batch.created), " · last report ", when(batch.updated),
    ),
    stopNotice(batch),
    ...summary(batch),
    variantsTable(batch),
    failuresTable(batch),
  ];
}

/** @param {Visit} visit */
export async function batchesPage(visit) {
  if (!visit.me.admin) return withheld("Batches and evaluations", "Only admins see batches and evaluations.");
  return live(visit.signal, 2000, () => (visit.id ? drawBatch(visit) : drawList(visit)));
}
