//! The view of a rollout.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Queries;
use crate::app::repo_context::RepoContext;
use crate::domain::pull::TrackedPull;
use crate::domain::rights::{Principal, Privilege};
use crate::domain::rollout::Rollout;
use crate::domain::rollout::incident::{Incident, Subject};
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::signed_url::{Detail, RunRef};
use crate::render::view;

const CONFIRMERS_SHOWN: usize = 5;

impl Queries<'_> {
    pub async fn rollout_view(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
    ) -> Result<view::Rollout> {
        let incident = self
            .tx
            .current_incident(&self.repo.id, &Subject::Rollout(rollout.id.clone()))
            .await?;
        self.rollout_view_with(rollout, targets, incident.as_ref())
            .await
    }

    /// Returns the view of a rollout for an answer to one person, whose link is to the full page.
    pub async fn private_rollout_view(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
    ) -> Result<view::Rollout> {
        let run_url = self
            .ctx
            .app
            .private_run_url(&RunRef::Apply(rollout.id.clone()), self.tx.now);
        Ok(self
            .rollout_view(rollout, targets)
            .await?
            .linked_to(run_url))
    }

    /// Returns the view of a rollout with a given incident, which may just have been closed.
    pub async fn rollout_view_with(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
        incident: Option<&Incident>,
    ) -> Result<view::Rollout> {
        let ctx = self.ctx;
        let mut plans = BTreeMap::new();
        for target in targets {
            let is_refreshed =
                target.is_refresh() && matches!(target.state, TargetState::Applied { .. });
            let is_shown = is_refreshed || matches!(target.state, TargetState::Held(_));
            let may_be_unchecked =
                ctx.config.allow_unchecked_apply && target.state.may_have_changed_project();
            if let Some(plan) = target
                .fresh_plan
                .as_ref()
                .filter(|_| is_shown || may_be_unchecked)
            {
                plans.insert(target.id.clone(), self.tx.report(plan).await?);
            }
        }
        // With routes, a resolved alert no longer shows whose trouble it was.
        let shows_mention = !rollout.resolved || ctx.config.routes().next().is_none();
        let tracked = self.tx.pull_of(rollout).await?;
        let origin = view::Origin {
            confirmers: self.confirmers(tracked.as_ref(), targets).await?,
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            commit_url: ctx.forge.commit_url(&self.repo.name, &rollout.commit),
            pull: match &tracked {
                Some(tracked) => Some(self.pull_view(tracked).await?),
                None => None,
            },
            asked_by: match &rollout.asked_by {
                Some(actor) => Some(self.person(&actor.login).await?),
                None => None,
            },
            run_url: ctx.rollout_url(rollout, Detail::AsInSlack),
            allows_remaining: ctx.config.apply_remaining_layers,
            may_confirm: self
                .allowed_to_confirm(targets)
                .iter()
                .map(ToString::to_string)
                .collect(),
            acknowledged_by: incident.and_then(|incident| incident.acknowledged_by.clone()),
            alerts_mention: ctx.alerts_mention(targets).filter(|_| shows_mention),
        };
        Ok(view::Rollout::of(
            origin,
            rollout,
            targets,
            &plans,
            &self.related(targets).await?,
            ctx.config.slack_detail,
        ))
    }

    /// Returns the people to call on for a held plan: those whom `allow_apply` names for it, or
    /// else whoever has approved or merged its pull.
    async fn confirmers(
        &mut self,
        tracked: Option<&TrackedPull>,
        targets: &[Target],
    ) -> Result<Vec<view::Person>> {
        if !targets.iter().any(Target::can_be_confirmed) {
            return Ok(Vec::new());
        }
        let mut logins = BTreeSet::new();
        match (self.allowed_to_confirm(targets), tracked) {
            (
                [],
                Some(TrackedPull {
                    pull, approvers, ..
                }),
            ) => {
                logins.extend(approvers.iter().cloned());
                logins.extend(pull.merge().and_then(|merge| merge.by.clone()));
            }
            (allowed, _) => logins.extend(allowed.iter().filter_map(|it| match it {
                Principal::User(login) => Some(login.clone()),
                Principal::Team { .. } => None,
            })),
        }
        let mut people = Vec::new();
        for login in logins.iter().take(CONFIRMERS_SHOWN) {
            people.push(self.person(login).await?);
        }
        Ok(people)
    }

    /// Returns the narrowest `allow_apply` over the first held plan that destroys something, or else
    /// over the first of all. Empty for every writer.
    fn allowed_to_confirm(&self, targets: &[Target]) -> &[Principal] {
        let Some(target) = targets
            .iter()
            .find(|target| target.destructive_hold().is_some())
            .or_else(|| targets.iter().find(|target| target.can_be_confirmed()))
        else {
            return &[];
        };
        let mut lists = self.ctx.config.allowed(Privilege::Apply).iter();
        lists
            .rfind(|(glob, _)| glob.matches_project(&target.project.key))
            .map_or(&[], |(_, allowed)| allowed)
    }
}

impl RepoContext<'_> {
    /// Returns the signed link to a rollout's page, if the server has a public URL.
    pub fn rollout_url(self, rollout: &Rollout, detail: Detail) -> Option<String> {
        self.app.run_url(
            &RunRef::Apply(rollout.id.clone()),
            detail,
            rollout.created_at,
        )
    }

    /// Returns whether this is a landing in shadow mode with nothing to apply, which says nothing
    /// of whether it was applied.
    pub fn leaves_to_other_tool(self, rollout: &Rollout, targets: &[Target]) -> bool {
        self.config.is_shadow() && targets.is_empty() && rollout.problem.is_none()
    }
}
