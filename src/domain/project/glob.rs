//! The one kind of pattern that users write, for repositories, projects and variable names.

use std::cmp::Ordering;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use super::ProjectKey;

const MAX_LENGTH: usize = 4_000;

/// A pattern in which `*` stays within one path segment, and `**` crosses them. `a/**` also matches
/// `a` itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob {
    pattern: String,
    matcher: GlobSet,
}

impl Glob {
    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    pub fn is_literal(&self) -> bool {
        !self.pattern.contains(['*', '?', '[', '{'])
    }

    pub fn matches(&self, text: &str) -> bool {
        self.matcher.is_match(text)
    }

    /// Matches `dir` or `dir@workspace`, and never the project's name, which a pull can choose
    /// freely.
    pub fn matches_project(&self, key: &ProjectKey) -> bool {
        let workspace = key.workspace.split('/').next().unwrap_or_default();
        self.matches(&key.dir) || self.matches(&format!("{}@{workspace}", key.dir))
    }
}

/// Matches a forge's pattern, in which `*` crosses slashes. One that is not a valid glob matches
/// nothing.
pub fn matches_across_slashes(pattern: &str, text: &str) -> bool {
    let flat = |text: &str| text.replace('/', "\u{1}");
    Glob::try_from(flat(pattern)).is_ok_and(|glob| glob.matches(&flat(text)))
}

impl TryFrom<String> for Glob {
    type Error = anyhow::Error;

    fn try_from(pattern: String) -> anyhow::Result<Self> {
        anyhow::ensure!(
            pattern.len() <= MAX_LENGTH,
            "a glob can have at most {MAX_LENGTH} characters"
        );
        let tidy = pattern
            .strip_prefix("./")
            .unwrap_or(&pattern)
            .trim_end_matches('/');
        let mut set = GlobSetBuilder::new();
        for form in [Some(tidy), tidy.strip_suffix("/**")].into_iter().flatten() {
            set.add(GlobBuilder::new(form).literal_separator(true).build()?);
        }
        Ok(Self {
            matcher: set.build()?,
            pattern,
        })
    }
}

/// Shorter patterns sort first, so that in a map the more specific pattern has the last word.
impl Ord for Glob {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.pattern.len(), &self.pattern).cmp(&(other.pattern.len(), &other.pattern))
    }
}

impl PartialOrd for Glob {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern
    }
}

impl Eq for Glob {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_a_directory_or_one_workspace_of_it() {
        let matches = |pattern: &str, dir: &str, workspace: &str| {
            let key = ProjectKey {
                dir: dir.to_owned(),
                workspace: workspace.to_owned(),
            };
            Glob::try_from(pattern.to_owned())
                .unwrap()
                .matches_project(&key)
        };
        assert!(
            matches("prod/**", "prod", "default") && matches("prod/**", "prod/eu/db", "default")
        );
        assert!(matches("./prod/", "prod", "blue") && matches("**", ".", "default"));
        assert!(
            matches("**/*@live", "apps/web", "live") && !matches("**/*@live", "apps/web", "test")
        );
        assert!(
            !matches("prod/*", "prod/eu/db", "default")
                && !matches("prod/**", "production", "default")
        );
    }
}
