//! Represents the paths that code spells out, which may have parts that are not known.

use crate::projects::eval::{HOLE, Value};
use crate::projects::path;

/// Stands for the checkout in an absolute path.
const ROOT: &str = "/\u{1}";

/// A file or directory of the repository. If it has holes, it stands for every path that could fill
/// them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathPattern(String);

/// Returns a path of the repository as an absolute one, the way that an expression gives it.
pub fn absolute(path: &str) -> Value {
    Value::Text(if path == "." {
        ROOT.to_owned()
    } else {
        format!("{ROOT}/{path}")
    })
}

pub fn is_in_checkout(written: &str) -> bool {
    written.contains(ROOT)
}

/// Returns what `abspath` makes of a path that is written in `dir`.
pub fn made_absolute(dir: &str, written: &str) -> Value {
    match PathPattern::of(dir, written) {
        Some(place) if !place.is_anywhere() => absolute(&place.0),
        _ => written.into(),
    }
}

impl PathPattern {
    /// Resolves a path that is written in `dir`. Returns `None` if it is outside the repository.
    pub fn of(dir: &str, written: &str) -> Option<Self> {
        let (dir, written) = match written.rsplit_once(ROOT) {
            Some((_, rest)) => (".", rest.trim_start_matches('/')),
            None if written.starts_with(['/', '~']) || written.is_empty() => return None,
            None => (dir, written),
        };
        let Some((known, rest)) = written.split_once(HOLE) else {
            return path::join(dir, written).map(Self);
        };
        // An unknown start may be any path, and from an unknown depth `..` may lead anywhere.
        if known.is_empty() || rest.contains("..") {
            let end = rest
                .rsplit_once("../")
                .map_or(rest, |(_, end)| end)
                .trim_start_matches(['/', HOLE]);
            return Some(Self(format!("{HOLE}{end}")));
        }
        let (parent, start) = known.rsplit_once('/').unwrap_or((".", known));
        Some(Self(path::child(
            &path::join(dir, parent)?,
            &format!("{start}{HOLE}{}", rest.replace("//", "/")),
        )))
    }

    pub fn exactly(path: &str) -> Self {
        Self(path.to_owned())
    }

    pub fn anywhere() -> Self {
        Self(HOLE.to_string())
    }

    /// Returns the path, if it has no holes.
    pub fn exact(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|path| !path.contains(HOLE))
    }

    /// Returns the pattern as a glob, or `None` if it could be anywhere.
    pub fn as_glob(&self) -> Option<String> {
        Some(self.0.replace(HOLE, "**/*")).filter(|_| !self.is_anywhere())
    }

    /// Whether its start is unknown, so that it could be in any directory.
    pub fn is_anywhere(&self) -> bool {
        self.0.starts_with(HOLE)
    }

    /// Whether nothing at all is known of the path.
    pub fn is_blank(&self) -> bool {
        self.0.chars().all(|c| c == HOLE || c == '/')
    }

    /// Whether all that is known of where it starts is a directory above `dir`.
    pub fn is_above(&self, dir: &str) -> bool {
        let start = self
            .0
            .split_once(HOLE)
            .map_or(&self.0[..], |(known, _)| path::parent(known));
        path::is_within(dir, start)
    }

    /// Returns what follows its last hole. That is empty if it has no holes.
    pub fn ending(&self) -> &str {
        self.0.rsplit_once(HOLE).map_or("", |(_, ending)| ending)
    }

    /// Whether it may be `file`, or a directory that holds it.
    pub fn covers(&self, file: &str) -> bool {
        match self.exact() {
            Some(path) => path::is_within(file, path),
            None => self.may_be(file) || path::ancestors(file).any(|dir| self.may_be(dir)),
        }
    }

    pub fn may_be(&self, path: &str) -> bool {
        fits(&self.0, path)
    }
}

/// Whether the holes in `pattern` can be filled so as to give `text`.
pub fn fits(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split(HOLE);
    let (Some(rest), last) = (
        text.strip_prefix(pieces.next().unwrap_or_default()),
        pieces.next_back(),
    ) else {
        return false;
    };
    let Some(last) = last else {
        return rest.is_empty();
    };
    let middle = rest.strip_suffix(last);
    middle
        .and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_covers_whatever_could_fill_its_holes() {
        let table = [
            ("../policies/?.json", "policies/a/b.json", true),
            ("../policies/?.json", "policies/b.yaml", false),
            ("../policies", "policies/b.yaml", true),
            ("../policies", "policies-old/b.yaml", false),
            ("data-?", "app/data-1/rows.csv", true),
            ("?/keys/id.pub", "elsewhere/keys/id.pub", true),
            ("?/keys/id.pub", "keys/id.pub", true),
            ("a/?/../../x.txt", "x.txt", true),
            ("@/shared/?", "shared/a", true),
            ("~/.ssh/?", "app/~/.ssh/id", false),
            ("/etc/?", "etc/hosts", false),
            ("../../?", "a", false),
        ];
        for (written, file, expected) in table {
            let place = PathPattern::of("app", &written.replace('?', "\0").replace('@', ROOT));
            assert_eq!(
                place.is_some_and(|place| place.covers(file)),
                expected,
                "{written} and {file}"
            );
        }
    }
}
