//! Merge requests, their versions and their approvals.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::REPO;
use super::api::{Answer, NOT_FOUND, Request};
use super::merge::Merge;
use super::model::{Site, stamp};
use crate::forge::Role;

#[derive(Default)]
pub struct MergeRequest {
    pub title: String,
    pub author: &'static str,
    pub branch: String,
    pub base: String,
    pub is_fork: bool,
    pub is_closed: bool,
    pub merge: Option<Merge>,
    /// Its heads, oldest first, with when each was seen.
    pub versions: Vec<(String, DateTime<Utc>)>,
    /// A push takes none of them away.
    pub approvals: Vec<(&'static str, DateTime<Utc>)>,
    pub objectors: Vec<&'static str>,
    pub reviewers: Vec<&'static str>,
    pub labels: Vec<String>,
    pub head_pipeline: Option<u64>,
    pub updated_at: DateTime<Utc>,
    /// Whether it can merge is worked out when someone asks, and known the time after.
    pub is_checked: bool,
}

impl MergeRequest {
    pub fn head(&self) -> &str {
        self.versions.last().map_or("", |(head, _)| head)
    }

    pub fn is_draft(&self) -> bool {
        self.title.starts_with("Draft:")
    }

    fn is_approved_by(&self, login: &str) -> bool {
        self.approvals
            .iter()
            .any(|(approver, _)| *approver == login)
    }

    fn state(&self) -> &'static str {
        match (&self.merge, self.is_closed) {
            (Some(_), _) => "merged",
            (None, true) => "closed",
            (None, false) => "opened",
        }
    }

    fn commit_range(&self) -> String {
        format!(
            "{}..{}",
            self.merge.as_ref().map_or(&self.base, |merge| &merge.onto),
            self.head()
        )
    }
}

impl Site {
    pub async fn answer_on_requests(&mut self, request: &Request<'_>, path: &[&str]) -> Answer {
        let Some((iid, rest)) = path.split_first() else {
            return if request.method == "POST" {
                self.open(request).await
            } else {
                self.list_requests(request)
            };
        };
        let iid = iid
            .parse()
            .ok()
            .filter(|iid| (1..=self.requests.len()).contains(iid))
            .ok_or(NOT_FOUND)?;
        let found = &self.requests[iid - 1];
        Ok(match (request.method, rest) {
            ("GET", []) => (200, self.show(request, iid).await),
            ("PUT", []) => (200, self.edit(request, iid)),
            ("PUT", ["merge"]) => (
                200,
                self.merge(request, iid)
                    .await
                    .map(|()| self.request_json(iid))?,
            ),
            ("GET", ["commits"]) => (200, self.commits_json(&found.commit_range()).await),
            ("GET", ["versions"]) => {
                let versions = found.versions.iter().rev();
                (
                    200,
                    versions
                        .map(
                            |(head, at)| json!({"head_commit_sha": head, "created_at": stamp(*at)}),
                        )
                        .collect(),
                )
            }
            ("GET", ["pipelines"]) => (200, self.list_pipelines(iid)),
            ("GET", ["approvals"]) => (200, self.approvals_json(found)),
            ("GET", ["reviewers"]) => {
                let reviewer = |login: &&str| {
                    json!({
                        "user": self.user(login), "state": "requested_changes", "created_at": stamp(found.versions[0].1),
                    })
                };
                (200, found.objectors.iter().map(reviewer).collect())
            }
            ("POST", ["approve"]) if !request.admits("sha", found.head()) => {
                return Err((409, "SHA does not match HEAD of source branch"));
            }
            ("POST", ["approve"])
                if request.login == Role::Bot.login()
                    && (found.is_approved_by(request.login)
                        || self.settings.refuses_bots_approval) =>
            {
                return Err((401, "401 Unauthorized"));
            }
            ("POST", ["unapprove"]) if !found.is_approved_by(request.login) => {
                return Err(NOT_FOUND);
            }
            // The real GitLab takes a request for changes through its own pages only.
            ("POST", [verdict @ ("approve" | "unapprove" | "request_changes")]) => {
                (201, self.review(request.login, iid, verdict))
            }
            (_, ["notes" | "discussions", rest @ ..]) => {
                self.answer_on_notes(request, iid, rest)?
            }
            _ => return Err(NOT_FOUND),
        })
    }

