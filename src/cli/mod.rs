//! The command line.

mod audit;
mod describe;
mod doctor;
mod init;
mod logging;
mod migrate;
mod oidc;
mod plans;
mod preview;
mod projects;
mod runner;
mod serve;
mod settings;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::settings::{ConfigFile, Loaded};
use crate::config::Variables;
use crate::engine::{
    REAP_COMMAND, STEPS_COMMAND, SUPERVISE_COMMAND, is_shim, reap, run_shim, run_steps, supervise,
};
use crate::util::text::in_full;

/// The exit status when there is no answer. Status 1 is an answer, such as "the plans differ".
const BAD_INPUT: u8 = 2;

/// Plans Terraform, OpenTofu and Terragrunt pull requests in Slack, and applies on merge what was reviewed.
#[derive(Parser)]
#[command(name = "planwire", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented planwire.toml, from a few questions or from flags
    Init(Box<init::Args>),
    /// Print the manifest of a Slack app with the scopes that the settings need
    Manifest(ConfigFile),
    /// Check a set-up, and say how to mend each fault
    Doctor(doctor::Args),
    /// Run the bot
    Serve(ConfigFile),
    /// Carry out one run for a server, which starts this through a [[runner]]
    Runner,
    /// Print the audit trail as JSON Lines, oldest first
    Audit(audit::Args),
    /// Print or rotate what clouds check Planwire's OIDC tokens with
    Oidc(oidc::Args),
    /// List a repository's projects in order, without running anything from it
    Projects(projects::Args),
    /// Plan a local branch, and print the summary that the bot would post
    Preview(preview::Args),
    /// Summarize the output of `show -json`
    Summarize(plans::SummarizeArgs),
    /// Exit 0 if a fresh plan does only what a reviewed one showed, and 1 if not
    Compare(plans::CompareArgs),
    /// Turn another tool's configuration into Planwire's
    #[command(subcommand)]
    Migrate(migrate::From),
    /// Print the JSON Schema of one of the two configuration files
    Schema { of: describe::Schema },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// The server starts this itself for each stage of a workflow
    #[command(name = STEPS_COMMAND, hide = true)]
    Steps {
        #[arg(last = true)]
        usual: Vec<OsString>,
    },
    /// The server starts this itself for each engine command
    #[command(name = REAP_COMMAND, hide = true)]
    Reap {
        orders: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// And that starts this
    #[command(name = SUPERVISE_COMMAND, hide = true)]
    Supervise {
        orders: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

pub fn run() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    if args.first().is_some_and(|name| is_shim(Path::new(name))) {
        // From an engine, status 2 means a plan with changes.
        return run_shim(&args[1..]).unwrap_or_else(|error| {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        });
    }
    dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {}", in_full(&error));
        ExitCode::from(BAD_INPUT)
    })
}

/// The stack size of each thread. Unoptimised, an apply's nested futures need more than the usual 2
/// MiB. Only the pages that are used cost memory.
const STACK: usize = 16 << 20;

fn dispatch(command: Command) -> Result<ExitCode> {
    let runtime = || {
        tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(STACK)
            .build()
    };
    // An error means only that a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match command {
        Command::Init(args) => init::run(*args),
        Command::Manifest(config) => describe::manifest(config),
        Command::Doctor(args) => runtime()?.block_on(doctor::run(args)),
        Command::Serve(config) => runtime()?.block_on(serve::run(config)),
        Command::Runner => runtime()?.block_on(runner::run()),
        Command::Audit(args) => runtime()?.block_on(audit::run(args)),
        Command::Oidc(args) => runtime()?.block_on(oidc::run(args)),
        Command::Schema { of } => describe::schema(of),
        Command::Completions { shell } => describe::completions(shell),
        Command::Projects(args) => projects::run(args),
        Command::Preview(args) => runtime()?.block_on(preview::run(args)),
        Command::Summarize(args) => plans::summarize(args),
        Command::Compare(args) => plans::compare(args),
        Command::Migrate(from) => migrate::run(from),
        Command::Steps { usual } => Ok(run_steps(&usual)),
        Command::Reap { orders, command } => reap(&orders, &command).map(|()| ExitCode::SUCCESS),
        Command::Supervise { orders, command } => {
            supervise(&orders, &command).map(|()| ExitCode::SUCCESS)
        }
    }
}

/// Reads the process's environment. Variables that are not text are left out.
fn process_variables() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Listens for SIGINT and SIGTERM, which no longer end the process once this exists.
struct StopSignals([Signal; 2]);

impl StopSignals {
    fn catch() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
