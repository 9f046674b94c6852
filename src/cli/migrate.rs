//! `planwire migrate`, which converts another tool's configuration.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::{process_variables, terminal};
use crate::config::from_atlantis::{self, Flags};

const USUAL_FILE: &str = "repos.yaml";

#[derive(clap::Subcommand)]
pub enum From {
    /// Print a planwire.toml for an Atlantis server's repos.yaml and flags, and report on standard error what differs
    Atlantis {
        /// [default: the file that Atlantis's repo-config names, or else repos.yaml]
        #[arg(value_name = "REPOS.yaml")]
        file: Option<PathBuf>,
        /// The file with the server's flags. Its ATLANTIS_* variables are read too
        #[arg(long, value_name = "FILE", env = "ATLANTIS_CONFIG")]
        config: Option<PathBuf>,
        /// Go on although these guards cannot be carried over
        #[arg(long, value_name = "GUARDS", value_delimiter = ',')]
        without: Vec<String>,
        /// The value of Atlantis's flag of this name, as in github.com/acme/*
        #[arg(
            long,
            value_name = "LIST",
            value_delimiter = ',',
            env = "ATLANTIS_REPO_ALLOWLIST"
        )]
        repo_allowlist: Vec<String>,
    },
}

pub fn run(
    From::Atlantis {
        file,
        config,
        without,
        mut repo_allowlist,
    }: From,
) -> Result<ExitCode> {
    let read = |file: &Path| {
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
    };
    let flags = match &config {
        Some(config) => Flags::of_file(config, &read(config)?)?,
        None => Flags::default(),
    };
    let flags = flags.with_variables(&process_variables());
    if repo_allowlist.is_empty() {
        repo_allowlist.extend(flags.list("repo-allowlist").into_iter().map(str::to_owned));
    }
    let (file, bytes) = match file.or(flags.text("repo-config").map(PathBuf::from)) {
        Some(file) => (file.clone(), read(&file)?),
        // A server need not have the file.
        None if !flags.is_empty() && !Path::new(USUAL_FILE).exists() => {
            (USUAL_FILE.into(), Vec::new())
        }
        None => (USUAL_FILE.into(), read(USUAL_FILE.as_ref())?),
    };
    let converted = from_atlantis::convert(
        &std::path::absolute(&file)?,
        &bytes,
        &repo_allowlist,
        &flags,
        &without,
    )?;
    terminal::print(converted.toml.trim_end())?;
    converted
        .differences
        .iter()
        .for_each(|note| eprintln!("differs: {}", note.replace(char::is_control, " ")));
    Ok(ExitCode::SUCCESS)
}
