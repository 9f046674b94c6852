//! The life of an incident: it opens, changes, is reminded of, and closes.
//!
//! Each step leaves an event, which the commit hands to those who tell people of it.

use anyhow::Result;

use super::RepoTx;
use crate::domain::project::ProjectKey;
use crate::domain::queue::job::Job;
use crate::domain::rollout::Rollout;
use crate::domain::rollout::incident::{
    Change, Detail, Incident, IncidentEvent, Subject, rollout_change,
};
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::{PlanId, RolloutId};

impl RepoTx<'_> {
    /// Opens, updates or closes a rollout's incident to match its state. Returns the incident, if
    /// there is or was one.
    pub(super) async fn update_rollout_incident(
        &mut self,
        rollout: &Rollout,
        targets: &[Target],
    ) -> Result<Option<Incident>> {
        let subject = Subject::Rollout(rollout.id.clone());
        let current = self.tx.current_incident(&self.repo.id, &subject).await?;
        let is_overdue = self.dirty.overdue.contains(&rollout.id);
        let Some(change) = rollout_change(current.as_ref(), rollout, targets, is_overdue) else {
            return Ok(None);
        };
        let mut incident = match current {
            Some(incident) => incident,
            None => self.open(&subject).await?,
        };
        if change == Change::Closed {
            self.tx.close_incident(&incident.id).await?;
        } else {
            incident.recovering = !targets.iter().any(Target::is_alarming);
            self.tx.save_incident(&incident).await?;
        }
        self.emit(incident.clone(), change, Detail::None);
        Ok(Some(incident))
    }

    /// Has the commit open an incident for a rollout that has waited too long.
    pub fn mark_overdue(&mut self, rollout: &RolloutId) {
        self.dirty.overdue.insert(rollout.clone());
        self.refresh_rollout(rollout);
    }

    /// Opens or closes the incident of an apply branch that has been force-pushed, to match the
    /// repository's row.
    pub async fn update_rewrite_incident(&mut self) -> Result<()> {
        self.set_branch_incident(&Subject::Rewritten, self.repo.rewritten, Detail::None)
            .await
    }

    /// Opens the incident of an apply branch that cannot be read, or with no error closes it.
    pub async fn update_stall_incident(&mut self, error: Option<String>) -> Result<()> {
        self.set_branch_incident(
            &Subject::Stalled,
            error.is_some(),
            error.map_or(Detail::None, Detail::Error),
        )
        .await
    }

    async fn set_branch_incident(
        &mut self,
        subject: &Subject,
        is_wrong: bool,
        detail: Detail,
    ) -> Result<()> {
        match (
            self.tx.current_incident(&self.repo.id, subject).await?,
            is_wrong,
        ) {
            (None, true) if self.ctx.config.has_live_projects() => {
                let incident = self.open(subject).await?;
                self.emit(incident, Change::Opened, detail);
            }
            (Some(incident), false) => {
                self.tx.close_incident(&incident.id).await?;
                self.emit(incident, Change::Closed, detail);
            }
            _ => {}
        }
        Ok(())
    }

    /// Opens the incident of a project that has drifted, or gives it a later plan. With `is_news`
    /// people are told again.
    pub async fn record_drift(
        &mut self,
        project: &ProjectKey,
        plan: &PlanId,
        is_news: bool,
    ) -> Result<()> {
        let subject = Subject::Drift(project.clone());
        let (incident, change) = match self.tx.current_incident(&self.repo.id, &subject).await? {
            Some(incident) => (
                incident,
                if is_news {
                    Change::Recurred
                } else {
                    Change::Updated
                },
            ),
            None => (self.open(&subject).await?, Change::Opened),
        };
        self.tx.set_drift_plan(&incident.id, Some(plan)).await?;
        let plan = self.tx.plan(plan).await?;
        self.emit(incident, change, Detail::Plan(Box::new(plan)));
        Ok(())
    }

    pub async fn close_drift(&mut self, incident: Incident) -> Result<()> {
        let detail = match &incident.plan {
            Some(plan) => Detail::Plan(Box::new(self.tx.plan(plan).await?)),
            None => Detail::None,
        };
        self.tx.set_drift_plan(&incident.id, None).await?;
        self.tx.close_incident(&incident.id).await?;
        self.emit(incident, Change::Closed, detail);
        Ok(())
    }

    /// Closes the drift of each project that is no longer watched.
    pub async fn close_drift_unless(
        &mut self,
        is_watched: impl Fn(&ProjectKey) -> bool,
    ) -> Result<()> {
        for incident in self.tx.current_incidents(&self.repo.id).await? {
            if matches!(&incident.subject, Subject::Drift(project) if !is_watched(project)) {
                self.close_drift(incident).await?;
            }
        }
        Ok(())
    }

    /// Closes a project's drift after a full apply or a clean plan. After anything less, it is
    /// looked for again.
    pub(super) async fn update_drift_after(
        &mut self,
        target: &Target,
        state: &TargetState,
    ) -> Result<()> {
        let project = &target.project.key;
        if self.ctx.config.drift_every.is_none() {
            return Ok(());
        }
        match self
            .tx
            .current_incident(&self.repo.id, &Subject::Drift(project.clone()))
            .await?
        {
            Some(incident) if state.has_run_through() && target.is_full_branch_run() => {
                self.close_drift(incident).await
            }
            Some(_) if state.is_success() => self.check_drift_again(project).await,
            _ => Ok(()),
        }
    }

    pub async fn check_drift_again(&mut self, project: &ProjectKey) -> Result<()> {
        self.tx
            .enqueue(&Job::Drift {
                repo: self.repo.name.clone(),
                project: Some(project.clone()),
            })
            .await
    }

    pub async fn acknowledge(&mut self, incident: Incident, login: &str) -> Result<()> {
        let incident = Incident {
            acknowledged_by: Some(login.to_owned()),
            ..incident
        };
        self.tx.save_incident(&incident).await?;
        self.emit(incident, Change::Acknowledged, Detail::None);
        Ok(())
    }

    /// Has people reminded of an incident. Returns it as it is afterwards.
    pub async fn remind_of(&mut self, incident: Incident) -> Result<Incident> {
        let incident = Incident {
            reminders: incident.reminders + 1,
            announced_at: self.tx.now,
            ..incident
        };
        self.tx.save_incident(&incident).await?;
        self.emit(incident.clone(), Change::Reminded, Detail::None);
        Ok(incident)
    }

    /// Opens an incident, and queues the job that sees to its reminders.
    async fn open(&mut self, subject: &Subject) -> Result<Incident> {
        self.queue_sweep().await?;
        self.tx.open_incident(&self.repo.id, subject).await
    }

    fn emit(&mut self, incident: Incident, change: Change, detail: Detail) {
        self.dirty.incidents.push(IncidentEvent {
            incident,
            change,
            detail,
        });
    }
}
