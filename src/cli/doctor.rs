//! `planwire doctor`, which checks a set-up and prints the findings.

use std::cell::Cell;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{ConfigFile, Loaded, StopSignals, terminal};
use crate::doctor;
use crate::doctor::{Finding, Level, TestPlan};
use crate::util::text::in_full;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFile,
    /// Also plan a project of the apply branch, as the server would [default: the first]
    #[arg(long, value_name = "PROJECT")]
    plan: Option<Option<String>>,
    /// The repository that it is in [default: the first]
    #[arg(long, value_name = "OWNER/NAME", requires = "plan")]
    repo: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (redactor, loaded) = args.config.load_for_server();
    let faults = Cell::new(0);
    let warnings = Cell::new(0);
    let report = |Finding {
                      level,
                      subject,
                      text,
                  }| {
        faults.update(|count| count + usize::from(level == Level::Fault));
        warnings.update(|count| count + usize::from(level == Level::Warning));
        let line = redactor.redact(&format!("{:8}{subject}: {}", level.word(), text.trim()));
        let lines: Vec<String> = line
            .lines()
            .map(|line| line.replace(char::is_control, " "))
            .collect();
        // The exit status still tells, if nothing can be printed.
        let _ = terminal::print(&lines.join("\n          "));
    };
    match loaded {
        Err(error) => report(Finding::fault("settings", in_full(&error))),
        Ok((
            Loaded {
                settings,
                variables,
                ..
            },
            renderer,
        )) => {
            report(Finding::ok("settings", "they are valid"));
            let trial = args.plan.map(|project| TestPlan {
                repo: args.repo,
                project,
            });
            let mut signals = StopSignals::catch()?;
            // Dropping the checks stops the engine, and removes the folder that has its plan.
            tokio::select! {
                examined = doctor::examine(settings, &variables, renderer, trial, &report) => examined?,
                () = signals.next() => bail!("interrupted"),
            }
        }
    }
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    terminal::print(&format!(
        "\n{}, {}.",
        counted(faults.get(), "fault"),
        counted(warnings.get(), "warning")
    ))?;
    Ok(if faults.get() > 0 {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
