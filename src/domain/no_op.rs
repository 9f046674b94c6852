//! Pulls that change no infrastructure, such as a bot's version bumps, and that Planwire may finish
//! by itself.

use chrono::{NaiveTime, Timelike};
use serde::{Deserialize, Serialize};

use super::commit::CommitId;
use super::plan::{Action, Class, Report};
use super::project::ProjectKey;
use super::project::glob::Glob;
use super::pull::Pull;
use super::pull::run::{ProjectPlan, RunResults, RunState};
use super::rollout::lock::Lock;
use super::rollout::target::Target;
use super::{PullId, RunId, Timestamp};

const DAY_MS: i64 = 86_400_000;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NoOpRule {
    pub authors: Vec<String>,
    pub files: Vec<Glob>,
    #[serde(default)]
    pub allow_moves: bool,
    #[serde(default)]
    pub merge: bool,
    pub digest_at: Option<TimeOfDay>,
}

/// A time of day, in UTC.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeOfDay(NaiveTime);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoOpVerdict {
    No,
    /// Nothing speaks against it so far, but its plans are not all there, up to date and on the
    /// pull.
    NotYet,
    Yes,
}

/// What Planwire has done about one head of a pull.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoOp {
    pub pull: PullId,
    pub head: CommitId,
    /// The last run that met the rule.
    pub run: RunId,
    pub step: NoOpState,
    pub approved_at: Option<Timestamp>,
    pub is_digested: bool,
}

/// How far Planwire has got with a no-op. `Approving` and `Merging` are recorded before the forge
/// is called, whose answer may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoOpState {
    Approving,
    Approved,
    Merging,
    /// The forge has merged it, or has put it in a merge queue.
    HandedOver,
    /// It is left to people.
    GivenUp,
    Withdrawn,
    /// The approval was withdrawn when the merge might no longer be stopped.
    Recalled,
    /// A person has dismissed the approval, which is their way to say no. That holds for later
    /// heads too.
    Dismissed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoOpTask {
    Approve,
    Merge,
    Withdraw,
}

impl NoOpRule {
    pub fn lists_author_of(&self, pull: &Pull) -> bool {
        self.authors
            .iter()
            .any(|author| author.eq_ignore_ascii_case(&pull.author))
    }

    /// Decides whether a pull is a no-op. `current` is the run of the pull's head.
    pub fn judge(
        &self,
        pull: &Pull,
        apply_branch: &str,
        current: Option<&RunResults>,
    ) -> NoOpVerdict {
        let is_ordinary = !pull.is_fork && !pull.is_draft && pull.parent_branch() == apply_branch;
        let Some(results @ RunResults { run, plans }) =
            current.filter(|_| self.lists_author_of(pull) && is_ordinary)
        else {
            return NoOpVerdict::No;
        };
        let is_allowed = |file: &String| self.files.iter().any(|glob| glob.matches(file));
        let is_harmless = run.problem.is_none()
            && run.removed.is_empty()
            && !run.skipped.include_projects()
            && run.changed_files.iter().flatten().all(is_allowed)
            && plans
                .iter()
                .flat_map(|plan| &plan.report)
                .all(|report| self.allows(report));
        match run.state {
            _ if !is_harmless => NoOpVerdict::No,
            RunState::Planning => NoOpVerdict::NotYet,
            RunState::Planned
                if plans.is_empty() || results.has_failed() || run.changed_files.is_none() =>
            {
                NoOpVerdict::No
            }
            RunState::Planned if run.stale || run.visible_at.is_none() => NoOpVerdict::NotYet,
            RunState::Planned => NoOpVerdict::Yes,
            RunState::Superseded | RunState::Discarded | RunState::Cancelled => NoOpVerdict::No,
        }
    }

    fn allows(&self, report: &Report) -> bool {
        let only_moves = report
            .changes
            .iter()
            .all(|change| change.action == Action::Move && !change.imported);
        let is_sound =
            !report.backend_changed && report.live_pull.is_none() && !report.throwaway_state;
        !report.is_provisional()
            && !report.is_blocked()
            && (report.class == Class::Clean
                || (report.class == Class::StateOnly && self.allow_moves && only_moves && is_sound))
    }
}

