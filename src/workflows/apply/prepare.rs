//! Gets a target its plan: a fresh one in a new checkout, or the very one that a person has confirmed.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::Applying;
use crate::domain::PullId;
use crate::domain::commit::CommitId;
use crate::domain::link::RunRef;
use crate::domain::occasion::Occasion;
use crate::domain::project::Project;
use crate::domain::pull::Repo;
use crate::domain::rights::{Access, Privilege};
use crate::domain::rollout::Cause;
use crate::domain::target::{Failure, Intent, Stage, Stop, TargetState};
use crate::domain::turns::Urgency;
use crate::engine::{Planned, Planner, RunFolder};
use crate::git::{Checkout, Merged};
use crate::projects::{Catalog, ManifestError};
use crate::store::Priority;
use crate::workflows::clearance::unless_refused;
use crate::workflows::scope::Scope;
use crate::workflows::slots::Slot;
use crate::workflows::stored_plans;
use crate::workflows::survey::Untouched;
use crate::workflows::{clearance, logs, policies, pulls};

pub enum Prepared {
    Fresh(Box<Fresh>),
    /// There is nothing to plan.
    Ended(TargetState),
}

/// A plan, with the folder that it lives in.
pub struct Fresh {
    /// On the apply branch. An open pull's head is merged into it.
    pub commit: CommitId,
    pub catalog: Arc<Catalog>,
    pub project: Project,
    pub planned: Planned,
    pub checkout: Checkout,
    pub folder: RunFolder,
    pub was_held: bool,
}

/// What is to be planned.
struct Code {
    commit: CommitId,
    occasion: Occasion,
    catalog: Arc<Catalog>,
    project: Project,
    checkout: Checkout,
    folder: RunFolder,
}

impl<'a> Applying<'a> {
    /// It fills `slot` once it has what it needs from the forge, so that a forge that is down keeps no engine idle.
    pub(super) async fn prepare(
        &self,
        repo: &Repo,
        commit: &CommitId,
        cancel: &CancellationToken,
        slot: &mut Option<Slot<'a>>,
    ) -> Result<Prepared> {
        if let Some(stop) = self.lost_clearance(commit).await? {
            return Ok(Prepared::Ended(self.target.stopped(stop)));
        }
        let code = match self.check_out(repo, commit, cancel).await? {
            Ok(code) => code,
            Err(state) => return Ok(Prepared::Ended(state)),
        };
        let can_wait = self.scope.claim.is_some_and(|claim| claim.priority == Priority::Low);
        let urgency = if can_wait { Urgency::Usual } else { Urgency::High };
        let slot = slot.insert(self.scope.app.engine_slots.join(self.target.rollout.0.clone(), urgency));
        if !slot.is_granted() {
            cancel.run_until_cancelled(slot.until_granted()).await.context("the plan was stopped")?;
            // That may have taken long enough for a right or an approval to go.
            if let Some(stop) = self.lost_clearance(commit).await? {
                return Ok(Prepared::Ended(self.target.stopped(stop)));
            }
        }
        Ok(Prepared::Fresh(Box::new(match self.confirmed_file(repo).await? {
            Some(fresh) => Fresh { was_held: true, ..fresh },
            None => self.plan(code, cancel).await?,
        })))
    }

    /// What a person asked for may have waited for days, so their rights, and a pull's approval, are checked again.
    async fn lost_clearance(&self, commit: &CommitId) -> Result<Option<Stop>> {
        let Some(asker) = self.target.asker().filter(|_| !self.target.only_plans()) else { return Ok(None) };
        let rights = async {
            clearance::require_access(self.scope, &asker.login, Access::Write).await?;
            let project = std::slice::from_ref(&self.target.project.key);
            clearance::require_privilege(self.scope, &asker.login, Privilege::Apply, Some(project)).await
        };
        match (unless_refused(rights.await)?, self.target.applied_pull()) {
            (None, _) => Ok(Some(Stop::Rights { login: asker.login.clone() })),
            (Some(()), Some(pull)) => self.lost_approval(pull, commit).await,
            (Some(()), None) => Ok(None),
        }
    }

    async fn lost_approval(&self, pull: &PullId, head: &CommitId) -> Result<Option<Stop>> {
        let number = self.scope.read().await?.pull(pull).await?.pull.number;
        let pull = pulls::refresh(self.scope, number).await?.context("the pull cannot be read")?.pull;
        if !pull.is_open() || pull.head != *head {
            return Ok(Some(Stop::PullChanged));
        }
        let since = unless_refused(clearance::require_ready(self.scope, &pull, &[&self.target.project]).await)?;
        let is_ready = match (since, &self.target.reviewed_plan) {
            (Some(since), Some(plan)) if self.target.intent() == Some(Intent::Apply) => {
                stored_plans::is_after_plan(&mut self.scope.read().await?, since, plan).await?
            }
            (since, _) => since.is_some(),
        };
        Ok((!is_ready || !self.scope.config.apply_before_merge).then_some(Stop::NotReady))
    }

