//! A command that has been admitted, and what its verb has to work with.

use anyhow::{Result, bail, ensure};

use super::transaction::CommandTx;
use crate::app::repo_context::RepoContext;
use crate::domain::actor::Actor;
use crate::domain::command::Verb;
use crate::domain::command::button::{About, backlog_stamp, pull_stamp, rollout_stamp};
use crate::domain::command::refusal::Refusal;
use crate::domain::command::selector::Selector;
use crate::domain::commit::CommitId;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run::{ProjectPlan, RunResults, current_run};
use crate::domain::pull::run_context::RunContext;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::queue::job::Job;
use crate::domain::rights::Privilege;
use crate::domain::rollout::target::Target;
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::{IncidentId, Timestamp};
use crate::projects::Catalog;
use crate::queries::waivers;
use crate::services::authorization;
use crate::store::ReadTx;

pub struct CommandContext<'a> {
    pub ctx: RepoContext<'a>,
    /// The repository as it was when the command was admitted.
    pub repo: Repo,
    pub verb: Verb,
    pub selector: Selector,
    /// The command names its repository or pull.
    pub has_address: bool,
    pub actor: Actor,
    pub sent_at: Timestamp,
    pub about: About,
    /// The stamp of the button, if it was one.
    pub stamp: Option<String>,
    pub focus: CommandSubject,
}

#[derive(Default)]
pub struct CommandSubject {
    pub pull: Option<TrackedPull>,
    /// For a pull that has ended, its landing, or what closing it has left to undo.
    pub rollout: Option<Rollout>,
    /// The open incident of a drift, with the plan that its alert shows.
    pub drift: Option<(IncidentId, ProjectPlan)>,
}

impl CommandSubject {
    pub fn is_repo(&self) -> bool {
        self.pull.is_none() && self.rollout.is_none() && self.drift.is_none()
    }
}

