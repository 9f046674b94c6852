//! The decisions, strung together as the workflows do it. Each method is one transaction.

use std::collections::BTreeMap;

use serde_json::json;

use super::checks;
use super::outside::{Change, Engine, GRACE, Outside, PROJECTS, pick};
use crate::domain::actor::{Actor, CommandSource};
use crate::domain::commit::CommitId;
use crate::domain::commit_status::StatusState;
use crate::domain::plan::operation::Operation;
use crate::domain::plan::testing::{change, effects_of, report_of};
use crate::domain::plan::{Effects, Report, Reviewed};
use crate::domain::project::Project;
use crate::domain::pull::Pull;
use crate::domain::pull::review::reviewed_run;
use crate::domain::pull::run::{ProjectPlan, Run, RunResults, RunState, current_run, next_run};
use crate::domain::rollout::gate::{Authority, Decision, GateInput, decide};
use crate::domain::rollout::holder::{Holder, LockKind};
use crate::domain::rollout::lock::{Lock, in_the_way};
use crate::domain::rollout::schedule::{is_overtaken, next_states};
use crate::domain::rollout::stages::Stages;
use crate::domain::rollout::supersede::{LandingContext, after_landing, superseded_by, voided_by};
use crate::domain::rollout::target::{
    ApplyRequest, Failure, FailureKind, Intent, Target, TargetState,
};
use crate::domain::rollout::{Rollout, Trigger, history};
use crate::domain::{PlanId, status};

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Applied,
    Failed,
    Died,
}

#[derive(Default)]
pub struct Server {
    pub cursor: usize,
    pub targets: Vec<Target>,
    pulls: BTreeMap<usize, Tracked>,
    plans: Vec<(Change, Report, Effects)>,
    locks: Vec<Lock>,
    last_commit: [usize; PROJECTS.len()],
    /// By target: its fresh plan and the commit of that, in memory alone.
    prepared: BTreeMap<usize, (usize, usize)>,
}

struct Tracked {
    pull: Pull,
    edits: BTreeMap<usize, u32>,
    runs: Vec<Run>,
    /// Those of each run.
    plans: Vec<Vec<usize>>,
}

fn index(plan: &PlanId) -> usize {
    plan.0.parse().unwrap()
}

fn project_of(target: &Target) -> usize {
    PROJECTS
        .iter()
        .position(|(name, _)| *name == target.project.name)
        .unwrap()
}

impl Server {
    pub fn states(&self) -> Vec<TargetState> {
        self.targets
            .iter()
            .map(|target| target.state.clone())
            .collect()
    }

    /// `None` for a commit in the middle of a push.
    pub fn apply_status(&self, commit: usize) -> Option<StatusState> {
        let own: Vec<Target> = self
            .targets
            .iter()
            .filter(|it| it.rollout_number == commit as i64)
            .cloned()
            .collect();
        let rollout = Rollout::new(
            String::new().into(),
            Trigger::Landing,
            CommitId::numbered(0),
            None,
            0,
        );
        (!own.is_empty()).then(|| status::apply_status(&rollout, &own))
    }

    pub fn plan_status(&self, number: usize, head: &CommitId) -> Option<StatusState> {
        let Tracked {
            pull, runs, plans, ..
        } = self
            .pulls
            .get(&number)
            .filter(|tracked| tracked.pull.head == *head)?;
        let plan = |at: &usize| {
            let (Change { project, .. }, report, _) = &self.plans[*at];
            let project = Project::named(PROJECTS[*project].0, &[]);
            ProjectPlan {
                is_reused: false,
                id: at.to_string().into(),
                project,
                report: Some(report.clone()),
            }
        };
        let results = |run: &Run| {
            RunResults::new(
                run.clone(),
                plans[run.number as usize].iter().map(plan).collect(),
            )
        };
        Some(status::plan_status(
            pull,
            current_run(pull, runs).map(results).as_ref(),
        ))
    }

