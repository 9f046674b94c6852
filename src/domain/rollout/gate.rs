//! The last decision before infrastructure changes: may this fresh plan be applied?

use serde::{Deserialize, Serialize};

use super::destruction::{Causers, Destruction};
use crate::domain::plan::operation::Operation;
use crate::domain::plan::repair::Repair;
use crate::domain::plan::{
    Class, Difference, Effects, Report, Reviewed, Totals, UncheckedApply, Verdict, compare,
    uncovered,
};

#[derive(Clone, Copy)]
pub struct GateInput<'a> {
    pub report: &'a Report,
    pub fresh: &'a Effects,
    /// The target's own reviewed plan first, and then those of the landings that were left to it.
    pub reviewed: &'a [Reviewed],
    pub authority: Authority,
    pub confirm_destroys: bool,
    /// Who caused what it destroys, unless nobody needs a second person there.
    pub causers: Option<&'a Causers>,
    /// Who asked for it, if no merge would have had it applied.
    pub sole_authority: Option<&'a str>,
    /// The code is an open pull's, which has no business in a project that it does not change.
    pub skips_clean: bool,
    /// An apply would be given a token that says that its plan was reviewed.
    pub earns_token: bool,
    /// The reviewed plan was shown as provisional, or as waiting.
    pub was_provisional: bool,
    /// The reviewed plan is a look-ahead, and this is why it does not count.
    pub look_ahead_objection: Option<HoldReason>,
    /// Someone asked for the remaining layers to be applied, and this is in one of them.
    pub may_create: bool,
    pub needs_promotion: bool,
    pub operation: &'a Operation,
}

/// On whose word a plan would be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// A merge, where `apply_on_merge` is off.
    None,
    /// A merge that may have been applied already, before data was lost.
    InDoubt,
    /// Someone asked only to see the plan.
    Look,
    /// A merge, or someone who asked for the reviewed plan.
    Review,
    /// Someone asked for a refresh, which changes nothing but state and so has no reviewed plan.
    Refresh,
    /// Someone confirmed a held plan, and this is a new one.
    Confirmation,
    /// Someone confirmed this very plan file.
    ConfirmedFile,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Apply,
    /// The plan is clean, and applying it is not allowed or would write nothing that lasts.
    NothingToDo,
    /// The state would be thrown away with the checkout.
    Refuse,
    RefuseMocks,
    /// Its workflow would not apply the plan file.
    RefuseUnchecked,
    Hold(Hold),
    /// It would be applied, if its stage had been promoted.
    AwaitPromotion,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub reason: HoldReason,
    pub totals: Totals,
    pub differences: Vec<Difference>,
    /// Something has been applied since, so the plan can no longer be confirmed.
    #[serde(default)]
    pub is_void: bool,
    /// Its reviewers were told that it would be planned again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_expected: bool,
    #[serde(default, skip_serializing_if = "Destruction::is_empty")]
    pub destruction: Destruction,
}

impl Hold {
    pub fn new(reason: HoldReason, totals: Totals, differences: Vec<Difference>) -> Self {
        Self {
            reason,
            totals,
            differences,
            is_void: false,
            is_expected: false,
            destruction: Destruction::default(),
        }
    }
}

