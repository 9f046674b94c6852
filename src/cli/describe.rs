//! `planwire manifest`, `planwire schema` and `planwire completions`, which describe Planwire to other programs.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, ConfigFile, process_variables, terminal};
use crate::config::SlackApp;
use crate::slack::manifest;
use crate::slack::manifest::UNKNOWN_URL;
use crate::slack::manifest::VERIFY_EVENTS_URL;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Schema {
    /// planwire.toml
    Server,
    /// planwire.yaml
    Repository,
}

pub fn manifest(config: ConfigFile) -> Result<ExitCode> {
    let app = SlackApp::load(config.file.as_deref(), &process_variables())?;
    if app.listens && !app.uses_socket && app.public_url.is_none() {
        eprintln!(
            "note: `public_url` is not set, so put the server's address in place of {UNKNOWN_URL}"
        );
    }
    if app.listens && !app.uses_socket {
        eprintln!("note: {VERIFY_EVENTS_URL}");
    }
    print(&serde_json::to_string_pretty(&manifest::manifest(&app))?)
}

pub fn schema(file: Schema) -> Result<ExitCode> {
    print(match file {
        Schema::Server => include_str!("../../schemas/server.json"),
        Schema::Repository => include_str!("../../schemas/repository.json"),
    })
}

pub fn completions(shell: Shell) -> Result<ExitCode> {
    // Hidden commands would be offered too.
    let all = Cli::command();
    let mut script = Vec::new();
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned();
    let mut command = clap::Command::new("planwire")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown);
    clap_complete::generate(shell, &mut command, "planwire", &mut script);
    print(&String::from_utf8_lossy(&script))
}

fn print(text: &str) -> Result<ExitCode> {
    terminal::print(text.trim_end()).map(|()| ExitCode::SUCCESS)
}
