-- A runner that has been started. The instance is the one process that may speak for it. Further tasks with its
-- share key may join it, for as long as it has one.
CREATE TABLE runners (
    id            TEXT   PRIMARY KEY,
    name          TEXT   NOT NULL,
    token_hash    TEXT   NOT NULL,
    instance_hash TEXT,
    share_key     TEXT,
    task_count    BIGINT NOT NULL,
    trouble       TEXT,
    seen_at       BIGINT NOT NULL
);

-- What a runner is to do for the server on `host`. The request, the answer and the outcome are sealed with the plan key.
CREATE TABLE runner_tasks (
    id           TEXT   PRIMARY KEY,
    runner_id    TEXT   NOT NULL REFERENCES runners (id),
    host         TEXT   NOT NULL,
    stage        TEXT   NOT NULL,
    is_cancelled BIGINT NOT NULL DEFAULT 0,
    wanted_at    BIGINT NOT NULL,
    apply_grant  TEXT,
    request      TEXT   NOT NULL,
    answer       TEXT,
    outcome      TEXT
);
CREATE INDEX runner_tasks_by_runner ON runner_tasks (runner_id);
