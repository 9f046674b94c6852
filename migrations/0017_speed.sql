-- What the earlier plans of a project say about how to make its next one quickly.
CREATE TABLE last_plans (
    repo_id      TEXT   NOT NULL REFERENCES repos (id),
    dir          TEXT   NOT NULL,
    workspace    TEXT   NOT NULL,
    resources    BIGINT NOT NULL,
    throttled_at BIGINT,
    PRIMARY KEY (repo_id, dir, workspace)
);

-- What plans without a refresh have found, while the full ones are still being made.
ALTER TABLE runs ADD COLUMN early_plans TEXT NOT NULL DEFAULT '[]';
