-- The servers that share the database. Each says now and then that it is there.
CREATE TABLE servers (
    host         TEXT   PRIMARY KEY,
    -- Its machine's name, for people.
    name         TEXT   NOT NULL,
    key_id       TEXT   NOT NULL,
    seen_at      BIGINT NOT NULL,
    -- Since when it has reached the database without a break.
    steady_since BIGINT NOT NULL
);
CREATE INDEX attempts_by_host ON attempts (host, finished_at);

-- So that what is not delivered can be counted. A lane is named after what its messages are about.
ALTER TABLE messages ADD COLUMN repo_id TEXT;
ALTER TABLE messages ADD COLUMN last_error TEXT;
ALTER TABLE messages ADD COLUMN changed_at BIGINT NOT NULL DEFAULT 0;
UPDATE messages SET changed_at = created_at, repo_id = COALESCE(
    (SELECT repo_id FROM pulls WHERE id = SUBSTR(lane, 7, 32)),
    (SELECT repo_id FROM rollouts WHERE id = SUBSTR(lane, 7, 32)),
    (SELECT repo_id FROM incidents WHERE id = SUBSTR(lane, 7, 32)),
    (SELECT id FROM repos WHERE id IN (SUBSTR(lane, 7, 32), SUBSTR(lane, 8, 32)))
);
CREATE INDEX messages_by_repo ON messages (repo_id, changed_at);

-- For clearing old rows away. A pull's time is when it was first found to have ended.
ALTER TABLE pulls ADD COLUMN ended_at BIGINT;
CREATE INDEX events_by_age ON events (received_at);
CREATE INDEX audit_by_age ON audit (received_at);
CREATE INDEX targets_by_reviewed_plan ON targets (reviewed_plan_id);
CREATE INDEX targets_by_fresh_plan ON targets (fresh_plan_id);
CREATE INDEX attempts_by_plan ON attempts (plan_id);
CREATE INDEX no_ops_by_run ON no_ops (run_id);
