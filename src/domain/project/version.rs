//! Engines' versions, and the constraints that Terraform's language puts on them.

use std::fmt;

pub use semver::Version;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Terraform,
    #[serde(alias = "tofu")]
    Opentofu,
}

/// A version constraint, as in `>= 1.5, < 2` or `~> 1.9.0`. A version alone allows only itself.
#[derive(Clone, Debug)]
pub struct Constraint {
    written: String,
    /// Each operator with its version, and how many of that version's numbers were written.
    limits: Vec<(&'static str, Version, usize)>,
}

impl Distribution {
    pub const ALL: [Self; 2] = [Self::Opentofu, Self::Terraform];

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Opentofu => "tofu",
        }
    }

    pub fn version_file(self) -> &'static str {
        match self {
            Self::Terraform => ".terraform-version",
            Self::Opentofu => ".opentofu-version",
        }
    }
}

/// Parses a version. It may start with a `v`, and may leave out trailing zeros.
pub fn parse(text: &str) -> Option<Version> {
    counted(text).map(|(version, _)| version)
}

fn counted(text: &str) -> Option<(Version, usize)> {
    let text = text.trim();
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let count = numbers.split('.').count();
    let version = Version::parse(&format!(
        "{numbers}{}{rest}",
        ".0".repeat(3_usize.checked_sub(count)?)
    ))
    .ok()?;
    Some((
        Version {
            build: semver::BuildMetadata::EMPTY,
            ..version
        },
        count,
    ))
}

/// Reads the engine and its version from what `version` prints.
pub fn announced(output: &str) -> Option<(Distribution, Version)> {
    output.lines().find_map(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Terraform", version, ..] => Some((Distribution::Terraform, parse(version)?)),
            ["OpenTofu", version, ..] => Some((Distribution::Opentofu, parse(version)?)),
            _ => None,
        },
    )
}

impl Constraint {
    pub fn parse(written: &str) -> Option<Self> {
        let bound = |text: &str| {
            let text = text.trim();
            let operator = ["~>", ">=", "<=", "!=", ">", "<", "="]
                .into_iter()
                .find(|it| text.starts_with(it));
            let (version, count) = counted(&text[operator.map_or(0, str::len)..])?;
            Some((operator.unwrap_or("="), version, count))
        };
        Some(Self {
            limits: written.split(',').map(bound).collect::<Option<_>>()?,
            written: written.trim().to_owned(),
        })
    }

    /// Returns the one version that it can mean, if it is exact.
    pub fn pinned(&self) -> Option<&Version> {
        self.limits
            .iter()
            .find(|(operator, ..)| *operator == "=")
            .map(|(_, version, _)| version)
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.limits
            .iter()
            .all(|(operator, bound, count)| match *operator {
                "=" => version == bound,
                "!=" => version != bound,
                ">" => version > bound,
                ">=" => version >= bound,
                "<" => version < bound,
                "<=" => version <= bound,
                // Only the last number that was written may grow.
                _ => {
                    let numbers = |it: &Version| [it.major, it.minor][..count - 1].to_vec();
                    version >= bound && numbers(version) == numbers(bound)
                }
            })
    }

    /// Picks the newest version that it allows. A pre-release has to be named.
    pub fn best<T>(&self, found: Vec<(Version, T)>) -> Option<(Version, T)> {
        let fits = |(version, _): &(Version, T)| {
            self.allows(version) && (version.pre.is_empty() || self.pinned().is_some())
        };
        found
            .into_iter()
            .rev()
            .filter(fits)
            .max_by(|a, b| a.0.cmp(&b.0))
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_version_that_a_constraint_allows_is_the_best() {
        let found = ["1.5.0", "1.5.7", "1.9.8", "2.0.0", "2.1.0-rc1"]
            .map(|name| (parse(name).unwrap(), name));
        for (constraint, expected) in [
            ("v1.5", Some("1.5.0")),
            ("= 1.5.7", Some("1.5.7")),
            ("~> 1.5.0", Some("1.5.7")),
            ("~>1.5", Some("1.9.8")),
            ("~> 1", Some("2.0.0")),
            (">= 1.5, < 2, != 1.9.8", Some("1.5.7")),
            ("> 2.0.0", None),
            ("2.1.0-rc1", Some("2.1.0-rc1")),
        ] {
            let best = Constraint::parse(constraint).unwrap().best(found.to_vec());
            assert_eq!(best.map(|(_, name)| name), expected, "{constraint}");
        }
        for text in ["", "latest", "1.2.3.4", "1.2.3/../x", ">=", "1,"] {
            assert!(Constraint::parse(text).is_none(), "{text}");
        }
    }
}
