// What the HTTP API sends for the pages on running a pack: Wiring, Spending, Triggers and Batches.
import type { Agent, Limits, Usage } from "./api.ts";

export type Effect = "runs" | "asks" | "refused";
export interface Case { effect: Effect; when?: string; role?: string; why: string }
/** The first of its cases that applies decides a call. */
export interface Guard { agent: string; tool: string; cases: Case[]; pins?: Record<string, string> }
export interface Exposure {
  agent: string; untrusted: string[]; private: string[]; sends: string[]; unasked?: string[]; change: string;
}

export interface AgentState extends Agent {
  model: string; fallback?: string[]; contract: string; tools: string[]; guards?: Guard[]; limits: Limits;
  status: string; problems?: string[];
}
export interface Health { name: string; status: string; detail?: string; age_ms?: number }
export interface ModelState extends Health { provider: string; model?: string }
export interface ServerState extends Health {
  transport: string; target?: string; protocol?: string; tools: number; required?: boolean;
}
export interface Wiring {
  station?: string; errors: string[]; warnings: string[];
  agents: AgentState[]; models: ModelState[]; servers: ServerState[]; exposures?: Exposure[];
}

export type Dimension = "agent" | "user" | "model";
export interface Sum { runs: number; usage: Usage }
export interface SpendingLine extends Sum, Partial<Record<Dimension | "day", string>> {}
export interface BudgetUse {
  description: string; per: string; each?: string; user?: string; agent?: string; cost?: number; tokens?: number;
  percent: number; spent_cost_usd: number; spent_tokens: number; renews: string;
}
export interface Spending { timezone: string; days: SpendingLine[]; total: Sum; budgets: BudgetUse[] }

export interface Firing {
  outcome: string; time: string; due?: string; manual?: boolean; by?: string; run?: string; reason?: string;
  status?: string;
}
export interface Trigger {
  name: string; agent: string; schedule?: string; webhook?: string; next: string[]; last: Firing[]; blocked?: string;
}

export interface FailedRow { line: number; id?: string; variant?: string; run: string; status: string; reason: string }
export interface Batch {
  id: string; kind: "batch" | "evaluation"; file: string; agent?: string; status: string;
  total: number; done: number; failed: number; statuses: Record<string, number>;
  variants?: { name: string; done: number; passed: number }[];
  usage: Usage; budget_usd?: number; created: string; updated: string; failed_rows?: FailedRow[];
}
