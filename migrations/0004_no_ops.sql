-- The files that a run's pull changes, where a rule on no-ops needs them.
ALTER TABLE runs ADD COLUMN changed_files TEXT;

-- How far Planwire has got with approving and merging each pull that changes nothing.
CREATE TABLE no_ops (
    pull_id     TEXT   PRIMARY KEY REFERENCES pulls (id),
    head        TEXT   NOT NULL,
    run_id      TEXT   NOT NULL REFERENCES runs (id),
    step        TEXT   NOT NULL,
    approved_at BIGINT,
    is_digested BIGINT NOT NULL
);
