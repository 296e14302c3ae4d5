-- Times are microseconds since 1970. n is the order of creation.

CREATE TABLE runs (
  n SERIALKEY,
  id NAME NOT NULL,
  pack NAME NOT NULL,
  agent NAME NOT NULL,
  owner NAME NOT NULL,
  thread NAME NOT NULL,
  previous NAME NOT NULL,
  parent NAME NOT NULL,
  root NAME NOT NULL,
  state NAME NOT NULL,
  status NAME NOT NULL,
  holder NAME NOT NULL, -- the process that runs it, or ''
  epoch BIGINT NOT NULL, -- drawn afresh for each claim
  cancel BOOLEAN NOT NULL,
  due BIGINT NOT NULL, -- from when a worker may take it, or 0
  seq BIGINT NOT NULL,
  turns BIGINT NOT NULL,
  tool_calls BIGINT NOT NULL,
  input_tokens BIGINT NOT NULL,
  cached_input_tokens BIGINT NOT NULL,
  cache_write_tokens BIGINT NOT NULL,
  output_tokens BIGINT NOT NULL,
  cost_usd DOUBLE PRECISION NOT NULL,
  created BIGINT NOT NULL,
  updated BIGINT NOT NULL,
  summary BYTES
);
-- An append that keeps the state and the status touches none of these.
CREATE UNIQUE INDEX runs_id ON runs (id);
CREATE INDEX runs_pack ON runs (pack, n);
CREATE INDEX runs_owner ON runs (owner, n);
CREATE INDEX runs_root ON runs (root, n);
CREATE INDEX runs_state ON runs (state, n);
CREATE INDEX runs_status ON runs (status, n);
CREATE INDEX runs_thread ON runs (thread, owner, pack, n) WHERE thread <> '';
CREATE INDEX runs_holder ON runs (holder) WHERE holder <> '';
CREATE INDEX runs_due ON runs (pack, due) WHERE due > 0;

CREATE TABLE events (
  key INTEGERKEY, -- runs.n * 1000000000 + seq
  time BIGINT NOT NULL,
  type NAME NOT NULL,
  data BYTES
);

CREATE TABLE waits (
  n SERIALKEY,
  id NAME NOT NULL,
  run NAME NOT NULL,
  root NAME NOT NULL,
  pack NAME NOT NULL,
  owner NAME NOT NULL,
  kind NAME NOT NULL,
  role NAME NOT NULL,
  state NAME NOT NULL, -- pending, answered or closed
  opened BIGINT NOT NULL,
  data BYTES,
  answer BYTES
);
CREATE UNIQUE INDEX waits_id ON waits (id);
CREATE INDEX waits_root ON waits (root, n);
CREATE INDEX waits_inbox ON waits (run, n) WHERE state = 'answered';
CREATE INDEX waits_pending ON waits (n) WHERE state = 'pending';
CREATE INDEX waits_pack ON waits (pack, n) WHERE state = 'pending';
CREATE INDEX waits_owner ON waits (owner, n) WHERE state = 'pending';
CREATE INDEX waits_kind ON waits (kind, n) WHERE state = 'pending';
CREATE INDEX waits_role ON waits (role, n) WHERE state = 'pending';

CREATE TABLE scopes (
  scope NAME PRIMARY KEY,
  last_ordinal BIGINT NOT NULL,
  records BIGINT NOT NULL,
  terms BIGINT NOT NULL
) CLUSTERED;

CREATE TABLE records (
  scope NAME NOT NULL,
  key NAME NOT NULL,
  ordinal BIGINT NOT NULL,
  version BIGINT NOT NULL,
  terms BIGINT NOT NULL,
  value BYTES
);
CREATE UNIQUE INDEX records_key ON records (scope, key);
CREATE UNIQUE INDEX records_ordinal ON records (scope, ordinal);

CREATE TABLE postings (
  scope NAME NOT NULL,
  term NAME NOT NULL,
  ordinal BIGINT NOT NULL,
  repeats BIGINT NOT NULL,
  terms BIGINT NOT NULL, -- in the whole record
  PRIMARY KEY (scope, term, ordinal)
) CLUSTERED;
CREATE INDEX postings_record ON postings (scope, ordinal);
