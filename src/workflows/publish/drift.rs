//! The alert of a project that has drifted.

use anyhow::Result;

use super::Publisher;
use super::incident::{Alert, Place};
use crate::domain::PlanId;
use crate::domain::button::{About, Action};
use crate::domain::incident::Incident;
use crate::domain::run::ProjectPlan;
use crate::render::{Page, view};

impl Publisher<'_> {
    /// An edit notifies nobody, so drift that `has_changed` is also said in a new message.
    pub async fn drift(&mut self, incident: &Incident, plan: &PlanId, has_changed: bool) -> Result<()> {
        let (plan, config) = (self.tx.plan(plan).await?, self.scope.config);
        let actions: &[Action] = match plan.has_effect() {
            true => &[Action::Apply, Action::Refresh, Action::Show],
            false => &[Action::Recheck],
        };
        let question = view::Question::of_plans([&plan].into_iter());
        let buttons = self.buttons(actions, About::Incident(incident.id.clone()), &plan.id.0, &question);
        let sections = self.renderer().slack_single(Page::Drift(&self.drift_view(&plan, false)));
        let routed = config.routed(&plan.project.key, |route| &route.alerts_channel);
        let channels = [routed.unwrap_or(self.scope.app.settings.alerts_channel(config))].into();
        self.put_alert(&incident.id, Place::Alert(channels), Alert { buttons, ..sections.clone().into() }).await?;
        if has_changed {
            self.put_alert(&incident.id, Place::repeat(&plan.id.0), sections.into()).await?;
        }
        Ok(())
    }

    pub async fn close_drift(&mut self, incident: &Incident) -> Result<()> {
        let Some(plan) = &incident.plan else { return self.close_incident(&incident.id, None).await };
        let plan = self.tx.plan(plan).await?;
        let sections = self.renderer().slack_single(Page::Drift(&self.drift_view(&plan, true)));
        for place in [Place::Alert([].into()), Place::Reply("closed".to_owned())] {
            self.put_alert(&incident.id, place, sections.clone().into()).await?;
        }
        self.tx.set_drift_plan(&incident.id, None).await?;
        self.close_incident(&incident.id, Some(&sections)).await
    }

    fn drift_view(&self, ProjectPlan { project, report, .. }: &ProjectPlan, is_resolved: bool) -> view::Drift {
        let config = self.scope.config;
        let mention = config.routed(&project.key, |route| &route.alerts_mention).or(config.alerts_mention.as_ref());
        view::Drift {
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            project: view::Project::of(&project.name, report.as_ref(), self.shows_diff()),
            is_resolved,
            alerts_mention: mention.map(|mention| mention.0.clone()),
        }
    }
}
