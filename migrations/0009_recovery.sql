-- The plan keys that replicas share. The latest is in use, and the others are kept for the plans that were made with them.
CREATE TABLE plan_keys (
    generation BIGINT PRIMARY KEY,
    key_id     TEXT   NOT NULL,
    -- The key, encrypted with each of several secrets that the servers have and the database does not.
    sealed     TEXT   NOT NULL
);

-- The forge's address, by which a repository is known again when the forge gets another name.
ALTER TABLE repos ADD COLUMN forge_url TEXT;
-- When a command was last carried out or an apply last started. A server keeps a copy, and so can tell a backup.
ALTER TABLE repos ADD COLUMN changed_at BIGINT NOT NULL DEFAULT 0;
-- After a loss of data: the tip of the apply branch at that time, until the cursor has reached it.
ALTER TABLE repos ADD COLUMN recovering_to TEXT;
-- What the forge's record said of a landing after such a loss: 'settled' or 'in_doubt'.
ALTER TABLE rollouts ADD COLUMN recovered TEXT;

-- Since when each glob of repositories has been in the configuration.
CREATE TABLE repo_globs (
    forge_url TEXT   NOT NULL,
    pattern   TEXT   NOT NULL,
    since     BIGINT NOT NULL,
    PRIMARY KEY (forge_url, pattern)
);
