//! Gives a runner what it needs for a request: settings, credentials and code. Any replica can.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use secrecy::{ExposeSecret, SecretString};

use super::context::{RepoRunner, Runner};
use super::hooks::root_project;
use super::protocol::{CHECKOUT, Code, Credentials, MachineSettings, POLICIES, Work};
use super::request::{PlanRequest, Source};
use super::sandbox;
use super::tokens::Grant;
use crate::config::{RunnerKind, RunnerSettings};
use crate::domain::plan::policy::{Policy, PolicyCheck};
use crate::domain::pull::run_context::RunContext;
use crate::engine::{HashedPath, Sandbox};

impl Runner {
    pub fn machine_settings(&self, runner: &RunnerSettings) -> MachineSettings {
        let settings = &self.settings;
        // One that a command starts may be on this very machine, so it hides all that is hidden here.
        let of_server = self
            .sandbox
            .clone()
            .filter(|_| runner.kind == RunnerKind::Command);
        let elsewhere = Sandbox {
            hidden: settings.engine.hidden.clone(),
            readable: Vec::new(),
            writable: settings.engine.writable.clone(),
        };
        let for_applies = settings
            .repos
            .iter()
            .flat_map(|repo| repo.apply_tables())
            .flatten();
        MachineSettings {
            environment: self.environment.for_sending(settings),
            confinement: settings.engine.confinement,
            limits: sandbox::limits_within(settings, of_server.or(Some(elsewhere))),
            apply_paths: for_applies
                .flat_map(|(name, value)| HashedPath::all_in(name, value.expose_secret()))
                .collect(),
            binary: settings.engine.binary.clone(),
            terragrunt: settings.engine.terragrunt.clone(),
            conftest: settings.engine.conftest.clone(),
            releases: super::context::releases(settings),
            free_disk_mib: settings.limits.free_disk_mib,
            lock_timeout: settings.engine.lock_timeout.0,
            apply_time: settings.limits.apply_time.0,
            token_lifetime: settings.oidc.as_ref().map(|oidc| oidc.token_lifetime.0),
            lease: settings.lease_time.0,
        }
    }
}

impl RepoRunner<'_> {
    pub fn work(self, request: PlanRequest, code: Code) -> Work {
        let setup = self.setup(&request);
        let key = &request.project.key;
        let (hooks, has_stacks) = match &code {
            Code::Commit { stacks, .. } => {
                (self.before_hooks(&request.run_context), !stacks.is_empty())
            }
            Code::Files(_) => (Vec::new(), false),
        };
        let root = root_project();
        let for_hooks = || credentials(self.config.plan_env(&root.key), self.grant(&root, None));
        let policies = self.config.policies.iter().enumerate();
        let policies = policies.filter(|(_, policy)| request.checks_policies && policy.covers(key));
        let in_archive = |(at, policy): (usize, &Policy)| PolicyCheck {
            path: path_in_archive(at, policy),
            ..policy.check()
        };
        Work {
            credentials: credentials(self.variables_for(&request), self.grant_for(&request)),
            hook_credentials: (has_stacks || !hooks.is_empty()).then(for_hooks),
            hooks,
            key: self
                .runner
                .keys
                .with_id(request.key_id.as_deref())
                .for_runners(),
            policies: policies.map(in_archive).collect(),
            has_log: setup.log.is_some(),
            workflow: setup.workflow,
            server_variables: setup.server_variables,
            volatile: setup.volatile,
            request,
            code,
        }
    }

    /// Returns a tar file with a checkout in which nothing has run, and the repository's policies.
    /// The checkout may lack only what is `missing`.
    pub async fn archive(
        self,
        source: &Source,
        missing: &[String],
        run: &RunContext,
    ) -> Result<File> {
        let mirror = self.mirror();
        mirror
            .require(&source.base, &format!("refs/heads/{}", run.branch))
            .await?;
        if let Some(head) = &source.head {
            let number = run
                .pull
                .as_ref()
                .context("the head is of no pull")?
                .pull
                .number;
            mirror
                .require(head, &self.forge.head_reference(number))
                .await?;
        }
        let clean = self.check_out_cleanly(source).await?;
        clean.stop_borrowing().await?;
        let (workdir, contents) = self.complete(clean, run.pull.as_ref()).await?;
        if let Some(lacking) = contents
            .missing
            .iter()
            .find(|it| !missing.contains(&it.path))
        {
            bail!("{lacking}");
        }
        let policies = self.config.policies.iter().enumerate();
        let policies: Vec<_> = policies
            .map(|(at, it)| (path_in_archive(at, it), it.path.clone()))
            .collect();
        let write = move || {
            let mut file = tempfile::tempfile_in(workdir.folder.path())?;
            let mut archive = tar::Builder::new(BufWriter::new(&file));
            for (name, path) in policies {
                let name = Path::new(POLICIES).join(name);
                match path.is_dir() {
                    true => archive.append_dir_all(name, path)?,
                    false => archive.append_path_with_name(path, name)?,
                }
            }
            // A pull could have a link to one of the server's files.
            archive.follow_symlinks(false);
            archive.append_dir_all(CHECKOUT, workdir.checkout())?;
            archive
                .into_inner()?
                .into_inner()
                .map_err(|it| it.into_error())?;
            file.rewind()?;
            anyhow::Ok(file)
        };
        tokio::task::spawn_blocking(write).await?
    }
}

fn credentials(variables: BTreeMap<String, SecretString>, grant: Option<Grant>) -> Credentials {
    let exposed = |(name, value): (String, SecretString)| (name, value.expose_secret().to_owned());
    Credentials {
        variables: variables.into_iter().map(exposed).collect(),
        grant,
    }
}

fn path_in_archive(at: usize, policy: &Policy) -> PathBuf {
    Path::new(&at.to_string()).join(policy.path.file_name().unwrap_or("policy".as_ref()))
}
