//! Turns one step on the apply branch into a landing, and settles what that means for all that came
//! before.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::app::repo_context::RepoContext;
use crate::domain::commit::{Commit, CommitId};
use crate::domain::plan::{Report, uncovered};
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run_context::RunContext;
use crate::domain::pull::{Repo, TrackedPull};
use crate::domain::rollout::recovery::Recovered;
use crate::domain::rollout::supersede::{LandingContext, after_landing};
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::{ProjectId, RolloutId};
use crate::git::{Assessment, Objects};
use crate::projects::{Impact, ManifestError};
use crate::queries::reviewed;
use crate::queries::reviewed::reviewed_plans;
use crate::store::{NewTarget, ReadTx, new_id};
use crate::transaction::RepoTx;

/// How often a failed fetch is tried again, which takes about a minute. Then a landing goes on
/// without a submodule, and takes in each project that needs it.
const FETCH_RETRIES: u32 = 6;

/// All that git has to say about a landing, read before the repository is locked.
pub struct Landing {
    since: CommitId,
    author: String,
    pull: Option<TrackedPull>,
    impact: Result<Impact, ManifestError>,
    /// The dependents of the projects that the pull applied before it merged. No output will change
    /// now to bring them in.
    dependents: Vec<Project>,
    /// A landing whose projects could not be worked out, and whose changes are part of this one.
    taken_over: Option<Rollout>,
    follows_rewrite: bool,
    recovered: Option<Recovered>,
}

impl Landing {
    pub async fn of_commit(
        ctx: RepoContext<'_>,
        repo: &Repo,
        commit: &Commit,
        pull: Option<TrackedPull>,
        failures: u32,
    ) -> Result<Self> {
        let started = match &pull {
            Some(pull) => ctx.read().await?.projects_started_by(&pull.id).await?,
            None => Vec::new(),
        };
        let run_context = RunContext::of(ctx.name, &repo.apply_branch, &commit.id, pull.clone());
        let mut dependents = Vec::new();
        if let Some(pull) = pull.as_ref().filter(|_| !started.is_empty())
            && let Ok(catalog) = ctx.runner().catalog_at(&run_context).await?
        {
            for plan in ctx.read().await?.plans_started_by(&pull.id).await? {
                let outputs = plan
                    .report
                    .as_ref()
                    .map(Report::changed_outputs)
                    .unwrap_or_default();
                dependents.extend(catalog.dependents_reading(&plan.project.key, &outputs));
            }
        }
        let (since, taken_over) = start_of(ctx, repo).await?;
        let mut assessment = ctx
            .runner()
            .assess_since(&since, &run_context, started.clone())
            .await?;
        if assessment.is_partial {
            // The pull's plan may have seen what a missing module reads, so its projects count too.
            let reviewed = reviewed_plans(&mut ctx.read().await?, pull.as_ref()).await?;
            let more = started
                .into_iter()
                .chain(reviewed.into_iter().map(|plan| plan.project))
                .collect();
            assessment = ctx
                .runner()
                .assess_since(&since, &run_context, more)
                .await?;
        }
        let Assessment {
            impact, transient, ..
        } = assessment;
        if let Some(missing) = transient.filter(|_| failures < FETCH_RETRIES) {
            bail!("{missing}");
        }
        Ok(Self {
            dependents,
            ..Self::new(since, taken_over, &commit.author, pull, impact)
        })
    }

    /// Makes a landing that the forge has on record as a success. It has no targets.
    pub async fn settled(
        ctx: RepoContext<'_>,
        repo: &Repo,
        commit: &Commit,
        pull: Option<TrackedPull>,
    ) -> Result<Self> {
        let (since, taken_over) = start_of(ctx, repo).await?;
        Ok(Self::new(
            since,
            taken_over,
            &commit.author,
            pull,
            Ok(Impact::default()),
        )
        .recovered_as(Some(Recovered::Settled)))
    }

    pub fn pull_number(&self) -> Option<u64> {
        self.pull.as_ref().map(|tracked| tracked.pull.number)
    }

    pub fn recovered_as(self, recovered: Option<Recovered>) -> Self {
        Self { recovered, ..self }
    }

