//! Stacked pulls, which only github.com has. Each keeps the branch below it as its base, even once
//! it has merged.

use serde_json::{Value, json};

use super::api::{Answer, NOT_FOUND, Request};
use super::model::{Merge, Repo, now};
use super::shapes::{self, node, user};

const MERGE_ID: &str = "630b9d5e-3f2a-4f7e-8b0c-000000000001";

impl Repo {
    /// `pulls` go from the bottom up.
    pub fn make_stack(&mut self, pulls: Vec<usize>) {
        self.stacks.push(pulls.clone());
        pulls
            .into_iter()
            .for_each(|number| self.announce("pull_request", "stacked", number));
    }

    /// The `stack` of a pull.
    pub fn place_in_stack(&self, pull: usize) -> Option<Value> {
        let (pulls, number) = self
            .stacks
            .iter()
            .zip(1..)
            .find(|(pulls, _)| pulls.contains(&pull))?;
        let position = pulls.iter().position(|other| *other == pull)? + 1;
        let base = json!({"ref": "main", "sha": "0".repeat(40)});
        Some(
            json!({"id": number, "number": number, "size": pulls.len(), "position": position, "base": base}),
        )
    }

    pub fn show_stack(&self, number: &str) -> Answer {
        let number: usize = number.parse().map_err(|_| NOT_FOUND)?;
        let pulls = self.stacks.get(number.wrapping_sub(1)).ok_or(NOT_FOUND)?;
        let is_open = pulls.iter().any(|pull| !self.pulls[pull - 1].is_closed);
        let pulls = Vec::from_iter(pulls.iter().map(|pull| self.pull_in_stack(*pull)));
        let fields = json!({
            "id": number, "number": number, "base": {"ref": "main"}, "open": is_open, "created_at": now(),
            "pull_requests": pulls,
        });
        Ok((200, node(fields, "url")))
    }

    fn pull_in_stack(&self, number: usize) -> Value {
        let pull = &self.pulls[number - 1];
        let repo = shapes::linked(json!({"id": 1, "name": "infra"}), "url");
        let side = |branch: &str| json!({"ref": branch, "sha": pull.head, "repo": repo});
        let fields = json!({
            "id": number + 1000, "number": number, "title": pull.title, "draft": pull.is_draft,
            "state": if pull.is_closed { "closed" } else { "open" }, "user": user(&pull.author),
            "merged_at": pull.merge.as_ref().map(|merge| &merge.at), "head": side(&pull.branch), "base": side(&pull.base),
        });
        node(fields, "url html_url")
    }

    /// The merge is done when its result is asked for.
    pub async fn answer_on_async_merge(
        &mut self,
        request: &Request<'_>,
        number: usize,
        rest: &[&str],
    ) -> Answer {
        match (request.method, rest) {
            ("PUT", []) => {
                let method = request.body["merge_method"].as_str().unwrap_or("merge");
                self.pulls[number - 1].asked_merge = Some(method.to_owned());
                let details = json!({
                    "message": "Accepted.", "uuid": MERGE_ID, "merge_method": method, "merge_action": "default",
                    "expected_head_sha": self.pulls[number - 1].head,
                });
                Ok((202, json!({"status": "pending", "details": details})))
            }
            ("GET", [MERGE_ID]) => {
                let method = self.pulls[number - 1].asked_merge.take().ok_or(NOT_FOUND)?;
                let commit = self
                    .merge_stack(number, &method, &request.account.login)
                    .await;
                Ok((
                    200,
                    json!({"status": "merged", "details": {"message": "Merged.", "sha": commit}}),
                ))
            }
            _ => Err(NOT_FOUND),
        }
    }

    /// Merges `top` and the open pulls below it in one push. Returns the commit that `main` moves
    /// to.
    pub async fn merge_stack(&mut self, top: usize, method: &str, by: &str) -> String {
        let mut open = self
            .stacks
            .iter()
            .find(|pulls| pulls.contains(&top))
            .unwrap()
            .clone();
        open.retain(|number| !self.pulls[number - 1].is_closed);
        let above = open.split_off(open.iter().position(|number| *number == top).unwrap() + 1);

        let mut tip = self.git.resolve("refs/heads/main").await.unwrap();
        let mut below = tip.clone();
        let mut merges = Vec::new();
        for &number in &open {
            let pull = &self.pulls[number - 1];
            let title = format!("{} (#{number})", pull.title);
            let rebase = [
                "-c",
                "user.name=GitHub",
                "rebase",
                "--force-rebase",
                "--onto",
                &tip,
                &below,
                &pull.head,
            ];
            let steps: &[&[&str]] = match method {
                "rebase" => &[&rebase],
                "squash" => &[
                    &rebase,
                    &["reset", "--soft", &tip],
                    &["commit", "--message", &title],
                ],
                _ if number == top => &[&["merge", "--no-ff", "--message", &title, &pull.head]],
                _ => &[],
            };
            tip = self
                .git
                .build(&tip, steps, "refs/stacks/merge")
                .await
                .unwrap();
            let onto = std::mem::replace(&mut below, pull.head.clone());
            merges.push(Merge {
                commit: tip.clone(),
                onto,
                at: now(),
                by: by.to_owned(),
            });
        }
        self.git.run(&["update-ref", "refs/heads/main", &tip]).await;
        for (number, merge) in open.into_iter().zip(merges) {
            let commit = if method == "merge" {
                tip.clone()
            } else {
                merge.commit
            };
            self.close_as_merged(number, Merge { commit, ..merge })
                .await;
        }
        if let Some(&next) = above.first() {
            self.pulls[next - 1].base = "main".to_owned();
            self.announce("pull_request", "edited", next);
        }
        tip
    }
}
