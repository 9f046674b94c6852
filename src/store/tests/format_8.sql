-- The relations that the eighth format has only inside keys and JSON.
INSERT INTO repos (id, forge, path, apply_branch, cursor_commit)
VALUES ('00000000000000000000000000000001', 'github', 'acme/infra', 'main', ''),
       ('00000000000000000000000000000008', 'github', 'acme/infra2', 'main', '');

INSERT INTO pulls (id, repo_id, number, is_open, head, details)
VALUES ('00000000000000000000000000000002', '00000000000000000000000000000001', 1, 1, 'abc', '{}');

INSERT INTO rollouts (id, repo_id, number, since_commit, landed_commit, commit_author, created_at)
VALUES ('00000000000000000000000000000003', '00000000000000000000000000000001', 1, '', '', '', 1);

INSERT INTO projects (id, repo_id, dir, workspace) VALUES ('app', '00000000000000000000000000000001', 'app', 'default');

INSERT INTO targets (id, rollout_id, project_id, project, expected_clean, is_dependent, state)
VALUES ('a', '00000000000000000000000000000003', 'app', '{}', 0, 0, '{"state":"held","reason":"destroys"}'),
       ('b', '00000000000000000000000000000003', 'app', '{}', 0, 0, '{"state":"queued"}');

INSERT INTO plans (id, dir, workspace, project, effects, created_at)
VALUES ('a', 'app', 'default', '{}', '{"version":1,"key_id":"00000000000000000000000000000009","backend":null}', 1);

INSERT INTO incidents (id, repo_id, subject, opened_at)
VALUES ('a', '00000000000000000000000000000001', '{"landing":"00000000000000000000000000000003"}', 1),
       ('b', '00000000000000000000000000000001', '"rewritten"', 1);

INSERT INTO messages (message_key, lane, lane_order, body, created_at)
VALUES ('00000000000000000000000000000002:merge:abc:forge:1', 'forge:00000000000000000000000000000002', 1, '{}', 1),
       ('00000000000000000000000000000002:root', 'slack:00000000000000000000000000000002', 1, '{}', 1),
       ('status', 'status:00000000000000000000000000000001:abc:planwire/plan', 1, '{}', 1);

INSERT INTO jobs (job, queue, priority, run_at)
VALUES ('{"kind":"plan","repo":{"forge":"github","path":"acme/infra"},"pull":"00000000000000000000000000000002"}', 'plan', 0, 0),
       ('{"kind":"poll","repo":{"forge":"github","path":"acme/infra"}}', 'sync', 0, 0),
       ('{"kind":"attend","asker":"ann"}', 'command', 0, 0);

INSERT INTO events (source, delivery_id, event, received_at)
VALUES ('github', 'acme/infra/comment-17', '{}', 1),
       ('github', 'a-webhook', '{}', 1);