/// Decides what is to be done next for an open pull.
pub fn next_task(
    verdict: NoOpVerdict,
    merges: bool,
    head: &CommitId,
    so_far: Option<&NoOp>,
) -> Option<NoOpTask> {
    let standing = so_far.filter(|no_op| no_op.may_be_approving());
    match (verdict, standing.map(|no_op| no_op.step)) {
        _ if so_far.is_some_and(|no_op| no_op.step == NoOpState::Dismissed) => None,
        (_, Some(_))
            if verdict == NoOpVerdict::No || standing.is_some_and(|no_op| no_op.head != *head) =>
        {
            Some(NoOpTask::Withdraw)
        }
        (NoOpVerdict::Yes, None | Some(NoOpState::Approving)) => Some(NoOpTask::Approve),
        (NoOpVerdict::Yes, Some(NoOpState::Approved | NoOpState::Merging)) if merges => {
            Some(NoOpTask::Merge)
        }
        _ => None,
    }
}

/// Returns whether a no-op may merge now. Its plans are up to date only once every earlier merge
/// has had its effect, and it is never merged into a lock.
///
/// Each lock comes with the key of its project, as the name that it was taken under may have
/// changed. A freeze has none.
pub fn is_way_clear(
    pull: &PullId,
    plans: &[ProjectPlan],
    live: &[Target],
    locks: &[(Lock, Option<ProjectKey>)],
) -> bool {
    let concerns = |target: &Target| {
        plans.iter().any(|it| {
            it.project.key == target.project.key
                || it.project.upstream.contains(&target.project.key)
        })
    };
    let stops = |key: &Option<ProjectKey>| {
        key.as_ref()
            .is_none_or(|key| plans.iter().any(|it| it.project.key == *key))
    };
    !live
        .iter()
        .any(|target| target.is_owed() && !target.is_over() && concerns(target))
        && !locks
            .iter()
            .any(|(lock, key)| lock.is_held && !lock.is_of(pull) && stops(key))
}

impl NoOp {
    pub fn begun(pull: &PullId, head: &CommitId, run: RunId) -> Self {
        Self {
            pull: pull.clone(),
            head: head.clone(),
            run,
            step: NoOpState::Approving,
            approved_at: None,
            is_digested: false,
        }
    }

    fn may_be_approving(&self) -> bool {
        !matches!(
            self.step,
            NoOpState::Withdrawn | NoOpState::Recalled | NoOpState::Dismissed
        )
    }

    /// Returns whether a merge of `head` may have come about on Planwire's word alone, with no
    /// person's.
    ///
    /// Unless it is told otherwise, a forge goes on counting an approval of an earlier head.
    pub fn may_have_let_in(&self, head: &CommitId) -> bool {
        self.may_be_approving() || (self.step == NoOpState::Recalled && self.head == *head)
    }

    pub fn stands_behind(&self, head: &CommitId) -> bool {
        self.head == *head && self.may_be_approving()
    }

    pub fn withdrawn(self) -> Self {
        let may_still_merge = matches!(self.step, NoOpState::Merging | NoOpState::HandedOver);
        Self {
            step: if may_still_merge {
                NoOpState::Recalled
            } else {
                NoOpState::Withdrawn
            },
            ..self
        }
    }
}

impl TimeOfDay {
    /// Returns when this time of day last came, as of `moment`.
    pub fn last_before(self, moment: Timestamp) -> Timestamp {
        moment - (moment - i64::from(self.0.num_seconds_from_midnight()) * 1000).rem_euclid(DAY_MS)
    }

    pub fn first_after(self, moment: Timestamp) -> Timestamp {
        self.last_before(moment) + DAY_MS
    }
}

