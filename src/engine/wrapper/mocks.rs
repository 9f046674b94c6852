//! Keeps Terragrunt from merging mocks into a dependency's outputs unless Planwire asks for that.
//!
//! Terragrunt can fill the gaps in a dependency's outputs with mocks, and nothing that it prints or
//! runs shows that it has. So the throwaway checkout is rewritten to make those settings depend on
//! the variable `SWITCH`, which no apply is given.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use regex::bytes::Regex;

pub const SWITCH: &str = "PLANWIRE_MERGE_MOCKS";
const MAX_FILE_SIZE: u64 = 1 << 20;
/// The settings that merge mocks, each with the value that turns it off.
const SETTINGS: [(&str, &str); 2] = [
    ("mock_outputs_merge_strategy_with_state", "\"no_merge\""),
    ("mock_outputs_merge_with_state", "false"),
];

/// Rewrites the checkout so that mocks are merged only while `SWITCH` is set. Returns whether any
/// file has such a setting. A checkout is rewritten once, however many units ask.
pub fn put_behind_switch(checkout: &Path, scratch: &Path) -> Result<bool> {
    let mut record = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(scratch.join("mocks"))?;
    record.lock()?;
    let mut answer = String::new();
    if record.read_to_string(&mut answer)? == 0 {
        answer = rewrite_all(checkout)?.to_string();
        record.write_all(answer.as_bytes())?;
    }
    Ok(answer.parse()?)
}

/// Rewrites each file that has one of `SETTINGS`, and returns whether there was any. An included
/// file can have any name, so all are looked into, except Markdown and files over `MAX_FILE_SIZE`.
fn rewrite_all(checkout: &Path) -> Result<bool> {
    let is_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !entry.file_type().is_dir()
            || !(name == ".git" || name == ".terraform" || name.starts_with(".terragrunt-cache"))
    };
    let is_code = |entry: &walkdir::DirEntry| {
        entry
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_SIZE)
    };
    let mut has_any = false;
    // Engines at work on other projects make and remove files meanwhile.
    for entry in walkdir::WalkDir::new(checkout)
        .into_iter()
        .filter_entry(is_own)
        .flatten()
        .filter(is_code)
    {
        let file = entry.path();
        let code = std::fs::read(entry.path()).unwrap_or_default();
        let ending = file.extension().and_then(|ending| ending.to_str());
        if let Cow::Owned(switched) = rewrite(&code, ending == Some("json"))?
            && ending != Some("md")
        {
            std::fs::write(file, switched)
                .with_context(|| format!("cannot write {}", file.display()))?;
            has_any = true;
        }
    }
    Ok(has_any)
}

/// Returns one file's code with each of `SETTINGS` made to depend on `SWITCH`. In JSON the setting
/// is simply turned off. No line moves, so errors still point to the right lines.
fn rewrite(code: &[u8], is_json: bool) -> Result<Cow<'_, [u8]>> {
    let mut code = Cow::Borrowed(code);
    for (setting, off) in SETTINGS {
        if !String::from_utf8_lossy(&code).contains(setting) {
            continue;
        }
        let (pattern, replacement) = match is_json {
            true => (
                format!(r#"("{setting}"\s*:\s*)(true|"(\\.|[^"\\])*")"#),
                format!("${{1}}{off}"),
            ),
            false => (
                format!(r"(?s)({setting}(?:\s|/\*.*?\*/)*=)([^=])"),
                format!(r#"${{1}} get_env("{SWITCH}", "") == "" ? {off} :${{2}}"#),
            ),
        };
        code = Cow::Owned(
            Regex::new(&pattern)?
                .replace_all(&code, replacement.as_bytes())
                .into_owned(),
        );
    }
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_merge_mocks_is_put_behind_the_switch() {
        let switch = r#"get_env("PLANWIRE_MERGE_MOCKS", "") == """#;
        let table = [
            (
                "\tmock_outputs_merge_with_state=true",
                format!("\tmock_outputs_merge_with_state= {switch} ? false :true"),
            ),
            (
                "a\r\n  mock_outputs_merge_strategy_with_state  = local.how",
                format!(
                    "a\r\n  mock_outputs_merge_strategy_with_state  = {switch} ? \"no_merge\" : local.how"
                ),
            ),
            (
                "d { mock_outputs_merge_with_state /* why */ = true }",
                format!(
                    "d {{ mock_outputs_merge_with_state /* why */ = {switch} ? false : true }}"
                ),
            ),
            (
                "local.mock_outputs_merge_with_state == true",
                "local.mock_outputs_merge_with_state == true".into(),
            ),
            (
                r#"{"mock_outputs_merge_strategy_with_state": "shallow", "a": "b"}"#,
                r#"{"mock_outputs_merge_strategy_with_state": "no_merge", "a": "b"}"#.into(),
            ),
        ];
        for (code, expected) in table {
            assert_eq!(
                str::from_utf8(&rewrite(code.as_bytes(), code.starts_with('{')).unwrap()).unwrap(),
                expected
            );
        }
    }
}
