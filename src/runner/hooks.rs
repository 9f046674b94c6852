//! Runs the server's hooks: those that prepare a checkout, and those that follow a plan or an
//! apply.

use anyhow::{Result, ensure};

use super::cache::Generated;
use super::context::RepoRunner;
use super::workdir::Workdir;
use crate::domain::project::ProjectKey;
use crate::domain::project::workflow::Hook;
use crate::domain::pull::run_context::{Purpose, RunContext};
use crate::engine::{CommandEnv, HookCall, run_hooks};
use crate::projects::{ManifestError, manifest_names};

const PLAN: &str = "plan";
const APPLY: &str = "apply";

impl RepoRunner<'_> {
    /// Runs the `before` hooks, and returns the manifests that are there afterwards.
    pub(super) async fn run_before_hooks(
        self,
        workdir: &Workdir,
        run_context: &RunContext,
    ) -> Result<Result<Generated, ManifestError>> {
        let commands: &[&str] = match run_context.purpose {
            Purpose::Speculative => &[PLAN],
            // An apply plans afresh, so it needs the hooks of a plan too.
            Purpose::ForApply => &[APPLY, PLAN],
        };
        let calls = calls(&self.config.before, commands, run_context, None);
        if calls.is_empty() {
            return Ok(Ok(Generated::new()));
        }
        let wanted = manifest_names(self.config.atlantis_file.as_deref())
            .into_iter()
            .map(str::to_owned)
            .collect();
        let ran = run_hooks(self.hook_env(workdir), calls, wanted, self.cancel.clone()).await;
        ensure!(!self.cancel.is_cancelled(), "the run was cancelled");
        Ok(ran.map_err(ManifestError::Hook))
    }

    /// Runs the `after` hooks. If one fails, it returns that hook's error message.
    pub async fn run_after_hooks(
        self,
        workdir: &Workdir,
        run_context: &RunContext,
        has_errors: bool,
    ) -> Result<Option<String>> {
        let command = match run_context.purpose {
            Purpose::Speculative => PLAN,
            Purpose::ForApply => APPLY,
        };
        let calls = calls(
            &self.config.after,
            &[command],
            run_context,
            Some(has_errors),
        );
        if calls.is_empty() {
            return Ok(None);
        }
        let failure = run_hooks(
            self.hook_env(workdir),
            calls,
            Vec::new(),
            self.cancel.clone(),
        )
        .await
        .err();
        ensure!(
            failure.is_none() || !self.cancel.is_cancelled(),
            "the server is stopping"
        );
        Ok(failure)
    }

    pub(super) fn hook_env(self, workdir: &Workdir) -> CommandEnv {
        // A hook is for no one project, so it gets what `plan_env` has for the root of the
        // repository.
        let environment = self.plan_environment(&ProjectKey::in_default_workspace("."));
        let limits = self.limits_in_checkout(&environment);
        CommandEnv {
            dir: workdir.checkout(),
            folder: workdir.folder.path().to_owned(),
            environment,
            limits,
        }
    }
}

/// Returns a call for each hook that is for one of `commands`. Its `COMMAND_NAME` is the first of
/// those that it is for.
fn calls(
    hooks: &[Hook],
    commands: &[&str],
    run_context: &RunContext,
    has_errors: Option<bool>,
) -> Vec<HookCall> {
    let call = |(hook, number): (&Hook, usize)| {
        let command = commands.iter().find(|command| hook.is_for(command))?;
        let mut variables = run_context.variables();
        variables.insert("COMMAND_NAME".to_owned(), command.to_string());
        variables.extend(
            has_errors.map(|has_errors| ("COMMAND_HAS_ERRORS".to_owned(), has_errors.to_string())),
        );
        Some(HookCall {
            name: hook.name(number),
            script: hook.script.clone(),
            variables,
        })
    };
    hooks.iter().zip(1..).filter_map(call).collect()
}
