// The pages of the console, in the order of their tabs.
/** @import { Me, Visit } from "../api.ts" */
import { batchesPage } from "./pages/batches.js";
import { inboxPage } from "./pages/inbox.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/sign-in.js";
import { spendingPage } from "./pages/spending.js";
import { startPage } from "./pages/start.js";
import { threadPage } from "./pages/thread.js";
import { threadsPage } from "./pages/threads.js";
import { triggersPage } from "./pages/triggers.js";
import { wiringPage } from "./pages/wiring.js";

/**
 * @typedef {object} Route
 * @property {string} name follows "#/" in the address
 * @property {(visit: Visit) => Promise<Node>} page
 * @property {string} [tab] the label of its tab, if it has one
 * @property {(me: Me) => boolean} [offered] says who gets the tab, if not everyone does
 */

/** @type {Route[]} */
export const routes = [
  { name: "", tab: "Start", page: startPage },
  { name: "threads", tab: "Conversations", page: (visit) => (visit.id ? threadPage(visit) : threadsPage(visit)) },
  { name: "runs", tab: "Runs", page: (visit) => (visit.id ? runPage(visit) : runsPage(visit)) },
  { name: "inbox", tab: "Inbox", page: inboxPage },
  { name: "triggers", tab: "Triggers", page: triggersPage, offered: (me) => me.admin },
  { name: "batches", tab: "Batches", page: batchesPage, offered: (me) => me.admin },
  { name: "wiring", tab: "Wiring", page: wiringPage },
  { name: "spending", tab: "Spending", page: spendingPage },
  { name: "sign-in", page: () => signInPage() },
];

/** @param {Me} me */
export const tabsFor = (me) => routes.filter((route) => route.tab && (route.offered?.(me) ?? true));
