//! The command line.

mod logging;
mod migrate;
mod plans;
mod preview;
mod projects;
mod serve;
mod terminal;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::config::Variables;
use crate::engine::{STEPS_COMMAND, SUPERVISE_COMMAND, is_relay, relay, run_steps, supervise};

/// Status 1 is an answer, such as "the plans differ". This one means that there is no answer.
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
    /// Run the bot
    Serve(serve::Args),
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
    /// The server starts this itself for each stage of a workflow
    #[command(name = STEPS_COMMAND, hide = true)]
    Steps {
        #[arg(last = true)]
        usual: Vec<OsString>,
    },
    /// The server starts this itself for each engine command
    #[command(name = SUPERVISE_COMMAND, hide = true)]
    Supervise {
        orders: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

pub fn run() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    if args.first().is_some_and(|name| is_relay(Path::new(name))) {
        // From an engine, status 2 means a plan with changes.
        return relay(&args[1..]).unwrap_or_else(|error| {
            eprintln!("Error: {error:#}");
            ExitCode::FAILURE
        });
    }
    dispatch(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_INPUT)
    })
}

/// Unoptimised, an apply's nested futures need more than the usual 2 MiB. Only the pages that are used cost memory.
const STACK: usize = 16 << 20;

fn dispatch(command: Command) -> Result<ExitCode> {
    let runtime = || tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK).build();
    match command {
        Command::Serve(args) => runtime()?.block_on(serve::run(args)),
        Command::Projects(args) => projects::run(args),
        Command::Preview(args) => runtime()?.block_on(preview::run(args)),
        Command::Summarize(args) => plans::summarize(args),
        Command::Compare(args) => plans::compare(args),
        Command::Migrate(from) => migrate::run(from),
        Command::Steps { usual } => Ok(run_steps(&usual)),
        Command::Supervise { orders, command } => supervise(&orders, &command).map(|()| ExitCode::SUCCESS),
    }
}

/// Variables that are not text are left out.
fn process_variables() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// SIGINT and SIGTERM, which no longer end the process once this exists.
struct StopSignals([Signal; 2]);

impl StopSignals {
    fn catch() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
