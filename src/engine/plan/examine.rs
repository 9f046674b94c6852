//! Turns an engine's plan into a report and effects, with the secrets taken out.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use regex::Regex;

use super::{Planned, Planner, SavedPlan, has_plan_file, remote_state, secrets_for_errors};
use crate::domain::plan::caller;
use crate::domain::plan::look_ahead::PLACEHOLDER;
use crate::domain::plan::operation::Operation;
use crate::domain::plan::outputs::PlannedOutputs;
use crate::domain::plan::warnings::warnings_in;
use crate::domain::plan::{
    CheckoutPaths, Class, Effects, Literals, PlanContext, PlanDetails, PlanJson, PlanOutcome,
    Report,
};
use crate::domain::project::Project;
use crate::domain::project::version::{Distribution, Version};
use crate::domain::pull::run_context::Purpose;
use crate::engine::environment::home::HOME;
use crate::engine::files::PLAN_FILE;
use crate::engine::init::new_workspace::EmptyState;
use crate::engine::init::working_data::{
    installed_modules, read_backend, read_sources, selected_workspace,
};
use crate::engine::process::Engine;
use crate::engine::variable_args::{VariableArgs, appended};
use crate::engine::wrapper::{CustomWorkflow, EnginePlan};
use crate::engine::{files, look_ahead, output, wrapper};
use crate::util::redact::Secrets;

impl Planner {
    pub(super) async fn examine(
        &self,
        project: &Project,
        plan: EnginePlan,
        empty_state: Option<EmptyState>,
        identity: Option<&(Distribution, Version)>,
        secrets: &mut Secrets,
    ) -> Result<Planned> {
        let EnginePlan {
            engine,
            planning,
            args,
            used_mocks,
            step_output,
            mut wrapper,
        } = plan;
        let variables = VariableArgs::of(&args, &engine, identity);
        let workspace = if wrapper.is_some() {
            &selected_workspace(&engine)
        } else {
            project.workspace()
        };
        let has_succeeded = planning.has_planned();

        let text = if has_succeeded {
            output::diff(&output::read(&planning.stdout))
        } else {
            planning.errors()
        };
        // Even a plan with status 0 can need its JSON: a refresh can move an object under that
        // status, its warnings and an apply's errors need the secrets in the JSON, and a workflow's
        // later step can have replaced the file.
        let needs_json = !self.args.is_empty()
            || !warnings_in(&text).is_empty()
            || self.purpose == Purpose::ForApply
            || self.keeps_json
            || self.workflow().is_some();
        // A plan that fails part of the way still writes its file, which says what is secret in the
        // errors.
        let mut shown = match planning.code {
            Some(0) if !needs_json && has_plan_file(&engine) => {
                Ok((PlanJson::default(), Vec::new()))
            }
            _ => self.show(&engine, workspace, &variables).await,
        };

        if self.is_look_ahead() {
            for dir in installed_modules(&engine).values().chain([&engine.dir]) {
                look_ahead::restore_references(dir)?;
            }
        }
        let sources = read_sources(&engine);
        if let Ok((json, _)) = &mut shown {
            json.literals = Literals::of(json, &sources);
            secrets.extend(&json.secrets());
            secrets.extend(&remote_state::secrets(&engine, json, &self.cancel).await);
            secrets.extend(&json.former_secrets(&secrets.redactor()));
        }
        if !has_succeeded {
            secrets.extend(&secrets_for_errors(&engine, project));
            let report = Report {
                used_mocks,
                ..Report::failed(secrets.redactor().redact(&text))
            };
            return Ok(Planned::from_report(report));
        }
        let (mut json, bytes) = shown?;
        if self.is_look_ahead() {
            json.is_look_ahead = true;
            look_ahead::dependency::ensure_taken(&engine.scratch, &self.look_ahead)?;
            anyhow::ensure!(
                !json.sets_value_with(PLACEHOLDER),
                "an output that is unknown until the apply reaches the module other than by `inputs`"
            );
        }
        json.exit_code_says_changes = planning.code == Some(2);
        if Operation::from(self.args.to_vec()) == Operation::Refresh {
            json.treat_drift_as_changes();
        }

        json.checkout = Some(self.checkout_paths(&engine)?);

        let redactor = secrets.redactor();
        let backend = empty_state
            .as_ref()
            .map_or_else(|| read_backend(&engine), |it| Ok(it.backend.clone()))?;
        let state = backend.state_id(workspace, |name| engine.environment.get(name));
        let setting = PlanContext {
            key: &self.key,
            redactor: &redactor,
            backend: Some(&state),
            volatile: &self.volatile,
            sources: &sources,
            server_variables: &self.server_variables,
        };
        let effects = Effects::of(&json, &setting);
        let throwaway_state = backend.is_throwaway(workspace, &engine.dir, &self.scratch);
        let report = Report {
            throwaway_state,
            used_mocks,
            step_output: redactor.redact(step_output.trim()),
            plan_role_in: caller::written_to(&json, &self.plan_roles, &redactor),
            unchecked_apply: self.workflow().and_then(CustomWorkflow::unchecked_apply),
            ..Report::of(&json, &text, &redactor)
        };
        if self.purpose == Purpose::ForApply {
            if let Some(wrapper) = &mut wrapper {
                wrapper.turn_to_apply(project, &variables)?;
            }
            secrets.extend(&secrets_for_errors(&engine, project));
        }
        let local_state = backend.local_path(workspace).map(Path::to_owned);
        let details = PlanDetails {
            effects,
            backend: state,
            local_state,
            outputs: PlannedOutputs::of(&json, &redactor),
            refreshed: output::count_refreshed(&planning.stdout),
        };
        let saved = SavedPlan {
            masks: self.masks(),
            repair: None,
            variables,
            engine,
            wrapper,
            json: Arc::new(bytes),
            workspace: workspace.to_owned(),
            secrets: secrets.clone(),
        };
        let (details, saved) = (report.class != Class::Failed)
            .then_some((details, saved))
            .unzip();
        Ok(Planned {
            outcome: PlanOutcome { report, details },
            saved,
            state: None,
        })
    }

