//! GitHub's three ways of merging, and its merge queue, done with real git.

use serde_json::json;

use super::model::{Merge, Repo, now};

/// A pull in the merge queue, merged into all that is ahead of it.
pub struct Group {
    pub pull: usize,
    pub commit: String,
    onto: String,
    branch: String,
    by: String,
}

impl Repo {
    /// Returns false on a conflict.
    pub async fn merge(&mut self, number: usize, method: &str, by: &str) -> bool {
        let base = format!("refs/heads/{}", self.pulls[number - 1].base);
        let onto = self.git.resolve(&base).await.unwrap();
        let Some(commit) = self.build(number, method, &onto, &base).await else {
            return false;
        };
        self.close_as_merged(
            number,
            Merge {
                commit,
                onto,
                at: now(),
                by: by.to_owned(),
            },
        )
        .await;
        true
    }

    pub fn is_queued(&self, number: usize) -> bool {
        self.queue.iter().any(|group| group.pull == number)
    }

    pub async fn enqueue(&mut self, number: usize, by: &str) {
        let tip = self.git.resolve("refs/heads/main").await.unwrap();
        let onto = self.queue.last().map_or(tip, |ahead| ahead.commit.clone());
        let branch = format!("refs/heads/gh-readonly-queue/main/pr-{number}-{onto}");
        let Some(commit) = self.build(number, "squash", &onto, &branch).await else {
            return;
        };
        let fields = json!({"head_sha": commit, "head_ref": branch, "base_sha": onto, "base_ref": "refs/heads/main"});
        self.events.push((
            "merge_group",
            json!({"action": "checks_requested", "merge_group": fields}),
        ));
        self.queue.push(Group {
            pull: number,
            commit,
            onto,
            branch,
            by: by.to_owned(),
        });
    }

    /// Drops a group that has failed, and makes those behind it anew. Once all have passed, lands
    /// them in one push.
    pub async fn advance_queue(&mut self) {
        let states = |group: &Group| {
            self.protection
                .checks
                .iter()
                .map(|name| self.check_state(&group.commit, name))
                .collect::<Vec<_>>()
        };
        let has_failed = |group: &Group| {
            states(group)
                .iter()
                .any(|state| matches!(*state, "failure" | "error"))
        };
        let all_pass = self
            .queue
            .iter()
            .flat_map(states)
            .all(|state| state == "success");
        let ended = match self.queue.iter().position(has_failed) {
            Some(failed) => self.queue.split_off(failed),
            None if all_pass => std::mem::take(&mut self.queue),
            None => return,
        };
        if let Some(last) = ended.last().filter(|_| all_pass) {
            self.git
                .run(&["update-ref", "refs/heads/main", &last.commit])
                .await;
        }
        for (
            at,
            Group {
                pull,
                commit,
                onto,
                branch,
                by,
            },
        ) in ended.into_iter().enumerate()
        {
            self.git.run(&["update-ref", "-d", &branch]).await;
            self.events.push((
                "merge_group",
                json!({"action": "destroyed", "merge_group": {"head_sha": commit}}),
            ));
            if all_pass {
                self.close_as_merged(
                    pull,
                    Merge {
                        commit,
                        onto,
                        at: now(),
                        by,
                    },
                )
                .await;
            } else if at > 0 {
                self.enqueue(pull, &by).await;
            }
        }
    }

    async fn build(
        &self,
        number: usize,
        method: &str,
        onto: &str,
        reference: &str,
    ) -> Option<String> {
        let pull = &self.pulls[number - 1];
        let merged = format!("Merge pull request #{number}");
        let squashed = format!("{} (#{number})", pull.title);
        let steps: &[&[&str]] = match method {
            "squash" => &[
                &["merge", "--squash", &pull.head],
                &["commit", "--allow-empty", "--message", &squashed],
            ],
            // GitHub makes new commits even where it could fast-forward.
            "rebase" => &[&[
                "-c",
                "user.name=GitHub",
                "rebase",
                "--force-rebase",
                onto,
                &pull.head,
            ]],
            _ => &[&["merge", "--no-ff", "--message", &merged, &pull.head]],
        };
        self.git.build(onto, steps, reference).await
    }

    pub async fn close_as_merged(&mut self, number: usize, merge: Merge) {
        let pull = &mut self.pulls[number - 1];
        let by = merge.by.clone();
        pull.is_closed = true;
        pull.merge = Some(merge);
        self.notice_pushes(&by, "pr_merge").await;
        self.announce("pull_request", "closed", number);
    }
}
