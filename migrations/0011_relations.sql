-- Columns for the relations that were only inside keys and JSON.

-- The pull, rollout, incident or repository that a message is about.
ALTER TABLE messages ADD COLUMN owner_id TEXT;
UPDATE messages SET owner_id = CASE WHEN lane LIKE 'status:%' THEN SUBSTR(lane, 8, 32) ELSE SUBSTR(lane, 7, 32) END;
CREATE INDEX messages_by_owner ON messages (owner_id);

ALTER TABLE incidents ADD COLUMN rollout_id TEXT;
UPDATE incidents SET rollout_id = SUBSTR(subject, 13, 32) WHERE subject LIKE '{"landing":"%';
CREATE INDEX incidents_by_rollout ON incidents (rollout_id);

-- A job can be queued before its repository has a row, so it has the name and not the id.
ALTER TABLE jobs ADD COLUMN repo_forge TEXT;
ALTER TABLE jobs ADD COLUMN repo_path TEXT;
ALTER TABLE jobs ADD COLUMN pull_id TEXT;
UPDATE jobs SET (repo_forge, repo_path) = (
    SELECT repos.forge, repos.path FROM repos
    WHERE REPLACE(job, '{"forge":"' || repos.forge || '","path":"' || repos.path || '"}', '') <> job
);
UPDATE jobs SET pull_id = (SELECT id FROM pulls WHERE job LIKE '%"pull":"' || pulls.id || '"%')
WHERE job LIKE '%"pull":"%';

-- The `state` of the JSON in the column of that name.
ALTER TABLE targets ADD COLUMN state_kind TEXT;
UPDATE targets SET state_kind = CASE
    WHEN state LIKE '{"state":"queued"%' THEN 'queued'
    WHEN state LIKE '{"state":"waiting"%' THEN 'waiting'
    WHEN state LIKE '{"state":"locked"%' THEN 'locked'
    WHEN state LIKE '{"state":"unpromoted"%' THEN 'unpromoted'
    WHEN state LIKE '{"state":"deferred"%' THEN 'deferred'
    WHEN state LIKE '{"state":"running"%' THEN 'running'
    WHEN state LIKE '{"state":"applied"%' THEN 'applied'
    WHEN state LIKE '{"state":"unchanged"%' THEN 'unchanged'
    WHEN state LIKE '{"state":"removed"%' THEN 'removed'
    WHEN state LIKE '{"state":"superseded"%' THEN 'superseded'
    WHEN state LIKE '{"state":"resolved"%' THEN 'resolved'
    WHEN state LIKE '{"state":"dropped"%' THEN 'dropped'
    WHEN state LIKE '{"state":"held"%' THEN 'held'
    WHEN state LIKE '{"state":"failed"%' THEN 'failed'
    WHEN state LIKE '{"state":"unknown"%' THEN 'unknown'
END;

-- The key that the effects are hashed with.
ALTER TABLE plans ADD COLUMN key_id TEXT;
UPDATE plans SET key_id = SUBSTR(effects, 24, 32) WHERE effects IS NOT NULL;

-- The projects whose states bear on a target, or on a plan that may be reused: its own, and those upstream of it.
-- They are not filled in for earlier rows. A target without them starts when the scheduler next runs, and no plan is
-- reused by another version of Planwire than the one that made it.
CREATE TABLE target_dependencies (
    target_id TEXT NOT NULL REFERENCES targets (id) ON DELETE CASCADE,
    dir       TEXT NOT NULL,
    workspace TEXT NOT NULL,
    PRIMARY KEY (target_id, dir, workspace)
);
CREATE INDEX target_dependencies_by_project ON target_dependencies (dir, workspace);
CREATE TABLE plan_dependencies (
    plan_id   TEXT NOT NULL REFERENCES plans (id) ON DELETE CASCADE,
    dir       TEXT NOT NULL,
    workspace TEXT NOT NULL,
    PRIMARY KEY (plan_id, dir, workspace)
);
UPDATE plans SET inputs = NULL WHERE inputs IS NOT NULL;

-- The comments that have been looked at for a command. They were among the webhooks, under their repositories' paths.
CREATE TABLE seen_comments (
    repo_id    TEXT   NOT NULL REFERENCES repos (id),
    comment_id TEXT   NOT NULL,
    seen_at    BIGINT NOT NULL,
    PRIMARY KEY (repo_id, comment_id)
);
CREATE INDEX seen_comments_by_age ON seen_comments (seen_at);
INSERT INTO seen_comments (repo_id, comment_id, seen_at)
SELECT repos.id, SUBSTR(delivery_id, LENGTH(path) + 2), received_at
FROM events JOIN repos ON source = forge AND SUBSTR(delivery_id, 1, LENGTH(path) + 1) = path || '/';
DELETE FROM events WHERE delivery_id LIKE '%/%/%';
