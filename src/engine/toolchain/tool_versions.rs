//! The versions that a repository pins for asdf and mise.

use std::path::Path;

use crate::domain::project::version::{Constraint, Distribution};
use crate::engine::files;

const MISE_FILES: [&str; 4] = [
    "mise.toml",
    ".mise.toml",
    ".config/mise.toml",
    ".mise/config.toml",
];
const ASDF_FILE: &str = ".tool-versions";

/// Returns the version that is pinned for `dir`, from the nearest file that names the engine. `1.9`
/// means the newest 1.9, and a word such as `latest` pins nothing.
pub fn pinned(engine: Distribution, checkout: &Path, dir: &Path) -> Option<Constraint> {
    let written =
        files::folders_up_to(checkout, dir).find_map(|folder| written_in(folder, engine))?;
    Constraint::parse(&if written.split('.').count() < 3 {
        format!("~> {written}.0")
    } else {
        written
    })
}

fn written_in(folder: &Path, engine: Distribution) -> Option<String> {
    let tool = match engine {
        Distribution::Terraform => "terraform",
        Distribution::Opentofu => "opentofu",
    };
    let read = |name: &str| files::read_decoded(&folder.join(name));
    MISE_FILES
        .into_iter()
        .find_map(|name| for_mise(&read(name)?, tool))
        .or_else(|| for_asdf(&read(ASDF_FILE)?, tool))
}

fn for_mise(text: &str, tool: &str) -> Option<String> {
    let settings: toml::Table = text.parse().ok()?;
    let entry = settings.get("tools")?.get(tool)?;
    let first = entry.get(0).unwrap_or(entry);
    first
        .get("version")
        .unwrap_or(first)
        .as_str()
        .map(str::to_owned)
}

fn for_asdf(text: &str, tool: &str) -> Option<String> {
    text.lines().find_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        (words.next()? == tool).then(|| words.next().map(str::to_owned))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_file_that_names_the_engine_pins_it() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            (
                ".tool-versions",
                "\u{feff}terraform-docs 0.1.0\r\nterraform 1.5.7 1.4.0 # why\r\nopentofu latest\r\n",
            ),
            ("a/.tool-versions", "nodejs 22.0.0\n"),
            (
                "b/mise.toml",
                "[tools]\nterraform = '1.9'\nopentofu = [{ version = '1.8.2' }]\n",
            ),
        ];
        testkit::git::write_files(root.path(), &files);
        let pins = |dir| {
            Distribution::ALL
                .map(|it| pinned(it, root.path(), &root.path().join(dir)).map(|it| it.to_string()))
        };
        assert_eq!(pins("a"), [None, Some("1.5.7".into())]);
        assert_eq!(pins("b"), [Some("1.8.2".into()), Some("~> 1.9.0".into())]);
    }
}