    pub fn hear_of(&mut self, outside: &Outside, any: usize) {
        let Some(number) = pick(0..outside.pulls.len(), any) else {
            return;
        };
        let pull = outside.pulls[number].pull.clone();
        let edits = outside.pulls[number].edits.clone();
        let before = self.pulls.remove(&number);
        let was_open = before.as_ref().is_some_and(|before| before.pull.is_open());
        let (mut runs, mut plans) = before
            .map(|before| (before.runs, before.plans))
            .unwrap_or_default();
        let next = next_run(&pull, was_open, runs.last());
        if let Some(latest) = runs.last_mut().filter(|_| next.stop_latest) {
            latest.state = RunState::Superseded;
        }
        if next.start {
            let run = Run::unstored(pull.head.clone(), pull.base_branch.clone());
            runs.push(Run {
                number: runs.len() as i64,
                state: RunState::Planning,
                ..run
            });
            plans.push(Vec::new());
        }
        self.pulls.insert(
            number,
            Tracked {
                pull,
                edits,
                runs,
                plans,
            },
        );
    }

    pub fn poll(&mut self, outside: &Outside) {
        (0..outside.pulls.len()).for_each(|number| self.hear_of(outside, number));
        let first = self.cursor + 1;
        let new = &outside.branch[self.cursor + 1..];
        // A forge owns up to a merge a little after the branch has moved.
        let owners = new.iter().map(|commit| {
            commit
                .pull
                .filter(|_| commit.at + 3 <= outside.now)
                .map(|it| it as u64)
        });
        let ripe = new
            .iter()
            .take_while(|commit| commit.at + GRACE <= outside.now)
            .count();
        for step in history::steps(&owners.collect::<Vec<_>>(), ripe) {
            self.land(
                outside,
                first + step.last,
                step.pull.map(|number| number as usize),
            );
        }
        self.advance();
    }

    pub fn plan(&mut self, outside: &Outside, any: usize) {
        let Some(number) = self.pull_with(any, |run| run.state == RunState::Planning) else {
            return;
        };
        let edits = self.pulls[&number].edits.clone();
        let plans = edits
            .into_iter()
            .map(|(project, to)| self.add_plan(outside, project, to))
            .collect();
        let tracked = self.pulls.get_mut(&number).unwrap();
        tracked.runs.last_mut().unwrap().state = RunState::Planned;
        *tracked.plans.last_mut().unwrap() = plans;
    }

    /// The comment reaches the pull, which may have moved on or been merged by then.
    pub fn show(&mut self, outside: &mut Outside, any: usize) {
        let is_due = |run: &Run| run.state == RunState::Planned && run.visible_at.is_none();
        let Some(number) = self.pull_with(any, is_due) else {
            return;
        };
        let Tracked { runs, plans, .. } = self.pulls.get_mut(&number).unwrap();
        let run = runs.last_mut().unwrap();
        let proposal = &mut outside.pulls[number];
        run.visible_at = Some(outside.now);
        if run.head == proposal.pull.head {
            proposal.on_show = Some(
                plans[run.number as usize]
                    .iter()
                    .map(|at| self.plans[*at].0)
                    .collect(),
            );
        }
    }

    pub fn prepare(&mut self, outside: &Outside, any: usize) {
        let is_busy = |at: usize| {
            self.prepared.contains_key(&at) || outside.engines.iter().any(|it| it.target == at)
        };
        let Some(at) = self.target_with(any, |at, it| {
            it.state == TargetState::Running && !is_busy(at)
        }) else {
            return;
        };
        let project = project_of(&self.targets[at]);
        let commit = self.last_commit[project].max(self.targets[at].rollout_number as usize);
        let plan = self.add_plan(outside, project, outside.branch[commit].code[project]);
        self.prepared.insert(at, (plan, commit));
    }

    pub fn start(&mut self, outside: &mut Outside, any: usize) {
        let Some(at) = pick(self.prepared.keys().copied(), any) else {
            return;
        };
        let (plan, commit) = self.prepared.remove(&at).unwrap();
        self.targets[at].fresh_plan = Some(plan.to_string().into());
        let target = &self.targets[at];
        let (change, report, fresh) = &self.plans[plan];
        if in_the_way(target, &self.locks).is_some() {
            return self.conclude(at, TargetState::Queued);
        }
        let is_confirmed = target.intent() == Some(Intent::Confirm);
        let case = GateInput {
            report,
            fresh,
            reviewed: &self.reviewed_plans(target),
            authority: if is_confirmed {
                Authority::Confirmation
            } else {
                Authority::Review
            },
            confirm_destroys: false,
            causers: None,
            sole_authority: None,
            skips_clean: false,
            was_provisional: false,
            may_create: false,
            needs_promotion: false,
            is_partial: false,
        };
        if let Decision::Hold(hold) = decide(&case) {
            return self.conclude(at, TargetState::Held(hold));
        }
        let engine = Engine {
            target: at,
            commit,
            change: *change,
        };
        checks::before_starting(outside, &engine);
        self.last_commit[change.project] = commit;
        outside.started[change.project] = commit;
        let voided = voided_by(target, &self.targets)
            .into_iter()
            .map(|held| (held.id.clone(), held.voided()));
        self.set_states(voided.filter(|_| change.from != change.to).collect());
        outside.engines.push(engine);
    }

