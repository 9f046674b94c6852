//! Gets a target its code, in a checkout that has nothing else in it.

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::{Applying, failed};
use crate::app::repo_context::RepoContext;
use crate::domain::commit::CommitId;
use crate::domain::plan::engine_args;
use crate::domain::project::Project;
use crate::domain::pull::Repo;
use crate::domain::pull::run_context::{Purpose, RunContext};
use crate::domain::rollout::Trigger;
use crate::domain::rollout::target::{FailureKind, Stop, TargetState};
use crate::projects::{Catalog, ManifestError};
use crate::runner::{Source, Workdir};

/// What is to be planned.
pub(super) struct PreparedCode {
    pub commit: CommitId,
    pub run_context: RunContext,
    pub catalog: Arc<Catalog>,
    pub project: Project,
    pub workdir: Workdir,
}

impl Applying<'_> {
    /// Checks out the code to plan. Where there is nothing to plan, it returns how the target ends.
    pub(super) async fn check_out(
        &self,
        repo: &Repo,
        commit: &CommitId,
        cancel: &CancellationToken,
    ) -> Result<Result<PreparedCode, TargetState>> {
        let RepoContext { forge, .. } = self.ctx;
        let mirror = self.ctx.mirror();
        let (base, head) = match self.target.applied_pull() {
            Some(pull) => {
                let number = self.ctx.read().await?.pull(pull).await?.pull.number;
                (
                    mirror
                        .fetch_branch_with(
                            &repo.apply_branch,
                            commit,
                            &forge.head_reference(number),
                        )
                        .await?,
                    Some(commit),
                )
            }
            None => (commit.clone(), None),
        };
        let base = match self.target.is_removal() {
            true => self.last_commit_with_code(repo).await?,
            false => self.not_backwards(repo, &base).await?,
        };
        let run_context = self.run_context(repo, &base).await?;
        let runner = self.ctx.runner().cancelled_by(cancel);
        let source = Source {
            base: base.clone(),
            head: head.cloned(),
        };
        let key = &self.target.project.key;
        let Ok(clean) = runner.check_out_for_apply(&source, key).await? else {
            return Ok(Err(self.target.stopped(Stop::NotReady)));
        };
        let discovery = match runner.discover_in(clean, &run_context, Some(key)).await? {
            Err(ManifestError::Hook(error) | ManifestError::Stack(error)) => {
                return Ok(Err(failed(FailureKind::Plan, error)));
            }
            discovery => discovery?,
        };
        if let Some(missing) = discovery.needs.transient(key) {
            bail!("{missing}");
        }
        if let Some(unlisted) = discovery
            .catalog
            .in_dir(&key.dir)
            .into_iter()
            .find(|project| project.is_unlisted)
        {
            return Ok(Err(failed(
                FailureKind::Plan,
                unlisted.problem.unwrap_or_default(),
            )));
        }
        let has_siblings = self.add_siblings(&discovery.catalog).await?;
        let Some(project) = discovery.project(key) else {
            if has_siblings {
                return Ok(Err(TargetState::Dropped {
                    stop: Stop::Replaced,
                }));
            }
            // What makes a directory a project may be in a submodule, so only one that has gone is
            // sure to be removed.
            let has_dir = discovery.workdir.has(&key.dir);
            if let Some(missing) = discovery
                .missing
                .iter()
                .find(|missing| has_dir || missing.contains(&key.dir))
            {
                bail!("{missing}");
            }
            return Ok(Err(match self.target.cause {
                Trigger::Abandoned => failed(FailureKind::Orphaned, String::new()),
                _ => TargetState::Removed,
            }));
        };
        Ok(Ok(PreparedCode {
            commit: base,
            run_context,
            catalog: discovery.catalog,
            project,
            workdir: discovery.workdir,
        }))
    }

    async fn run_context(&self, repo: &Repo, commit: &CommitId) -> Result<RunContext> {
        let pull = match self
            .target
            .pull
            .as_ref()
            .filter(|_| matches!(self.target.cause, Trigger::Landing | Trigger::Pull))
        {
            Some(pull) => Some(self.ctx.read().await?.pull(pull).await?),
            None => None,
        };
        Ok(RunContext {
            asker: self.target.asker().map(|asker| asker.login.clone()),
            args: engine_args::opened(&self.target.operation().plan_args(), &self.ctx.app.keys)?,
            purpose: if self.may_apply() {
                Purpose::ForApply
            } else {
                Purpose::Speculative
            },
            ..RunContext::of(&repo.name, &repo.apply_branch, commit, pull)
        })
    }

    /// Returns the commit to run: a later one than `commit`, if that has started to apply in the
    /// project.
    pub(super) async fn not_backwards(&self, repo: &Repo, commit: &CommitId) -> Result<CommitId> {
        let mirror = self.ctx.mirror();
        let branch = repo.branch_reference();
        mirror.require(commit, &branch).await?;
        match &self.lease.last_commit {
            Some(last) if !mirror.objects.contains(commit, last).await? => {
                mirror.require(last, &branch).await.map(|()| last.clone())
            }
            _ => Ok(commit.clone()),
        }
    }
}