    fn new(
        since: CommitId,
        taken_over: Option<Rollout>,
        author: &str,
        pull: Option<TrackedPull>,
        impact: Result<Impact, ManifestError>,
    ) -> Self {
        let author = author.to_owned();
        Self {
            since,
            author,
            pull,
            impact,
            dependents: Vec::new(),
            taken_over,
            follows_rewrite: false,
            recovered: None,
        }
    }

    /// Makes the landing from the last one to the tip of a rewritten branch. It takes over every
    /// project with something left to do.
    pub async fn of_rewrite(
        ctx: RepoContext<'_>,
        repo: &Repo,
        objects: &Objects,
        tip: &CommitId,
        login: &str,
    ) -> Result<Self> {
        let live = ctx.read().await?.live_targets(&repo.id).await?;
        let unsettled = live
            .into_iter()
            .filter(|target| target.cause.is_owed() && !target.is_over())
            .map(|target| target.project);
        let (since, taken_over) = start_of(ctx, repo).await?;
        let run_context = RunContext::of(ctx.name, &repo.apply_branch, tip, None);
        let impact = match objects.has(&since).await? {
            true => {
                ctx.runner()
                    .impact_since(&since, &run_context, unsettled.collect())
                    .await?
            }
            false => ctx
                .runner()
                .catalog_at(&run_context)
                .await?
                .map(|catalog| Impact {
                    removed: unsettled
                        .filter(|project| catalog.project(&project.key).is_none())
                        .collect(),
                    affected: catalog.all(),
                    ..Impact::default()
                }),
        };
        Ok(Self {
            follows_rewrite: true,
            ..Self::new(since, taken_over, login, None, impact)
        })
    }

    /// Stores the landing and its targets. `repo` has its cursor at the landing's commit, and is
    /// saved so.
    ///
    /// `below` are the landings of the pulls below this one in a stack, which are recorded in the
    /// same transaction. This one was reviewed with their changes in it, so the projects that they
    /// share are left to it.
    pub async fn record(
        self,
        ctx: RepoContext<'_>,
        tx: &mut RepoTx<'_>,
        repo: &Repo,
        below: &[RolloutId],
    ) -> Result<RolloutId> {
        let config = ctx.config;
        let pull = self.pull.as_ref().map(|pull| pull.id.clone());
        let landing = Rollout {
            since: self.since,
            commit_author: self.author,
            recovered: self.recovered,
            problem: self
                .impact
                .as_ref()
                .err()
                .filter(|_| config.has_live_projects())
                .map(ToString::to_string),
            ..Rollout::new(
                new_id().into(),
                Trigger::Landing,
                repo.cursor.clone(),
                pull.clone(),
                tx.now,
            )
        };
        tx.save_repo(repo).await?;
        tx.add_rollout(&repo.id, &landing).await?;
        if self.follows_rewrite {
            tx.restart_projects_at(&repo.id, &repo.cursor).await?;
        }

        let reviewed = reviewed_plans(tx, self.pull.as_ref()).await?;
        let Impact {
            affected, removed, ..
        } = self.impact.unwrap_or_default();
        let reviewed: BTreeMap<_, _> = reviewed
            .iter()
            .map(|plan| (&plan.project.key, plan))
            .collect();
        let mut added = BTreeSet::new();
        let mut stale = Vec::new();
        let changed = affected
            .iter()
            .chain(&removed)
            .map(|project| (project, false));
        for (project, is_dependent) in
            changed.chain(self.dependents.iter().map(|project| (project, true)))
        {
            if !config.is_live(&project.key) {
                // The other tool applies it, and the cursor moves on, so going live replays
                // nothing.
                stale.extend(tx.mark_stale(&repo.id, &project.key, None).await?);
            } else if added.insert(&project.key) {
                // An earlier version may have planned the directory as one project. The comparison
                // checks the state.
                let as_one = ProjectKey::in_default_workspace(&project.key.dir);
                let is_former = || affected.iter().all(|other| other.key != as_one);
                let reviewed = reviewed
                    .get(&project.key)
                    .or_else(|| reviewed.get(&as_one).filter(|_| is_former()));
                let reviewed = reviewed.copied();
                tx.add_target(
                    &repo.id,
                    &landing.id,
                    NewTarget {
                        reviewed,
                        is_dependent,
                        ..NewTarget::of(project)
                    },
                )
                .await?;
            }
        }

        if let Some(tip) = &repo.recovering_to {
            tx.start_projects_at(&repo.id, tip).await?;
        }
        tx.plan_again(stale).await?;

        let others = tx.merged_with(repo, &landing).await?;
        let mut was_live = Vec::new();
        for pull in pull.iter().chain(others.iter().map(|other| &other.id)) {
            was_live.extend(tx.release_landed_pull(pull).await?);
        }
        supersede_earlier(
            tx,
            repo,
            &landing.id,
            below,
            &was_live,
            self.follows_rewrite,
        )
        .await?;
        if let Some(previous) = self.taken_over {
            tx.save_rollout(&Rollout {
                resolved: true,
                ..previous
            })
            .await?;
            let failed_with_it = tx.mark_problems_stale(&repo.id).await?;
            tx.plan_again(failed_with_it).await?;
        }
        Ok(landing.id)
    }
}

