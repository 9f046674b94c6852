-- The record of every apply. It is part of the audit trail, and outlives the attempt whose id it has. The server
-- fills it in for earlier attempts as it starts.
CREATE TABLE applies (
    id          TEXT   PRIMARY KEY,
    repo_id     TEXT   NOT NULL REFERENCES repos (id),
    dir         TEXT   NOT NULL,
    workspace   TEXT   NOT NULL,
    project     TEXT   NOT NULL,
    has_changes BIGINT NOT NULL,
    has_imports BIGINT NOT NULL,
    details     TEXT   NOT NULL,
    outcome     TEXT,
    started_at  BIGINT NOT NULL,
    finished_at BIGINT
);
CREATE INDEX applies_by_age ON applies (started_at, id);
CREATE INDEX applies_by_repo ON applies (repo_id, started_at, id);

-- What the projects that a pull deletes still have in their states, as JSON.
ALTER TABLE runs ADD COLUMN orphans TEXT NOT NULL DEFAULT '[]';

-- What the last `apply` was told about merging the pull, as JSON.
ALTER TABLE pulls ADD COLUMN auto_merge TEXT;

-- When the last weekly freeze began. One that someone has lifted is not taken again.
ALTER TABLE repos ADD COLUMN frozen_since BIGINT NOT NULL DEFAULT 0;