    /// Announces the branches that have moved, and moves the heads of their merge requests.
    pub async fn notice_pushes(&mut self, by: &str) {
        let before = std::mem::replace(&mut self.branches, self.git.branches().await);
        for (name, tip) in self
            .branches
            .clone()
            .into_iter()
            .filter(|(name, tip)| before.get(name) != Some(tip))
        {
            self.announce(
                "Push Hook",
                json!({"object_kind": "push", "ref": format!("refs/heads/{name}"), "after": tip}),
            );
            let push = json!({"ref_type": "branch", "ref": name, "commit_from": before.get(&name), "commit_to": tip});
            self.pushes.insert(
                0,
                json!({"action_name": "pushed to", "author_username": by, "push_data": push}),
            );
        }
        for iid in 1..=self.requests.len() {
            let found = &mut self.requests[iid - 1];
            let Some(tip) = self
                .branches
                .get(&found.branch)
                .filter(|tip| !found.is_closed && *tip != found.head())
            else {
                continue;
            };
            let action = if found.versions.is_empty() {
                "open"
            } else {
                "update"
            };
            found.versions.push((tip.clone(), Utc::now()));
            self.git
                .run(&[
                    "update-ref",
                    &format!("refs/merge-requests/{iid}/head"),
                    tip,
                ])
                .await;
            if let Some(status) = self.settings.jobless_pipelines {
                self.store_jobless_pipeline(iid, status);
            } else if self.settings.has_ci {
                self.start_pipeline(
                    iid,
                    if self.settings.is_premium {
                        "merge"
                    } else {
                        "head"
                    },
                )
                .await;
            }
            self.changed(iid, action);
        }
    }

    pub fn changed(&mut self, iid: usize, action: &str) {
        self.requests[iid - 1].updated_at = Utc::now();
        self.requests[iid - 1].is_checked = false;
        self.announce_request(iid, action, json!({}));
    }

    /// Those that have the commit, and those that GitLab made it for.
    pub async fn requests_with(&self, commit: &str) -> Value {
        let mut related = Vec::new();
        for (found, iid) in self.requests.iter().zip(1..) {
            let own = self
                .git
                .output(&["rev-list", &found.commit_range()])
                .await
                .stdout;
            let is_made = found
                .merge
                .as_ref()
                .is_some_and(|merge| merge.has_made(commit));
            related.extend(
                (is_made || String::from_utf8(own).unwrap().contains(commit))
                    .then(|| self.request_json(iid)),
            );
        }
        related.into()
    }

    fn announce_request(&mut self, iid: usize, action: &str, changes: Value) {
        let details = json!({"id": iid + 1000, "iid": iid, "action": action});
        self.announce(
            "Merge Request Hook",
            json!({"object_kind": "merge_request", "object_attributes": details, "changes": changes}),
        );
    }

    fn list_requests(&self, request: &Request) -> Answer {
        let after = request
            .get("updated_after")
            .map(str::parse::<DateTime<Utc>>)
            .transpose();
        let after = after.map_err(|_| (400, "updated_after is invalid"))?;
        let is_wanted = |found: &MergeRequest| {
            request.admits("state", found.state()) && Some(found.updated_at) >= after
        };
        let wanted = (1..=self.requests.len())
            .rev()
            .filter(|iid| is_wanted(&self.requests[iid - 1]));
        Ok((200, wanted.map(|iid| self.request_json(iid)).collect()))
    }

    /// A source branch of `owner:branch` makes it come from a fork.
    async fn open(&mut self, request: &Request<'_>) -> Answer {
        let text = |name| request.get(name).unwrap_or_default().to_owned();
        let branch = text("source_branch")
            .rsplit(':')
            .next()
            .unwrap_or_default()
            .to_owned();
        let title = text("title");
        let base = text("target_branch");
        let is_fork = branch != text("source_branch");
        self.requests.push(MergeRequest {
            title,
            author: request.login,
            base,
            is_fork,
            branch,
            ..MergeRequest::default()
        });
        self.notice_pushes(request.login).await;
        Ok((201, self.request_json(self.requests.len())))
    }