impl Authority {
    pub fn may_apply(self) -> bool {
        !matches!(self, Self::None | Self::InDoubt | Self::Look)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldReason {
    ApplyOnMergeOff,
    BackendChanged,
    NotReviewed,
    Differs,
    Destroys,
    /// It would undo what a pull has applied before merging.
    Provisional,
    /// Someone asked to see it.
    Requested,
    /// A policy is against it. Only a waiver answers that, and no confirmation.
    Policy,
    /// Its merge may have been applied already, before data was lost.
    InDoubt,
    /// It destroys something, on the word of someone who may have caused that.
    SecondPerson,
    /// Its look-ahead rests on a project that was not applied as reviewed.
    UpstreamDiffered,
    /// Nobody whom `allow_apply` names for it has approved its look-ahead.
    NoAllowedApprover,
    /// It destroys what a deleted project has left.
    Orphaned,
    /// The state is not as it was when the confirmed preview of a repair was made.
    StateChanged,
    /// It would write the identity of the plan's own role into a resource.
    PlanRole,
}

/// The grounds on which a plan was applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyVerdict {
    Same,
    Covered,
    Confirmed,
    Clean,
    Refresh,
    /// It was among the remaining layers that someone asked for unseen.
    OnlyCreates,
}

pub fn decide(case: &GateInput) -> Decision {
    match case.operation {
        Operation::Apply { .. } | Operation::Refresh => decide_apply(case),
        Operation::Destroy if case.report.totals().destroy == 0 => Decision::NothingToDo,
        Operation::Destroy => match judge(case) {
            Decision::Hold(hold) if hold.reason == HoldReason::Requested => Decision::Hold(Hold {
                reason: HoldReason::Orphaned,
                ..hold
            }),
            decision => decision,
        },
        Operation::Repair(repair) => decide_repair(case, repair),
    }
}

/// Returns on what grounds a plan is applied, once `decide` has said that it is.
pub fn verdict(case: &GateInput) -> ApplyVerdict {
    let is_same = |reviewed: &Reviewed| compare(&reviewed.effects, case.fresh) == Verdict::Same;
    match case.authority {
        _ if case.report.class == Class::Clean => ApplyVerdict::Clean,
        Authority::Confirmation | Authority::ConfirmedFile => ApplyVerdict::Confirmed,
        Authority::Refresh => ApplyVerdict::Refresh,
        _ if case.reviewed.iter().any(is_same) => ApplyVerdict::Same,
        _ if uncovered(case.reviewed, case.fresh).is_empty() => ApplyVerdict::Covered,
        _ => ApplyVerdict::OnlyCreates,
    }
}

/// A repair runs only if its preview is the very one that was confirmed. A lock that was confirmed
/// from an alert has no earlier preview, and is told apart by its id.
fn decide_repair(case: &GateInput, repair: &Repair) -> Decision {
    let is_as_confirmed = match case.reviewed {
        [] => matches!(repair, Repair::Unlock { id: Some(_) }),
        [confirmed, ..] => confirmed.effects == *case.fresh,
    };
    let reason = match case.authority {
        _ if case.report.throwaway_state => return Decision::Refuse,
        _ if case.report.used_mocks => return Decision::RefuseMocks,
        Authority::Confirmation if is_as_confirmed => return Decision::Apply,
        Authority::Confirmation => HoldReason::StateChanged,
        _ => HoldReason::Requested,
    };
    Decision::Hold(Hold {
        destruction: Destruction::of_addresses(case.report.forgotten(), case.causers.cloned()),
        ..Hold::new(reason, case.report.totals(), Vec::new())
    })
}

fn decide_apply(case: &GateInput) -> Decision {
    let changes_resources =
        case.report.class != Class::Clean && case.authority != Authority::Refresh;
    match judge(case) {
        Decision::Apply if case.needs_promotion && changes_resources => Decision::AwaitPromotion,
        decision => decision,
    }
}

fn judge(case: &GateInput) -> Decision {
    let GateInput {
        report,
        fresh,
        reviewed,
        authority,
        confirm_destroys,
        skips_clean,
        ..
    } = *case;
    let totals = report.totals();
    let hold = |reason, differences| {
        let is_expected = match reason {
            HoldReason::NotReviewed | HoldReason::Differs => case.was_provisional,
            HoldReason::UpstreamDiffered | HoldReason::NoAllowedApprover => true,
            _ => false,
        };
        let destruction = Destruction::of(report, case.causers.cloned());
        Decision::Hold(Hold {
            is_expected,
            destruction,
            ..Hold::new(reason, totals, differences)
        })
    };
    let is_confirmed = matches!(
        authority,
        Authority::Confirmation | Authority::ConfirmedFile
    );
    let was_reviewed = || !reviewed.is_empty() && uncovered(reviewed, fresh).is_empty();

    // A clean plan is applied because it can still write state. On a new backend it shows that the
    // state was moved.
    if report.class == Class::Clean {
        let may_write =
            authority.may_apply() && !skips_clean && (!case.earns_token || was_reviewed());
        let is_sound = !report.throwaway_state
            && !report.used_mocks
            && report.unchecked_apply.is_none()
            && !report.is_blocked();
        return if may_write && is_sound {
            Decision::Apply
        } else {
            Decision::NothingToDo
        };
    }
    let is_asked_for = is_confirmed || authority == Authority::Refresh;
    // Every plan of the project has these changes, so they are no sign that anything is left to do.
    if report.is_only_from_checkout()
        && !is_asked_for
        && !(authority == Authority::Review && was_reviewed())
    {
        return Decision::NothingToDo;
    }
    // Such an apply does all that there is to do, whatever the plan was kept to.
    let is_unchecked = report
        .unchecked_apply
        .is_some_and(|rule| rule == UncheckedApply::Refused || *case.operation != Operation::APPLY);
    match authority {
        Authority::None => return hold(HoldReason::ApplyOnMergeOff, Vec::new()),
        Authority::InDoubt => return hold(HoldReason::InDoubt, Vec::new()),
        _ if report.throwaway_state => return Decision::Refuse,
        _ if report.used_mocks && authority != Authority::Look => return Decision::RefuseMocks,
        _ if is_unchecked && authority != Authority::Look => return Decision::RefuseUnchecked,
        _ if report.is_blocked() && !matches!(authority, Authority::Look | Authority::Refresh) => {
            return hold(HoldReason::Policy, Vec::new());
        }
        Authority::ConfirmedFile => return Decision::Apply,
        _ if report.backend_changed && !is_confirmed => {
            return hold(HoldReason::BackendChanged, Vec::new());
        }
        _ if report.live_pull.is_some() && !is_confirmed => {
            return hold(HoldReason::Provisional, Vec::new());
        }
        Authority::Look => return hold(HoldReason::Requested, Vec::new()),
        Authority::Refresh => return Decision::Apply,
        Authority::Review | Authority::Confirmation => {}
    }
    let differences = uncovered(reviewed, fresh);
    if !report.plan_role_in.is_empty() && !is_confirmed {
        return hold(HoldReason::PlanRole, differences);
    }
    let is_alone = case
        .causers
        .zip(case.sole_authority)
        .is_some_and(|(causers, asker)| causers.may_include(asker));
    match case.look_ahead_objection {
        // In a state other than the one that was reviewed, everything is a creation.
        _ if case.may_create
            && fresh.only_creates()
            && !differences.contains(&Difference::Backend) =>
        {
            Decision::Apply
        }
        _ if reviewed.is_empty() => hold(HoldReason::NotReviewed, Vec::new()),
        Some(reason @ HoldReason::UpstreamDiffered) => hold(reason, differences),
        _ if !differences.is_empty() => hold(HoldReason::Differs, differences),
        Some(reason) => hold(reason, Vec::new()),
        None if confirm_destroys && !is_confirmed && totals.destructive() > 0 => {
            hold(HoldReason::Destroys, Vec::new())
        }
        None if is_alone && !is_confirmed => hold(HoldReason::SecondPerson, Vec::new()),
        None => Decision::Apply,
    }
}

#[cfg(test)]
mod tests {
    static APPLY: Operation = Operation::APPLY;