    pub fn end(&mut self, outside: &mut Outside, any: usize, ending: Ending) {
        let Some(at) = pick(0..outside.engines.len(), any) else {
            return;
        };
        let Engine {
            target,
            commit,
            change: Change { project, from, to },
        } = outside.engines.remove(at);
        let state = match ending {
            Ending::Failed => TargetState::Failed(Failure::new(FailureKind::Apply, String::new())),
            Ending::Died => {
                outside.in_doubt.insert(project);
                TargetState::Unknown {
                    folder: String::new(),
                    server: None,
                }
            }
            Ending::Applied => {
                outside.infrastructure[project] = to;
                outside.reached[project] = commit;
                outside.applies += usize::from(from != to);
                outside.by_hand.remove(&project);
                if from == to {
                    TargetState::Unchanged
                } else {
                    TargetState::Applied {
                        totals: Default::default(),
                    }
                }
            }
        };
        for tracked in self
            .pulls
            .values_mut()
            .filter(|it| it.pull.is_open() && it.edits.contains_key(&project))
        {
            tracked
                .runs
                .last_mut()
                .into_iter()
                .for_each(|run| run.stale = true);
        }
        self.conclude(target, state);
    }

    pub fn crash(&mut self) {
        self.prepared.clear();
    }

    /// The engine runs on, and its result comes late.
    pub fn give_up_on(&mut self, outside: &Outside, any: usize) {
        if let Some(engine) = pick(outside.engines.iter(), any) {
            self.conclude(
                engine.target,
                TargetState::Unknown {
                    folder: String::new(),
                    server: Some("b".into()),
                },
            );
        }
    }

    pub fn lock(&mut self, outside: &mut Outside, project: usize) {
        let login = "locker".to_owned();
        let kind = LockKind::Asked;
        let name = PROJECTS[project].0.to_owned();
        let holder = Holder {
            kind,
            project: None,
            pull: None,
            login,
            reason: None,
            expires_at: None,
        };
        self.locks.push(Lock {
            id: name.clone().into(),
            project: Some(name.into()),
            pull: None,
            is_held: true,
            holder,
        });
        outside.locked.insert(project);
        self.advance();
    }

    pub fn unlock(&mut self, outside: &mut Outside) {
        self.locks.clear();
        outside.locked.clear();
        self.advance();
    }

    /// Confirms a held plan, or else tries again.
    pub fn retry(&mut self, outside: &mut Outside, any: usize) {
        let can_go =
            |_, target: &Target| target.can_be_retried() && !is_overtaken(target, &self.targets);
        let Some(at) = self.target_with(any, can_go) else {
            return;
        };
        let target = &mut self.targets[at];
        let mut intent = target.intent().unwrap_or(Intent::Apply);
        if let Some(held) = target.held_plan().cloned() {
            outside.confirmed.insert(self.plans[index(&held)].0);
            intent = Intent::Confirm;
            target.reviewed_plan = Some(held);
        }
        target.order = Some(ApplyRequest::new(
            intent,
            &Actor {
                login: "author".into(),
                way: CommandSource::Slash,
            },
            Operation::APPLY,
        ));
        self.conclude(at, TargetState::Queued);
    }

    pub fn resolve(&mut self, outside: &mut Outside, any: usize) {
        let is_over = |at| outside.engines.iter().all(|engine| engine.target != at);
        let Some(at) = self.target_with(any, |at, target| {
            target.state.pauses_project() && is_over(at)
        }) else {
            return;
        };
        let project = project_of(&self.targets[at]);
        outside.in_doubt.remove(&project);
        outside.by_hand.insert(project);
        outside.reached[project] =
            outside.reached[project].max(self.targets[at].rollout_number as usize);
        self.conclude(
            at,
            TargetState::Resolved {
                login: String::new(),
                reason: String::new(),
            },
        );
    }

