//! `planwire migrate`, which converts another tool's configuration.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::terminal;
use crate::config::from_atlantis;

#[derive(clap::Subcommand)]
pub enum From {
    /// Print a planwire.toml for an Atlantis server's repos.yaml, and report on standard error what differs
    Atlantis {
        #[arg(value_name = "REPOS.yaml", default_value = "repos.yaml")]
        file: PathBuf,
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
        repo_allowlist,
    }: From,
) -> Result<ExitCode> {
    let bytes = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let converted = from_atlantis::convert(&std::path::absolute(&file)?, &bytes, &repo_allowlist)?;
    terminal::print(converted.toml.trim_end())?;
    converted
        .differences
        .iter()
        .for_each(|note| eprintln!("differs: {}", note.replace(char::is_control, " ")));
    Ok(ExitCode::SUCCESS)
}