    use serde_json::json;

    use super::*;
    use crate::domain::plan::policy::PolicyFinding;
    use crate::domain::plan::testing::{change, effects_of, report_of};

    fn merged<'a>(
        report: &'a Report,
        fresh: &'a Effects,
        reviewed: &'a [Reviewed],
    ) -> GateInput<'a> {
        let authority = Authority::Review;
        GateInput {
            report,
            fresh,
            reviewed,
            authority,
            confirm_destroys: Default::default(),
            causers: None,
            sole_authority: None,
            skips_clean: Default::default(),
            earns_token: false,
            was_provisional: Default::default(),
            look_ahead_objection: None,
            may_create: Default::default(),
            needs_promotion: Default::default(),
            operation: &APPLY,
        }
    }

    fn reason(case: GateInput) -> HoldReason {
        match decide(&case) {
            Decision::Hold(hold) => hold.reason,
            other => panic!("expected a hold, got {other:?}"),
        }
    }

    #[test]
    fn a_reviewed_plan_that_writes_its_own_role_is_held_until_it_is_confirmed() {
        let changes = [change("a.x", &["create"], json!(null), json!({"id": 1}))];
        let report = Report {
            plan_role_in: vec!["a.x".into()],
            ..report_of(&changes)
        };
        let effects = effects_of(&changes);
        let same = [Reviewed {
            effects: effects.clone(),
            has_failed: false,
        }];
        let case = merged(&report, &effects, &same);
        assert_eq!(reason(case), HoldReason::PlanRole);
        let authority = Authority::Confirmation;
        assert_eq!(decide(&GateInput { authority, ..case }), Decision::Apply);
    }

    #[test]
    fn no_confirmation_answers_a_policy_or_an_unchecked_apply() {
        let changes = [change("a.x", &["create"], json!(null), json!({"id": 1}))];
        let report = report_of(&changes);
        let effects = effects_of(&changes);
        let same = [Reviewed {
            effects: effects.clone(),
            has_failed: false,
        }];
        let broken = PolicyFinding {
            error: Some("no such file".to_owned()),
            ..PolicyFinding::default()
        };
        let blocked = Report {
            findings: vec![broken],
            ..report.clone()
        };
        let unchecked = |rule| Report {
            unchecked_apply: Some(rule),
            ..report.clone()
        };
        let refused = unchecked(UncheckedApply::Refused);
        let allowed = unchecked(UncheckedApply::Allowed);
        for authority in [
            Authority::Review,
            Authority::Confirmation,
            Authority::ConfirmedFile,
        ] {
            let case = GateInput {
                authority,
                ..merged(&report, &effects, &same)
            };
            assert_eq!(
                reason(GateInput {
                    report: &blocked,
                    ..case
                }),
                HoldReason::Policy
            );
            assert_eq!(
                decide(&GateInput {
                    report: &refused,
                    ..case
                }),
                Decision::RefuseUnchecked
            );
            assert_eq!(
                decide(&GateInput {
                    report: &allowed,
                    ..case
                }),
                Decision::Apply
            );
            assert_eq!(
                decide(&GateInput {
                    report: &allowed,
                    operation: &Operation::Refresh,
                    ..case
                }),
                Decision::RefuseUnchecked
            );
        }
    }

    #[test]
    fn each_guard_stops_an_otherwise_reviewed_plan() {
        let changes = [change("a.x", &["delete"], json!({"id": 1}), json!(null))];
        let report = report_of(&changes);
        let effects = effects_of(&changes);
        let reviewed = |effects| {
            [Reviewed {
                effects,
                has_failed: false,
            }]
        };
        let same = reviewed(effects.clone());
        let nothing = reviewed(effects_of(&[]));
        let allowed = merged(&report, &effects, &same);
        assert_eq!(decide(&allowed), Decision::Apply);

        let moved = Report {
            backend_changed: true,
            ..report.clone()
        };
        let provisional = Report {
            live_pull: Some(3),
            ..report.clone()
        };
        let throwaway = Report {
            throwaway_state: true,
            ..report.clone()
        };
        assert_eq!(
            reason(GateInput {
                reviewed: &[],
                ..allowed
            }),
            HoldReason::NotReviewed
        );
        assert_eq!(
            reason(GateInput {
                reviewed: &nothing,
                ..allowed
            }),
            HoldReason::Differs
        );
        assert_eq!(
            reason(GateInput {
                authority: Authority::None,
                ..allowed
            }),
            HoldReason::ApplyOnMergeOff
        );
        assert_eq!(
            reason(GateInput {
                authority: Authority::Look,
                ..allowed
            }),
            HoldReason::Requested
        );
        assert_eq!(
            reason(GateInput {
                authority: Authority::InDoubt,
                ..allowed
            }),
            HoldReason::InDoubt
        );
        let causers = Causers {
            logins: ["ann".to_owned()].into(),
            has_unknown: false,
        };
        let asked_by = |sole_authority| GateInput {
            causers: Some(&causers),
            sole_authority,
            ..allowed
        };
        assert_eq!(reason(asked_by(Some("ann"))), HoldReason::SecondPerson);
        assert_eq!(
            [decide(&asked_by(Some("bob"))), decide(&asked_by(None))],
            [Decision::Apply, Decision::Apply]
        );
        assert_eq!(
            reason(GateInput {
                confirm_destroys: true,
                ..allowed
            }),
            HoldReason::Destroys
        );
        assert_eq!(
            reason(GateInput {
                report: &moved,
                ..allowed
            }),
            HoldReason::BackendChanged
        );
        assert_eq!(
            reason(GateInput {
                report: &provisional,
                ..allowed
            }),
            HoldReason::Provisional
        );
        assert_eq!(
            decide(&GateInput {
                report: &throwaway,
                ..allowed
            }),
            Decision::Refuse
        );

        let confirmed = GateInput {
            authority: Authority::Confirmation,
            confirm_destroys: true,
            ..allowed
        };
        for report in [&report, &moved, &provisional] {
            assert_eq!(
                decide(&GateInput {
                    report,
                    ..confirmed
                }),
                Decision::Apply
            );
        }
        assert_eq!(
            reason(GateInput {
                reviewed: &nothing,
                ..confirmed
            }),
            HoldReason::Differs
        );
        assert_eq!(
            decide(&GateInput {
                report: &throwaway,
                ..confirmed
            }),
            Decision::Refuse
        );

        let refresh = GateInput {
            authority: Authority::Refresh,
            reviewed: &[],
            ..allowed
        };
        assert_eq!(decide(&refresh), Decision::Apply);
        assert_eq!(
            reason(GateInput {
                report: &provisional,
                ..refresh
            }),
            HoldReason::Provisional
        );
    }

    #[test]
    fn no_authority_gets_a_mock_applied_or_skips_a_promotion() {
        let changes = [change("a.x", &["create"], json!(null), json!({}))];
        let report = report_of(&changes);
        let effects = effects_of(&changes);
        let mocked = Report {
            used_mocks: true,
            ..report.clone()
        };
        let same = [Reviewed {
            effects: effects.clone(),
            has_failed: false,
        }];
        for authority in [
            Authority::Review,
            Authority::Confirmation,
            Authority::ConfirmedFile,
        ] {
            let case = GateInput {
                authority,
                may_create: true,
                ..merged(&report, &effects, &same)
            };
            assert_eq!(
                decide(&GateInput {
                    report: &mocked,
                    ..case
                }),
                Decision::RefuseMocks
            );
            assert_eq!(
                decide(&GateInput {
                    needs_promotion: true,
                    ..case
                }),
                Decision::AwaitPromotion
            );
        }
        let clean = Report {
            used_mocks: true,
            ..report_of(&[])
        };
        assert_eq!(
            decide(&merged(&clean, &effects, &[])),
            Decision::NothingToDo
        );
    }

    #[test]
    fn a_remaining_layer_needs_no_review_only_if_it_only_creates() {
        let decision = |verbs: &[&[&str]], may_create| {
            let changes: Vec<_> = verbs
                .iter()
                .map(|verbs| change(&verbs.join("."), verbs, json!(1), json!(2)))
                .collect();
            let report = report_of(&changes);
            let effects = effects_of(&changes);
            decide(&GateInput {
                may_create,
                was_provisional: true,
                ..merged(&report, &effects, &[])
            })
        };
        let is_expected_hold = |decision| {
            matches!(
                decision,
                Decision::Hold(Hold {
                    is_expected: true,
                    ..
                })
            )
        };
        assert_eq!(decision(&[&["create"]], true), Decision::Apply);
        assert!(is_expected_hold(decision(&[&["create"]], false)));
        for more in [
            &["update"][..],
            &["delete"],
            &["create", "delete"],
            &["forget"],
        ] {
            assert!(
                is_expected_hold(decision(&[&["create"], more], true)),
                "{more:?}"
            );
        }
    }

    #[test]
    fn a_clean_plan_needs_no_review() {
        let report = report_of(&[]);
        let fresh = effects_of(&[]);
        let clean = GateInput {
            confirm_destroys: true,
            needs_promotion: true,
            ..merged(&report, &fresh, &[])
        };
        assert_eq!(decide(&clean), Decision::Apply);
        assert_eq!(
            decide(&GateInput {
                skips_clean: true,
                ..clean
            }),
            Decision::NothingToDo
        );
        for authority in [Authority::None, Authority::InDoubt, Authority::Look] {
            assert_eq!(
                decide(&GateInput { authority, ..clean }),
                Decision::NothingToDo
            );
        }
    }
}
