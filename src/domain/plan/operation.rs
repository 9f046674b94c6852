//! The operations that Planwire runs on a project's state.

use serde::{Deserialize, Serialize};

use super::repair::Repair;

const REFRESH_ONLY: &str = "-refresh-only";

/// An operation of the engine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub enum Operation {
    /// Makes the infrastructure match the code.
    Apply {
        /// What a person gave to `plan`, such as `-target=aws_vpc.main`.
        args: Vec<String>,
    },
    /// Makes the state match the infrastructure.
    Refresh,
    /// Destroys what a deleted project has left.
    Destroy,
    Repair(Repair),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stored {
    Destroy,
    Repair(Repair),
    /// An apply or a refresh, as the arguments that its plan takes.
    #[serde(untagged)]
    Args(Vec<String>),
}

impl Operation {
    /// An apply with no arguments, which is what a merge does.
    pub const APPLY: Self = Self::Apply { args: Vec::new() };

    /// Returns the arguments that a person gave.
    pub fn given_args(&self) -> &[String] {
        match self {
            Self::Apply { args } => args,
            Self::Refresh | Self::Destroy | Self::Repair(_) => &[],
        }
    }

    /// Returns the arguments for the engine's `plan`.
    pub fn plan_args(&self) -> Vec<String> {
        match self {
            Self::Apply { args } => args.clone(),
            Self::Refresh => vec![REFRESH_ONLY.to_owned()],
            Self::Destroy => vec!["-destroy".to_owned()],
            Self::Repair(_) => Vec::new(),
        }
    }

    /// Whether the infrastructure matches all of the code afterwards.
    pub fn applies_all_code(&self) -> bool {
        match self {
            Self::Apply { args } => args.iter().all(|arg| arg.starts_with("-replace=")),
            Self::Refresh | Self::Destroy | Self::Repair(_) => false,
        }
    }

    /// Returns the words that its command starts with.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Apply { .. } => "apply",
            Self::Refresh => "refresh",
            Self::Destroy => "destroy",
            Self::Repair(repair) => repair.verb(),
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

impl From<Stored> for Operation {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Destroy => Self::Destroy,
            Stored::Repair(repair) => Self::Repair(repair),
            Stored::Args(args) => args.into(),
        }
    }
}

impl From<Operation> for Stored {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Destroy => Self::Destroy,
            Operation::Repair(repair) => Self::Repair(repair),
            Operation::Apply { .. } | Operation::Refresh => Self::Args(operation.plan_args()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_keep_their_stored_forms() {
        let targeted = Operation::Apply {
            args: vec!["-target=a.b".to_owned()],
        };
        let cases = [
            (Operation::APPLY, "[]"),
            (targeted, r#"["-target=a.b"]"#),
            (Operation::Refresh, r#"["-refresh-only"]"#),
            (Operation::Destroy, r#""destroy""#),
            (
                Operation::Repair(Repair::Unlock { id: None }),
                r#"{"repair":{"kind":"unlock","id":null}}"#,
            ),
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
