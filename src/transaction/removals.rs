//! Follows a landing that has deleted projects with the question of what becomes of their resources.

use anyhow::Result;

use super::RepoTx;
use crate::domain::queue::job::Job;
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::rollout::{Rollout, Trigger};
use crate::store::{NewTarget, new_id};

impl RepoTx<'_> {
    /// Starts a rollout that plans the destroy of a landing's deleted projects, and holds those
    /// plans. The landing has to be over, so that the projects which remain have let go of them.
    pub(super) async fn offer_to_destroy(
        &mut self,
        landing: &Rollout,
        targets: &[Target],
    ) -> Result<()> {
        let mut deleted = Vec::new();
        for target in targets
            .iter()
            .filter(|it| it.project.is_deleted && it.state == TargetState::Removed)
        {
            let is_renamed = self.tx.project_key(&target.project_id).await? != target.project.key;
            let history = self.tx.targets_on(&target.project_id).await?;
            let is_offered = history
                .iter()
                .any(|it| it.is_removal() && it.rollout_number > target.rollout_number);
            if !is_renamed && !is_offered {
                deleted.push(&target.project);
            }
        }
        if deleted.is_empty() {
            return Ok(());
        }
        let removal = Rollout {
            since: landing.since.clone(),
            commit_author: landing.commit_author.clone(),
            ..Rollout::new(
                new_id().into(),
                Trigger::Removal,
                landing.commit.clone(),
                landing.pull.clone(),
                self.tx.now,
            )
        };
        self.tx.add_rollout(&self.repo.id, &removal).await?;
        for project in deleted {
            self.tx
                .add_target(&self.repo.id, &removal.id, NewTarget::of(project))
                .await?;
        }
        // The scheduler has already run for this commit.
        let job = Job::Report {
            repo: self.repo.name.clone(),
            rollout: removal.id,
        };
        self.tx.enqueue(&job).await
    }
}
