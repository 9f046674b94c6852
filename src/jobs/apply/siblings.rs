//! Adds targets for the projects that a directory turns out to have.
//!
//! They can be others than it was known by: its backend could not be listed at the merge, or it was
//! taken for one project and has several workspaces. What was meant for it then goes for each of
//! them.

use anyhow::Result;

use super::Applying;
use crate::domain::project::ProjectKey;
use crate::domain::pull::Repo;
use crate::domain::rollout::Trigger;
use crate::domain::rollout::holder::{Holder, LockKind};
use crate::domain::rollout::lock::Lock;
use crate::projects::Catalog;
use crate::queries::reviewed::reviewed_plans;
use crate::store::{NewTarget, Tx, new_id};

impl Applying<'_> {
    /// Adds a target for each project of the directory that the rollout lacks. Returns whether
    /// there was any.
    pub(super) async fn add_siblings(&self, catalog: &Catalog) -> Result<bool> {
        let target = &self.target;
        let dir = &target.project.key.dir;
        let was_split = target.project.key == ProjectKey::in_default_workspace(dir)
            && !catalog.has(&target.project.key);
        if !target.cause.is_owed() || !(target.project.is_unlisted || was_split) {
            return Ok(false);
        }
        let (mut tx, repo) = self.ctx.lock().await?;
        let present = tx.targets(&target.rollout).await?;
        let mut siblings = catalog.in_dir(dir);
        siblings.retain(|it| {
            self.ctx.config.is_live(&it.key)
                && present.iter().all(|known| known.project.key != it.key)
        });
        let pull = match target
            .pull
            .as_ref()
            .filter(|_| target.cause == Trigger::Landing)
        {
            Some(pull) => Some(tx.pull(pull).await?),
            None => None,
        };
        let plans = reviewed_plans(&mut tx, pull.as_ref()).await?;
        for sibling in &mut siblings {
            // The commit's own list would let a pull excuse its values.
            sibling.config.volatile.clear();
            let reviewed = plans.iter().find(|plan| plan.project.key == sibling.key);
            tx.add_target(
                &repo.id,
                &target.rollout,
                NewTarget {
                    reviewed,
                    ..NewTarget::of(sibling)
                },
            )
            .await?;
        }
        tx.commit().await?;
        Ok(!siblings.is_empty())
    }

    /// Turns a lock that someone took on the directory as one project into one on each project that
    /// it has now.
    pub(super) async fn hand_down_locks(
        &self,
        tx: &mut Tx,
        repo: &Repo,
        catalog: &Catalog,
    ) -> Result<()> {
        let former = ProjectKey::in_default_workspace(&self.target.project.key.dir);
        if catalog.has(&former) {
            return Ok(());
        }
        let is_deliberate = |lock: &Lock| {
            lock.is_held && matches!(lock.holder.kind, LockKind::Asked | LockKind::Applied)
        };
        for lock in tx.locks(&repo.id).await?.into_iter().filter(is_deliberate) {
            let Some(locked) = &lock.project else {
                continue;
            };
            if tx.project_key(locked).await? != former
                || (lock.pull.is_some() && lock.pull == self.target.pull)
            {
                continue;
            }
            for project in catalog.in_dir(&former.dir) {
                let id = tx.project_id(&repo.id, &project.key).await?;
                let holder = Holder {
                    project: Some(project.name),
                    ..lock.holder.clone()
                };
                tx.save_lock(
                    &repo.id,
                    &Lock {
                        id: new_id().into(),
                        project: Some(id),
                        holder,
                        ..lock.clone()
                    },
                )
                .await?;
            }
            tx.remove_lock(&lock.id).await?;
        }
        Ok(())
    }
}
