-- A fork names the run that it reads, so that a delete can check for forks in its transaction.
ALTER TABLE runs ADD COLUMN original NAME NOT NULL DEFAULT '';
CREATE INDEX runs_original ON runs (original) WHERE original <> '';

-- What model calls have used, by the quarter of an hour. Deleting a run leaves it alone.
CREATE TABLE ledger (
  pack NAME NOT NULL,
  slot BIGINT NOT NULL, -- when it begins
  owner NAME NOT NULL,
  agent NAME NOT NULL, -- of the top-level run
  model NAME NOT NULL,
  shard BIGINT NOT NULL, -- spreads a busy line over rows, so that commits need not queue for it
  runs BIGINT NOT NULL,
  input_tokens BIGINT NOT NULL,
  cached_input_tokens BIGINT NOT NULL,
  cache_write_tokens BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  cost_usd DOUBLE PRECISION NOT NULL,
  estimated BOOLEAN NOT NULL,
  unpriced BOOLEAN NOT NULL,
  PRIMARY KEY (slot, pack, owner, agent, model, shard)
) CLUSTERED;
CREATE INDEX ledger_owner ON ledger (owner, slot);

-- The most that each model call in flight under a limit may use.
CREATE TABLE holds (
  id NAME PRIMARY KEY,
  run NAME NOT NULL, -- or '' for a call that has none
  root NAME NOT NULL,
  runs BYTES, -- the run and its ancestors, as a JSON list
  holder NAME NOT NULL, -- the process that makes a call which has no run
  pack NAME NOT NULL,
  owner NAME NOT NULL,
  agent NAME NOT NULL,
  model NAME NOT NULL,
  time BIGINT NOT NULL,
  input_tokens BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  cost_usd DOUBLE PRECISION NOT NULL,
  unpriced BOOLEAN NOT NULL
) CLUSTERED;
CREATE INDEX holds_root ON holds (root);

ALTER TABLE runs ADD COLUMN estimated BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN unpriced BOOLEAN NOT NULL DEFAULT FALSE;

-- What runs have been sent since they started. A row outlives its data, so that a repeat can be told.
CREATE TABLE messages (
  id NAME PRIMARY KEY,
  run NAME NOT NULL,
  place BIGINT NOT NULL, -- among those of its run, from 1
  digest BYTES, -- the SHA-256 of its data
  data BYTES -- NULL once it is in the journal
);
CREATE INDEX messages_run ON messages (run, place);
-- With these on its row, a run that is sent nothing never reads that table.
ALTER TABLE runs ADD COLUMN unread BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN sealed BOOLEAN NOT NULL DEFAULT FALSE; -- its latest change was to 'ended'

ALTER TABLE runs ADD COLUMN unqueued BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN team TEXT NOT NULL DEFAULT '';

-- The queue, lane by lane, and the timers. These columns keep the meaning that a worker of format 1 gives
-- them, and runs_due stays for such a worker, so that it can go on during an upgrade.
CREATE INDEX runs_queue ON runs (pack, owner, agent, due, n) WHERE due > 0 AND state <> 'parked' AND NOT unqueued;
CREATE INDEX runs_timer ON runs (pack, due) WHERE due > 0 AND state = 'parked';
CREATE INDEX runs_timer_status ON runs (status) WHERE due > 0 AND state = 'parked';

-- Lists, and the part of a tree that is unfinished.
CREATE INDEX runs_agent ON runs (agent, n);
CREATE INDEX runs_agent_status ON runs (agent, status, n);
CREATE INDEX runs_owner_agent ON runs (owner, agent, n);
CREATE INDEX runs_owner_status ON runs (owner, status, n);
CREATE INDEX runs_root_status ON runs (root, status, n);
CREATE INDEX waits_root_pending ON waits (root, n) WHERE state = 'pending';

-- What one recent run of each long thread inherited. It is a cache: any row may be deleted at any time.
CREATE TABLE snapshots (
  run NAME PRIMARY KEY,
  thread NAME NOT NULL,
  owner NAME NOT NULL,
  pack NAME NOT NULL,
  data BYTES
);
CREATE INDEX snapshots_thread ON snapshots (thread, owner, pack);
