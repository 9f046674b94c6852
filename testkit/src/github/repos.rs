//! The calls below `/repos/OWNER/NAME`.

use serde_json::{Value, json};

use super::api::{Answer, NOT_FOUND, Request};
use super::model::{Pull, Repo};
use super::shapes::{self, dated, filled, node, user};

impl Repo {
    pub async fn answer(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let listed = |repo: &Self, wanted: &dyn Fn(&Pull) -> bool| {
            let numbers = (1..=repo.pulls.len()).filter(|number| wanted(&repo.pulls[number - 1]));
            Ok((
                200,
                numbers
                    .map(|number| repo.pull_json(&request.site_url, number, false))
                    .collect(),
            ))
        };
        match (request.method, path) {
            ("GET", []) => {
                let mut fields = filled(
                    shapes::repository(1, &self.name),
                    &[("network_count subscribers_count", json!(0))],
                );
                for (method, setting) in [
                    ("merge", "merge_commit"),
                    ("squash", "squash_merge"),
                    ("rebase", "rebase_merge"),
                ] {
                    fields[format!("allow_{setting}")] =
                        json!(!self.forbidden_merge_methods.contains(&method));
                }
                Ok((200, fields))
            }
            ("GET", ["pulls"]) => listed(self, &|pull| {
                pull.is_closed
                    == (request
                        .query
                        .get("state")
                        .is_some_and(|state| state == "closed"))
            }),
            ("POST", ["pulls"]) => self.open_pull(request).await,
            ("GET", ["branches", "main"]) => Ok((200, self.branch_json())),
            ("GET", ["rules", "branches", _]) => Ok((200, self.rules_json())),
            ("GET", ["commits", commit, "check-runs"]) => {
                let is_wanted = |run: &&Value| {
                    run["head_sha"] == *commit
                        && request
                            .query
                            .get("check_name")
                            .is_none_or(|name| run["name"] == *name)
                };
                let mut runs: Vec<&Value> =
                    self.check_runs.iter().rev().filter(is_wanted).collect();
                // Of several runs of one check in one suite, only the latest is listed.
                let place = |run: &Value| format!("{} {}", run["name"], run["check_suite"]);
                runs.sort_by_key(|run| place(run));
                runs.dedup_by_key(|run| place(run));
                Ok((200, json!({"total_count": runs.len(), "check_runs": runs})))
            }
            ("POST", ["check-runs"]) => self.add_check_run(&request.body).await,
            ("GET", ["actions", "runs"]) => {
                let is_wanted = |run: &&Value| {
                    request
                        .query
                        .get("head_sha")
                        .is_none_or(|sha| run["head_sha"] == *sha)
                };
                let runs = Vec::from_iter(self.workflow_runs.iter().rev().filter(is_wanted));
                Ok((
                    200,
                    json!({"total_count": runs.len(), "workflow_runs": runs}),
                ))
            }
            ("GET", ["activity"]) => {
                let is_wanted = |it: &&Value| {
                    request
                        .query
                        .get("ref")
                        .is_none_or(|wanted| it["ref"] == *wanted)
                };
                Ok((
                    200,
                    self.activity.iter().filter(is_wanted).cloned().collect(),
                ))
            }
            ("GET", ["stacks", number]) => self.show_stack(number),
            ("GET", ["labels"]) => Ok((200, self.labels.clone().into())),
            ("POST", ["labels"]) => self.create_label(&request.body),
            ("GET", ["issues", "comments"]) => {
                self.list_comments(request, |comment| comment.path.is_none())
            }
            (_, ["issues", "comments", id]) => {
                self.change_comment(request, id.parse().map_err(|_| NOT_FOUND)?)
            }
            (_, ["pulls" | "issues", number, ..]) => {
                let number = number
                    .parse()
                    .ok()
                    .filter(|number| (1..=self.pulls.len()).contains(number))
                    .ok_or(NOT_FOUND)?;
                self.answer_on_pull(request, number, path).await
            }
            ("GET", ["commits", commit, "pulls"]) => {
                self.git
                    .resolve(commit)
                    .await
                    .ok_or((422, "No commit found for SHA"))?;
                // Of a stack, it finds only the pull at the bottom.
                listed(self, &|pull| match &pull.merge {
                    Some(merge) => {
                        pull.base == "main" && (pull.head == *commit || merge.commit == *commit)
                    }
                    None => pull.head == *commit,
                })
            }
            ("GET", ["commits", commit, "statuses"]) => Ok((
                200,
                self.statuses
                    .iter()
                    .filter(|(of, _)| of == commit)
                    .map(|(_, status)| status.clone())
                    .collect(),
            )),
            ("POST", ["statuses", commit]) => self.add_status(commit, request).await,
            _ => Err(NOT_FOUND),
        }
    }

