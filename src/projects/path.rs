//! Works with paths inside a repository, which are relative, are separated by `/`, and have `.` for
//! the root.

/// Joins `relative` to `dir`, and resolves `.` and `..`. Returns `None` if the path leaves the
/// repository.
pub fn join(dir: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut segments = Vec::new();
    for segment in dir.split('/').chain(relative.split('/')) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()?),
            name => segments.push(name),
        }
    }
    Some(from_names(&segments))
}

pub fn from_names(names: &[&str]) -> String {
    if names.is_empty() {
        ".".to_owned()
    } else {
        names.join("/")
    }
}

pub fn child(dir: &str, name: &str) -> String {
    if dir == "." {
        name.to_owned()
    } else {
        format!("{dir}/{name}")
    }
}

/// Returns the relative path from the directory `from` to `to`.
pub fn relative(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|path| {
        path.split('/')
            .filter(|name| *name != ".")
            .collect::<Vec<_>>()
    });
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    from_names(&[&vec![".."; from.len() - shared], &to[shared..]].concat())
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(dir, _)| dir)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Returns the directories that hold `path`, from the nearest up to the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |dir| (*dir != ".").then(|| parent(dir)))
}

/// Whether `path` is `place` itself or lies below it.
pub fn is_within(path: &str, place: &str) -> bool {
    place == "."
        || path
            .strip_prefix(place)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
