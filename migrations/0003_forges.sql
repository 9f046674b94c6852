-- Each forge has workers of its own. Empty for a job that waits for none.
ALTER TABLE jobs ADD COLUMN forge TEXT NOT NULL DEFAULT '';

-- By number, the forge's time of each open pull's last change, as of when polling last had it read.
ALTER TABLE repos ADD COLUMN quiet_pulls TEXT NOT NULL DEFAULT '{}';

-- The groups in the repository's merge queues.
ALTER TABLE repos ADD COLUMN merge_queue TEXT NOT NULL DEFAULT '[]';

-- The forge's id for the repository, by which it is known again under a new name.
ALTER TABLE repos ADD COLUMN remote_id BIGINT;