    async fn answer_on_pull(
        &mut self,
        request: &Request<'_>,
        number: usize,
        path: &[&str],
    ) -> Answer {
        let is_stacked = self.place_in_stack(number).is_some();
        let state = match path {
            ["pulls", _] if self.undecided_answers > 0 => {
                self.undecided_answers -= 1;
                "unknown"
            }
            ["pulls", _] | ["pulls", _, "merge"] => {
                self.mergeable_state(&self.pulls[number - 1]).await
            }
            _ => "unknown",
        };
        let pull = &mut self.pulls[number - 1];
        let login = &request.account.login;
        match (request.method, path) {
            ("GET", ["pulls", _]) => {
                let mut fields = self.pull_json(&request.site_url, number, true);
                fields["mergeable"] = json!((state != "unknown").then_some(state != "dirty"));
                fields["mergeable_state"] = json!(state);
                return Ok((200, fields));
            }
            ("PATCH", ["pulls", _]) => {
                let text = |name: &str| request.body[name].as_str().map(str::to_owned);
                let action = match (text("state").as_deref(), request.body["draft"].as_bool()) {
                    (Some("closed"), _) => "closed",
                    (Some(_), _) => "reopened",
                    (None, Some(_)) => "ready_for_review",
                    (None, None) => "edited",
                };
                pull.title = text("title").unwrap_or(pull.title.clone());
                pull.base = text("base").unwrap_or(pull.base.clone());
                pull.is_closed = text("state").map_or(pull.is_closed, |state| state == "closed");
                // The real GitHub takes this through GraphQL only.
                pull.is_draft = request.body["draft"].as_bool().unwrap_or(pull.is_draft);
                self.announce("pull_request", action, number);
            }
            (_, ["pulls", _, "merge-async", rest @ ..]) if is_stacked => {
                return self.answer_on_async_merge(request, number, rest).await;
            }
            ("PUT", ["pulls", _, "merge"]) if is_stacked => {
                return Err((
                    405,
                    "It is part of a stack and must be merged using the asynchronous merge REST API.",
                ));
            }
            ("GET", ["pulls", _, "files"]) => {
                let range = format!("{}...{}", pull.base, pull.head);
                let file = |name: &str| {
                    let fields =
                        json!({"sha": "0".repeat(40), "filename": name, "status": "modified"});
                    let fields = filled(fields, &[("additions deletions changes", json!(1))]);
                    shapes::linked(fields, "blob_url raw_url contents_url")
                };
                return Ok((
                    200,
                    self.git
                        .run(&["diff", "--name-only", &range])
                        .await
                        .lines()
                        .map(file)
                        .collect(),
                ));
            }
            ("PUT", ["pulls", _, "merge"]) => {
                let method = request.body["merge_method"].as_str().unwrap_or_default();
                if request.body["sha"]
                    .as_str()
                    .is_some_and(|sha| sha != pull.head)
                {
                    return Err((
                        409,
                        "Head branch was modified. Review and try the merge again.",
                    ));
                }
                if self.forbidden_merge_methods.contains(&method) {
                    return Err((405, "Merge commits are not allowed on this repository."));
                }
                if self.protection.needs_queue {
                    return Err((
                        405,
                        "Repository rule violations found\n\nChanges must be made through the merge queue",
                    ));
                }
                if state != "clean" || !self.merge(number, method, login).await {
                    return Err((405, "Pull Request is not mergeable"));
                }
                let commit = &self.pulls[number - 1].merge.as_ref().unwrap().commit;
                return Ok((
                    200,
                    json!({"merged": true, "sha": commit, "message": "Pull Request successfully merged"}),
                ));
            }
            ("GET", ["pulls", _, "reviews"]) => return Ok((200, pull.reviews.clone().into())),
            ("POST", ["pulls", _, "reviews"]) => return self.add_review(request, number),
            ("PUT", ["pulls", _, "reviews", id, "dismissals"]) => {
                let review = pull
                    .reviews
                    .iter_mut()
                    .find(|review| review["id"].as_u64() == id.parse().ok())
                    .ok_or(NOT_FOUND)?;
                if !matches!(
                    review["state"].as_str(),
                    Some("APPROVED" | "CHANGES_REQUESTED")
                ) {
                    return Err((422, "Can not dismiss this review"));
                }
                review["state"] = json!("DISMISSED");
                let review = review.clone();
                self.announce("pull_request_review", "dismissed", number);
                return Ok((200, review));
            }
            (_, ["issues", _, "labels", rest @ ..]) => {
                return self.answer_on_labels(request, number, rest);
            }
            ("GET", ["pulls", _, "commits"]) => {
                let range = format!(
                    "{}..{}",
                    pull.merge.as_ref().map_or(&pull.base, |merge| &merge.onto),
                    pull.head
                );
                let commits = self.git.commits(&range).await.into_iter().take(250);
                return Ok((
                    200,
                    commits
                        .map(|one| {
                            shapes::commit(&one.id, &one.parents, &one.subject, &one.authored_at)
                        })
                        .collect(),
                ));
            }
            ("GET", [list, _, "comments"]) => {
                return self.list_comments(request, |comment| {
                    comment.pull == number && comment.path.is_some() == (*list == "pulls")
                });
            }
            ("POST", ["issues", _, "comments"]) => {
                return self.add_comment(request, number, &request.body);
            }
            _ => return Err(NOT_FOUND),
        }
        Ok((200, self.pull_json(&request.site_url, number, true)))
    }

