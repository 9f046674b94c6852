//! The paths that a project lists as `volatile`, as their values are new in every plan.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const ANY: &str = "*";
/// Attributes in which a provider repeats another, with its own defaults added.
const COPIES: [(&str, &str); 3] = [
    ("tags_all", "tags"),
    ("effective_labels", "labels"),
    ("terraform_labels", "labels"),
];

static SEGMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"^(?:\.?(?<name>[^.\[\]\s"]+)|\[(?<index>\d+|\*)\]|\[(?<key>"(?:[^"\\]|\\.)*")\])"#,
    )
    .expect("it is valid")
});

/// A path such as `tags.Commit`, `aws_lambda_function.api.description` or `output.built_at`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VolatilePath {
    written: String,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    name: String,
    /// An instance key or a place in a list, which a pattern may leave out to mean all of them.
    is_index: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not the path of an attribute; write it as in tags.Commit or aws_instance.web.tags[\"Built at\"]"
)]
pub struct NotAPath(String);

impl VolatilePath {
    /// Returns whether it means this part of the resource or output at `address`.
    pub fn matches(&self, address: &[Segment], path: &[PathStep]) -> bool {
        let is_output = address.first().is_some_and(|first| first.name == "output");
        let mut attribute: Vec<Segment> = path.iter().map(Segment::of).collect();
        let fits = |attribute: &[Segment]| {
            let with_address = fits(&self.segments, &[address, attribute].concat());
            if is_output {
                with_address
            } else {
                !path.is_empty() && (with_address || fits(&self.segments, attribute))
            }
        };
        if fits(&attribute) {
            return true;
        }
        let Some((_, original)) = COPIES
            .iter()
            .find(|(copy, _)| path.first() == Some(&PathStep::Key(copy)))
        else {
            return false;
        };
        attribute[0].name = (*original).to_owned();
        fits(&attribute)
    }
}

fn fits(pattern: &[Segment], path: &[Segment]) -> bool {
    let Some((next, rest)) = path.split_first() else {
        return pattern.is_empty();
    };
    let is_meant = |wanted: &Segment| wanted.name == next.name || wanted.name == ANY;
    let takes_next = pattern
        .split_first()
        .is_some_and(|(wanted, more)| is_meant(wanted) && fits(more, rest));
    takes_next || (next.is_index && fits(pattern, rest))
}

impl Segment {
    fn of(step: &PathStep) -> Self {
        match step {
            PathStep::Key(key) => Self {
                name: (*key).to_owned(),
                is_index: false,
            },
            PathStep::Index(at) => Self {
                name: at.to_string(),
                is_index: true,
            },
        }
    }
}

/// Splits an address or a path. `None` if it is neither.
pub fn segments(text: &str) -> Option<Vec<Segment>> {
    let mut found = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let parts = SEGMENT.captures(rest)?;
        let name = match parts.name("key") {
            Some(quoted) => serde_json::from_str(quoted.as_str()).ok()?,
            None => parts
                .name("name")
                .or(parts.name("index"))?
                .as_str()
                .to_owned(),
        };
        found.push(Segment {
            name,
            is_index: rest.starts_with('['),
        });
        rest = &rest[parts[0].len()..];
    }
    Some(found)
}

impl std::str::FromStr for VolatilePath {
    type Err = NotAPath;

    fn from_str(written: &str) -> Result<Self, NotAPath> {
        let written = written.trim().to_owned();
        // Wildcards alone would turn the comparison off, and one within a name would silently match
        // nothing.
        let is_sound = |segments: &Vec<Segment>| {
            let has_partial_wildcard = segments
                .iter()
                .any(|it| !it.is_index && it.name != ANY && it.name.contains(ANY));
            segments.iter().any(|it| it.name != ANY) && !has_partial_wildcard
        };
        match segments(&written).filter(is_sound) {
            Some(segments) => Ok(Self { written, segments }),
            None => Err(NotAPath(written)),
        }
    }
}

impl TryFrom<String> for VolatilePath {
    type Error = NotAPath;

    fn try_from(written: String) -> Result<Self, NotAPath> {
        written.parse()
    }
}

impl From<VolatilePath> for String {
    fn from(path: VolatilePath) -> Self {
        path.written
    }
}

impl fmt::Display for VolatilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathStep<'a> {
    Key(&'a str),
    Index(usize),
}

impl PathStep<'_> {
    pub fn within(self, whole: &Value) -> &Value {
        match self {
            Self::Key(name) => &whole[name],
            Self::Index(at) => &whole[at],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::PathStep::{Index, Key};
    use super::*;

    #[test]
    fn a_path_may_leave_out_the_address_and_any_index() {
        let api = r#"module.app["a.b"].aws_lambda_function.api[0]"#;
        let build = [Key("environment"), Index(0), Key("variables"), Key("BUILD")];
        let table: [(&str, &str, &[PathStep], bool); 13] = [
            ("tags.Commit", api, &[Key("tags"), Key("Commit")], true),
            ("tags.Commit", api, &[Key("tags_all"), Key("Commit")], true),
            ("tags.Commit", api, &[Key("tags"), Key("Team")], false),
            ("tags.Commit", api, &[Key("tags")], false),
            (
                r#"tags["Built at"]"#,
                api,
                &[Key("tags"), Key("Built at")],
                true,
            ),
            ("environment.variables.BUILD", api, &build, true),
            ("environment[1].variables.BUILD", api, &build, false),
            (
                "module.app.aws_lambda_function.*.environment[*].variables.BUILD",
                api,
                &build,
                true,
            ),
            (
                r#"module.app["c"].aws_lambda_function.api.environment.variables.BUILD"#,
                api,
                &build,
                false,
            ),
            ("module.app.aws_lambda_function.api", api, &[], false),
            ("output.commit", "output.commit", &[], true),
            ("commit", "output.commit", &[], false),
            ("commit", "output.build", &[Key("commit")], false),
        ];
        for (pattern, address, path, expected) in table {
            let pattern: VolatilePath = pattern.parse().unwrap();
            assert_eq!(
                pattern.matches(&segments(address).unwrap(), path),
                expected,
                "{pattern} and {path:?}"
            );
        }
    }

    #[test]
    fn what_is_no_path_is_refused() {
        for text in [
            "",
            "*",
            "*.*",
            "tags..a",
            "tags[a]",
            "tags.Built at",
            "tags.Built*",
            "tags[\"a]",
        ] {
            assert!(text.parse::<VolatilePath>().is_err(), "{text}");
        }
    }
}
