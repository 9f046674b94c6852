//! The sandbox, programs and folders of a runner.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::num::NonZeroUsize;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::config::Variables;
use crate::engine;
use crate::engine::{Engines, Environment, HashedPath, RunFolder, RunLimits, Sandbox};
use crate::launcher::{FOLDER_VARIABLE, VARIABLE_PREFIX};
use crate::runner::folders::RunFolders;
use crate::runner::host::Host;
use crate::runner::pipeline::Pipeline;
use crate::runner::protocol::{Answer, Credentials, MachineSettings};
use crate::runner::tokens::{TokenSource, Tokens};
use crate::util::text::in_full;

pub struct Machine {
    pub settings: MachineSettings,
    pub environment: Environment,
    /// What this machine adds to the sandbox that the server asks for. `None` if runs are not
    /// confined.
    sandbox: Option<Sandbox>,
    pub pipeline: Pipeline,
    pub folders: RunFolders,
    tokens: Tokens,
    /// A folder that no run can write to.
    pub own: RunFolder,
}

impl Machine {
    pub fn open(variables: &Variables, mut settings: MachineSettings) -> Result<Self> {
        let root = root(variables)?;
        let folders = RunFolders::shared(&root, settings.free_disk_mib)?;
        let own = folders.create_for_plan()?;
        let [engines, tokens] = ["engines", "tokens"].map(|name| own.path().join(name));
        std::fs::create_dir(&engines)?;
        std::fs::create_dir(&tokens)?;

        let mut variables = variables.clone();
        variables.retain(|name, _| !name.starts_with(VARIABLE_PREFIX));
        let environment = Environment::for_runner(&variables, settings.environment.clone());
        let binary = settings.binary.as_deref().map(engine::find_configured);
        let binary = binary.transpose().context("engine.binary, on the runner")?;
        let asked = settings.limits.sandbox.clone().unwrap_or_default();
        let sandbox = Sandbox {
            hidden: vec![root],
            readable: vec![engines.clone()],
            writable: asked.writable,
        };
        let sandbox = sandbox
            .enable(settings.confinement)
            .context("on the runner")?;
        let limits = confined(sandbox.as_ref(), &settings, &environment);
        let engines = Engines::open(
            binary,
            engines,
            settings.releases.take(),
            &Environment::for_person(&variables),
            environment.clone(),
            limits,
        )?;
        crate::git::use_usual_umask();
        Ok(Self {
            pipeline: Pipeline {
                terragrunt: settings.terragrunt.clone(),
                conftest: settings.conftest.clone(),
                // Other runners may share this machine.
                memory_per_slot: crate::engine::container_memory(),
                ..Pipeline::new(engines, NonZeroUsize::MIN)
            },
            tokens: Tokens::open(tokens)?,
            settings,
            environment,
            sandbox,
            folders,
            own,
        })
    }

    /// Says which engine it has.
    pub async fn check(&self) -> Answer {
        let version = async {
            let binary = match &self.settings.binary {
                Some(binary) => engine::find_configured(binary)?,
                None if self.pipeline.engines.may_download() => {
                    return Ok("it downloads its engines".to_owned());
                }
                None => engine::installed()
                    .into_iter()
                    .next()
                    .context("neither tofu nor terraform is on its PATH")?,
            };
            engine::version_of(&binary, &self.environment).await
        };
        version
            .await
            .map_or_else(|error| Answer::Failed(in_full(&error)), Answer::Checked)
    }

    /// Returns the limits of a run that has this environment.
    pub fn limits(&self, environment: &Environment) -> RunLimits {
        confined(self.sandbox.as_ref(), &self.settings, environment)
    }

    pub fn environment_with(&self, credentials: &Credentials) -> Environment {
        let variables = credentials.variables.iter();
        let variables = variables.map(|(name, value)| (name.clone(), value.as_str().into()));
        self.environment.with(&variables.collect())
    }

    pub fn token_source<'a>(
        &'a self,
        host: &'a dyn Host,
        credentials: &Credentials,
    ) -> Option<TokenSource<'a>> {
        Some(TokenSource {
            tokens: &self.tokens,
            host,
            grant: credentials.grant.clone()?,
        })
    }

    /// Renews the OIDC tokens of this runner. It never returns.
    pub async fn keep_renewing_tokens(&self, host: &dyn Host) {
        self.tokens
            .keep_renewing(host, self.settings.token_lifetime)
            .await
    }
}

/// Returns the limits that the server has asked for, with this machine's own sandbox added. That
/// also hides the credential files of every `apply_env`, except those that `environment` names.
fn confined(
    own: Option<&Sandbox>,
    settings: &MachineSettings,
    environment: &Environment,
) -> RunLimits {
    let asked = &settings.limits;
    let for_applies: BTreeSet<_> = settings
        .apply_paths
        .iter()
        .filter_map(HashedPath::find)
        .collect();
    let sandbox = own.cloned().map(|mut sandbox| {
        let asked = asked.sandbox.clone().unwrap_or_default();
        sandbox.hidden.extend(asked.hidden);
        sandbox
            .hidden
            .extend(&for_applies - &environment.credential_files());
        sandbox.readable.extend(asked.readable);
        sandbox
    });
    RunLimits {
        sandbox,
        ..asked.clone()
    }
}

/// Returns the folder of all runners on this machine. It is the same in each run, so that a path in
/// a state is known for that of an earlier checkout.
fn root(variables: &Variables) -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let root = match variables.get(FOLDER_VARIABLE) {
        Some(folder) => Path::new(folder).to_owned(),
        None => std::env::temp_dir().join(format!("planwire-runner-{user}")),
    };
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&root);
    made.with_context(|| {
        format!(
            "the runner cannot make {}; give it a folder to write to",
            root.display()
        )
    })?;
    let is_chosen = variables.contains_key(FOLDER_VARIABLE);
    ensure!(
        is_chosen || root.symlink_metadata()?.uid() == user,
        "{} is another user's; set {FOLDER_VARIABLE} for the runner",
        root.display()
    );
    Ok(root.canonicalize()?)
}
