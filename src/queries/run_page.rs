//! The view of a run's page.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Queries, waivers};
use crate::domain::pull::TrackedPull;
use crate::domain::pull::run::Run;
use crate::domain::signed_url::RunRef;
use crate::domain::{RolloutId, RunId};
use crate::render::view::{self, PageOptions, Replacement, RunPage};

impl Queries<'_> {
    pub async fn run_page(&mut self, run: &RunRef, options: PageOptions) -> Result<RunPage> {
        let logs = self.tx.logs(run).await?;
        match run {
            RunRef::Plan(id) => self.plan_page(id, &logs, options).await,
            RunRef::Apply(id) => self.apply_page(id, &logs, options).await,
        }
    }

    async fn plan_page(
        &mut self,
        id: &RunId,
        logs: &view::Logs,
        options: PageOptions,
    ) -> Result<RunPage> {
        let (tracked, run) = self.run_with_pull(id).await?;
        let results = waivers::results(self.tx, &tracked, &run).await?;
        let ended_at = match tracked.pull.merge() {
            Some(merge) => Some(merge.at),
            None => self.tx.pull_ended_at(&tracked.id).await?,
        };
        let context = view::PlanContext {
            shadowed: self.shadowed(&results),
            ended_at: ended_at.map(view::time),
            replacement: self.replacement(&tracked, &run).await?,
        };
        let pull = self.pull_view(&tracked).await?;
        Ok(RunPage::of_plan(pull, &results, context, logs, options))
    }

    /// Returns what has taken a plan's place: a later plan, or a push that has none.
    async fn replacement(
        &mut self,
        tracked: &TrackedPull,
        run: &Run,
    ) -> Result<Option<Replacement>> {
        let runs = self.tx.runs(&tracked.id).await?;
        let mut later = runs.iter().filter(|it| it.number > run.number);
        // A plan for information stands beside the pull's own, for as long as the head is the same.
        let next = later.find(|it| !run.is_aside() || it.head != run.head);
        let (commit, at) = match next {
            Some(next) => (&next.head, next.created_at),
            None if tracked.pull.head != run.head => (&tracked.pull.head, tracked.head_since),
            None => return Ok(None),
        };
        Ok(Some(Replacement {
            is_push: *commit != run.head,
            commit: commit.short().to_owned(),
            at: view::time(at),
            latest_run: next.and(runs.last()).map(|latest| latest.id.0.clone()),
        }))
    }

    async fn apply_page(
        &mut self,
        id: &RolloutId,
        logs: &view::Logs,
        options: PageOptions,
    ) -> Result<RunPage> {
        let (rollout, targets) = self.rollout_with_targets(id).await?;
        let mut plans = BTreeMap::new();
        for target in &targets {
            if let Some(plan) = &target.fresh_plan {
                plans.insert(target.id.clone(), self.tx.report(plan).await?);
            }
        }
        let record = view::ApplyRecord {
            created_at: rollout.created_at,
            plans,
            troubles: self.tx.troubles(id).await?,
            times: self.tx.target_times(id).await?,
        };
        let view = self.rollout_view(&rollout, &targets).await?;
        Ok(RunPage::of_apply(view, &targets, &record, logs, options))
    }
}
