//! Works out which plans of a run are provisional or waiting. A later layer is planned against the
//! current states, which the applies of earlier layers may change.

use super::ProjectPlan;
use crate::domain::plan::look_ahead::LookAhead;
use crate::domain::plan::{Action, Class, Report};

const NO_OUTPUTS: &str = "but detected no outputs";
const NO_STATE: &str = "Unable to find remote state";
/// The phrases in which providers say that a look-up found nothing. The error of a look-up that is
/// not allowed, or cannot connect, has none of these.
const NOT_FOUND: [&str; 10] = [
    "not found",
    "notfound",
    "no matching",
    "no such ",
    "nosuch",
    "no result",
    "empty result",
    "not exist",
    "not find",
    "n't find",
];
const BAD_VALUE: [&str; 3] = [
    "Error in function call",
    "Invalid function argument",
    "Invalid value for",
];

/// Sets each report's `awaits` to the upstream projects that may change it. A failed plan becomes
/// `Class::Waiting` if it failed only for lack of what they are to make.
///
/// `plans` must be in the order of their layers.
pub fn mark_provisional(plans: &mut [ProjectPlan]) {
    for at in 0..plans.len() {
        let (earlier, later) = plans.split_at_mut(at);
        let ProjectPlan {
            project,
            report: Some(report),
            ..
        } = &mut later[0]
        else {
            continue;
        };
        let upstream = earlier
            .iter()
            .filter(|other| project.upstream.contains(&other.project.key));
        let look_ahead = report.look_ahead.as_ref();
        let awaited: Vec<&ProjectPlan> = match (report.class, look_ahead) {
            // It had every planned output, so the mistake is its own.
            (Class::Failed, Some(it)) if it.obstacle().is_none() => Vec::new(),
            (Class::Failed, Some(it)) if it.is_dependent => upstream
                .filter(|other| it.upstream.contains(&other.project.key))
                .collect(),
            (Class::Failed, _) => suppliers(report, &upstream.collect::<Vec<_>>()),
            _ => upstream
                .filter(|other| may_change_inputs(other, look_ahead))
                .collect(),
        };
        // Only the nearest are named, as an upstream project's own upstream adds nothing.
        let is_nearest = |plan: &&&ProjectPlan| {
            awaited
                .iter()
                .all(|other| !other.project.upstream.contains(&plan.project.key))
        };
        report.awaits = awaited
            .iter()
            .filter(is_nearest)
            .map(|plan| plan.project.name.clone())
            .collect();
        if report.class == Class::Failed && !awaited.is_empty() {
            report.class = Class::Waiting;
        }
    }
}

/// Whether the apply of `upstream` may leave outputs that a plan with this look-ahead has not had.
fn may_change_inputs(upstream: &ProjectPlan, look_ahead: Option<&LookAhead>) -> bool {
    let is_foreseen = look_ahead.is_some_and(|it| it.has_outputs_of(&upstream.project.key));
    upstream.report.as_ref().is_some_and(|report| {
        report.is_provisional() || (report.totals().output > 0 && !is_foreseen)
    })
}

/// Returns the upstream projects that are to make what a failed plan lacks. Returns none if any of
/// its errors has another cause.
fn suppliers<'a>(failed: &Report, upstream: &[&'a ProjectPlan]) -> Vec<&'a ProjectPlan> {
    let errors = errors_in(&failed.text);
    let supplies = |plan: &ProjectPlan, error: &str| may_supply(plan, error, failed.used_mocks);
    if !errors
        .iter()
        .all(|error| upstream.iter().any(|plan| supplies(plan, error)))
    {
        return Vec::new();
    }
    upstream
        .iter()
        .copied()
        .filter(|plan| errors.iter().any(|error| supplies(plan, error)))
        .collect()
}

