// How a wait closed, in words.
/** @import { Closed, Opened } from "../../api.ts" */

/** @param {Opened} wait @returns {boolean} whether it wants an answer, and not consent to a call */
export const isQuestion = (wait) => wait.kind === "input" || wait.options !== undefined;

/** @param {Opened} wait @param {Closed} closed @returns {{tone: "plain" | "good" | "bad", text: string}} */
export function verdictOf(wait, { decision, by }) {
  const who = by ? ` by ${by}` : "";
  switch (decision) {
    case "approve": // an answer may itself be a refusal, so it gets no colour
      return isQuestion(wait) ? { tone: "plain", text: `Answered${who}` } : { tone: "good", text: `Approved${who}` };
    case "edit":
      return { tone: "good", text: `Approved with changes${who}` };
    case "deny":
      return { tone: "bad", text: `${isQuestion(wait) ? "Declined" : "Denied"}${who}` };
    case "timeout":
      return { tone: "bad", text: "Timed out" };
    default:
      return { tone: "plain", text: "Withdrawn" };
  }
}

/** @param {Opened} wait @param {Closed} closed @returns {string | undefined} nothing if it was approved or answered */
export function refusalOf(wait, closed) {
  if (closed.decision === "approve" || closed.decision === "edit") return undefined;
  const { text } = verdictOf(wait, closed);
  const verdict = text.charAt(0).toLowerCase() + text.slice(1);
  return closed.decision === "deny" ? verdict : `${isQuestion(wait) ? "question" : "approval"} ${verdict}`;
}