    fn checkout_paths(&self, engine: &Engine) -> Result<CheckoutPaths> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let runs = regex::escape(&text(
            self.scratch.ancestors().nth(2).unwrap_or(&self.scratch),
        ));
        let cache = format!(
            r"\S*?/{}/[[:word:]-]+/[[:word:]-]+",
            regex::escape(wrapper::CACHE)
        );
        // With Unicode's `\w`, this would take longer to compile than a small plan takes to examine.
        let name = "[[:word:]]+";
        let of_any_run = format!(
            r"{runs}/{name}/run-{name}/(?:checkout(?<cache>{cache})?|(?<home>\.tmp{name}/{HOME}))"
        );
        let homes = engine
            .environment
            .get("HOME")
            .zip(engine.environment.real_home());
        Ok(CheckoutPaths {
            root: text(&self.checkout),
            cache: wrapper::cache_of(&engine.dir).map(text),
            homes: homes
                .filter(|(own, real)| own != real)
                .map(|(own, real)| (own.to_owned(), real.to_owned())),
            of_any_run: Regex::new(&of_any_run)?,
        })
    }

    /// Runs `show -json` on the plan file. Returns the parsed plan, and its raw JSON if
    /// `keeps_json` is set.
    async fn show(
        &self,
        engine: &Engine,
        workspace: &str,
        variables: &VariableArgs,
    ) -> Result<(PlanJson, Vec<u8>)> {
        let file = engine.scratch.join(PLAN_FILE);
        anyhow::ensure!(has_plan_file(engine), "the engine wrote no plan file");
        let file = file.to_string_lossy();
        let mut args = appended(&["show", "-json", "-no-color"], &variables.read);
        args.push(&file);
        let shown = engine.run(&args, Some(workspace), &self.cancel).await?;
        if !shown.succeeded() {
            anyhow::bail!("`show -json` failed: {}", shown.errors_without_output());
        }
        let mut json = files::read_record(&shown.stdout, self.limits.most_output)?;
        if self.is_look_ahead() {
            json = look_ahead::with_original_references(&String::from_utf8_lossy(&json)).into();
        }
        let parsed = PlanJson::parse(&json).context("cannot read what `show -json` printed")?;
        Ok((parsed, if self.keeps_json { json } else { Vec::new() }))
    }
}
