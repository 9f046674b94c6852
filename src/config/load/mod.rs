//! Reads settings, and words each mistake with its file, line, key and likely fix.

pub mod database;
pub mod environment;
pub mod expand;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::Spanned;
use toml::de::{DeTable, Deserializer};

use self::expand::{Expansion, Variables};
use super::Settings;
use super::check::{ConfigError, check};
use crate::util::text;

pub const DEFAULT_FILE: &str = "planwire.toml";
const MAX_FILE_SIZE: u64 = 4 << 20;
/// The keys that belong at the top of the file. They get their own advice, because in TOML one that
/// is added at the end of the file lands in the last table.
const SERVER_KEYS: &[&str] = &[
    "listen",
    "data_dir",
    "database_url",
    "plan_key",
    "templates_dir",
    "poll_interval",
    "direct_push_grace",
    "replan_delay",
    "remind_after",
    "overdue_after",
    "lease_time",
    "command_name",
    "public_url",
    "runner_url",
    "link_lifetime",
];

/// A mistake at a line of the text.
#[derive(Debug)]
pub struct Located {
    pub line: usize,
    pub key: String,
    pub message: String,
}

impl Located {
    fn in_file(self, file: &Path) -> anyhow::Error {
        let key = if self.key.is_empty() {
            self.key
        } else {
            format!(" {}:", self.key)
        };
        anyhow!("{}:{}:{key} {}", file.display(), self.line, self.message)
    }
}

/// Reads `file`, or `planwire.toml` if there is one, or else the environment alone.
pub fn load(file: Option<&Path>, variables: &Variables) -> Result<Settings> {
    let Some(file) = chosen(file) else {
        return environment::load(variables);
    };
    let settings = parse(&read(file)?, variables).map_err(|mistake| mistake.in_file(file))?;
    Ok(Settings {
        files: [settings.files, vec![file.to_owned()]].concat(),
        ..settings
    })
}

/// Reads only the keys that `T` has, as they are written: nothing is expanded or checked.
pub(super) fn outline<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let text = read(file)?;
    table(&text)
        .and_then(|written| typed(&text, written))
        .map_err(|mistake| mistake.in_file(file))
}

/// Returns `file`, or else `planwire.toml` if that exists.
pub(super) fn chosen(file: Option<&Path>) -> Option<&Path> {
    file.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists()))
}

pub(super) fn read(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", file.display()))? as u64;
    ensure!(
        size <= MAX_FILE_SIZE,
        "{} is over {} MiB; is it the right file?",
        file.display(),
        MAX_FILE_SIZE >> 20
    );
    text::decode(&bytes).with_context(|| file.display().to_string())
}

pub fn parse(text: &str, variables: &Variables) -> Result<Settings, Located> {
    let written = table(text)?;
    let locate = |ConfigError { path, message }| Located {
        line: text::line_at(text.as_bytes(), offset_of(written.get_ref(), &path)),
        key: dotted(&path),
        message,
    };

    let mut expanded = written.clone();
    let mut expansion = Expansion::of(variables);
    expansion.expand_all(expanded.get_mut()).map_err(locate)?;
    let settings = typed(text, expanded).map_err(|mistake| Located {
        message: expansion.without_values(mistake.message),
        ..mistake
    })?;
    check(&settings).map_err(locate)?;
    Ok(Settings {
        apply_variables: expansion.for_applies,
        files: expansion.files,
        ..settings
    })
}

fn table(text: &str) -> Result<Spanned<DeTable<'_>>, Located> {
    DeTable::parse(text).map_err(|error| {
        let line = line_of(text, &error);
        let message = text::look_alike_in(text, line)
            .unwrap_or(error.message())
            .trim()
            .replace('\n', "; ");
        Located {
            line,
            key: String::new(),
            message,
        }
    })
}

fn typed<T: DeserializeOwned>(text: &str, table: Spanned<DeTable>) -> Result<T, Located> {
    serde_path_to_error::deserialize(Deserializer::from(table)).map_err(|error| {
        let path: Vec<String> = error.path().iter().map(segment_name).collect();
        let message = explain_value(&path, error.inner().message());
        Located {
            line: line_of(text, error.inner()),
            key: dotted(&path),
            message,
        }
    })
}

fn line_of(text: &str, error: &toml::de::Error) -> usize {
    text::line_at(text.as_bytes(), error.span().map_or(0, |span| span.start))
}

fn explain_value(path: &[String], message: &str) -> String {
    let key = path.last().map_or("", String::as_str);
    let is_env = path
        .iter()
        .any(|segment| segment == "plan_env" || segment == "apply_env");
    match message.split_once(", expected ") {
        None if path.is_empty() && message.starts_with("missing field") => {
            "the file needs a [slack] table, a [[forge]] and a [[repo]], and one of them is missing"
                .into()
        }
        Some((found, _)) if found.starts_with("unknown field") && SERVER_KEYS.contains(&key) => {
            "this key belongs to the server; move it to the top of the file, above the first table"
                .into()
        }
        Some((_, "a map")) if is_env => {
            r#"put variables under a project glob, as in plan_env."**" = { NAME = "value" }"#.into()
        }
        Some((_, "a map")) if key == "route" => {
            r#"write each as route."prod/**" = { channel = "C0123456789" }"#.into()
        }
        Some(("invalid type: map", "a sequence")) => {
            "this is a list of tables; write its header with double brackets".into()
        }
        Some((_, "a sequence")) => {
            "this is a list; write it in brackets, such as [\"a\", \"b\"]".into()
        }
        Some((_, "a boolean")) => "write true or false, without quotes".into(),
        Some((_, "a string")) => "write the value in quotes".into(),
        Some((_, "a nonzero usize")) => "write a whole number above zero, without quotes".into(),
        Some((_, "usize")) => "write a whole number, without quotes".into(),
        // The value is left out of these, as it may be a secret.
        Some((found, expected)) if found.starts_with("invalid type") => {
            format!("expected {expected} here")
        }
        _ => text::explain_serde(message),
    }
}

/// Returns the offset at which the value at `path` starts. If there is no such value, it takes the
/// nearest one around it.
fn offset_of(root: &DeTable, path: &[String]) -> usize {
    let Some(mut value) = path.first().and_then(|key| root.get(key.as_str())) else {
        return 0;
    };
    for segment in &path[1..] {
        let item = || value.get_ref().get(segment.parse::<usize>().ok()?);
        match value.get_ref().get(segment.as_str()).or_else(item) {
            Some(inner) => value = inner,
            None => break,
        }
    }
    value.span().start
}

fn segment_name(segment: &Segment) -> String {
    match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    }
}

/// Joins a path into a dotted key. Indices are left out, as the line number already says which
/// `[[repo]]` is meant.
fn dotted(path: &[String]) -> String {
    let keys = path
        .iter()
        .filter(|segment| segment.parse::<usize>().is_err() && *segment != "?");
    keys.cloned().collect::<Vec<_>>().join(".")
}
