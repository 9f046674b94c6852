//! The alert of a project that has drifted.

use anyhow::Result;

use super::Notifier;
use super::alert::{Alert, AlertPlace};
use crate::domain::IncidentId;
use crate::domain::command::button::{About, Action};
use crate::domain::pull::run::ProjectPlan;
use crate::domain::rollout::incident::Change;
use crate::render::{Template, view};

impl Notifier<'_> {
    pub(super) async fn drift_alert(
        &mut self,
        incident: &IncidentId,
        change: Change,
        plan: &ProjectPlan,
    ) -> Result<()> {
        let sections = self.renderer().slack_single(Template::Drift(
            &self.drift_view(plan, change == Change::Closed),
        ));
        if change == Change::Closed {
            for place in [
                AlertPlace::Alert([].into()),
                AlertPlace::Reply("closed".to_owned()),
            ] {
                self.put_alert(incident, place, sections.clone().into())
                    .await?;
            }
            return self.retire_repeats(incident, Some(&sections)).await;
        }

        let actions: &[Action] = if plan.has_effect() {
            &[Action::Apply, Action::Refresh, Action::Show]
        } else {
            &[Action::Recheck]
        };
        let question = view::Question::of_plans([plan].into_iter());
        let buttons = self.buttons(
            actions,
            About::Incident(incident.clone()),
            &plan.id.0,
            &question,
        );
        let channels = [self.ctx.alerts_channel_of(&plan.project.key)].into();
        self.put_alert(
            incident,
            AlertPlace::Alert(channels),
            Alert {
                buttons,
                ..sections.clone().into()
            },
        )
        .await?;
        // An edit notifies nobody, so drift that recurs gets a new message.
        if change == Change::Recurred {
            let again = Alert::from(sections);
            self.put_alert(incident, AlertPlace::repeat(&plan.id.0, &again), again)
                .await?;
        }
        Ok(())
    }

    fn drift_view(
        &self,
        ProjectPlan {
            project, report, ..
        }: &ProjectPlan,
        is_resolved: bool,
    ) -> view::Drift {
        let config = self.ctx.config;
        let mention = config
            .routed(&project.key, |route| &route.alerts_mention)
            .or(config.alerts_mention.as_ref());
        view::Drift {
            repo: self.repo.name.path.clone(),
            branch: self.repo.apply_branch.clone(),
            project: view::Project::of(
                &project.name,
                report.as_ref(),
                self.ctx.config.slack_detail,
            ),
            is_resolved,
            alerts_mention: mention.map(|mention| mention.0.clone()),
        }
    }
}