/// Settles what a landing means for the earlier targets on its projects. `was_live` are the projects
/// in which its pulls were applied before they merged.
async fn supersede_earlier(
    tx: &mut RepoTx<'_>,
    repo: &Repo,
    landing: &RolloutId,
    below: &[RolloutId],
    was_live: &[ProjectId],
    follows_rewrite: bool,
) -> Result<()> {
    let live = tx.live_targets(&repo.id).await?;
    for target in live
        .iter()
        .filter(|target| target.rollout == *landing && !target.is_dependent)
    {
        let mut must_not_run = follows_rewrite || was_live.contains(&target.project_id);
        let mut earlier: Vec<&Target> = live
            .iter()
            .filter(|other| other.project_id == target.project_id && other.id != target.id)
            .collect();
        earlier.sort_by_key(|earlier| earlier.rollout_number);
        for earlier in earlier {
            must_not_run |= below.contains(&earlier.rollout);
            let arrival = LandingContext {
                must_not_run,
                may_undo: may_undo(tx, earlier, target).await?,
            };
            let state = after_landing(earlier, arrival);
            // Every commit after one that is left to this landing has that one's changes in it.
            must_not_run |= *state.as_ref().unwrap_or(&earlier.state) == TargetState::Deferred;
            if let Some(state) = state {
                tx.set_state(earlier, &state).await?;
            }
        }
    }
    Ok(())
}

/// Returns the commit that the next landing's changes are counted from. If the last landing's projects
/// could not be worked out, that is where it began, and it is returned too.
async fn start_of(ctx: RepoContext<'_>, repo: &Repo) -> Result<(CommitId, Option<Rollout>)> {
    let taken_over = ctx
        .read()
        .await?
        .last_landing(&repo.id)
        .await?
        .filter(|previous| previous.problem.is_some());
    Ok((
        taken_over
            .as_ref()
            .map_or(&repo.cursor, |previous| &previous.since)
            .clone(),
        taken_over,
    ))
}

/// Returns whether a later target may undo an earlier one. A plan made on top of a merge that still
/// waits shows that merge's changes too, unless it takes them back.
async fn may_undo(tx: &mut ReadTx, earlier: &Target, later: &Target) -> Result<bool> {
    let (TargetState::Locked(_), Some(plan), Some(pull)) =
        (&earlier.state, &earlier.reviewed_plan, &earlier.pull)
    else {
        return Ok(false);
    };
    let Some(later_plan) = &later.reviewed_plan else {
        return Ok(true);
    };
    let merged_at = tx.pull(pull).await?.pull.merge().map(|merge| merge.at);
    if Some(tx.planned_at(later_plan).await?) < merged_at {
        return Ok(false);
    }
    let both = reviewed::effects_of(tx, later_plan)
        .await?
        .zip(tx.effects(plan).await?);
    Ok(both.is_none_or(|(later, earlier)| !uncovered(&[later], &earlier).is_empty()))
}