fn errors_in(text: &str) -> Vec<&str> {
    // Terragrunt goes on to complain of each use of a dependency that it lacks.
    if text.contains(NO_OUTPUTS) {
        return text
            .lines()
            .filter(|line| line.contains(NO_OUTPUTS))
            .collect();
    }
    let errors = text
        .split("Error: ")
        .skip(1)
        .map(|error| error.split("\nWarning: ").next().unwrap_or(error));
    // OpenTofu has a line of this kind before the error that says why.
    errors
        .filter(|error| !error.trim_end().ends_with(": Unable to read remote state"))
        .collect()
}

fn may_supply(upstream: &ProjectPlan, error: &str, used_mocks: bool) -> bool {
    // An upstream project with no usable plan to go by may make anything.
    let plan = upstream
        .report
        .as_ref()
        .filter(|report| !matches!(report.class, Class::Failed | Class::Waiting));
    let does = |actions: &[Action]| {
        plan.is_none_or(|plan| plan.changes.iter().any(|it| actions.contains(&it.action)))
    };
    let subject = error
        .lines()
        .find_map(|line| line.trim_start().strip_prefix("with "));
    if error.contains(NO_OUTPUTS) {
        error.contains(&format!(
            "/{}/terragrunt.hcl is a dependency",
            upstream.project.key.dir
        )) && does(&[Action::Output])
    } else if error.contains(NO_STATE) {
        // A project that has something to change, or to destroy, has a state already.
        let is_new = plan
            .map(Report::totals)
            .is_none_or(|totals| totals.change + totals.destructive() == 0);
        is_new && does(&[Action::Output])
    } else if used_mocks
        && (subject.is_some() || BAD_VALUE.iter().any(|words| error.starts_with(words)))
    {
        does(&[Action::Output])
    } else if subject
        .is_some_and(|subject| subject.starts_with("data.") || subject.contains(".data."))
    {
        let error = error.to_lowercase().replace("no such host", "");
        NOT_FOUND.iter().any(|words| error.contains(words)) && does(&[Action::Add, Action::Replace])
    } else if let Some(plan) = plan {
        plan.changed_outputs()
            .into_iter()
            .any(|name| misses_output(error, name))
    } else {
        error.starts_with("Unsupported attribute") && error.contains("outputs")
    }
}