    /// With its file, a value that is new in every plan cannot keep a confirmed plan held for ever.
    async fn confirmed_file(&self, repo: &Repo) -> Result<Option<Fresh>> {
        let confirmed = self.target.reviewed_plan.as_ref().filter(|_| self.target.intent() == Some(Intent::Confirm));
        let Some((plan, fresh)) = confirmed.and_then(|plan| Some((plan, self.scope.app.kept_plans.take(plan)?))) else {
            return Ok(None);
        };
        let started = self.scope.read().await?.started_since(&repo.id, plan).await?;
        let is_void = started.iter().any(|key| *key == fresh.project.key || fresh.project.upstream.contains(key));
        let is_latest = self.not_backwards(repo, &fresh.commit).await? == fresh.commit;
        Ok((!is_void && is_latest).then_some(fresh))
    }

    /// Where there is nothing to plan, it returns how the target ends.
    async fn check_out(
        &self,
        repo: &Repo,
        commit: &CommitId,
        cancel: &CancellationToken,
    ) -> Result<Result<Code, TargetState>> {
        let (Scope { app, forge, .. }, mirror) = (self.scope, self.scope.mirror());
        let (base, head) = match self.target.applied_pull() {
            Some(pull) => {
                let number = self.scope.read().await?.pull(pull).await?.pull.number;
                (
                    mirror.fetch_branch_with(&repo.apply_branch, commit, &forge.head_reference(number)).await?,
                    Some(commit),
                )
            }
            None => (commit.clone(), None),
        };
        let base = self.not_backwards(repo, &base).await?;
        let folder = app.data_dir.new_apply_folder()?;
        let checkout = Checkout::create(&folder.path().join("checkout"), &mirror.objects, &base).await?;
        let code = match head {
            Some(head) => checkout.merge(head).await?,
            None => Merged::Cleanly(base.clone()),
        };
        let Merged::Cleanly(code) = code else { return Ok(Err(self.target.stopped(Stop::NotReady))) };
        let occasion = self.occasion(repo, &base).await?;
        let fresh = Untouched { checkout: &checkout, folder: folder.path(), commit: &code, cancel };
        let catalog = match self.scope.catalog_in(fresh, &occasion).await? {
            Err(ManifestError::Hook(error)) => return Ok(Err(TargetState::Failed(Failure::new(Stage::Plan, error)))),
            catalog => catalog?,
        };
        let Some(project) = catalog.project(&self.target.project.key) else {
            return Ok(Err(match self.target.cause {
                Cause::Abandoned => TargetState::Failed(Failure::new(Stage::Orphaned, String::new())),
                _ => TargetState::Removed,
            }));
        };
        Ok(Ok(Code { commit: base, occasion, catalog, project, checkout, folder }))
    }

    async fn occasion(&self, repo: &Repo, commit: &CommitId) -> Result<Occasion> {
        let pull = match self.target.pull.as_ref().filter(|_| matches!(self.target.cause, Cause::Landing | Cause::Pull))
        {
            Some(pull) => Some(self.scope.read().await?.pull(pull).await?),
            None => None,
        };
        Ok(Occasion {
            asker: self.target.asker().map(|asker| asker.login.clone()),
            args: self.target.args().to_vec(),
            is_apply: self.may_apply(),
            ..Occasion::of(&repo.name, &repo.apply_branch, commit, pull)
        })
    }

    async fn plan(&self, code: Code, cancel: &CancellationToken) -> Result<Fresh> {
        let Code { commit, occasion, catalog, project, checkout, folder } = code;
        let usual = self.scope.planner(&project, &occasion, &checkout.root, folder.path());
        let (planner, run) = (Planner { cancel: cancel.clone(), ..usual }, RunRef::Apply(self.target.rollout.clone()));
        let mut planned = logs::plan(self.scope.app, run, &planner, &project).await;
        if !self.target.is_refresh() {
            policies::check(self.scope, &project.key, &mut planned, cancel).await?;
        }
        ensure!(!cancel.is_cancelled(), "the plan was stopped");
        Ok(Fresh { commit, catalog, project, planned, checkout, folder, was_held: false })
    }

    /// If a later commit has started to apply here, that one is what the project should be.
    async fn not_backwards(&self, repo: &Repo, commit: &CommitId) -> Result<CommitId> {
        let (mirror, branch) = (self.scope.mirror(), repo.branch_reference());
        mirror.require(commit, &branch).await?;
        match &self.lease.last_commit {
            Some(last) if !mirror.objects.contains(commit, last).await? => {
                mirror.require(last, &branch).await.map(|()| last.clone())
            }
            _ => Ok(commit.clone()),
        }
    }
}
