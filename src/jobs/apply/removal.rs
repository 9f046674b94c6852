//! Checks that what a deleted project has left is nobody else's. That is done before its destroy is
//! offered, and again once it is confirmed.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::code::PreparedCode;
use super::{Applying, failed};
use crate::domain::commit::CommitId;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::Repo;
use crate::domain::pull::run_context::RunContext;
use crate::domain::queue::job::Job;
use crate::domain::rollout::target::{FailureKind, Stop, TargetState};
use crate::projects::Impact;

impl Applying<'_> {
    /// Returns the commit before the project was deleted, which is what its destroy runs.
    pub(super) async fn last_commit_with_code(&self, repo: &Repo) -> Result<CommitId> {
        let rollout = &self.target.rollout;
        let since = self.ctx.read().await?.rollout(rollout).await?.since;
        let mirror = self.ctx.mirror();
        mirror.require(&since, &repo.branch_reference()).await?;
        Ok(since)
    }

    /// Returns how the target ends, if its project must not be destroyed.
    pub(super) async fn objection_to_destroy(
        &self,
        repo: &Repo,
        code: &PreparedCode,
        cancel: &CancellationToken,
    ) -> Result<Option<TargetState>> {
        let key = &self.target.project.key;
        let runner = self.ctx.runner().cancelled_by(cancel);
        let at_tip = RunContext::of(&repo.name, &repo.apply_branch, &self.tip(repo).await?, None);
        let impact = runner
            .impact_since(&code.commit, &at_tip, Vec::new())
            .await??;
        let is_deleted = |it: &Project| it.key == *key && it.is_deleted;
        if !impact.removed.iter().any(is_deleted) {
            return Ok(Some(taken_over_by(&self.target.project)));
        }
        let at_code = RunContext::of(&repo.name, &repo.apply_branch, &code.commit, None);
        let own = match runner.read_state(&at_code, key, None).await? {
            Ok(state) if state.addresses.is_empty() => return Ok(Some(TargetState::Unchanged)),
            Ok(state) => state,
            Err(error) => return Ok(Some(failed(FailureKind::Plan, error))),
        };
        let others = self
            .possible_owners(repo, code, &impact, &own.state_id)
            .await?;
        for other in others {
            match runner.read_state(&at_tip, &other.key, None).await? {
                Ok(state) if state.overlaps(&own) => return Ok(Some(taken_over_by(&other))),
                Ok(_) => {}
                Err(error) => {
                    let error = format!(
                        "The state of {} may have the same objects, and cannot be read.\n\n{error}",
                        other.name
                    );
                    return Ok(Some(failed(FailureKind::Plan, error)));
                }
            }
        }
        let outputs = Vec::from_iter(own.outputs.keys().map(String::as_str));
        if let Some(reader) = remaining_reader(code, &impact, key, &outputs) {
            return Ok(Some(failed(FailureKind::StillRead, reader.name)));
        }
        let importer = self.pending_importer(repo).await?;
        Ok(importer.map(|name| failed(FailureKind::MayBeImported, name)))
    }

    /// Returns the tip of the apply branch. Before a destroy, every merge has to be on record.
    async fn tip(&self, repo: &Repo) -> Result<CommitId> {
        let tip = self.ctx.mirror().fetch_branch(&repo.apply_branch).await?;
        if tip != repo.cursor {
            let repo = repo.name.clone();
            self.ctx.app.store.enqueue(&Job::Reconcile { repo }).await?;
            ensure!(
                self.target.only_plans(),
                "the apply branch has a merge that has not been looked at yet"
            );
        }
        Ok(tip)
    }

    /// Returns the projects that may have the deleted one's state or objects: those that its merge
    /// changed, those that are new or set up otherwise since, those that have ever imported, and
    /// those whose backend is, or may be, the same.
    async fn possible_owners(
        &self,
        repo: &Repo,
        code: &PreparedCode,
        impact: &Impact,
        state_id: &str,
    ) -> Result<Vec<Project>> {
        let mut tx = self.ctx.read().await?;
        let mut keys = BTreeSet::from_iter(tx.projects_with_imports(&repo.id).await?);
        let sharers = tx.projects_bound_to(&repo.id, state_id).await?;
        keys.extend(sharers.into_iter().map(|(_, key)| key));
        if let Some(catalog) = &impact.catalog {
            for key in catalog.may_share_state(&code.catalog, &code.project.key) {
                if tx.bound_backend(&repo.id, &key).await?.is_none() {
                    keys.insert(key);
                }
            }
        }
        let commit = tx.rollout(&self.target.rollout).await?.commit;
        if let Some(landing) = tx.landing_at(&repo.id, &commit).await? {
            let targets = tx.targets(&landing.id).await?;
            keys.extend(targets.into_iter().map(|it| it.project.key));
        }
        for project in &impact.affected {
            let before = code.catalog.project(&project.key);
            if before.is_none_or(|before| before.backend_files != project.backend_files) {
                keys.insert(project.key.clone());
            }
        }
        let at_tip = |key| impact.catalog.as_ref()?.project(key);
        Ok(keys.iter().filter_map(at_tip).collect())
    }

    /// Returns the name of a project with a merge that is yet to import something.
    async fn pending_importer(&self, repo: &Repo) -> Result<Option<String>> {
        let mut tx = self.ctx.read().await?;
        for target in tx.live_targets(&repo.id).await? {
            if !target.is_owed() || target.state.is_resolved() {
                continue;
            }
            for plan in target.fresh_plan.iter().chain(&target.reviewed_plan) {
                let report = tx.plan(plan).await?.report;
                if report.is_some_and(|it| it.totals().import > 0) {
                    return Ok(Some(target.project.name));
                }
            }
        }
        Ok(None)
    }
}

/// Returns a project that read the deleted one's outputs, and has not been changed since.
fn remaining_reader(
    code: &PreparedCode,
    impact: &Impact,
    deleted: &ProjectKey,
    outputs: &[&str],
) -> Option<Project> {
    if outputs.is_empty() {
        return None;
    }
    let is_unchanged = |reader: &Project| {
        let mut changed = impact.affected.iter().chain(&impact.removed);
        changed.all(|it| it.key != reader.key)
    };
    let readers = code.catalog.dependents_reading(deleted, outputs);
    readers.into_iter().find(is_unchanged)
}

fn taken_over_by(project: &Project) -> TargetState {
    let project = project.name.clone();
    TargetState::Dropped {
        stop: Stop::TakenOver { project },
    }
}