fn misses_output(error: &str, name: &str) -> bool {
    let by_name = [
        format!("named \"{name}\""),
        format!("no attribute \"{name}\""),
        format!("variable \"{name}\" is not set"),
    ];
    let by_path = [
        format!("outputs.{name}."),
        format!("outputs.{name}["),
        format!("outputs[\"{name}\"]"),
    ];
    let is_about_a_value = ["Unsupported attribute", "Invalid index"]
        .iter()
        .any(|title| error.starts_with(title));
    by_name
        .iter()
        .chain(by_path.iter().filter(|_| is_about_a_value))
        .any(|words| error.contains(words))
        && !error.starts_with("Unsupported argument")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, plan_of, report_of};
    use crate::domain::project::Project;
    use crate::util::redact::Secrets;

    const NO_STATE: &str = "Error: data.terraform_remote_state.net: Unable to read remote state\n\n\
        Error: Unable to find remote state\n\n  with data.terraform_remote_state.net,";
    const NO_ID: &str = "Error: Unsupported attribute\n\n  9: a = local.net.id\n\nThis object does not have an attribute named \"id\".";
    const NO_FIELD: &str = "Error: Unsupported attribute\n\n  9: a = dependency.net.outputs.id.more\n\nNo attribute named \"more\".";
    const NO_VPC: &str = "Error: no matching VPC found\n\n  with module.a.data.aws_vpc.main,";
    const TYPO: &str = "Error: Unsupported argument\n\n  on main.tf line 2";

    fn outputting(name: &str) -> Report {
        let plan = plan_of(json!({"output_changes": {name: {"actions": ["create"]}}}));
        Report::of(&plan, "", &Secrets::default().redactor())
    }

    /// Each project depends on those before it.
    fn marked(reports: Vec<Report>) -> Report {
        let names = ["net", "db", "app"];
        let plan = |(at, report)| ProjectPlan {
            is_reused: false,
            id: String::new().into(),
            project: Project::named(names[at], &names[..at]),
            report: Some(report),
        };
        let mut plans: Vec<ProjectPlan> = reports.into_iter().enumerate().map(plan).collect();
        mark_provisional(&mut plans);
        plans.pop().unwrap().report.unwrap()
    }

    #[test]
    fn a_failure_is_a_wait_only_if_an_upstream_is_to_make_all_that_is_missing() {
        let clean = report_of(&[]);
        let adds = report_of(&[change("a.x", &["create"], json!(null), json!({}))]);
        let no_outputs = |dir: &str| {
            format!("* /{dir}/terragrunt.hcl is a dependency of /db/terragrunt.hcl {NO_OUTPUTS}.\n")
        };
        let table = [
            (&outputting("id"), NO_STATE.to_owned(), Class::Waiting),
            (&adds, NO_STATE.to_owned(), Class::Failed),
            (&outputting("id"), no_outputs("net"), Class::Waiting),
            (
                &outputting("id"),
                no_outputs("net") + &no_outputs("other"),
                Class::Failed,
            ),
            (
                &outputting("id"),
                "Error: No value\n\nThe root module input variable \"id\" is not set".into(),
                Class::Waiting,
            ),
            (
                &outputting("id"),
                "Error: Unsupported argument\n\nAn argument named \"id\" is not expected".into(),
                Class::Failed,
            ),
            (
                &adds,
                NO_VPC.replace("no matching VPC found", "AccessDenied"),
                Class::Failed,
            ),
            (&clean, NO_STATE.to_owned(), Class::Failed),
            (&outputting("id"), NO_ID.to_owned(), Class::Waiting),
            (&outputting("id"), NO_FIELD.to_owned(), Class::Waiting),
            (&outputting("i"), NO_FIELD.to_owned(), Class::Failed),
            (&outputting("ids"), NO_ID.to_owned(), Class::Failed),
            (&adds, NO_ID.to_owned(), Class::Failed),
            (&adds, NO_VPC.to_owned(), Class::Waiting),
            (&outputting("id"), NO_VPC.to_owned(), Class::Failed),
            (
                &outputting("id"),
                format!("{NO_STATE}\n\n{TYPO}"),
                Class::Failed,
            ),
            (
                &adds,
                "The engine was killed by a signal".to_owned(),
                Class::Failed,
            ),
        ];
        for (upstream, errors, expected) in table {
            assert_eq!(
                marked(vec![upstream.clone(), Report::failed(errors.clone())]).class,
                expected,
                "{errors}"
            );
        }
        assert_eq!(
            marked(vec![Report::failed(NO_STATE.into())]).class,
            Class::Failed
        );

        let mocked = |errors: &str, used_mocks| {
            marked(vec![
                outputting("id"),
                Report {
                    used_mocks,
                    ..Report::failed(errors.into())
                },
            ])
            .class
        };
        let rejected = "Error: Error in function call\n\ninvalid CIDR address: mock";
        assert_eq!(
            [
                mocked(rejected, true),
                mocked(rejected, false),
                mocked(TYPO, true)
            ],
            [Class::Waiting, Class::Failed, Class::Failed]
        );
    }

    #[test]
    fn a_plan_awaits_the_nearest_upstream_whose_outputs_may_change() {
        let clean = report_of(&[]);
        let adds = report_of(&[change("a.x", &["create"], json!(null), json!({}))]);
        assert_eq!(
            marked(vec![outputting("id"), clean.clone()]).awaits,
            ["net"]
        );
        assert_eq!(
            marked(vec![
                outputting("id"),
                Report::failed(NO_ID.into()),
                adds.clone()
            ])
            .awaits,
            ["db"]
        );
        assert!(!marked(vec![adds, clean]).is_provisional());
    }
}