    fn edit(&mut self, request: &Request, iid: usize) -> Value {
        let found = &mut self.requests[iid - 1];
        found.title = request.get("title").unwrap_or(&found.title).to_owned();
        if let Some(base) = request.get("target_branch") {
            found.base = base.to_owned();
            found.versions.push((found.head().to_owned(), Utc::now()));
        }
        let listed = |name| {
            request
                .get(name)
                .into_iter()
                .flat_map(|list| list.split(','))
                .filter(|it| !it.is_empty())
        };
        found.labels.retain(|label| {
            listed("remove_labels")
                .chain(listed("add_labels"))
                .all(|other| other != label)
        });
        found.labels.extend(listed("add_labels").map(str::to_owned));
        found.is_closed = request
            .get("state_event")
            .map_or(found.is_closed, |event| event == "close");
        self.changed(iid, request.get("state_event").unwrap_or("update"));
        self.request_json(iid)
    }

    fn review(&mut self, login: &'static str, iid: usize, verdict: &str) -> Value {
        let found = &mut self.requests[iid - 1];
        found.approvals.retain(|(approver, _)| *approver != login);
        found.objectors.retain(|objector| *objector != login);
        let (words, action, changes) = match verdict {
            "approve" => ("approved this merge request", "approval", json!({})),
            "unapprove" => ("unapproved this merge request", "unapproval", json!({})),
            _ => ("requested changes", "update", json!({"reviewers": {}})),
        };
        found
            .approvals
            .extend((verdict == "approve").then(|| (login, Utc::now())));
        found
            .objectors
            .extend((verdict == "request_changes").then_some(login));
        self.add_system_note(iid, login, words);
        self.announce_request(iid, action, changes);
        json!({})
    }

    fn approvals_json(&self, found: &MergeRequest) -> Value {
        let approval = |(login, at): &(&str, DateTime<Utc>)| match !self.settings.is_old {
            true => json!({"user": self.user(login), "approved_at": stamp(*at)}),
            false => json!({"user": self.user(login)}),
        };
        let approved_by: Vec<Value> = found.approvals.iter().map(approval).collect();
        let left = self.approvals_left(found);
        match self.settings.is_premium {
            true => {
                json!({"approved": left == 0, "approvals_left": left, "approved_by": approved_by})
            }
            false => json!({"approved": !approved_by.is_empty(), "approved_by": approved_by}),
        }
    }

    async fn show(&mut self, request: &Request<'_>, iid: usize) -> Value {
        let mut fields = self.request_json(iid);
        let found = &self.requests[iid - 1];
        fields["head_pipeline"] = json!(found.head_pipeline.map(|id| self.pipeline_json(id)));
        if found.is_checked {
            fields["detailed_merge_status"] = json!(self.merge_status(found).await);
            fields["has_conflicts"] = json!(
                !found.is_closed && !self.git.merges_cleanly(&found.base, found.head()).await
            );
        }
        if request.get("include_diverged_commits_count") == Some("true") {
            fields["diverged_commits_count"] = json!(
                self.git
                    .commits(&format!("{}..{}", found.head(), found.base))
                    .await
                    .len()
            );
        }
        self.requests[iid - 1].is_checked = true;
        fields
    }

    /// As it is in a list.
    fn request_json(&self, iid: usize) -> Value {
        let found = &self.requests[iid - 1];
        let merge = self.requests[iid - 1].merge.as_ref();
        json!({
            "id": iid + 1000,
            "iid": iid,
            "title": found.title,
            "web_url": format!("{}/{REPO}/-/merge_requests/{iid}", self.url),
            "author": self.user(found.author),
            "state": found.state(),
            "draft": found.is_draft(),
            "labels": found.labels,
            "sha": found.head(),
            "source_branch": found.branch,
            "target_branch": found.base,
            "source_project_id": if found.is_fork { 2 } else { 1 },
            "target_project_id": 1,
            "updated_at": stamp(found.updated_at),
            "merged_at": merge.map(|merge| stamp(merge.at)),
            "reviewers": Value::from_iter(found.reviewers.iter().map(|login| self.user(login))),
            "merge_user": merge.map(|merge| self.user(merge.by)),
            "merge_commit_sha": merge.and_then(|merge| merge.merge_commit.as_ref()),
            "squash_commit_sha": merge.and_then(|merge| merge.squash_commit.as_ref()),
            "detailed_merge_status": "checking",
            "has_conflicts": false,
            "blocking_discussions_resolved": true,
        })
    }
}
