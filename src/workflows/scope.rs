//! The app as it applies to one repository, and the setting in which that repository's code is run.

use std::fmt::Debug;
use std::path::Path;

use anyhow::Result;

use super::app::App;
use crate::config::RepoSettings;
use crate::domain::occasion::Occasion;
use crate::domain::plan::ServerVariables;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::RepoName;
use crate::domain::workflow::Workflow;
use crate::engine::{Bounds, Custom, Environment, Planner, Progress, Site};
use crate::forge::Forge;
use crate::git::Mirror;
use crate::store::{Claim, Priority, ReadTx};

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub app: &'a App,
    pub name: &'a RepoName,
    pub config: &'a RepoSettings,
    pub forge: &'a dyn Forge,
    /// The job that it is for, if the work is void once another server has taken that over.
    pub claim: Option<&'a Claim>,
}

impl<'a> Scope<'a> {
    pub async fn read(self) -> Result<ReadTx> {
        self.app.store.read().await
    }

    /// For recording what has happened outside, which is true whoever has the job now.
    pub fn unfenced(self) -> Self {
        Self { claim: None, ..self }
    }

    pub fn priority(self) -> Priority {
        self.claim.map_or(Priority::Normal, |claim| claim.priority)
    }

    /// Those that start a command in a comment.
    pub fn names<'n>(self, own_login: &'n str) -> Vec<&'n str>
    where
        'a: 'n,
    {
        let others = self.config.other_names().iter().map(String::as_str);
        [self.app.settings.command_name.as_str(), own_login].into_iter().chain(others).collect()
    }

    pub fn forge_url(self) -> &'a str {
        self.app.settings.forge(&self.name.forge).map_or("", |forge| forge.url())
    }

    pub fn mirror(self) -> Mirror<'a> {
        self.app.mirrors.of(self.name, Box::new(move || self.forge.git_remote(self.name)))
    }

    pub fn planner(self, project: &Project, occasion: &Occasion, checkout: &Path, scratch: &Path) -> Planner {
        let (app, workflow) = (self.app, self.config.workflow_for(project, &self.app.settings.workflows));
        let custom = |workflow: &Workflow| Custom {
            workflow: workflow.clone(),
            variables: occasion.variables(),
            allows_unchecked_apply: self.config.allow_unchecked_apply,
        };
        let volatile = self.config.volatile(project);
        let project = &project.key;
        let environment = self.environment_for(project, occasion.is_apply);
        let bounds = self.bounds_in_checkout(&environment);
        Planner {
            engines: app.engines.clone(),
            custom: workflow.map(|workflow| workflow.map(custom)),
            keeps_json: self.config.policies_for(project).next().is_some(),
            terragrunt: app.terragrunt.clone(),
            key: app.keys.current.clone(),
            checkout: checkout.to_owned(),
            scratch: scratch.to_owned(),
            args: occasion.args.clone(),
            providers: Some(app.providers.clone()),
            last_init: None,
            progress: app.settings.public_url.as_ref().map(|_| Progress::default()),
            bounds,
            cancel: app.stopping.clone(),
            environment,
            server_variables: ServerVariables::new(
                self.plan_environment(project).variables(),
                self.apply_environment(project).variables(),
            ),
            volatile,
            lock_timeout: occasion.is_apply.then_some(app.settings.engine.lock_timeout.0),
        }
    }

    /// A hook is for no one project, so it gets what `plan_env` has for the root of the repository.
    pub fn hook_site(self, checkout: &Path, folder: &Path) -> Site {
        let environment = self.plan_environment(&ProjectKey::in_default_workspace("."));
        let bounds = self.bounds_in_checkout(&environment);
        Site { dir: checkout.to_owned(), folder: folder.to_owned(), environment, bounds }
    }

    pub fn policy_site(self, folder: &Path) -> Site {
        let (app, environment) = (self.app, self.app.environment.clone());
        let bounds = app.bounds(&environment);
        Site { dir: folder.to_owned(), folder: folder.to_owned(), environment, bounds }
    }

    /// A plan that cannot be applied never sees `apply_env`.
    fn environment_for(self, project: &ProjectKey, is_apply: bool) -> Environment {
        if is_apply { self.apply_environment(project) } else { self.plan_environment(project) }
    }

    fn plan_environment(self, project: &ProjectKey) -> Environment {
        self.app.environment.with(&self.config.plan_env(project))
    }

    fn apply_environment(self, project: &ProjectKey) -> Environment {
        self.app.environment.with(&self.config.apply_env(project))
    }

    fn bounds_in_checkout(self, environment: &Environment) -> Bounds {
        let app = self.app;
        let mut bounds = app.bounds(environment);
        if let Some(walls) = &mut bounds.walls {
            // The checkout borrows the mirror's objects, and modules and hooks run git in it.
            walls.readable.extend([self.mirror().objects.folder(), app.providers.folder().to_owned()]);
        }
        bounds
    }

    /// Two projects have the same one only if their plans get the same variables.
    pub fn digest_of_plan_env(self, project: &ProjectKey) -> String {
        self.digest((), &self.plan_environment(project))
    }

    /// A digest of all that decides what a plan of the project can reach.
    pub fn powers_of(self, project: &Project) -> String {
        let workflow = self.config.workflow_for(project, &self.app.settings.workflows);
        self.digest(workflow, &self.plan_environment(&project.key))
    }

    /// A digest of all that a pull's plan of the project is made from.
    pub fn inputs_of(self, project: &Project, files: &str, engines: &str) -> String {
        let for_applies = self.digest((), &self.apply_environment(&project.key));
        let inputs = (env!("CARGO_PKG_VERSION"), files, engines, for_applies, self.config.volatile(project));
        self.digest(inputs, &self.plan_environment(&project.key))
    }

    /// It is keyed, as the environment has secrets.
    fn digest(self, facts: impl Debug, environment: &Environment) -> String {
        self.app.keys.current.hash(&format!("{facts:?}{:?}", Vec::from_iter(environment.variables())))
    }
}
