-- What the second format has that the third reads differently: a repository, a job, and a command that both wait.
INSERT INTO repos (id, forge, path, apply_branch, cursor_commit)
VALUES ('repo1', 'github', 'acme/infra', 'main', '0000000000000000000000000000000000000000');
INSERT INTO jobs (job, queue, priority, run_at)
VALUES ('{"kind":"sync_pull","repo":{"forge":"github","path":"acme/infra"},"number":1}', 'sync', 0, 1);
INSERT INTO audit (id, delivery_id, asker, request, received_at)
VALUES ('request1', 'github:acme/infra/comment-1', 'asker', '{"way":"comment","sender":{"on":"forge","repo":{"forge":"github","path":"acme/infra"},"pull":1,"login":"author"},"text":"planwire lock","sent_at":1,"binding":null}', 1);
