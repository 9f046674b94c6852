//! Works out which repositories an entry of `repos.yaml` is for.
//!
//! Atlantis merges all the entries that match a repository, whereas Planwire takes the first
//! `[[repo]]`. So each set of repositories gets a table of its own, the narrowest first.

use regex::Regex;

use crate::domain::rights::is_login;

/// Takes the place of a wildcard in a sample name, where only another wildcard can match it.
const ANY: &str = "\u{1}";

/// A repository, or a glob of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repos {
    /// The forge's host, or `None` for any.
    pub host: Option<String>,
    /// The path on that host, in which `*` matches anything, slashes included.
    path: String,
}

impl Repos {
    /// Reads the `id` of an entry. Returns `None` if it cannot be written as a glob, as with most
    /// regular expressions.
    pub fn of_id(id: &str) -> Option<Self> {
        let Some(pattern) = expression(id) else {
            return Self::of_glob(id);
        };
        let (start, pattern) = pattern
            .strip_prefix('^')
            .map_or(("*", pattern), |rest| ("", rest));
        let (pattern, end) = pattern
            .strip_suffix('$')
            .map_or((pattern, "*"), |rest| (rest, ""));
        let glob = pattern
            .replace(".*", "*")
            .replace(".+", "*")
            .replace("\\.", ".")
            .replace("\\/", "/")
            .replace("\\-", "-");
        let has_host = glob
            .split('/')
            .next()
            .is_some_and(|first| first.contains('.'));
        Self::of_glob(&[if has_host { "" } else { start }, &glob, end].concat())
    }

    /// Reads a glob in the form of an entry of `--repo-allowlist`.
    pub fn of_glob(glob: &str) -> Option<Self> {
        let glob = Regex::new(r"\*+")
            .ok()?
            .replace_all(glob.trim(), "*")
            .to_lowercase();
        let (host, path) = match glob.split_once('/') {
            None if glob == "*" => (None, "*"),
            Some(("*", path)) => (None, path),
            Some((host, path)) if !host.contains('*') => (Some(host.to_owned()), path),
            _ => return None,
        };
        let is_path = path
            .split('/')
            .all(|name| is_login(&name.replace('*', "x")))
            && (path == "*" || path.contains('/'));
        is_path.then(|| Self {
            host,
            path: path.to_owned(),
        })
    }

    /// Returns the same repositories on `host`, or `None` if they are on another host.
    pub fn on(&self, host: &str) -> Option<Self> {
        self.host
            .as_ref()
            .is_none_or(|own| own == host)
            .then(|| Self {
                host: Some(host.to_owned()),
                ..self.clone()
            })
    }

    pub fn glob(&self) -> String {
        let names = self
            .path
            .split('/')
            .map(|name| if name == "*" { "**" } else { name });
        names.collect::<Vec<_>>().join("/")
    }

    pub fn owner(&self) -> Option<&str> {
        self.path
            .split('/')
            .next()
            .filter(|owner| !owner.contains('*'))
    }

    /// Returns a sort key, which is higher for the set whose `[[repo]]` has to come first.
    pub fn narrowness(&self) -> (bool, usize) {
        (!self.path.contains('*'), self.path.len())
    }

    pub fn are_all_matched_by(&self, id: &str) -> bool {
        match expression(id) {
            Some(pattern) => Regex::new(&format!("(?i){pattern}"))
                .is_ok_and(|pattern| pattern.is_match(&self.sample())),
            None => id.eq_ignore_ascii_case(&self.sample()),
        }
    }

    pub fn are_within(&self, other: &Self) -> bool {
        let pattern = format!(
            "^{}/{}$",
            other.host.as_deref().map_or(".*".to_owned(), regex::escape),
            regex::escape(&other.path)
        );
        Regex::new(&pattern.replace("\\*", ".*"))
            .is_ok_and(|pattern| pattern.is_match(&self.sample()))
    }

    fn sample(&self) -> String {
        let path = if self.path == "*" { "*/*" } else { &self.path };
        format!(
            "{}/{}",
            self.host.as_deref().unwrap_or(ANY),
            path.replace('*', ANY)
        )
    }
}

fn expression(id: &str) -> Option<&str> {
    id.strip_prefix('/')?.strip_suffix('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_simple_regular_expression_becomes_a_glob() {
        for (id, expected) in [
            ("/.*/", Some("**")),
            ("github.com/Acme/Infra", Some("acme/infra")),
            (r"/^github\.com\/acme\/.*$/", Some("acme/**")),
            ("/github.com/acme/infra-.*/", Some("acme/infra-*")),
            ("/.*/acme/prod$/", Some("acme/prod")),
            ("/github.com/acme/(a|b)/", None),
            ("/.*prod.*/", None),
        ] {
            assert_eq!(
                Repos::of_id(id).map(|repos| repos.glob()).as_deref(),
                expected,
                "{id}"
            );
        }
    }
}
