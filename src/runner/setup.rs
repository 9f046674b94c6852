//! Looks up in the settings what a project's runs get: credentials, limits, the workflow and the
//! policies.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use secrecy::SecretString;

use super::context::RepoRunner;
use super::log::Log;
use super::pipeline::{PolicyChecks, ProjectSetup};
use super::request::PlanRequest;
use super::sandbox;
use super::tokens::{Grant, TokenSource};
use super::workdir::Workdir;
use crate::domain::oidc::claims::{Claims, Review};
use crate::domain::plan::ServerVariables;
use crate::domain::plan::policy::Policy;
use crate::domain::project::workflow::Workflow;
use crate::domain::project::{Project, ProjectKey};
use crate::domain::pull::run_context::Purpose;
use crate::domain::signed_url::RunRef;
use crate::engine::{CustomWorkflow, Environment, Planned, RunLimits, Task};

impl<'a> RepoRunner<'a> {
    /// Plans a project of this repository.
    pub async fn plan(self, workdir: &Workdir, request: &PlanRequest) -> Result<Planned> {
        if let Some(runner) = self.remote(&request.project.key) {
            return self.plan_on(runner, workdir, request).await;
        }
        self.runner
            .pipeline
            .plan(workdir, request, &self.setup(request), self.cancel)
            .await
    }

    pub(super) fn setup(self, request: &PlanRequest) -> ProjectSetup<'a> {
        let settings = &self.runner.settings;
        let key = &request.project.key;
        let custom = |workflow: &Workflow| CustomWorkflow {
            workflow: workflow.clone(),
            variables: request.run_context.variables(),
            allows_unchecked_apply: self.config.allow_unchecked_apply,
        };
        let workflow = self
            .config
            .workflow_for(&request.project, &settings.workflows);
        let environment = self.runner.environment.with(&self.variables_for(request));
        let plan_key = self.runner.keys.with_id(request.key_id.as_deref());
        ProjectSetup {
            workflow: workflow.map(|workflow| workflow.map(custom)),
            limits: self.limits_in_checkout(&environment),
            environment,
            key: match request.task {
                // One state is compared with another, which a runner may have read.
                Task::ReadState => (&plan_key.for_runners()).into(),
                Task::Plan | Task::EarlyPlan | Task::Preview(_) => plan_key.clone(),
            },
            server_variables: ServerVariables::new(
                self.plan_environment(key).variables(),
                self.apply_environment(key).variables(),
            ),
            volatile: self.config.volatile(&request.project),
            lock_timeout: settings.engine.lock_timeout.0,
            policies: self.policy_checks(key).filter(|_| request.checks_policies),
            log: request.run.clone().and_then(|run| self.log(run, key)),
            token: self.token_source(self.grant_for(request)),
        }
    }

    /// Returns the project's `plan_env`, or its `apply_env` if the plan is for an apply.
    pub(super) fn variables_for(self, request: &PlanRequest) -> BTreeMap<String, SecretString> {
        match request.run_context.purpose {
            Purpose::Speculative => self.config.plan_env(&request.project.key),
            Purpose::ForApply => self.config.apply_env(&request.project.key),
        }
    }

    /// Returns what the token of a request's plan is to say. `None` if Planwire is no issuer.
    pub(super) fn grant_for(self, request: &PlanRequest) -> Option<Grant> {
        let run = &request.run_context;
        let has_apply_role = run.purpose == Purpose::ForApply
            && self
                .config
                .roles(&request.project.key)
                .plans_with_apply_role();
        self.grant(
            &request.project,
            has_apply_role.then(|| Review::pending(run)),
        )
    }

    /// Returns what a project's token is to say: an apply's if there is a review, or else a plan's.
    pub fn grant(self, project: &Project, review: Option<Review>) -> Option<Grant> {
        let settings = &self.runner.settings;
        settings.oidc.as_ref()?;
        let roles = self.config.roles(&project.key);
        let mut claims = Claims::of(settings.forge(&self.name.forge)?.url(), self.name, project);
        claims.has_short_subject = roles.short_subject == Some(true);
        claims.has_aws_tags = roles.aws.as_ref().is_some_and(|aws| aws.session_tags);
        claims.review = review;
        Some(Grant { claims, roles })
    }

    pub(super) fn token_source(self, grant: Option<Grant>) -> Option<TokenSource<'a>> {
        Some(TokenSource {
            tokens: &self.runner.tokens,
            host: self.server,
            grant: grant?,
        })
    }

    fn policy_checks(self, project: &ProjectKey) -> Option<PolicyChecks<'a>> {
        let policies: Vec<_> = self
            .config
            .policies_for(project)
            .map(Policy::check)
            .collect();
        (!policies.is_empty()).then(|| PolicyChecks {
            policies,
            folders: &self.runner.folders,
            environment: self.runner.environment.clone(),
            limits: self.limits(&self.runner.environment),
        })
    }

    pub fn plan_environment(self, project: &ProjectKey) -> Environment {
        self.runner.environment.with(&self.config.plan_env(project))
    }

    pub(super) fn apply_environment(self, project: &ProjectKey) -> Environment {
        self.runner
            .environment
            .with(&self.config.apply_env(project))
    }

    fn limits(self, environment: &Environment) -> RunLimits {
        sandbox::run_limits(
            &self.runner.settings,
            self.runner.sandbox.clone(),
            environment,
        )
    }

    /// Returns the limits of a run that works in a checkout. Such a run can also read the mirror's
    /// objects and the shared providers.
    pub(super) fn limits_in_checkout(self, environment: &Environment) -> RunLimits {
        let mut limits = self.limits(environment);
        if let Some(sandbox) = &mut limits.sandbox {
            // The checkout borrows the mirror's objects, and modules and hooks run git in it.
            sandbox.readable.extend([
                self.mirror().objects.folder(),
                self.runner.providers.folder().to_owned(),
            ]);
        }
        limits
    }

    /// Whether the sandbox lets a project's engine write to `path`.
    pub fn may_write(self, project: &ProjectKey, path: &Path) -> bool {
        self.limits_in_checkout(&self.plan_environment(project))
            .sandbox
            .is_none_or(|sandbox| sandbox.lets_write(path))
    }

    /// Returns a project's log. `None` if the server has no pages that would show it.
    pub fn log(self, run: RunRef, project: &ProjectKey) -> Option<Log<'a>> {
        self.runner.settings.public_url.as_ref()?;
        Some(Log::new(self.server, run, project.clone()))
    }
}
