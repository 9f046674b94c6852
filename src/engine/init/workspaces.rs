//! Asks a backend which workspaces it has.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::domain::project::backend::is_hcp;
use crate::domain::project::version::{Distribution, Version};
use crate::domain::project::{DEFAULT_WORKSPACE, Project, Workspaces};
use crate::engine::output::hints;
use crate::engine::process::Engine;
use crate::engine::source::{backend_kind, keep_only_backend};
use crate::engine::variable_args::{VariableArgs, appended, backend_config_args, var_file_args};
use crate::engine::{files, output};

/// Returns the names that `workspace list` prints. The engine must have been through `init`. The
/// inner error is what the engine said.
pub async fn list(
    engine: &Engine,
    variables: &VariableArgs,
    cancel: &CancellationToken,
) -> Result<Result<BTreeSet<String>, String>> {
    let mut logging = Engine {
        environment: engine.environment.without(&["TF_LOG_PATH"]),
        ..engine.clone()
    };
    logging.environment.set("TF_LOG", "warn");
    let listed = logging
        .run(
            &appended(&["workspace", "list", "-no-color"], &variables.workspace),
            None,
            cancel,
        )
        .await?;
    if !listed.succeeded() {
        return Ok(Err(listed.errors()));
    }
    // Where it may not list the bucket, the S3 backend answers `default`, and says why only in its
    // log.
    if output::read(&listed.stderr).contains("Unable to list non-default workspaces") {
        return Ok(Err(
            "The credentials lack `s3:ListBucket` on the bucket, for the prefix `env:/`."
                .to_owned(),
        ));
    }
    let text = output::read(&listed.stdout);
    let names = text
        .lines()
        .filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("  ")));
    Ok(Ok(names
        .filter(|name| !name.is_empty() && !name.contains(' '))
        .map(str::to_owned)
        .collect()))
}

/// Lists a project's workspaces. To do so, it cuts the root module in the engine's directory down
/// to its backend, runs `init`, and asks the backend.
///
/// No module or provider is installed, so it is quick, and runs none of the repository's code.
pub async fn of_backend(
    engine: &Engine,
    project: &Project,
    identity: Option<&(Distribution, Version)>,
    cancel: &CancellationToken,
) -> Result<Workspaces> {
    let variables = VariableArgs::of(&var_file_args(project), engine, identity);
    let has_default = !backend_kind(&engine.dir).is_some_and(|kind| is_hcp(&kind));
    keep_only_backend(&engine.dir)?;

    // With no plugins, `init` fails if the state names a provider, but only after it has set the
    // backend up.
    let no_plugins = format!(
        "-plugin-dir={}",
        tempfile::tempdir_in(&engine.scratch)?.keep().display()
    );
    let settings = backend_config_args(project);
    let input = if has_default {
        "-input=false"
    } else {
        "-input=true"
    };
    let mut args = appended(&["init", "-no-color", input, &no_plugins], &variables.init);
    args.extend(settings.iter().map(String::as_str));
    let init = engine.run(&args, None, cancel).await?;
    if let Some(named) = offered(&output::read(&init.stdout)) {
        return Ok(Workspaces {
            named,
            default_has_resources: false,
        });
    }

    let why = |errors| {
        if init.succeeded() {
            errors
        } else {
            init.errors()
        }
    };
    let mut named = list(engine, &variables, cancel)
        .await?
        .map_err(|errors| anyhow!(why(errors)))?;
    let default_has_resources =
        named.remove(DEFAULT_WORKSPACE) && has_resources(engine, &variables, cancel).await?;
    Ok(Workspaces {
        named,
        default_has_resources,
    })
}

/// Returns the workspaces that `init` offered to select, or `None` if it did not ask. On a backend
/// with no `default` workspace to start in, `init` goes no further than that question.
fn offered(init_output: &str) -> Option<BTreeSet<String>> {
    if init_output.contains("No workspaces found.") {
        return Some(BTreeSet::new());
    }
    let (_, choices) = init_output.split_once("select a workspace:")?;
    let choices = choices
        .lines()
        .filter_map(|line| line.trim().split_once(". "));
    Some(
        choices
            .filter(|(number, _)| number.parse::<usize>().is_ok())
            .map(|(_, name)| name.to_owned())
            .collect(),
    )
}

/// Whether the state of the `default` workspace has any managed resource.
async fn has_resources(
    engine: &Engine,
    variables: &VariableArgs,
    cancel: &CancellationToken,
) -> Result<bool> {
    #[derive(Deserialize)]
    struct State {
        #[serde(default)]
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        mode: String,
    }

    let pulled = engine
        .run(&appended(&["state", "pull"], &variables.read), None, cancel)
        .await?;
    if !pulled.succeeded() {
        // Its standard output may be a state, with its secrets.
        let errors = output::read(&pulled.stderr);
        return if hints::lacking_right(&errors).is_some() {
            Ok(false)
        } else {
            Err(anyhow!(errors))
        };
    }
    let printed = files::read_record(&pulled.stdout, engine.limits.most_output)?;
    // Warnings may come before the JSON. Where there is no state, there is no JSON.
    let Some(start) = printed.iter().position(|byte| *byte == b'{') else {
        return Ok(false);
    };
    let state = serde_json::Deserializer::from_slice(&printed[start..])
        .into_iter::<State>()
        .next();
    let state = state
        .and_then(Result::ok)
        .context("`state pull` printed no state")?;
    Ok(state
        .resources
        .iter()
        .any(|resource| resource.mode == "managed"))
}
