//! Buttons. Each stands for a command, and is bound to what its message showed.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Verb;
use crate::domain::pull::run::Run;
use crate::domain::pull::{Pull, RepoName};
use crate::domain::rollout::Rollout;
use crate::domain::rollout::target::{Target, TargetState};
use crate::domain::{IncidentId, RolloutId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Applies the reviewed plans of an open pull.
    Apply,
    /// Applies plans that are held, or the backlog of a freeze.
    Confirm,
    /// The same, and with them the later layers, as long as those only create.
    ConfirmRemaining,
    Promote,
    Plan,
    Replan,
    Show,
    Lock,
    Unlock,
    Cancel,
    Retry,
    Recheck,
    Acknowledge,
    Waive,
    Refresh,
    /// Destroys what deleted projects have left.
    Destroy,
    Keep,
    /// Carries out a repair of a state, as it was previewed.
    ConfirmRepair,
    FreeStateLock,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub repo: RepoName,
    pub about: About,
    /// A digest of what was shown. Once that has changed, the button is out of date.
    pub stamp: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum About {
    Repo,
    Pull(u64),
    Rollout(RolloutId),
    Incident(IncidentId),
}

impl Action {
    pub fn command(self, stamp: &str) -> String {
        let verb = match self {
            Self::Destroy => return format!("destroy --plan {stamp}"),
            Self::Confirm | Self::ConfirmRepair => return format!("apply --plan {stamp}"),
            Self::ConfirmRemaining => return format!("apply --plan {stamp} --remaining"),
            Self::Promote => Verb::Promote,
            Self::Apply | Self::Retry => Verb::Apply,
            Self::Plan | Self::Replan | Self::Recheck => Verb::Plan,
            Self::Show => Verb::Show,
            Self::Lock => Verb::Lock,
            Self::Unlock => Verb::Unlock,
            Self::Cancel => Verb::Cancel,
            Self::Acknowledge => Verb::Acknowledge,
            Self::Waive => Verb::Waive,
            Self::Refresh => Verb::Refresh,
            Self::Keep => Verb::Keep,
            Self::FreeStateLock => Verb::StateUnlock,
        };
        verb.word().to_owned()
    }
}

/// Returns the stamp of a pull's buttons. It changes with each head, each plan, and each apply that
/// is asked for.
pub fn pull_stamp(
    pull: &Pull,
    latest_run: Option<&Run>,
    latest_rollout: Option<&Rollout>,
) -> String {
    let run = latest_run.map(|run| &run.id.0);
    let rollout = latest_rollout.map(|rollout| &rollout.id.0);
    stamp(
        [pull.head.as_str()]
            .into_iter()
            .chain(run.into_iter().chain(rollout).map(String::as_str)),
    )
}

/// Returns the stamp of a rollout's buttons. It changes whenever someone takes the rollout up
/// again, and with the set of plans that can be confirmed or promoted.
pub fn rollout_stamp(rollout: &Rollout, targets: &[Target]) -> String {
    let unpromoted = targets
        .iter()
        .filter(|target| target.state.is_unpromoted())
        .flat_map(|target| &target.fresh_plan);
    let plans = targets
        .iter()
        .filter_map(Target::held_plan)
        .chain(unpromoted)
        .map(|plan| plan.0.as_str());
    stamp(
        [rollout.id.0.as_str(), &rollout.round.to_string()]
            .into_iter()
            .chain(plans),
    )
}

/// Returns the stamp of a freeze's backlog. It changes with the set of targets that wait there.
pub fn backlog_stamp(live_targets: &[Target]) -> String {
    stamp(
        live_targets
            .iter()
            .filter(|target| target.is_in_backlog())
            .map(|target| target.id.0.as_str()),
    )
}

/// Returns the buttons that a rollout has as it stands.
pub fn rollout_actions(targets: &[Target], allows_remaining: bool) -> Vec<Action> {
    let has = |wanted: &dyn Fn(&Target) -> bool| targets.iter().any(wanted);
    let is_held = has(&|target| target.held_plan().is_some());
    let has_failed = has(&|target| target.can_be_retried() && !target.can_be_confirmed());
    let is_cancellable = |target: &Target| {
        target.state.is_in_progress()
            || (!target.cause.is_owed()
                && !target.is_removal()
                && target.state.is_pending()
                && target.state.is_expected_wait())
    };
    let confirm = match () {
        () if has(&Target::is_removal) => Action::Destroy,
        () if has(&|target| target.repair().is_some()) => Action::ConfirmRepair,
        () => Action::Confirm,
    };
    let offered = [
        (confirm, has(&Target::can_be_confirmed)),
        (Action::Waive, has(&Target::is_blocked_by_policy)),
        (
            Action::ConfirmRemaining,
            allows_remaining && has_remaining_layers(targets),
        ),
        (
            Action::Promote,
            has(&|target| target.state.is_unpromoted())
                && !has(&|target| target.state == TargetState::Running),
        ),
        (Action::Retry, has_failed),
        (
            Action::Keep,
            has(&|target| target.is_removal() && target.can_be_retried()),
        ),
        (
            Action::FreeStateLock,
            has(&|target| {
                target.can_be_retried()
                    && target.moves_project()
                    && target.state.state_lock().is_some()
            }),
        ),
        (
            Action::Recheck,
            has(&|target| target.can_be_retried() && target.cause.is_owed()),
        ),
        (
            Action::Show,
            is_held || has(&|target| target.state.is_unpromoted()),
        ),
        (
            Action::Cancel,
            has(&|target| is_cancellable(target) && target.state != TargetState::Deferred),
        ),
    ];
    offered
        .into_iter()
        .filter_map(|(action, is_offered)| is_offered.then_some(action))
        .collect()
}

pub fn has_remaining_layers(targets: &[Target]) -> bool {
    let mut held = targets
        .iter()
        .filter(|target| target.can_be_confirmed() && target.moves_project());
    held.any(|held| targets.iter().any(|target| target.remains_after(held)))
}

/// Digests the parts into a stamp that is short enough to type. It tells versions apart, and is no
/// secret.
fn stamp<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(&Sha256::digest(parts.into_iter().collect::<Vec<_>>().join(" "))[..4])
}