impl TryFrom<String> for TimeOfDay {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        NaiveTime::parse_from_str(&text, "%H:%M")
            .map(Self)
            .map_err(|_| r#"write a time of day in UTC, such as "09:00""#)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, report_of};
    use crate::domain::pull::run::Problem;

    fn rule(allow_moves: bool) -> NoOpRule {
        let files = vec!["**/.terraform.lock.hcl".to_owned().try_into().unwrap()];
        NoOpRule {
            authors: vec!["Author".into()],
            files,
            allow_moves,
            merge: true,
            digest_at: None,
        }
    }

    fn bump(report: Report) -> RunResults {
        let mut results = RunResults::sample(&[report_of(&[]), report]);
        results.run.visible_at = Some(1);
        results.run.changed_files = Some(vec!["a/.terraform.lock.hcl".into()]);
        results
    }

    #[test]
    fn every_condition_of_the_rule_is_needed() {
        type Spoil = fn(&mut Pull, &mut RunResults);
        let table: [(&str, Spoil, NoOpVerdict); 14] = [
            ("nothing", |_, _| (), NoOpVerdict::Yes),
            (
                "author",
                |pull, _| pull.author = "other".into(),
                NoOpVerdict::No,
            ),
            ("fork", |pull, _| pull.is_fork = true, NoOpVerdict::No),
            ("draft", |pull, _| pull.is_draft = true, NoOpVerdict::No),
            (
                "stacked",
                |pull, _| pull.base_branch = "other".into(),
                NoOpVerdict::No,
            ),
            (
                "file",
                |_, it| it.run.changed_files = Some(vec!["ci.yaml".into()]),
                NoOpVerdict::No,
            ),
            (
                "files unknown",
                |_, it| it.run.changed_files = None,
                NoOpVerdict::No,
            ),
            ("no project", |_, it| it.plans.clear(), NoOpVerdict::No),
            (
                "unplanned project",
                |_, it| it.plans[1].report = None,
                NoOpVerdict::No,
            ),
            (
                "removed project",
                |_, it| it.run.removed.push("a".into()),
                NoOpVerdict::No,
            ),
            (
                "conflict",
                |_, it| it.run.problem = Some(Problem::Conflict { files: vec![] }),
                NoOpVerdict::No,
            ),
            (
                "mocks",
                |_, it| it.plans[1].report.as_mut().unwrap().used_mocks = true,
                NoOpVerdict::No,
            ),
            ("stale", |_, it| it.run.stale = true, NoOpVerdict::NotYet),
            (
                "not on the pull",
                |_, it| it.run.visible_at = None,
                NoOpVerdict::NotYet,
            ),
        ];
        for (case, spoil, expected) in table {
            let mut pull = Pull::opened(1);
            let mut results = bump(report_of(&[]));
            spoil(&mut pull, &mut results);
            assert_eq!(
                rule(true).judge(&pull, "main", Some(&results)),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn moves_may_be_allowed_and_nothing_else_can_be() {
        let judge = |allow_moves, verb: &str, moved: bool, imported: bool| {
            let mut resource = change("a.x", &[verb], json!(1), json!(1));
            resource["previous_address"] = json!(moved.then_some("a.old"));
            resource["change"]["importing"] = json!(imported.then_some("id"));
            rule(allow_moves).judge(
                &Pull::opened(1),
                "main",
                Some(&bump(report_of(&[resource]))),
            ) == NoOpVerdict::Yes
        };
        assert!(judge(true, "no-op", true, false) && !judge(false, "no-op", true, false));
        assert!(
            !judge(true, "no-op", true, true)
                && !judge(true, "forget", true, false)
                && !judge(true, "update", true, false)
        );
    }

    #[test]
    fn an_approval_outlasts_a_new_plan_of_the_same_head_and_nothing_else() {
        let next = |verdict, head, step| {
            let pull = String::new().into();
            let run = String::new().into();
            let so_far = NoOp {
                pull,
                head: CommitId::numbered(1),
                run,
                step,
                approved_at: None,
                is_digested: false,
            };
            next_task(verdict, true, &CommitId::numbered(head), Some(&so_far))
        };
        assert_eq!(next(NoOpVerdict::NotYet, 1, NoOpState::Approved), None);
        assert_eq!(
            next(NoOpVerdict::Yes, 1, NoOpState::Approved),
            Some(NoOpTask::Merge)
        );
        assert_eq!(
            next(NoOpVerdict::No, 1, NoOpState::HandedOver),
            Some(NoOpTask::Withdraw)
        );
        assert_eq!(
            next(NoOpVerdict::Yes, 2, NoOpState::GivenUp),
            Some(NoOpTask::Withdraw)
        );
        assert_eq!(
            next(NoOpVerdict::Yes, 2, NoOpState::Withdrawn),
            Some(NoOpTask::Approve)
        );
        assert_eq!(next(NoOpVerdict::Yes, 1, NoOpState::GivenUp), None);
        assert_eq!(next(NoOpVerdict::Yes, 2, NoOpState::Dismissed), None);
    }

    #[test]
    fn a_merge_waits_for_earlier_merges_and_locks_on_its_own_projects() {
        let pull = "7".to_owned().into();
        let plans = bump(report_of(&[])).plans;
        let is_clear = |merging: &str, locked: &str| {
            let lock = (
                Lock::sample("its former name", "ann", true),
                Some(ProjectKey::in_default_workspace(locked)),
            );
            is_way_clear(&pull, &plans, &[Target::sample(1, merging, &[])], &[lock])
        };
        assert!(is_clear("other", "other") && !is_clear("0", "other") && !is_clear("other", "1"));
    }

    #[test]
    fn a_digest_falls_due_once_a_day() {
        let nine = TimeOfDay::try_from("09:00".to_owned()).unwrap();
        let hour = 3_600_000;
        assert_eq!(
            [8, 9, 32].map(|at| nine.first_after(at * hour) / hour),
            [9, 33, 33]
        );
        assert_eq!(
            [9, 32, 33].map(|at| nine.last_before(at * hour) / hour),
            [9, 9, 33]
        );
    }
}
