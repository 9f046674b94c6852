-- What a run leaves out.
ALTER TABLE runs ADD COLUMN omissions TEXT NOT NULL DEFAULT '{}';

-- An owner's word that a plan may be applied in spite of a policy.
CREATE TABLE waivers (
    id        TEXT   PRIMARY KEY,
    -- Where it holds: a pull's id and head, or a rollout's id.
    place     TEXT   NOT NULL,
    plan_id   TEXT   NOT NULL REFERENCES plans (id) ON DELETE CASCADE,
    finding   TEXT   NOT NULL,
    login     TEXT   NOT NULL,
    waived_at BIGINT NOT NULL
);
CREATE INDEX waivers_by_place ON waivers (place);
CREATE INDEX waivers_by_plan ON waivers (plan_id);

-- The plan that the alert of a drift shows, and when the whole repository was last checked.
ALTER TABLE incidents ADD COLUMN plan_id TEXT;
ALTER TABLE repos ADD COLUMN drift_checked_at BIGINT NOT NULL DEFAULT 0;
