//! Starts a runner with the team's own command, such as `docker run` or `nomad job dispatch`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::process::{Child, Command};

use super::{Delay, Launch, Launcher, Starting, TOKEN_VARIABLE, URL_VARIABLE};
use crate::config::{RunnerSettings, Variables};
use crate::domain::RunnerId;

const MAX_ERROR: usize = 4_000;

pub struct CommandLauncher {
    command: Vec<String>,
    variables: Variables,
}

struct Running {
    child: Child,
    /// A file and not a pipe, as the command may outlive the server.
    errors: File,
    token: String,
}

impl CommandLauncher {
    pub fn new(runner: &RunnerSettings, mut variables: Variables) -> Self {
        let own = runner.env.iter();
        variables.extend(own.map(|(name, value)| (name.clone(), value.expose().to_owned())));
        Self {
            command: runner.command.clone(),
            variables,
        }
    }
}

#[async_trait]
impl Launcher for CommandLauncher {
    async fn start(&self, launch: &Launch<'_>) -> Result<Result<Box<dyn Starting>, String>> {
        let (program, args) = self.command.split_first().context("there is no command")?;
        let errors = tempfile::tempfile()?;
        let phase = if launch.is_for_apply { "apply" } else { "plan" };
        let spawned = Command::new(program)
            .args(args)
            .env_clear()
            .envs(&self.variables)
            .env(URL_VARIABLE, launch.url)
            .env(TOKEN_VARIABLE, launch.token)
            .env("PLANWIRE_RUNNER_ID", &launch.id.0)
            .env("PLANWIRE_RUNNER_PHASE", phase)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(errors.try_clone()?)
            // Or a Ctrl-C for the server would reach it too.
            .process_group(0)
            .spawn();
        Ok(match spawned {
            Ok(child) => Ok(Box::new(Running {
                child,
                errors,
                token: launch.token.to_owned(),
            })),
            Err(error) => Err(format!("cannot run {program}: {error}")),
        })
    }

    /// Does nothing. A runner that comes late is turned away.
    async fn withdraw(&self, _: &RunnerId) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Starting for Running {
    async fn delay(&mut self) -> Result<Delay> {
        // A command that hands the runner to a scheduler ends at once, and well.
        let Some(status) = self.child.try_wait()?.filter(|status| !status.success()) else {
            return Ok(Delay::Unknown);
        };
        let said = end_of(&self.errors, &self.token)?;
        Ok(Delay::Final(format!(
            "its command ended with {status}\n{said}"
        )))
    }
}

/// Returns the end of what a command has printed, without the runner's token.
fn end_of(errors: &File, token: &str) -> Result<String> {
    let from = errors.metadata()?.len().saturating_sub(MAX_ERROR as u64);
    let mut bytes = vec![0; MAX_ERROR];
    let length = errors.read_at(&mut bytes, from)?;
    let text = String::from_utf8_lossy(&bytes[..length]);
    let text = match from {
        0 => &text,
        // The cut may have fallen within the token.
        _ => text.trim_start_matches(|c| token.contains(c)),
    };
    Ok(text.trim().replace(token, "(its token)"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_part_of_the_token_is_left_wherever_the_cut_falls() {
        let token = "0123456789";
        for length in MAX_ERROR - 15..MAX_ERROR - 2 {
            let rest = "x".repeat(length);
            let mut errors = tempfile::tempfile().unwrap();
            write!(errors, "bad:{token},{rest}").unwrap();
            let said = end_of(&errors, token).unwrap();
            assert!(said.ends_with(&rest) && !said.contains('9'), "{length}");
        }
    }
}
