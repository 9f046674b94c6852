//! Matches files against `when_modified`, which has the rules of `.dockerignore`: a pattern starts
//! at the project's directory, takes in all that is below what it matches, and is overruled by a
//! later one.

use std::sync::OnceLock;

use regex::Regex;

use crate::projects::path;

const USUAL: [&str; 5] = [
    "**/*.tf*",
    "**/*.tofu",
    "**/*.tofu.json",
    "**/terragrunt.hcl",
    "**/.terraform.lock.hcl",
];
const WILDCARDS: [char; 4] = ['*', '?', '[', '\\'];

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    all: Vec<Pattern>,
    /// Whether the patterns were written in the file. If so, only a file that matches them affects
    /// the project.
    pub are_exclusive: bool,
}

#[derive(Clone, Debug)]
struct Pattern {
    /// The literal start of the pattern, from the root of the repository up to the first wildcard.
    start: String,
    /// The rest, as a regular expression. It is compiled on first use, as thousands of patterns may
    /// never meet a file with their `start`.
    rest: String,
    compiled: OnceLock<Option<Regex>>,
    is_exception: bool,
}

impl Patterns {
    /// Returns the patterns for a project in `dir` that has no `when_modified`.
    pub fn usual(dir: &str) -> Self {
        Self {
            all: USUAL
                .iter()
                .filter_map(|it| Pattern::new(dir, it).ok()?)
                .collect(),
            are_exclusive: false,
        }
    }

    /// Reads the `when_modified` of a project in `dir`. The error is the index of a pattern that
    /// cannot be read. One that leaves the repository matches nothing.
    pub fn written<'a>(dir: &str, patterns: impl Iterator<Item = &'a str>) -> Result<Self, usize> {
        let read = patterns
            .enumerate()
            .map(|(at, written)| Pattern::new(dir, written).map_err(|()| at));
        Ok(Self {
            all: read
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>()?,
            are_exclusive: true,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn matches(&self, file: &str) -> bool {
        self.all
            .iter()
            .rfind(|pattern| pattern.matches(file))
            .is_some_and(|pattern| !pattern.is_exception)
    }

    /// Returns prefixes, one of which starts every file that the patterns match.
    pub fn starts(&self) -> impl Iterator<Item = &str> {
        self.all
            .iter()
            .filter(|pattern| !pattern.is_exception)
            .map(|pattern| pattern.start.as_str())
    }
}

impl Pattern {
    fn new(dir: &str, written: &str) -> Result<Option<Self>, ()> {
        let written = written.trim();
        let (is_exception, relative) = written
            .strip_prefix('!')
            .map_or((false, written), |rest| (true, rest));
        let escaped: String = dir
            .chars()
            .flat_map(|c| {
                WILDCARDS
                    .contains(&c)
                    .then_some('\\')
                    .into_iter()
                    .chain([c])
            })
            .collect();
        let Some(whole) = path::join(&escaped, relative.trim_start_matches('/')) else {
            return Ok(None);
        };
        let whole = if whole == "." { "**" } else { &whole };
        let (start, rest) = whole.split_at(whole.find(WILDCARDS).unwrap_or(whole.len()));
        let pattern = Self {
            start: start.to_owned(),
            rest: expression(rest).ok_or(())?,
            compiled: OnceLock::new(),
            is_exception,
        };
        if rest.contains('[') && pattern.regex().is_none() {
            Err(())
        } else {
            Ok(Some(pattern))
        }
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled
            .get_or_init(|| Regex::new(&format!("(?s)^{}(/|$)", self.rest)).ok())
            .as_ref()
    }

    fn matches(&self, file: &str) -> bool {
        file.strip_prefix(&self.start)
            .is_some_and(|rest| self.regex().is_some_and(|regex| regex.is_match(rest)))
    }
}

fn expression(pattern: &str) -> Option<String> {
    let mut expression = String::new();
    let mut characters = pattern.chars().peekable();
    let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    while let Some(c) = characters.next() {
        match c {
            '*' if characters.next_if_eq(&'*').is_none() => expression += "[^/]*",
            '*' if characters.next_if_eq(&'/').is_some() => expression += "(.*/)?",
            '*' => expression += ".*",
            '?' => expression += "[^/]",
            '\\' => expression += &literal(characters.next()?),
            '[' => {
                expression += if characters.next_if_eq(&'^').is_some() {
                    "[^"
                } else {
                    "["
                };
                loop {
                    match characters.next()? {
                        ']' => break expression.push(']'),
                        '-' => expression.push('-'),
                        '\\' => expression += &literal(characters.next()?),
                        c => expression += &literal(c),
                    }
                }
            }
            c => expression += &literal(c),
        }
    }
    Some(expression)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_follow_dockerignore_and_not_gitignore() {
        for (written, file, expected) in [
            ("*.tf", "envs/a/main.tf", true),
            ("*.tf", "envs/a/sub/main.tf", false),
            ("**/*.tf", "envs/a/main.tf", true),
            ("./**/*.tf", "envs/a/b/c/main.tf", true),
            ("../../modules", "modules/x/README.md", true),
            ("../../modules", "modules2/main.tf", false),
            ("../*/shared.tfvars", "envs/b/shared.tfvars", true),
            ("../../../**", "main.tf", false),
            ("** !docs", "envs/a/docs/x.md", false),
            ("** !docs docs/keep.md", "envs/a/docs/keep.md", true),
            ("[a-c]?.tf", "envs/a/b1.tf", true),
            ("*.{tf,hcl}", "envs/a/main.tf", false),
            (".", "envs/a/x", true),
        ] {
            let patterns = Patterns::written("envs/a", written.split(' ')).unwrap();
            assert_eq!(patterns.matches(file), expected, "{written} on {file}");
        }
        assert!(
            Patterns::usual("a[1]").matches("a[1]/x.tfvars")
                && Patterns::usual(".").matches("a/b.tf")
        );
        assert_eq!(
            Patterns::written(".", ["a", "[z-a]"].into_iter()).unwrap_err(),
            1
        );
        assert_eq!(Patterns::written(".", ["[a"].into_iter()).unwrap_err(), 0);
    }
}
