//! Names a project in a token's subject.
//!
//! Clouds match subjects with globs, and a pull chooses the names of directories, workspaces and
//! files. So those are percent-encoded, and can never hold one of the separators.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::domain::project::{DEFAULT_WORKSPACE, Project};

const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');
const IN_PATH: &AsciiSet = &IN_NAME.remove(b'/');

/// Returns `HOST/REPO`, given the forge's URL.
pub fn repo(forge_url: &str, path: &str) -> String {
    let host = forge_url.split_once("://").map_or(forge_url, |(_, it)| it);
    format!("{host}/{}", utf8_percent_encode(path, IN_PATH))
}

/// Returns the project's directory, with `@WORKSPACE` unless that is the default one, and `+FILE`
/// for each backend file. Only the directory can have a slash.
pub fn project(project: &Project) -> String {
    let mut key = utf8_percent_encode(&project.key.dir, IN_PATH).to_string();
    if project.workspace() != DEFAULT_WORKSPACE {
        key += &format!("@{}", utf8_percent_encode(project.workspace(), IN_NAME));
    }
    for file in &project.backend_files {
        key += &format!("+{}", utf8_percent_encode(file, IN_NAME));
    }
    key
}

/// Returns 32 hexadecimal digits that stand for `text`.
pub fn shortened(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::project::ProjectKey;

    fn key(dir: &str, workspace: &str, backend_files: &[&str]) -> String {
        let key = ProjectKey {
            dir: dir.into(),
            workspace: workspace.into(),
        };
        project(&Project {
            backend_files: backend_files.iter().map(ToString::to_string).collect(),
            ..Project::new("any name".into(), key, Vec::new())
        })
    }

    #[test]
    fn no_name_can_imitate_another_kind_of_name() {
        let cases = [
            (key("prod/app", "default", &[]), "prod/app"),
            (key("app", "prod", &[]), "app@prod"),
            (key("app@prod", "default", &[]), "app%40prod"),
            (key("app", "default", &["prod"]), "app+prod"),
            (key("app+prod", "default", &[]), "app%2Bprod"),
            (key("app", "x", &["../prod/a"]), "app@x+..%2Fprod%2Fa"),
            (key("a:phase:apply", "default", &[]), "a%3Aphase%3Aapply"),
            (key("app%40prod", "default", &[]), "app%2540prod"),
            (key("*", "default", &[]), "%2A"),
        ];
        for (found, expected) in cases {
            assert_eq!(found, expected);
        }
    }
}
