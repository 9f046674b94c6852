-- The logins of those whose approvals stand for a pull's head, as JSON.
ALTER TABLE pulls ADD COLUMN approvers TEXT NOT NULL DEFAULT '[]';

-- The last failure that a target has come out of, or else its first hold, as JSON.
ALTER TABLE targets ADD COLUMN earlier_trouble TEXT;
