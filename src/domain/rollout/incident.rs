//! An incident: the apply branch and the infrastructure disagree, and someone has been told.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Rollout;
use super::target::Target;
use crate::domain::project::ProjectKey;
use crate::domain::pull::run::ProjectPlan;
use crate::domain::{IncidentId, PlanId, RolloutId, Timestamp, later};

const MAX_SILENCE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incident {
    pub id: IncidentId,
    pub subject: Subject,
    /// Its trouble has been taken up, and projects are being applied.
    pub recovering: bool,
    pub acknowledged_by: Option<String>,
    pub reminders: u32,
    pub opened_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// When it was opened, or last reminded of.
    pub announced_at: Timestamp,
    /// For drift, the plan that its alert shows.
    pub plan: Option<PlanId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    #[serde(rename = "landing")]
    Rollout(RolloutId),
    /// The apply branch no longer contains the cursor.
    Rewritten,
    /// The apply branch cannot be read.
    Stalled,
    Drift(ProjectKey),
}

/// Something that has happened to an incident, for whoever tells people of it.
pub struct IncidentEvent {
    pub incident: Incident,
    pub change: Change,
    pub detail: Detail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Opened,
    /// It is still open, and what there is to show of it may have changed.
    Updated,
    /// There is new trouble, of which people should be told again.
    Recurred,
    /// Nobody has acknowledged it, and a reminder is due.
    Reminded,
    Acknowledged,
    Closed,
}

/// What an event says that is not on record, or no longer will be.
pub enum Detail {
    None,
    /// Why the apply branch cannot be read.
    Error(String),
    /// The plan that shows a drift.
    Plan(Box<ProjectPlan>),
}

/// Decides what the state of a rollout means for its incident. `current` is the one that is open.
pub fn rollout_change(
    current: Option<&Incident>,
    rollout: &Rollout,
    targets: &[Target],
    is_overdue: bool,
) -> Option<Change> {
    let has_trouble = targets.iter().any(Target::is_alarming);
    match current {
        None if rollout.resolved => None,
        None => (has_trouble || rollout.problem.is_some() || is_overdue).then_some(Change::Opened),
        Some(_) if rollout.resolved => Some(Change::Closed),
        Some(incident) if has_trouble && incident.recovering => Some(Change::Recurred),
        Some(_) => Some(Change::Updated),
    }
}

/// Returns the targets in trouble, or where there is none, those that wait for a person.
pub fn needing_attention(targets: &[Target]) -> impl Iterator<Item = &Target> {
    let has_trouble = targets.iter().any(Target::is_alarming);
    targets.iter().filter(move |target| {
        if has_trouble {
            target.is_alarming()
        } else {
            target.state.is_expected_wait()
        }
    })
}

impl Incident {
    /// Returns when the next reminder is due. Each silence is twice as long as the last, up to a
    /// day. A first one of zero turns reminders off.
    pub fn next_reminder(&self, first_silence: Duration) -> Option<Timestamp> {
        let silence = first_silence.saturating_mul(2_u32.saturating_pow(self.reminders));
        let is_wanted = self.acknowledged_by.is_none()
            && !first_silence.is_zero()
            && !matches!(self.subject, Subject::Drift(_));
        is_wanted.then(|| {
            later(
                self.announced_at,
                silence.min(MAX_SILENCE.max(first_silence)),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reminders_back_off_and_stop_when_acknowledged() {
        let incident = |reminders| Incident {
            id: String::new().into(),
            subject: Subject::Stalled,
            recovering: false,
            plan: None,
            acknowledged_by: None,
            reminders,
            announced_at: 5,
            opened_at: 5,
            closed_at: None,
        };
        let hour = Duration::from_secs(3600);
        let hours = [0, 1, 4, 5, 99]
            .map(|sent| (incident(sent).next_reminder(hour).unwrap() - 5) / 3_600_000);
        assert_eq!(hours, [1, 2, 16, 24, 24]);
        assert_eq!(incident(0).next_reminder(Duration::ZERO), None);
        assert_eq!(
            Incident {
                acknowledged_by: Some("reviewer".into()),
                ..incident(0)
            }
            .next_reminder(hour),
            None
        );
    }
}