    /// A head of `owner:branch` makes a pull from a fork. The fork's branch is kept in this
    /// repository.
    async fn open_pull(&mut self, request: &Request<'_>) -> Answer {
        let text = |name: &str| request.body[name].as_str().unwrap_or_default().to_owned();
        let branch = text("head")
            .rsplit(':')
            .next()
            .unwrap_or_default()
            .to_owned();
        for name in [&branch, &text("base")] {
            self.git
                .resolve(&format!("refs/heads/{name}"))
                .await
                .ok_or((422, "Validation Failed"))?;
        }
        self.pulls.push(Pull {
            title: text("title"),
            author: request.account.login.clone(),
            base: text("base"),
            is_draft: request.body["draft"] == true,
            is_fork: branch != text("head"),
            branch,
            ..Pull::default()
        });
        self.notice_pushes(&request.account.login, "push").await;
        Ok((
            201,
            self.pull_json(&request.site_url, self.pulls.len(), true),
        ))
    }

    pub async fn run_workflow(&mut self, workflow: u64, commit: &str, job: &str, conclusion: &str) {
        let id = self.workflow_runs.len() + 1;
        let repository = shapes::repository(1, &self.name);
        let fields = json!({
            "id": id, "run_number": id, "check_suite_id": id, "workflow_id": workflow, "event": "pull_request",
            "head_sha": commit, "status": "completed", "conclusion": conclusion, "display_title": job,
            "path": format!(".github/workflows/{workflow}.yml"), "repository": repository, "head_repository": repository,
        });
        let more = [
            ("head_branch head_commit", Value::Null),
            ("pull_requests", json!([])),
        ];
        let links = "url html_url jobs_url logs_url check_suite_url cancel_url rerun_url artifacts_url workflow_url";
        self.workflow_runs
            .push(node(dated(filled(fields, &more)), links));
        let run = json!({"name": job, "head_sha": commit, "conclusion": conclusion, "check_suite": {"id": id}});
        self.add_check_run(&run).await.unwrap();
    }

    async fn add_check_run(&mut self, asked: &Value) -> Answer {
        let output = filled(
            json!({"annotations_count": 0}),
            &[("title summary text", Value::Null)],
        );
        let more = [
            ("id", json!(self.check_runs.len())),
            ("status", json!("completed")),
            ("output", shapes::linked(output, "annotations_url")),
            ("pull_requests", json!([])),
            (
                "app check_suite external_id started_at completed_at",
                Value::Null,
            ),
        ];
        let run = node(filled(asked.clone(), &more), "url html_url details_url");
        self.check_runs.push(run.clone());
        self.advance_queue().await;
        Ok((201, run))
    }

    async fn add_status(&mut self, commit: &str, request: &Request<'_>) -> Answer {
        let status = &request.body;
        self.git
            .resolve(commit)
            .await
            .ok_or((422, "No commit found for SHA"))?;
        let description = status["description"].as_str().unwrap_or_default();
        let earlier = self
            .statuses
            .iter()
            .filter(|(of, other)| of == commit && other["context"] == status["context"]);
        let is_valid = ["pending", "success", "failure", "error"]
            .iter()
            .any(|state| status["state"] == *state)
            && description.chars().count() <= 140
            && description.chars().all(|c| c.len_utf8() < 4)
            && earlier.count() < 1_000;
        if !is_valid {
            return Err((422, "Validation Failed"));
        }
        let more = [
            ("id", json!(self.statuses.len())),
            ("creator", user(&request.account.login)),
            ("avatar_url", Value::Null),
            ("target_url", status["target_url"].clone()),
        ];
        let status = node(dated(filled(status.clone(), &more)), "url");
        self.statuses.insert(0, (commit.to_owned(), status.clone()));
        self.advance_queue().await;
        Ok((201, status))
    }
}