    fn land(&mut self, outside: &Outside, commit: usize, pull: Option<usize>) {
        let reviewed = pull.and_then(|number| {
            let Tracked {
                pull, runs, plans, ..
            } = &self.pulls[&number];
            Some(
                plans[reviewed_run(pull, outside.pulls[number].approved_at, runs)?.number as usize]
                    .clone(),
            )
        });
        let is_touched = |project: &usize| {
            (self.cursor + 1..=commit).any(|at| outside.touched_by(at).any(|it| it == *project))
        };
        for project in Vec::from_iter((0..PROJECTS.len()).filter(is_touched)) {
            let own = reviewed
                .iter()
                .flatten()
                .find(|at| self.plans[**at].0.project == project);
            let target = Target::sample(commit as i64, PROJECTS[project].0, PROJECTS[project].1);
            let mut arrival = LandingContext {
                must_not_run: false,
                may_undo: commit.is_multiple_of(2),
            };
            for earlier in self
                .targets
                .iter_mut()
                .filter(|earlier| earlier.project_id == target.project_id)
            {
                earlier.state = after_landing(earlier, arrival).unwrap_or(earlier.state.clone());
                arrival.must_not_run |= earlier.state == TargetState::Deferred;
            }
            self.targets.push(Target {
                reviewed_plan: own.map(|at| at.to_string().into()),
                ..target
            });
        }
        self.cursor = commit;
    }

    fn conclude(&mut self, at: usize, state: TargetState) {
        self.targets[at].state = state;
        if self.targets[at].state.is_success() {
            let superseded = TargetState::Superseded {
                by: CommitId::numbered(0),
                orphaned: false,
            };
            let earlier = superseded_by(&self.targets[at], &self.targets);
            self.set_states(
                earlier
                    .into_iter()
                    .map(|target| (target.id.clone(), superseded.clone()))
                    .collect(),
            );
        }
        self.advance();
    }

    fn advance(&mut self) {
        let states = next_states(&self.targets, &self.locks, &Stages::default());
        self.targets
            .iter_mut()
            .zip(states)
            .for_each(|(target, state)| target.state = state);
    }

    fn set_states(&mut self, mut states: BTreeMap<crate::domain::TargetId, TargetState>) {
        for target in &mut self.targets {
            target.state = states.remove(&target.id).unwrap_or(target.state.clone());
        }
    }

    fn reviewed_plans(&self, target: &Target) -> Vec<Reviewed> {
        let is_left_to_it = |other: &&Target| {
            let is_earlier = other.project_id == target.project_id
                && other.rollout_number < target.rollout_number;
            is_earlier
                && other.state == TargetState::Deferred
                && !is_overtaken(target, &self.targets)
        };
        let own_and_left = [target]
            .into_iter()
            .chain(self.targets.iter().filter(is_left_to_it));
        let plans = own_and_left.filter_map(|target| target.reviewed_plan.as_ref());
        plans
            .map(|plan| Reviewed {
                effects: self.plans[index(plan)].2.clone(),
                has_failed: false,
            })
            .collect()
    }

    fn add_plan(&mut self, outside: &Outside, project: usize, to: u32) -> usize {
        let from = outside.infrastructure[project];
        let update = (from != to).then(|| {
            change(
                "a.it",
                &["update"],
                json!({"size": from}),
                json!({"size": to}),
            )
        });
        self.plans.push((
            Change { project, from, to },
            report_of(update.as_slice()),
            effects_of(update.as_slice()),
        ));
        self.plans.len() - 1
    }

    fn pull_with(&self, any: usize, latest_run: impl Fn(&Run) -> bool) -> Option<usize> {
        pick(
            self.pulls
                .iter()
                .filter(|(_, it)| it.runs.last().is_some_and(&latest_run))
                .map(|(number, _)| *number),
            any,
        )
    }

    fn target_with(&self, any: usize, is_meant: impl Fn(usize, &Target) -> bool) -> Option<usize> {
        pick(
            (0..self.targets.len()).filter(|at| is_meant(*at, &self.targets[*at])),
            any,
        )
    }
}
