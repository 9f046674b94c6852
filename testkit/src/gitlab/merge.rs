//! GitLab's verdict on a merge request, and its ways of merging, done with real git.

use chrono::{DateTime, Utc};

use super::api::Request;
use super::merge_requests::MergeRequest;
use super::model::{DEVELOPER, MAINTAINER, Site};

#[derive(Clone)]
pub struct Merge {
    /// The base's tip just before.
    pub onto: String,
    pub merge_commit: Option<String>,
    pub squash_commit: Option<String>,
    /// The base's new tip. GitLab finds a merge request by it, but never shows it.
    landed: String,
    pub at: DateTime<Utc>,
    pub by: &'static str,
}

impl Merge {
    pub fn has_made(&self, commit: &str) -> bool {
        self.landed == commit || self.squash_commit.as_deref() == Some(commit)
    }
}

/// `main` is protected.
pub fn level_to_write(branch: &str) -> u64 {
    if branch == "main" {
        MAINTAINER
    } else {
        DEVELOPER
    }
}

impl Site {
    pub fn approvals_left(&self, found: &MergeRequest) -> usize {
        let count = found
            .approvals
            .iter()
            .filter(|(login, _)| !["stranger", found.author].contains(login))
            .count();
        if self.settings.is_premium {
            self.settings.approvals_required.saturating_sub(count)
        } else {
            0
        }
    }

    /// It names one blocker, however many there are.
    pub async fn merge_status(&self, found: &MergeRequest) -> &'static str {
        let states: Vec<&str> = found
            .head_pipeline
            .iter()
            .flat_map(|id| self.jobs_of(*id))
            .map(|job| job.status)
            .collect();
        let needs_ci = self.settings.pipeline_must_succeed;
        match () {
            () if found.is_closed => "not_open",
            () if found.is_draft() => "draft_status",
            () if needs_ci
                && states
                    .iter()
                    .any(|state| matches!(*state, "pending" | "running")) =>
            {
                "ci_still_running"
            }
            () if needs_ci
                && (states.is_empty() || states.iter().any(|state| *state != "success")) =>
            {
                "ci_must_pass"
            }
            () if !self.git.merges_cleanly(&found.base, found.head()).await => "conflict",
            () if self.settings.is_premium && !found.objectors.is_empty() => "requested_changes",
            () if self.approvals_left(found) > 0 => "not_approved",
            () => "mergeable",
        }
    }

    /// A merge request whose head came in with another is marked as merged by the same merge
    /// commit.
    async fn close_included(&mut self, iid: usize) {
        let merge = self.requests[iid - 1].merge.clone().unwrap();
        let base = self.requests[iid - 1].base.clone();
        for other in 1..=self.requests.len() {
            let found = &mut self.requests[other - 1];
            let is_included = self
                .git
                .succeeds(&["merge-base", "--is-ancestor", found.head(), &merge.landed])
                .await;
            if is_included && !found.is_closed && found.base == base {
                found.is_closed = true;
                found.merge = Some(merge.clone());
                self.changed(other, "merge");
            }
        }
    }

    pub async fn merge(
        &mut self,
        request: &Request<'_>,
        iid: usize,
    ) -> Result<(), (u16, &'static str)> {
        let found = &self.requests[iid - 1];
        let head = found.head();
        let base = format!("refs/heads/{}", found.base);
        let squashes = request.get("squash") == Some("true");
        match () {
            () if request.level < level_to_write(&found.base) => {
                return Err((401, "401 Unauthorized"));
            }
            () if self.merge_status(found).await != "mergeable" => {
                return Err((405, "405 Method Not Allowed"));
            }
            () if !request.admits("sha", head) => {
                return Err((409, "SHA does not match HEAD of source branch"));
            }
            () if self.settings.requires_squash && !squashes => {
                return Err((422, "Branch cannot be merged"));
            }
            () => {}
        }
        let onto = self.git.resolve(&base).await.unwrap();
        let conflict = (422, "Branch cannot be merged");
        let squash: &[&[&str]] = &[
            &["merge", "--squash", head],
            &["commit", "--allow-empty", "--message", &found.title],
        ];
        let squash_commit = match squashes {
            true => Some(
                self.git
                    .build(&onto, squash, "refs/keep-around/squash")
                    .await
                    .ok_or(conflict)?,
            ),
            false => None,
        };
        let source = squash_commit.as_deref().unwrap_or(head);
        let message = format!("Merge branch '{}'", found.branch);
        let is_level = self
            .git
            .succeeds(&["merge-base", "--is-ancestor", &onto, source])
            .await;
        let step: &[&str] = match (self.settings.fast_forwards, is_level) {
            (false, _) => &["merge", "--no-ff", "--message", &message, source],
            (true, true) => &["merge", "--ff-only", source],
            // As with an automatic rebase, or a merge train: the head stays what it was.
            (true, false) => &["rebase", &onto, source],
        };
        let landed = self
            .git
            .build(&onto, &[step], &base)
            .await
            .ok_or(conflict)?;
        let merge_commit = (!self.settings.fast_forwards).then(|| landed.clone());
        let found = &mut self.requests[iid - 1];
        found.merge = Some(Merge {
            onto,
            merge_commit,
            squash_commit,
            landed,
            at: Utc::now(),
            by: request.login,
        });
        found.is_closed = true;
        self.notice_pushes(request.login).await;
        self.close_included(iid).await;
        self.changed(iid, "merge");
        Ok(())
    }
}
