//! Combines the rules of a `[[repo]]` with the project config from the repository's own manifest.
//! The manifest can tighten a rule, but can loosen only those in `allowed_overrides`.

use std::collections::{BTreeMap, BTreeSet};

use super::repo::{LockOn, RepoSettings};
use crate::domain::project::Project;
use crate::domain::project::config::{Override, ProjectRules, Requirement, Toggle};
use crate::domain::project::volatile::VolatilePath;
use crate::domain::project::workflow::{DEFAULT_WORKFLOW, Workflow};
use crate::util::text::suggest;

impl RepoSettings {
    /// Returns how many approvals an open pull needs before these projects can be applied from it.
    pub fn approvals_needed<'a>(&self, projects: impl IntoIterator<Item = &'a Project>) -> usize {
        let needs_any = |it: &Project| self.holds(&it.config.rules, Override::ApplyRequirements);
        let needed = projects.into_iter().map(|it| {
            if needs_any(it) {
                self.required_approvals.max(1)
            } else {
                0
            }
        });
        needed.max().unwrap_or(self.required_approvals)
    }

    /// Whether a pull has to meet `requirement` before this project is planned.
    pub fn plan_needs(&self, project: &Project, requirement: Requirement) -> bool {
        let rules = &project.config.rules;
        let toggle = if requirement == Requirement::Approved {
            rules.plan_needs_approval
        } else {
            rules.plan_needs_mergeable
        };
        toggle.holds(
            self.plan_requirements.contains(&requirement),
            self.allows(Override::PlanRequirements),
        )
    }

    pub fn locks_on_plan(&self, project: &Project) -> bool {
        self.is_live(&project.key) && self.holds(&project.config.rules, Override::RepoLocks)
    }

    /// Returns the project's volatile paths, whose values need not be the reviewed ones. The
    /// manifest's own count only if `allowed_overrides` lets them.
    pub fn volatile(&self, project: &Project) -> Vec<VolatilePath> {
        let on_server = self
            .volatile
            .0
            .iter()
            .filter(|(glob, _)| glob.matches_project(&project.key));
        let own = project
            .config
            .volatile
            .iter()
            .filter(|_| self.allows(Override::Volatile));
        on_server
            .flat_map(|(_, paths)| paths)
            .chain(own)
            .cloned()
            .collect()
    }

    /// Whether Planwire merges a pull once all of these projects are applied.
    pub fn merges_by_itself<'a>(&self, mut projects: impl Iterator<Item = &'a Project>) -> bool {
        projects.all(|it| !self.holds(&it.config.rules, Override::Automerge))
            && self.may_automerge()
    }

    /// Whether the server's settings let any pull be merged after its apply. `merges_by_itself`
    /// decides for one pull.
    pub fn may_automerge(&self) -> bool {
        !self.is_shadow()
            && self.apply_before_merge
            && (self.automerge || self.allows(Override::Automerge))
    }

    /// Returns a note for each key with which the manifest tries to loosen a rule, and is not
    /// allowed to.
    pub fn overruled(&self, projects: &[Project]) -> Vec<String> {
        let mut keys = BTreeSet::new();
        for project in projects {
            let rules = &project.config.rules;
            let of_plans = [
                (rules.plan_needs_approval, Requirement::Approved),
                (rules.plan_needs_mergeable, Requirement::Mergeable),
            ];
            if of_plans
                .iter()
                .any(|(toggle, what)| *toggle == Toggle::Off && self.plan_needs(project, *what))
            {
                keys.insert("plan_requirements");
            }
            if !project.config.volatile.is_empty() && !self.allows(Override::Volatile) {
                keys.insert("volatile");
            }
            let others = [
                ("apply_requirements", Override::ApplyRequirements),
                ("repo_locks", Override::RepoLocks),
                ("automerge", Override::Automerge),
            ];
            let is_overruled =
                |rule| self.sides(rules, rule).0 == Toggle::Off && self.holds(rules, rule);
            keys.extend(
                others
                    .into_iter()
                    .filter(|(_, rule)| is_overruled(*rule))
                    .map(|(key, _)| key),
            );
        }
        let note = |key| {
            format!(
                "`{key}` is looser than the server's rule, and is not among its `allowed_overrides`"
            )
        };
        keys.into_iter().map(note).collect()
    }

    /// Returns the project's workflow, or `None` if it runs the engine's own commands. The error
    /// says why the project cannot have the workflow that it names.
    pub fn workflow_for<'a>(
        &self,
        project: &'a Project,
        on_server: &'a BTreeMap<String, Workflow>,
    ) -> Result<Option<&'a Workflow>, String> {
        let tools = &project.config.tools;
        let usual = self.workflow.as_deref().unwrap_or(DEFAULT_WORKFLOW);
        let name = tools.workflow.as_deref().unwrap_or(usual);
        let is_listed =
            self.allowed_workflows.is_empty() || self.allowed_workflows.iter().any(|it| it == name);
        let refusal = match (&tools.own_workflow, on_server.get(name)) {
            (None, found) if name == usual => return Ok(found),
            _ if !self.allows(Override::Workflow) => {
                "needs `workflow` among the server's `allowed_overrides`".to_owned()
            }
            (Some(own), _) if self.allow_custom_workflows => return Ok(Some(own)),
            (Some(_), _) => {
                "is defined in the repository, which takes `allow_custom_workflows` on the server"
                    .to_owned()
            }
            (None, None) if name != DEFAULT_WORKFLOW => {
                format!(
                    "is not defined; {}",
                    suggest(
                        name,
                        &on_server.keys().map(String::as_str).collect::<Vec<_>>()
                    )
                )
            }
            (None, found) if is_listed => return Ok(found),
            (None, _) => "is not among the server's `allowed_workflows`".to_owned(),
        };
        Err(format!("the workflow `{name}` {refusal}"))
    }

    fn allows(&self, rule: Override) -> bool {
        self.allowed_overrides.contains(&rule)
    }

    fn holds(&self, rules: &ProjectRules, rule: Override) -> bool {
        let (toggle, on_server) = self.sides(rules, rule);
        toggle.holds(on_server, self.allows(rule))
    }

    /// Returns what the manifest says and what the server says, for an override that stands for a
    /// single rule.
    fn sides(&self, rules: &ProjectRules, rule: Override) -> (Toggle, bool) {
        match rule {
            Override::ApplyRequirements => {
                (rules.apply_needs_approval, self.required_approvals > 0)
            }
            Override::RepoLocks => (rules.locks_on_plan, self.lock_on == LockOn::Plan),
            Override::Automerge => (rules.is_merged_by_hand, !self.automerge),
            Override::Workflow | Override::PlanRequirements | Override::Volatile => {
                (Toggle::AsOnServer, false)
            }
        }
    }
}
