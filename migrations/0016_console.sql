-- The projects of each apply branch at a commit, as JSON. If that commit cannot be read, they are those of an earlier one.
CREATE TABLE project_lists (
    repo_id       TEXT PRIMARY KEY REFERENCES repos (id),
    listed_commit TEXT NOT NULL,
    projects      TEXT NOT NULL,
    error         TEXT
);

-- What finds each apply that had changes. A term is the hash of a project, an address, a person or a result. The server
-- fills it in for earlier applies as it starts.
CREATE TABLE apply_terms (
    term       BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    apply_id   TEXT   NOT NULL,
    repo_id    TEXT   NOT NULL,
    PRIMARY KEY (term, started_at, apply_id, repo_id)
);
ALTER TABLE applies ADD COLUMN has_terms BIGINT NOT NULL DEFAULT 0;
CREATE INDEX applies_without_terms ON applies (id) WHERE has_terms = 0 AND has_changes = 1;
CREATE INDEX applies_by_project ON applies (repo_id, dir, workspace, has_changes, started_at);

-- Each time that a target has failed, been held, or ended with an unknown outcome.
CREATE TABLE troubles (
    id          TEXT   PRIMARY KEY,
    target_id   TEXT   NOT NULL REFERENCES targets (id) ON DELETE CASCADE,
    state       TEXT   NOT NULL,
    given_order TEXT,
    happened_at BIGINT NOT NULL
);
CREATE INDEX troubles_by_target ON troubles (target_id);
INSERT INTO troubles (id, target_id, state, happened_at)
SELECT id, target_id, outcome, finished_at FROM attempts
WHERE finished_at IS NOT NULL AND (outcome LIKE '{"state":"failed"%' OR outcome LIKE '{"state":"unknown"%');
-- When its state last changed.
ALTER TABLE targets ADD COLUMN changed_at BIGINT;

-- Who is signed in to the console. A session has a row for each forge.
CREATE TABLE sessions (
    token_hash TEXT   NOT NULL,
    forge      TEXT   NOT NULL,
    login      TEXT   NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (token_hash, forge)
);

-- The answer to a command that came through the API, sealed with the plan key.
ALTER TABLE audit ADD COLUMN api_answer TEXT;

CREATE INDEX messages_due ON messages (lane, lane_order) WHERE sent_version < version;
