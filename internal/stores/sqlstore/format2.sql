-- A fork names the run that it reads, so that a delete can check for forks in its transaction.
ALTER TABLE runs ADD COLUMN original NAME NOT NULL DEFAULT '';
CREATE INDEX runs_original ON runs (original) WHERE original <> '';
