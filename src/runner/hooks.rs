//! Runs the server's hooks: those that prepare a checkout, and those that follow a plan or an
//! apply.

use anyhow::{Result, ensure};

use super::cache::Generated;
use super::context::RepoRunner;
use super::tokens::TokenSource;
use super::workdir::Workdir;
use crate::domain::project::workflow::Hook;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run_context::{Purpose, RunContext};
use crate::engine::{CommandEnv, Environment, HookCall, RunLimits, run_hooks};
use crate::projects::{ManifestError, manifest_names};

const PLAN: &str = "plan";
const APPLY: &str = "apply";

/// The credentials and limits of hooks, and of the generating of stacks.
pub(super) struct HookSetup<'a> {
    pub environment: Environment,
    pub limits: RunLimits,
    pub token: Option<TokenSource<'a>>,
}

impl<'a> RepoRunner<'a> {
    pub(super) fn before_hooks(self, run_context: &RunContext) -> Vec<HookCall> {
        let commands: &[&str] = match run_context.purpose {
            Purpose::Speculative => &[PLAN],
            // An apply plans afresh, so it needs the hooks of a plan too.
            Purpose::ForApply => &[APPLY, PLAN],
        };
        calls(&self.config.before, commands, run_context, None)
    }

    /// Runs the `before` hooks, and returns the manifests that are there afterwards.
    pub(super) async fn run_before_hooks(
        self,
        workdir: &Workdir,
        run_context: &RunContext,
    ) -> Result<Result<Generated, ManifestError>> {
        let calls = self.before_hooks(run_context);
        if calls.is_empty() {
            return Ok(Ok(Generated::new()));
        }
        let wanted = manifest_names(self.config.atlantis_file.as_deref())
            .into_iter()
            .map(str::to_owned)
            .collect();
        let hooks = self.hook_setup();
        let ran = hooks
            .run(workdir, |site| {
                run_hooks(site, calls, wanted, self.cancel.clone())
            })
            .await;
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
        let run = |site| run_hooks(site, calls, Vec::new(), self.cancel.clone());
        let failure = self.hook_setup().run(workdir, run).await.err();
        ensure!(
            failure.is_none() || !self.cancel.is_cancelled(),
            "the server is stopping"
        );
        Ok(failure)
    }

    pub(super) fn hook_setup(self) -> HookSetup<'a> {
        let root = root_project();
        let environment = self.plan_environment(&root.key);
        HookSetup {
            limits: self.limits_in_checkout(&environment),
            environment,
            token: self.token_source(self.grant(&root, None)),
        }
    }
}

impl HookSetup<'_> {
    /// Runs `work` at the root of a checkout, with a token for as long as that takes.
    pub async fn run<T, Work: Future<Output = Result<T, String>>>(
        &self,
        workdir: &Workdir,
        work: impl FnOnce(CommandEnv) -> Work,
    ) -> Result<T, String> {
        let mut site = CommandEnv {
            dir: workdir.checkout(),
            folder: workdir.folder.path().to_owned(),
            environment: self.environment.clone(),
            limits: self.limits.clone(),
        };
        let _token = match &self.token {
            Some(source) => {
                let issued = source.issue(&mut site.environment, &mut site.limits).await;
                Some(issued.map_err(|error| source.host.describe(&error))?)
            }
            None => None,
        };
        work(site).await
    }
}

/// Returns the project whose plans' credentials hooks get, as they are for no one project.
pub(super) fn root_project() -> Project {
    let key = ProjectKey::in_default_workspace(".");
    Project::new(key.to_string(), key, Vec::new())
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
