-- What each project's engine has reported of its progress, for the page of a run.
CREATE TABLE logs (
    -- The id of a pull's run, or of a rollout.
    run_id     TEXT   NOT NULL,
    project    TEXT   NOT NULL,
    progress   TEXT   NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, project)
);
CREATE INDEX logs_by_age ON logs (changed_at);

CREATE INDEX messages_undelivered ON messages (repo_id) WHERE sent_version < version;
