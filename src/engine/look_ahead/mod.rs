//! Gives a project the planned outputs of its upstream, by rewriting a checkout that nothing else
//! uses.
//!
//! References to a remote state, or to a variable with an unknown in it, are pointed at a local
//! that has the planned values. All that is read from the plan afterwards has those references
//! turned back, so that it can be compared with a plan of the real code.

pub mod dependency;
mod expression;
pub mod remote_state;
pub mod variables;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use super::files;
use crate::projects::is_configuration;

/// The file with the locals, in each module that is rewritten.
const LOCALS_FILE: &str = "planwire_look_ahead.tf";

/// A kind of reference that can be pointed at a local.
#[derive(Clone, Copy)]
struct Redirect {
    /// What such a reference starts with.
    original: &'static str,
    /// What the local's name starts with.
    local: &'static str,
}

const STATES: Redirect = Redirect {
    original: "data.terraform_remote_state.",
    local: "planwire_look_ahead_state_",
};
const VARIABLES: Redirect = Redirect {
    original: "var.",
    local: "planwire_look_ahead_var_",
};

impl Redirect {
    /// Points the references to each of `names` in a module's code at its local.
    fn rewrite(self, dir: &Path, names: &[&str]) -> Result<()> {
        let pattern = Regex::new(&format!(
            r"(^|[^\w.]){}([\w-]+)",
            regex::escape(self.original)
        ))?;
        let redirected = |found: &Captures| match names.contains(&&found[2]) {
            true => format!("{}local.{}{}", &found[1], self.local, &found[2]),
            false => found[0].to_owned(),
        };
        edit_code(dir, |code| pattern.replace_all(code, redirected).into())
    }

    /// Returns the code of the local that references to `name` are pointed at.
    fn define(self, name: &str, expression: &str) -> String {
        format!("locals {{\n  {}{name} = {expression}\n}}\n", self.local)
    }
}

/// Returns code, or what an engine says of it, with the references as they were written.
pub fn with_original_references(text: &str) -> String {
    [STATES, VARIABLES]
        .iter()
        .fold(text.to_owned(), |text, it| {
            text.replace(&format!("local.{}", it.local), it.original)
        })
}

/// Turns the references in a module's code back, once it has been planned.
pub fn restore_references(dir: &Path) -> Result<()> {
    edit_code(dir, with_original_references)
}

fn add_locals(dir: &Path, code: &str) -> Result<()> {
    let file = dir.join(LOCALS_FILE);
    let earlier = files::read_text(&file).unwrap_or_default();
    replace_file(&file, &(earlier + code))
}

/// Passes each of the module's own configuration files through `edit`.
fn edit_code(dir: &Path, mut edit: impl FnMut(&str) -> String) -> Result<()> {
    for file in code_files(dir)? {
        // One that cannot be read is left to the engine to report.
        let code = files::read_text(&file).unwrap_or_default();
        let edited = edit(&code);
        if edited != code {
            replace_file(&file, &edited)?;
        }
    }
    Ok(())
}

fn code_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if is_configuration(&name) && name != LOCALS_FILE {
            found.push(dir.join(name));
        }
    }
    Ok(found)
}

/// Writes a new file in the place of `file`, which may be a link to one that other modules share.
fn replace_file(file: &Path, code: &str) -> Result<()> {
    // If it is still there, the write fails too.
    let _ = std::fs::remove_file(file);
    let mut new = std::fs::File::create_new(file)
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(std::io::Write::write_all(&mut new, code.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_references_are_redirected_and_a_shared_file_is_left_alone() {
        let code = "a = \"${var.id}\"\r\nb = [var.ids, var.id.x, local.var.id, myvar.id]";
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("app");
        std::fs::create_dir(&dir).unwrap();
        std::fs::write(root.path().join("shared.tf"), code).unwrap();
        std::os::unix::fs::symlink("../shared.tf", dir.join("main.tf")).unwrap();
        let read = |file: &str| std::fs::read_to_string(root.path().join(file)).unwrap();

        VARIABLES.rewrite(&dir, &["id"]).unwrap();
        assert_eq!(
            read("app/main.tf").replace("local.planwire_look_ahead_var_id", "#"),
            "a = \"${#}\"\r\nb = [var.ids, #.x, local.var.id, myvar.id]"
        );
        assert_eq!(read("shared.tf"), code);
        restore_references(&dir).unwrap();
        assert_eq!(read("app/main.tf"), code);
    }
}
