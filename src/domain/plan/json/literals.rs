//! Finds the strings in a diff that a resource's own code has in the same place.
//!
//! Reviewers can read such a string in the code, so masking it would hide nothing. It stays
//! readable even if it is a secret somewhere else, as `0.0.0.0/0` is once a parameter store has it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::PlanJson;
use super::configuration::{Sources, locate};
use crate::util::text::QUOTED;

/// Matches the start of a line of a diff. Group 1 is the indentation with the sign of the change,
/// and group 2 is the attribute's name, if the line has one.
static LINE_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^( *(?:[-+~] )?)(?:"?([^\s"]+)"? +=)?"#).expect("the pattern is valid")
});

/// The literal strings in each resource's code, by the address of the instance. Each is paired with
/// the name of the attribute or key that it is under.
#[derive(Default)]
pub struct Literals(BTreeMap<String, BTreeSet<(String, String)>>);

impl Literals {
    /// Collects the literals of each resource in the plan. Leaves out any that contains, or is part
    /// of, a value that is marked sensitive anywhere in the same resource.
    pub fn of(plan: &PlanJson, sources: &Sources) -> Self {
        let mut all = BTreeMap::new();
        for resource in &plan.resource_changes {
            let (module, name) = locate(&resource.address);
            let Some(written) = sources
                .get(&module.join("."))
                .and_then(|source| source.literals.get(&name))
            else {
                continue;
            };
            let marked = resource.change.marked();
            let is_marked = |text: &str| {
                marked
                    .iter()
                    .any(|value| value.contains(text) || text.contains(value.as_str()))
            };
            all.insert(
                resource.address.clone(),
                written
                    .iter()
                    .filter(|(_, text)| !is_marked(text))
                    .cloned()
                    .collect(),
            );
        }
        Self(all)
    }

    pub fn has(&self, address: &str, text: &str) -> bool {
        self.0
            .get(address)
            .is_some_and(|written| written.iter().any(|(_, literal)| literal == text))
    }

    /// Returns the byte ranges of the literals in `diff`, in order. Each range includes the quotes.
    pub fn find_in(&self, diff: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut offset = 0;
        let mut written = None;
        // The names of the attributes that enclose this line, each with its indentation.
        let mut around: Vec<(usize, &str)> = Vec::new();
        for line in diff.split_inclusive('\n') {
            if let Some(heading) = line
                .strip_prefix("  # ")
                .filter(|heading| !heading.starts_with('('))
            {
                written = heading
                    .match_indices(' ')
                    .find_map(|(at, _)| self.0.get(&heading[..at]));
            } else if !line.starts_with([' ', '+', '-', '\n']) {
                written = None;
            }
            if let Some((written, start)) = written.zip(LINE_START.captures(line)) {
                let indentation = start[1].len();
                around.retain(|(outer, _)| *outer < indentation);
                around.extend(start.get(2).map(|name| (indentation, name.as_str())));
                let name = around.last().map_or("", |(_, name)| name);
                let is_written = |text: String| written.contains(&(name.to_owned(), text));
                let strings = QUOTED
                    .find_iter(line)
                    .filter(|it| serde_json::from_str(it.as_str()).is_ok_and(is_written));
                found.extend(strings.map(|string| offset + string.start()..offset + string.end()));
            }
            offset += line.len();
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_counts_only_in_the_resource_and_under_the_name_that_the_code_has_it() {
        let written = [("cidrs", "open"), ("Name", "open")]
            .map(|(name, text)| (name.to_owned(), text.to_owned()));
        let literals = Literals([("a.rule[\"x y\"]".to_owned(), written.into())].into());
        let diff = r#"  # a.rule["x y"] will be updated in-place
  # (because of something)
  ~ resource "a" "rule" {
      ~ cidrs = [
          + "open",
          + "other",
        ]
      + copy  = "open"
      ~ tags  = {
          ~ "Name" = "shut" -> "open"
        }
    }

  # a.other will be created
  + resource "a" "other" {
      + cidrs = "open"
    }
"#;
        let line_of =
            |range: &Range<usize>| (diff[..range.start].lines().count(), &diff[range.clone()]);
        assert_eq!(
            Vec::from_iter(literals.find_in(diff).iter().map(line_of)),
            [(5, "\"open\""), (10, "\"open\"")]
        );
    }
}
