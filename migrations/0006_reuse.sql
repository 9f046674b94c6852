-- A digest of all that a plan is made from, for as long as a later push may reuse it.
ALTER TABLE plans ADD COLUMN inputs TEXT;
-- For a copy of an earlier plan, when that one was made.
ALTER TABLE plans ADD COLUMN first_made_at BIGINT;
CREATE INDEX plans_to_reuse ON plans (run_id) WHERE inputs IS NOT NULL;

CREATE INDEX targets_by_project ON targets (project_id);
CREATE INDEX projects_by_backend ON projects (repo_id, backend);
