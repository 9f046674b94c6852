//! The operations that Planwire runs on a project's state: an apply or a refresh.

use serde::{Deserialize, Serialize};

const REFRESH_ONLY: &str = "-refresh-only";

/// An operation of the engine. It is stored as the arguments that its plan takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub enum Operation {
    /// Makes the infrastructure match the code.
    Apply {
        /// What a person gave to `plan`, such as `-target=aws_vpc.main`.
        args: Vec<String>,
    },
    /// Makes the state match the infrastructure.
    Refresh,
}

impl Operation {
    /// An apply with no arguments, which is what a merge does.
    pub const APPLY: Self = Self::Apply { args: Vec::new() };

    /// Returns the arguments that a person gave.
    pub fn given_args(&self) -> &[String] {
        match self {
            Self::Apply { args } => args,
            Self::Refresh => &[],
        }
    }

    /// Returns the arguments for the engine's `plan`.
    pub fn plan_args(&self) -> Vec<String> {
        match self {
            Self::Apply { args } => args.clone(),
            Self::Refresh => vec![REFRESH_ONLY.to_owned()],
        }
    }

    /// Whether the infrastructure matches all of the code afterwards.
    pub fn applies_all_code(&self) -> bool {
        match self {
            Self::Apply { args } => args.iter().all(|arg| arg.starts_with("-replace=")),
            Self::Refresh => false,
        }
    }
}

impl From<Vec<String>> for Operation {
    fn from(args: Vec<String>) -> Self {
        if args.iter().any(|arg| arg == REFRESH_ONLY) {
            Self::Refresh
        } else {
            Self::Apply { args }
        }
    }
}

impl From<Operation> for Vec<String> {
    fn from(operation: Operation) -> Self {
        operation.plan_args()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_are_stored_as_the_arguments_of_their_plans() {
        let targeted = Operation::Apply {
            args: vec!["-target=a.b".to_owned()],
        };
        let cases = [
            (Operation::APPLY, "[]"),
            (targeted, r#"["-target=a.b"]"#),
            (Operation::Refresh, r#"["-refresh-only"]"#),
        ];
        for (operation, stored) in cases {
            assert_eq!(serde_json::to_string(&operation).unwrap(), stored);
            assert_eq!(
                serde_json::from_str::<Operation>(stored).unwrap(),
                operation
            );
        }
    }
}
