//! What the plans of one run mean for those of later layers, which were made against the states as they are now.

use super::plan::{Action, Class, Report};
use super::run::ProjectPlan;

/// How Terragrunt and the engines say that a whole state is missing.
const NO_STATE: [&str; 2] = ["but detected no outputs", "Unable to find remote state"];
const NO_VALUE: [&str; 3] = ["Unsupported attribute", "Invalid index", "Attempt to get attribute from null value"];

/// Marks each plan with the upstream that may change it, and as waiting if that is the only reason why it failed.
///
/// `plans` are in order.
pub fn mark_provisional(plans: &mut [ProjectPlan]) {
    for at in 0..plans.len() {
        let (earlier, later) = plans.split_at_mut(at);
        let ProjectPlan { project, report: Some(report), .. } = &mut later[0] else { continue };
        let upstream = earlier.iter().filter(|other| project.upstream.contains(&other.project.key));
        let awaited: Vec<&ProjectPlan> = match report.class {
            Class::Failed => suppliers(&report.text, &upstream.collect::<Vec<_>>()),
            _ => upstream.filter(|other| other.report.as_ref().is_some_and(may_change_outputs)).collect(),
        };
        // An upstream's own upstream is no news.
        let is_nearest =
            |plan: &&&ProjectPlan| awaited.iter().all(|other| !other.project.upstream.contains(&plan.project.key));
        report.awaits = awaited.iter().filter(is_nearest).map(|plan| plan.project.name.clone()).collect();
        if report.class == Class::Failed && !awaited.is_empty() {
            report.class = Class::Waiting;
        }
    }
}

fn may_change_outputs(report: &Report) -> bool {
    report.is_provisional() || report.totals().output > 0
}

/// The projects that are to make what the errors miss. Empty if any error has another cause.
fn suppliers<'a>(errors: &str, upstream: &[&'a ProjectPlan]) -> Vec<&'a ProjectPlan> {
    // Terragrunt goes on to complain of each use of the dependency that it lacks.
    let mut errors: Vec<&str> = match errors.contains(NO_STATE[0]) {
        true => vec![errors],
        false => {
            errors.split("Error: ").skip(1).map(|error| error.split("\nWarning: ").next().unwrap_or(error)).collect()
        }
    };
    // OpenTofu has a line of this kind before the error that says why.
    errors.retain(|error| !error.trim_end().ends_with(": Unable to read remote state"));
    let supplies = |plan: &ProjectPlan, error: &str| may_supply(plan.report.as_ref(), error);
    if !errors.iter().all(|error| upstream.iter().any(|plan| supplies(plan, error))) {
        return Vec::new();
    }
    upstream.iter().copied().filter(|plan| errors.iter().any(|error| supplies(plan, error))).collect()
}

fn may_supply(upstream: Option<&Report>, error: &str) -> bool {
    // With no plan of its own to go by, it may make anything.
    let plan = upstream.filter(|report| !matches!(report.class, Class::Failed | Class::Waiting));
    let outputs = plan.iter().flat_map(|plan| &plan.changes).filter(|change| change.action == Action::Output);
    let mut outputs = outputs.map(|change| change.address.trim_start_matches("output."));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.contains(phrase));
    if says(&NO_STATE) {
        plan.is_none_or(|plan| plan.class != Class::Clean)
    } else if says(&NO_VALUE) {
        let names = |output: &str| {
            says(&[
                &format!("named \"{output}\""),
                &format!("outputs.{output}."),
                &format!("outputs.{output}["),
                &format!("outputs[\"{output}\"]"),
            ])
        };
        if plan.is_some() { outputs.any(names) } else { error.contains("outputs") }
    } else {
        let subject = error.lines().find_map(|line| line.trim_start().strip_prefix("with ")).unwrap_or_default();
        let is_look_up = subject.starts_with("data.") || subject.contains(".data.");
        is_look_up
            && plan.is_none_or(|plan| {
                plan.changes.iter().any(|change| matches!(change.action, Action::Add | Action::Replace))
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::plan::testing::{change, plan_of, report_of};
    use crate::domain::project::Project;
    use crate::domain::redact::Secrets;

    const NO_STATE: &str = "Error: data.terraform_remote_state.net: Unable to read remote state\n\n\
        Error: Unable to find remote state\n\n  with data.terraform_remote_state.net,";
    const NO_ID: &str =
        "Error: Unsupported attribute\n\n  9: a = local.net.id\n\nThis object does not have an attribute named \"id\".";
    const NO_FIELD: &str =
        "Error: Unsupported attribute\n\n  9: a = dependency.net.outputs.id.more\n\nNo attribute named \"more\".";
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
        let (clean, adds) = (report_of(&[]), report_of(&[change("a.x", &["create"], json!(null), json!({}))]));
        let table = [
            (&adds, NO_STATE.to_owned(), Class::Waiting),
            (&clean, NO_STATE.to_owned(), Class::Failed),
            (&outputting("id"), NO_ID.to_owned(), Class::Waiting),
            (&outputting("id"), NO_FIELD.to_owned(), Class::Waiting),
            (&outputting("i"), NO_FIELD.to_owned(), Class::Failed),
            (&outputting("ids"), NO_ID.to_owned(), Class::Failed),
            (&adds, NO_ID.to_owned(), Class::Failed),
            (&adds, NO_VPC.to_owned(), Class::Waiting),
            (&outputting("id"), NO_VPC.to_owned(), Class::Failed),
            (&adds, format!("{NO_STATE}\n\n{TYPO}"), Class::Failed),
            (&adds, "The engine was killed by a signal".to_owned(), Class::Failed),
        ];
        for (upstream, errors, expected) in table {
            assert_eq!(marked(vec![upstream.clone(), Report::failed(errors.clone())]).class, expected, "{errors}");
        }
        assert_eq!(marked(vec![Report::failed(NO_STATE.into())]).class, Class::Failed);
    }

    #[test]
    fn a_plan_awaits_the_nearest_upstream_whose_outputs_may_change() {
        let (clean, adds) = (report_of(&[]), report_of(&[change("a.x", &["create"], json!(null), json!({}))]));
        assert_eq!(marked(vec![outputting("id"), clean.clone()]).awaits, ["net"]);
        assert_eq!(marked(vec![outputting("id"), Report::failed(NO_ID.into()), adds.clone()]).awaits, ["db"]);
        assert!(!marked(vec![adds, clean]).is_provisional());
    }
}
