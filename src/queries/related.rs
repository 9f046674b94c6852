//! Finds the other rollouts that a rollout's messages have to name.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Queries;
use crate::domain::TargetId;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::target::{Target, TargetState};
use crate::render::view;

impl Queries<'_> {
    /// Returns, for each target that has one, the rollout that it waits behind, that has made its
    /// held plan void, or that has taken its place.
    pub(super) async fn related(
        &mut self,
        targets: &[Target],
    ) -> Result<BTreeMap<TargetId, view::Related>> {
        let needs_live = targets.iter().any(|target| {
            matches!(target.state, TargetState::Waiting { .. }) || target.has_void_plan()
        });
        let live = match needs_live {
            true => self.tx.live_targets(&self.repo.id).await?,
            false => Vec::new(),
        };
        // Many targets have the same one.
        let mut known = BTreeMap::<String, Option<view::Related>>::new();
        let mut related = BTreeMap::new();
        for target in targets {
            let (key, other) = match &target.state {
                TargetState::Superseded { by, .. } => (by.to_string(), None),
                _ => match counterpart(target, &live) {
                    Some(other) => (other.id.to_string(), Some(other)),
                    None => continue,
                },
            };
            if !known.contains_key(&key) {
                let rollout = match (other, &target.state) {
                    (Some(other), _) => Some(self.tx.rollout(&other.rollout).await?),
                    (None, TargetState::Superseded { by, .. }) => {
                        self.tx.landing_at(&self.repo.id, by).await?
                    }
                    (None, _) => None,
                };
                let view = match rollout {
                    Some(rollout) => Some(self.related_view(&rollout, target, other).await?),
                    None => None,
                };
                known.insert(key.clone(), view);
            }
            related.extend(known[&key].clone().map(|view| (target.id.clone(), view)));
        }
        Ok(related)
    }

    async fn related_view(
        &mut self,
        rollout: &Rollout,
        own: &Target,
        other: Option<&Target>,
    ) -> Result<view::Related> {
        let pull = self.tx.pull_of(rollout).await?.map(|tracked| tracked.pull);
        Ok(view::Related {
            is_own: rollout.id == own.rollout,
            commit: rollout.commit.short().to_owned(),
            pull: pull.as_ref().map(|pull| pull.number),
            author: pull.map_or(rollout.commit_author.clone(), |pull| pull.author),
            can_be_confirmed: other.is_some_and(Target::can_be_confirmed),
        })
    }
}

/// Returns the target that `target` waits behind, or that has overtaken its held plan.
fn counterpart<'a>(target: &Target, live: &'a [Target]) -> Option<&'a Target> {
    let mut open = live.iter().filter(|it| !it.is_over() && it.id != target.id);
    match &target.state {
        TargetState::Waiting { blocker } => {
            open.rfind(|it| it.project.name == *blocker && it.state.is_troubled())
        }
        _ => open.rfind(|it| {
            target.has_void_plan()
                && it.cause.is_owed()
                && it.project_id == target.project_id
                && it.rollout_number > target.rollout_number
        }),
    }
}
