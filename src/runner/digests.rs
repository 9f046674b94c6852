//! Digests of what a run is given, which say whether two runs may share a checkout or a result.

use std::fmt::Debug;

use super::context::RepoRunner;
use crate::domain::project::{Project, ProjectKey};
use crate::engine::{self, Environment};

impl RepoRunner<'_> {
    /// Returns a digest that two projects share only if their plans get the same variables. No
    /// two get the same OIDC token.
    pub(super) fn plan_env_digest(self, project: &ProjectKey) -> String {
        let subject = self.runner.settings.oidc.as_ref().map(|_| project);
        self.digest(subject, &self.plan_environment(project))
    }

    /// Returns a digest that two projects share only if their plans and their applies get the same
    /// variables.
    pub(super) fn apply_env_digest(self, project: &ProjectKey) -> String {
        self.digest(
            self.plan_env_digest(project),
            &self.apply_environment(project),
        )
    }

    /// Returns a digest of all that decides what a plan of the project can reach.
    pub(super) fn credentials_digest(self, project: &Project) -> String {
        let workflow = self
            .config
            .workflow_for(project, &self.runner.settings.workflows);
        self.digest(
            (workflow, self.grant(project, None)),
            &self.plan_environment(&project.key),
        )
    }

    /// Returns a text that changes when an installed program or one of the repository's policies
    /// does.
    pub fn tools_fingerprint(self) -> String {
        let pipeline = &self.runner.pipeline;
        let mut fingerprint = pipeline.engines.stamp();
        fingerprint += &engine::fingerprint_of_installed(
            [&pipeline.terragrunt, &pipeline.conftest]
                .into_iter()
                .flatten(),
        );
        for policy in &self.config.policies {
            fingerprint += &format!(
                "{:?}{}",
                policy.identity(),
                engine::fingerprint_of_policy(&policy.path)
            );
        }
        fingerprint
    }

    /// Returns a digest of all that a pull's plan of the project is made from.
    pub fn inputs_digest(self, project: &Project, files: &str, tools: &str) -> String {
        let for_applies = self.digest((), &self.apply_environment(&project.key));
        let inputs = (
            env!("CARGO_PKG_VERSION"),
            files,
            tools,
            for_applies,
            self.config.volatile(project),
            self.grant(project, None),
            self.remote(&project.key).map(|runner| &runner.name),
        );
        self.digest(inputs, &self.plan_environment(&project.key))
    }

    /// Returns a digest of `facts` and the environment. It is keyed with the plan key, as the
    /// environment has secrets.
    fn digest(self, facts: impl Debug, environment: &Environment) -> String {
        self.runner.keys.current.hash(&format!(
            "{facts:?}{:?}",
            Vec::from_iter(environment.variables())
        ))
    }
}
