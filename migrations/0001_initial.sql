-- One schema for SQLite and PostgreSQL, so only BIGINT and TEXT: times are epoch milliseconds, flags are 0 or 1,
-- structures are JSON, and ids are made by the application.

-- The inbox: webhooks that have been acknowledged.
CREATE TABLE events (
    source      TEXT   NOT NULL,
    delivery_id TEXT   NOT NULL,
    event       TEXT   NOT NULL,
    received_at BIGINT NOT NULL,
    PRIMARY KEY (source, delivery_id)
);

CREATE TABLE jobs (
    job           TEXT   PRIMARY KEY,
    queue         TEXT   NOT NULL,
    priority      BIGINT NOT NULL,
    run_at        BIGINT NOT NULL,
    -- Set by a rate limit. Unlike run_at, a new request does not bring it forward.
    not_before    BIGINT NOT NULL DEFAULT 0,
    -- When to run once more, if the job was asked for while it was running.
    again_at      BIGINT,
    failures      BIGINT NOT NULL DEFAULT 0,
    last_error    TEXT,
    claim         TEXT,
    claimed_by    TEXT,
    claimed_until BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX jobs_by_queue ON jobs (queue, priority, run_at);

CREATE TABLE repos (
    id            TEXT   PRIMARY KEY,
    forge         TEXT   NOT NULL,
    path          TEXT   NOT NULL,
    apply_branch  TEXT   NOT NULL,
    cursor_commit TEXT   NOT NULL,
    rewritten     BIGINT NOT NULL DEFAULT 0,
    -- A tip of the apply branch and when it was seen. The grace period of commits with no pull runs from then.
    sighted_tip   TEXT,
    sighted_at    BIGINT,
    UNIQUE (forge, path)
);

CREATE TABLE pulls (
    id           TEXT   PRIMARY KEY,
    repo_id      TEXT   NOT NULL REFERENCES repos (id),
    number       BIGINT NOT NULL,
    is_open      BIGINT NOT NULL,
    head         TEXT   NOT NULL,
    merge_commit TEXT,
    details      TEXT   NOT NULL,
    approved_at  BIGINT,
    UNIQUE (repo_id, number)
);
CREATE INDEX pulls_by_head ON pulls (repo_id, head);
CREATE INDEX pulls_by_merge_commit ON pulls (repo_id, merge_commit);

CREATE TABLE runs (
    id          TEXT   PRIMARY KEY,
    pull_id     TEXT   NOT NULL REFERENCES pulls (id),
    number      BIGINT NOT NULL,
    head        TEXT   NOT NULL,
    base_branch TEXT   NOT NULL,
    state       TEXT   NOT NULL,
    problem     TEXT,
    removed     TEXT   NOT NULL DEFAULT '[]',
    stale       BIGINT NOT NULL DEFAULT 0,
    visible_at  BIGINT,
    summary     BIGINT,
    created_at  BIGINT NOT NULL,
    UNIQUE (pull_id, number)
);

-- A row's report and effects are written once.
CREATE TABLE plans (
    id         TEXT   PRIMARY KEY,
    -- NULL for the fresh plan of an apply.
    run_id     TEXT   REFERENCES runs (id),
    dir        TEXT   NOT NULL,
    workspace  TEXT   NOT NULL,
    project    TEXT   NOT NULL,
    report     TEXT,
    effects    TEXT,
    created_at BIGINT NOT NULL
);
CREATE INDEX plans_by_run ON plans (run_id);

CREATE TABLE projects (
    id           TEXT   PRIMARY KEY,
    repo_id      TEXT   NOT NULL REFERENCES repos (id),
    dir          TEXT   NOT NULL,
    workspace    TEXT   NOT NULL,
    -- The identity of its state, and the last commit whose apply started.
    backend      TEXT,
    last_commit  TEXT,
    -- The target that holds the lease. The fence grows each time it is taken, which shuts out a stalled worker.
    lease_holder TEXT,
    lease_fence  BIGINT NOT NULL DEFAULT 0,
    UNIQUE (repo_id, dir, workspace)
);

CREATE TABLE landings (
    id            TEXT   PRIMARY KEY,
    repo_id       TEXT   NOT NULL REFERENCES repos (id),
    number        BIGINT NOT NULL,
    since_commit  TEXT   NOT NULL,
    landed_commit TEXT   NOT NULL,
    pull_id       TEXT   REFERENCES pulls (id),
    commit_author TEXT   NOT NULL,
    problem       TEXT,
    resolved      BIGINT NOT NULL DEFAULT 0,
    created_at    BIGINT NOT NULL,
    UNIQUE (repo_id, number)
);
CREATE INDEX landings_by_resolved ON landings (repo_id, resolved);
CREATE INDEX landings_by_pull ON landings (pull_id);

CREATE TABLE targets (
    id               TEXT   PRIMARY KEY,
    landing_id       TEXT   NOT NULL REFERENCES landings (id),
    project_id       TEXT   NOT NULL REFERENCES projects (id),
    project          TEXT   NOT NULL,
    reviewed_plan_id TEXT   REFERENCES plans (id),
    fresh_plan_id    TEXT   REFERENCES plans (id),
    expected_clean   BIGINT NOT NULL,
    is_dependent     BIGINT NOT NULL,
    state            TEXT   NOT NULL
);
CREATE INDEX targets_by_landing ON targets (landing_id);

-- Committed before the engine starts. A target that has one is never started again on its own.
CREATE TABLE attempts (
    id             TEXT   PRIMARY KEY,
    target_id      TEXT   NOT NULL REFERENCES targets (id),
    plan_id        TEXT   NOT NULL REFERENCES plans (id),
    applied_commit TEXT   NOT NULL,
    host           TEXT   NOT NULL,
    folder         TEXT   NOT NULL,
    pid            BIGINT,
    started_at     BIGINT NOT NULL,
    finished_at    BIGINT,
    outcome        TEXT
);
CREATE INDEX attempts_by_target ON attempts (target_id);

CREATE TABLE incidents (
    id         TEXT   PRIMARY KEY,
    repo_id    TEXT   NOT NULL REFERENCES repos (id),
    -- What it is about, such as one landing.
    subject    TEXT   NOT NULL,
    -- Its trouble has been mended, and the projects that waited behind it are being applied.
    recovering BIGINT NOT NULL DEFAULT 0,
    opened_at  BIGINT NOT NULL,
    closed_at  BIGINT
);
CREATE INDEX incidents_by_repo ON incidents (repo_id, closed_at);

-- The outbox: what each message should say. It is due while sent_version is behind version.
CREATE TABLE messages (
    message_key  TEXT   PRIMARY KEY,
    lane         TEXT   NOT NULL,
    lane_order   BIGINT NOT NULL,
    body         TEXT   NOT NULL,
    retracted    BIGINT NOT NULL DEFAULT 0,
    version      BIGINT NOT NULL DEFAULT 1,
    sent_version BIGINT NOT NULL DEFAULT 0,
    -- Where it is on the service, and when posting it was first tried.
    remote_id    TEXT,
    tried_at     BIGINT,
    -- The run that the version on the forge shows.
    shown_run    TEXT,
    -- Why the service will never take the current version.
    refusal      TEXT,
    created_at   BIGINT NOT NULL
);
CREATE INDEX messages_by_lane ON messages (lane, lane_order);
