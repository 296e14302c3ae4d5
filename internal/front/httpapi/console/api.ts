// What the HTTP API sends, as far as the console reads it.

/** JSON as it was written, so that no digit is lost: see static/lib/json.js. */
export type Source = string;

export interface Me {
  id: string; name: string; guest: boolean; roles: string[]; admin: boolean; can_decide: boolean; pack: string;
  version: string;
}
export interface Agent { name: string; kind: string; description?: string; examples?: string[]; schema?: Source }
export interface Usage {
  input_tokens: number; cached_input_tokens: number; output_tokens: number; cost_usd: number; estimated?: boolean;
  unpriced?: boolean;
}
export interface Limits {
  turns?: number; tokens?: number; cost?: number; time_ms?: number; output_tokens?: number; repeats?: number;
}
export interface Part { type: string; text?: string; mime?: string; data?: string; name?: string; arguments?: Source }
export interface Outcome {
  status: string; output?: Source; raw_output?: string; limit?: string; error?: { code: string; message: string };
}

/**
 * Untrusted text or private data that a run has read, and where it came in. One from a call names the tool and
 * the call.
 */
export interface Mark {
  kind: "untrusted" | "private"; source: "call" | "input" | "message"; run: string; tool?: string; call?: string;
}

export interface Run extends Outcome {
  id: string; agent: string; thread?: string; owner?: string; parent?: string; reply?: string; unanswered?: number;
  turns: number; tool_calls: number; usage: Usage; limits: Limits; waiting: Wait[]; marks?: Mark[]; created: string;
  updated: string;
  warnings?: string[]; retry_at?: string; pack?: string; extra_turns?: number;
}
export interface RunPage { runs: Run[]; previews?: Record<string, string>; next_cursor?: string }

export interface Raise { limit: string; above: number; least?: number; most?: number }
export interface Actions {
  cancel: boolean; send: boolean; fork: boolean; save: boolean; resume: boolean; decide: string[]; raise?: Raise[];
  obstacle?: string;
}

export interface Thread {
  name: string; agent: string; run: string; status: string; updated: string; preview?: string; match?: string;
}
export interface ThreadPage { threads: Thread[]; next_cursor?: string }

export interface Opened {
  id: string; kind: string; message?: string; role?: string; options?: string[]; schema?: Source; url?: string;
  call?: string; tool?: string; arguments?: Source; cause?: string; reason?: string; marks?: Mark[]; deadline?: string;
  child?: string; agent?: string;
  pinned?: string[];
}
export interface Wait extends Opened { run: string; root: string; owner?: string; opened: string }
export interface WaitPage { approvals: Wait[]; decidable: string[]; next_cursor?: string }
export interface ReviewedDocument {
  path: string; versions: { folder: string; text: string; truncated?: boolean }[]; problem?: string;
}
export interface LaterMessage { text: string; by?: string; time: string }
export interface Review { request: string; messages?: LaterMessage[]; schema?: Source; document?: ReviewedDocument }
export interface Closed {
  id: string; decision: string; by?: string; decided?: string; note?: string; content?: Source; arguments?: Source;
  duration_ms?: number;
}

export interface Started {
  agent: string; instructions?: string; input: Part[]; previous?: string; takes_over?: boolean;
  ancestry?: { runs?: string[] }; fork?: { run?: string; seq?: number }; script?: { input: string };
}
export interface Reply {
  model: string; program?: boolean; parts?: Part[]; usage: Usage; warnings?: string[]; duration_ms: number;
}
export interface Interrupted { model: string; cause: string; text?: string; usage: Usage; duration_ms: number }
export interface Received { id: string; input: Part[]; by?: string; withdraw?: boolean; untrusted?: boolean }
export interface Finished {
  call: string; tool: string; outcome: string; content?: Part[]; structured?: Source; is_error?: boolean;
  shown_bytes?: number; duration_ms: number;
}

interface Bodies {
  "run.started": Started;
  "run.resumed": { requested?: boolean };
  "run.moved": { station?: string; flags?: Record<string, string> };
  "run.marked": { marks: Mark[] };
  "run.ended": Outcome;
  "pack.changed": object;
  "model.replied": Reply;
  "model.failed": { model: string; program?: boolean; message: string; duration_ms: number };
  "model.conceded": { model: string; concessions: { what: string; change?: string; loss?: string }[] };
  "model.interrupted": Interrupted;
  "model.switched": { from: string; to: string };
  "model.lent": Reply & { call: string; prompt: string };
  "model.summarised": { model: string; account?: boolean; text?: string; error?: string; usage: Usage };
  "answer.rejected": { problem: string; empty?: boolean };
  "context.compacted": { dropped?: number; summary?: string; cleared?: number; hide_tools?: boolean };
  "message.received": Received;
  "aside.opened": object;
  "aside.closed": { problem?: string };
  "tool.started": { call: string; tool: string; arguments: Source };
  "tool.edited": { call: string; arguments: Source };
  "tool.interrupted": { call: string; tool: string; message: string; duration_ms: number };
  "tool.finished": Finished;
  "wait.opened": Opened;
  "wait.closed": Closed;
}
export type RunEvent = { [T in keyof Bodies]: { type: T; seq: number; time: string } & Bodies[T] }[keyof Bodies];
export interface Delta { text: string; thinking?: boolean; call?: string; after: number }

export interface MarkdownNode {
  tag?: string; text?: string; href?: string; start?: number; right?: boolean; children?: MarkdownNode[];
}

export interface Schema {
  type?: string; title?: string; description?: string; format?: string; default?: unknown; const?: unknown;
  enum?: unknown[]; enumNames?: string[]; oneOf?: Schema[]; anyOf?: Schema[]; items?: Schema;
  properties?: Record<string, Schema>; required?: string[];
  minimum?: number; maximum?: number; minLength?: number; maxLength?: number;
}

/** What a page is given. The signal aborts when the page is left. */
export interface Visit { id: string; query: URLSearchParams; me: Me; signal: AbortSignal }
