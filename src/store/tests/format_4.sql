-- What the fourth format has that the fifth files under a repository: a message in each kind of lane.
INSERT INTO repos (id, forge, path, apply_branch, cursor_commit)
VALUES ('00000000000000000000000000000001', 'github', 'acme/infra', 'main', '0000000000000000000000000000000000000000');
INSERT INTO pulls (id, repo_id, number, is_open, head, details)
VALUES ('00000000000000000000000000000002', '00000000000000000000000000000001', 1, 1, '', '{}');
INSERT INTO messages (message_key, lane, lane_order, body, refusal, created_at)
VALUES ('a', 'forge:00000000000000000000000000000002', 1, '{}', 'no', 1),
       ('b', 'slack:00000000000000000000000000000001', 1, '{}', 'no', 1),
       ('c', 'status:00000000000000000000000000000001:abc:planwire/plan', 1, '{}', 'no', 1);