impl<'a> CommandContext<'a> {
    /// Takes the repository's lock. Of two clicks on one button, the second finds here that it is
    /// out of date.
    pub async fn begin(&self) -> Result<CommandTx<'a>> {
        let mut change = CommandTx::begin(self.ctx, &self.actor).await?;
        self.check_stamp(&mut change.tx).await?;
        change.is_elsewhere = self.has_address;
        change.audience.incidents.extend(
            self.focus
                .drift
                .iter()
                .map(|(incident, _)| incident.clone()),
        );
        if let Some(seen) = &self.focus.pull {
            let now = change.tx.pull(&seen.id).await?;
            ensure!(
                (&now.pull.head, now.pull.is_open()) == (&seen.pull.head, seen.pull.is_open()),
                Refusal::OutOfDate
            );
            change.tell_pull(&now);
        }
        Ok(change)
    }

    pub async fn check_stamp(&self, tx: &mut ReadTx) -> Result<()> {
        let Some(stamp) = &self.stamp else {
            return Ok(());
        };
        let now = match (&self.about, &self.focus.pull) {
            (About::Pull(_), Some(TrackedPull { id, pull, .. })) => {
                ensure!(pull.is_open(), Refusal::OutOfDate);
                pull_stamp(
                    pull,
                    tx.runs(id).await?.last(),
                    tx.rollouts_of(id).await?.last(),
                )
            }
            (About::Rollout(id), _) => {
                let rollout = tx.rollout(id).await?;
                ensure!(
                    !rollout.resolved || self.verb.only_reads(),
                    Refusal::OutOfDate
                );
                rollout_stamp(&rollout, &tx.targets(id).await?)
            }
            (About::Repo, _) => backlog_stamp(&tx.live_targets(&self.repo.id).await?),
            (About::Incident(id), _) if self.focus.drift.is_some() => {
                tx.incident(&self.repo.id, id)
                    .await?
                    .and_then(|incident| incident.plan)
                    .ok_or(Refusal::OutOfDate)?
                    .0
            }
            _ => return Ok(()),
        };
        ensure!(*stamp == now, Refusal::OutOfDate);
        Ok(())
    }

    /// Returns the pull, if the command is about its own code rather than about the apply branch.
    pub fn open_pull(&self) -> Option<&TrackedPull> {
        let is_about_code = self
            .focus
            .rollout
            .as_ref()
            .is_none_or(|rollout| rollout.cause == Trigger::Pull);
        self.focus
            .pull
            .as_ref()
            .filter(|tracked| tracked.pull.is_open() && is_about_code)
    }

    /// Returns the rollout of the apply branch that the command is about. `None` if it is about the
    /// repository.
    pub fn branch_rollout(&self) -> Result<Option<&Rollout>> {
        let awaits_landing =
            |tracked: &TrackedPull| tracked.pull.landed_at(&self.repo.apply_branch).is_some();
        match (&self.focus.rollout, &self.focus.pull) {
            (Some(rollout), _) if rollout.cause != Trigger::Pull => Ok(Some(rollout)),
            (_, Some(tracked)) => {
                bail!(if awaits_landing(tracked) {
                    Refusal::NotLandedYet
                } else {
                    Refusal::PullEnded
                })
            }
            _ => Ok(None),
        }
    }

    pub async fn current_plans(
        &self,
        tx: &mut ReadTx,
        tracked: &TrackedPull,
    ) -> Result<Option<RunResults>> {
        match current_run(&tracked.pull, &tx.runs(&tracked.id).await?) {
            Some(run) => waivers::results(tx, tracked, run).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns the targets of unfinished rollouts that the command is about and selects.
    pub async fn live_targets(&self, tx: &mut ReadTx) -> Result<Vec<Target>> {
        let mut targets = tx.live_targets(&self.repo.id).await?;
        targets.retain(|target| match (&self.about, &self.focus) {
            (
                About::Pull(_),
                CommandSubject {
                    pull: Some(tracked),
                    ..
                },
            ) => target.pull.as_ref() == Some(&tracked.id),
            (
                _,
                CommandSubject {
                    rollout: Some(rollout),
                    ..
                },
            ) => target.rollout == rollout.id,
            (about, _) => *about == About::Repo,
        });
        Ok(if targets.is_empty() {
            targets
        } else {
            self.select(targets, |target| &target.project)?
        })
    }

    pub fn select<T>(
        &self,
        items: Vec<T>,
        project: impl Fn(&T) -> &Project,
    ) -> Result<Vec<T>, Refusal> {
        self.selector.select(items, project)
    }

    /// Returns the only one of `projects` that is selected.
    pub fn select_one(&self, projects: Vec<Project>) -> Result<Project, Refusal> {
        match <[Project; 1]>::try_from(self.select(projects, |project| project)?) {
            Ok([project]) => Ok(project),
            Err(none) if none.is_empty() => Err(Refusal::NoProjects),
            Err(several) => Err(Refusal::ChooseOne {
                verb: self.verb,
                choices: several.into_iter().map(|project| project.name).collect(),
            }),
        }
    }

    /// Keeps the items whose projects are in live mode. A project that was named has to be, or the
    /// command is refused.
    pub fn only_live<T>(
        &self,
        items: Vec<T>,
        project: impl Fn(&T) -> &Project,
    ) -> Result<Vec<T>, Refusal> {
        let (live, others): (Vec<T>, Vec<T>) = items
            .into_iter()
            .partition(|it| self.ctx.config.is_live(&project(it).key));
        let projects: Vec<String> = others.iter().map(|it| project(it).name.clone()).collect();
        let is_fine = projects.is_empty() || (self.selector.is_empty() && !live.is_empty());
        if is_fine {
            Ok(live)
        } else {
            Err(Refusal::Shadow { projects })
        }
    }

    pub async fn pull_catalog(&self, tracked: &TrackedPull) -> Result<Catalog> {
        let pull = &tracked.pull;
        let run_context = RunContext::of(
            self.ctx.name,
            &pull.base_branch,
            &pull.head,
            Some(tracked.clone()),
        );
        self.catalog(&run_context, &self.ctx.forge.head_reference(pull.number))
            .await
    }

    pub async fn branch_catalog(&self) -> Result<Catalog> {
        self.catalog(
            &self.on_branch(&self.repo.cursor),
            &self.repo.branch_reference(),
        )
        .await
    }

    fn on_branch(&self, commit: &CommitId) -> RunContext {
        RunContext::of(self.ctx.name, &self.repo.apply_branch, commit, None)
    }

    async fn catalog(&self, run_context: &RunContext, reference: &str) -> Result<Catalog> {
        self.ctx
            .mirror()
            .require(&run_context.commit, reference)
            .await?;
        Ok(self
            .ctx
            .runner()
            .catalog_at(run_context)
            .await?
            .map_err(|error| Refusal::BadManifest {
                error: error.to_string(),
            })?)
    }

    pub fn require_unstacked(&self, tracked: &TrackedPull) -> Result<()> {
        let base_branch = tracked.pull.parent_branch().to_owned();
        let is_in_stack = base_branch != tracked.pull.base_branch;
        ensure!(
            base_branch == self.repo.apply_branch,
            Refusal::Stacked {
                base_branch,
                is_in_stack
            }
        );
        Ok(())
    }

    pub async fn require_right_to_apply(&self, projects: &[ProjectKey]) -> Result<()> {
        let others: Vec<String> = projects
            .iter()
            .filter(|it| !self.ctx.config.is_live(it))
            .map(ToString::to_string)
            .collect();
        ensure!(others.is_empty(), Refusal::Shadow { projects: others });
        authorization::require_privilege(
            self.ctx,
            &self.actor.login,
            Privilege::Apply,
            Some(projects),
        )
        .await
    }

    /// Refuses if the apply branch has moved on in these projects. A revert may be there before
    /// Planwire has heard of it.
    pub async fn require_branch_unmoved(&self, projects: &[ProjectKey]) -> Result<()> {
        ensure!(!self.repo.rewritten, Refusal::Rewritten);
        let mirror = self.ctx.mirror();
        let cursor = &self.repo.cursor;
        let tip = mirror.fetch_branch(&self.repo.apply_branch).await?;
        if tip == *cursor {
            return Ok(());
        }
        self.ctx
            .app
            .store
            .enqueue(&Job::Reconcile {
                repo: self.repo.name.clone(),
            })
            .await?;
        ensure!(
            mirror.objects.contains(&tip, cursor).await?,
            Refusal::Rewritten
        );
        let impact = self
            .ctx
            .runner()
            .impact_since(cursor, &self.on_branch(&tip), Vec::new())
            .await?;
        let is_clear = impact.is_ok_and(|impact| {
            !impact
                .affected
                .iter()
                .chain(&impact.removed)
                .any(|moved| projects.contains(&moved.key))
        });
        ensure!(is_clear, Refusal::BranchMoved);
        Ok(())
    }
}

pub fn require_unpaused(live: &[Target], projects: &[ProjectKey]) -> Result<(), Refusal> {
    let paused = live
        .iter()
        .filter(|target| target.state.pauses_project() && projects.contains(&target.project.key));
    let projects: Vec<String> = paused.map(|target| target.project.name.clone()).collect();
    if projects.is_empty() {
        Ok(())
    } else {
        Err(Refusal::Paused { projects })
    }
}

pub fn keys<'p>(projects: impl IntoIterator<Item = &'p Project>) -> Vec<ProjectKey> {
    projects
        .into_iter()
        .map(|project| project.key.clone())
        .collect()
}
