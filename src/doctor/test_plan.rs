//! Plans one project of an apply branch, by the server's own code and in the same sandbox.

use anyhow::{Context, Result, bail, ensure};

use super::{Finding, Report};
use crate::app::App;
use crate::config::SlackDetail;
use crate::config::Variables;
use crate::domain::plan::Class;
use crate::domain::project::{Project, in_layers};
use crate::domain::pull::RepoName;
use crate::domain::pull::run_context::RunContext;
use crate::git::use_usual_umask;
use crate::jobs::automerge::chosen_method;
use crate::render::{Template, view};
use crate::runner::{PlanRequest, Source};
use crate::util::text::suggest;

/// The repository and project to plan. Each is the first, unless it is named.
pub struct TestPlan {
    pub repo: Option<String>,
    pub project: Option<String>,
}

impl TestPlan {
    pub(super) async fn run(
        self,
        app: App,
        variables: &Variables,
        usable: &[RepoName],
        report: Report<'_>,
    ) -> Result<String> {
        use_usual_umask();
        let _stop_if_dropped = app.stopping.drop_guard_ref();
        let name = match &self.repo {
            Some(path) => {
                let mut named = app
                    .settings
                    .forges
                    .iter()
                    .filter_map(|forge| RepoName::new(&forge.name, path));
                named
                    .find(|name| app.repo_context(name).is_some())
                    .with_context(|| format!("no [[repo]] matches {path}"))?
            }
            None => usable
                .first()
                .cloned()
                .context("no repository is ready for it; mend the faults above")?,
        };
        self.plan(&app, &name, variables, report)
            .await
            .map_err(|error| anyhow::anyhow!(app.describe(&error)))
    }

    async fn plan(
        &self,
        app: &App,
        name: &RepoName,
        variables: &Variables,
        report: Report<'_>,
    ) -> Result<String> {
        let ctx = app.repo_context(name).context("no [[repo]] matches it")?;
        let repo = ctx.repo().await?;
        let runner = ctx.runner();
        let clean = runner
            .check_out_cleanly(&Source::commit(&repo.cursor))
            .await?;
        let run_context = RunContext::of(name, &repo.apply_branch, &repo.cursor, None);
        let discovery = runner.discover_in(clean, &run_context, None).await??;
        if let Some(missing) = discovery.missing.first() {
            report(Finding::warning(
                "checkout",
                format!("projects that need it will fail: {missing}"),
            ));
        }
        if let Some(method) = chosen_method(ctx, &repo)
            .await?
            .filter(|_| ctx.config.required_permissions().merges)
            && Some(method) != ctx.config.merge_method
            && !ctx
                .forge
                .merge_methods(name, &repo.apply_branch)
                .await?
                .contains(&method)
        {
            let text = format!(
                "planwire.yaml has the `merge_method` \"{method}\", which {} does not allow",
                name.path
            );
            report(Finding::fault("merge", text));
        }
        let project = self.choose(discovery.all())?;

        let environment = runner.plan_environment(&project.key);
        let is_withheld = |name: &&str| environment.variables().all(|(given, _)| given != *name);
        let withheld: Vec<&str> = variables
            .keys()
            .map(String::as_str)
            .filter(is_withheld)
            .collect();
        report(Finding::ok(
            "variables",
            format!(
                "the engine is not given {}. If it needs one, other than Planwire's own, name that in `engine.pass_env`",
                withheld.join(", ")
            ),
        ));
        let planned = runner
            .plan(
                &discovery.workdir,
                &PlanRequest::new(&project, &run_context),
            )
            .await?
            .outcome;
        let outcome = &planned.report;
        let place = format!(
            "{} {} at {}",
            name.path,
            repo.apply_branch,
            repo.cursor.short()
        );
        let summary = app
            .renderer_for(Some(name))
            .terminal(Template::Project(&view::Project::of(
                &project.name,
                Some(outcome),
                SlackDetail::Summary,
            )));
        ensure!(
            outcome.class != Class::Failed,
            "{} of {place} failed:\n{}",
            project.name,
            outcome.text
        );
        ensure!(
            outcome
                .findings
                .iter()
                .all(|finding| finding.error.is_none()),
            "{place}\n{summary}"
        );
        ensure!(!outcome.throwaway_state, "{place}\n{summary}");
        let state = planned.details.and_then(|details| details.local_state);
        if let Some(state) = state.filter(|state| !runner.may_write(&project.key, state)) {
            let advice = "so its applies would fail; add that folder to `engine.writable`";
            let text = format!(
                "the engine cannot write the state of {}, {}, {advice}",
                project.name,
                state.display()
            );
            report(Finding::fault("state", text));
        }
        Ok(format!("{place}\n{summary}"))
    }

    fn choose(&self, projects: Vec<Project>) -> Result<Project> {
        let projects: Vec<Project> = in_layers(projects, |project| project)
            .into_iter()
            .map(|(_, it)| it)
            .collect();
        let is_wanted = |project: &&Project| {
            self.project
                .as_ref()
                .is_none_or(|name| project.name == *name)
        };
        match (projects.iter().find(is_wanted), &self.project) {
            (Some(project), _) => Ok(project.clone()),
            (None, Some(name)) if !projects.is_empty() => {
                let names: Vec<&str> = projects
                    .iter()
                    .map(|project| project.name.as_str())
                    .collect();
                bail!("there is no project {name}; {}", suggest(name, &names))
            }
            (None, _) => {
                bail!(
                    "the branch has no project; `planwire projects --why` shows what is found in a checkout"
                )
            }
        }
    }
}
