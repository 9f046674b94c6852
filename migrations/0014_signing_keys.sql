-- The keys with which OIDC tokens are signed. The private half is sealed with the plan key.
CREATE TABLE signing_keys (
    generation BIGINT PRIMARY KEY,
    public_key TEXT   NOT NULL,
    sealed     TEXT   NOT NULL,
    signs_from BIGINT NOT NULL
);
