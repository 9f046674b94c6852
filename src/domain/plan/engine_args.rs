//! Handles the arguments that people give to `plan`. The value of a `-var` may be a secret, so it
//! is stored sealed (encrypted) and never shown.

use anyhow::{Context, Result};

use super::{Keys, PlanKey};
use crate::util::redact::MASK;

const VAR: &str = "-var=";
const SEALED: &str = "sealed:";

/// Returns the arguments with the value of each `-var` encrypted, so that they can be stored.
pub fn sealed(args: &[String], key: &PlanKey) -> Vec<String> {
    let seal = |arg: &String| match split(arg) {
        Some((start, value)) => format!("{start}{SEALED}{}", key.seal(value)),
        None => arg.clone(),
    };
    args.iter().map(seal).collect()
}

/// Returns stored arguments with the value of each `-var` decrypted. Fails if none of the keys
/// sealed it.
pub fn opened(args: &[String], keys: &Keys) -> Result<Vec<String>> {
    let open = |arg: &String| match split(arg)
        .and_then(|(start, value)| Some((start, value.strip_prefix(SEALED)?)))
    {
        Some((start, sealed)) => {
            let value = keys
                .open(sealed)
                .context("the plan key has changed since the `-var` was given; ask again")?;
            Ok(format!("{start}{value}"))
        }
        None => Ok(arg.clone()),
    };
    args.iter().map(open).collect()
}

/// Returns the arguments as one line to show to people, with the value of each `-var` masked.
pub fn shown<'a>(args: impl IntoIterator<Item = &'a String>) -> String {
    let show = |arg: &String| {
        split(arg).map_or_else(|| arg.clone(), |(start, _)| format!("{start}{MASK}"))
    };
    Vec::from_iter(args.into_iter().map(show)).join(" ")
}

/// Returns the value of each `-var`.
pub fn values(args: &[String]) -> impl Iterator<Item = &str> {
    args.iter().filter_map(|arg| Some(split(arg)?.1))
}

/// Whether these arguments can make a plan destroy something that the code would keep.
pub fn may_destroy(args: &[String]) -> bool {
    args.iter().any(|arg| {
        ["-destroy", "-replace=", VAR]
            .iter()
            .any(|start| arg.starts_with(start))
    })
}

/// Splits a `-var` argument into its start (`-var=name=`) and its value. If it has no name, all
/// that follows `-var=` is the value. Returns `None` for any other argument.
fn split(arg: &str) -> Option<(&str, &str)> {
    let assignment = arg.strip_prefix(VAR)?;
    Some(arg.split_at(VAR.len() + assignment.find('=').map_or(0, |at| at + 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_sealed_until_the_engine_needs_it() {
        let keys = Keys {
            current: PlanKey::new(b"key"),
            former: Vec::new(),
        };
        let args = [
            "-target=a.b",
            "-var=pw=hunter2=",
            "-var=hunter2",
            "-var=odd=sealed:00",
        ]
        .map(String::from);
        let stored = sealed(&args, &keys.current);
        assert!(!stored.concat().contains("hunter2"));
        assert_eq!(opened(&stored, &keys).unwrap(), args);
        assert_eq!(
            shown(&stored).replace(MASK, "#"),
            "-target=a.b -var=pw=# -var=# -var=odd=#"
        );
        assert!(
            opened(
                &stored,
                &Keys {
                    current: PlanKey::new(b"other"),
                    ..keys
                }
            )
            .is_err()
        );
    }
}
