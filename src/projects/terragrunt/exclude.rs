//! Decides whether a unit is left out, in the way that `terragrunt run --all` and
//! terragrunt-atlantis-config do.

use crate::projects::eval::Value;

/// The `actions` of an `exclude` block that leave a unit out. A unit that is kept from either
/// `plan` or `apply` cannot go through a pull.
const EXCLUDED_ACTIONS: [&str; 4] = ["all", "all_except_output", "apply", "plan"];

/// Whether a unit is left out. `by` names the setting that leaves it out, or that cannot be worked
/// out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    Included,
    Excluded {
        by: &'static str,
        with_dependencies: bool,
    },
    Unknown {
        by: &'static str,
    },
}

impl Exclusion {
    pub fn of(settings: &Value, atlantis_skip: &Value) -> Self {
        // An included file that cannot be found makes everything unknown, and Terragrunt reports
        // that itself.
        let setting = |name| Some(settings.get(name)).filter(|value| *value != Value::Unknown);
        let exclude = setting("exclude").unwrap_or(Value::Absent);
        let with_dependencies = flag(&exclude.get("exclude_dependencies")) == Some(true);
        let causes = [
            ("exclude", excludes(&exclude), with_dependencies),
            (
                "skip",
                flag(&setting("skip").unwrap_or(Value::Absent)),
                false,
            ),
            ("atlantis_skip", flag(atlantis_skip), false),
        ];
        let with = |wanted| causes.into_iter().find(|(_, holds, _)| *holds == wanted);
        match (with(Some(true)), with(None)) {
            (Some((by, _, with_dependencies)), _) => Self::Excluded {
                by,
                with_dependencies,
            },
            (None, Some((by, ..))) => Self::Unknown { by },
            (None, None) => Self::Included,
        }
    }
}

/// Reads a value as a boolean, and returns `None` if it is not known. An unset value is false.
/// Terragrunt takes the strings `"true"` and `"false"` too.
pub fn flag(value: &Value) -> Option<bool> {
    let of_case = |case: &Value| match case {
        Value::Bool(flag) => Some(*flag),
        Value::Absent | Value::Null => Some(false),
        other => other.text().map(|text| text == "true"),
    };
    let first = of_case(value.cases().first()?)?;
    value
        .cases()
        .iter()
        .all(|case| of_case(case) == Some(first))
        .then_some(first)
}

fn excludes(block: &Value) -> Option<bool> {
    match (flag(&block.get("if")), stops_pulls(&block.get("actions"))) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        (Some(true), Some(true)) => Some(true),
        _ => None,
    }
}

fn stops_pulls(actions: &Value) -> Option<bool> {
    let of_case = |case: &Value| {
        if case
            .texts()
            .iter()
            .any(|action| EXCLUDED_ACTIONS.contains(action))
        {
            return Value::Bool(true);
        }
        if case.entries().iter().all(|(_, action)| action.is_known()) {
            Value::Bool(false)
        } else {
            Value::Unknown
        }
    };
    flag(&Value::either(actions.cases().iter().map(of_case)))
}
