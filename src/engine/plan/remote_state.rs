//! Finds out which outputs of another state are sensitive.
//!
//! `terraform_remote_state` drops the mark, so the engine prints them in clear. The state itself
//! still has it.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::domain::plan::{PlanJson, RemoteState};
use crate::engine::process::Engine;
use crate::engine::source::remote_state_encryptions;
use crate::util::redact::Secrets;

/// The variables that are about the project's own state, and so are left out when another is read.
const OWN_VARIABLES: [&str; 5] = [
    "TF_DATA_DIR",
    "TF_WORKSPACE",
    "TF_CLI_ARGS",
    "TF_CLI_ARGS_init",
    "TF_CLI_ARGS_output",
];

#[derive(Deserialize)]
struct Output {
    sensitive: bool,
    value: Value,
}

/// Returns the values to mask among the outputs that a plan read with `terraform_remote_state`.
///
/// Each state is read again. An output counts as secret unless that state has the very same value
/// and does not mark it sensitive. The values are compared because some other state may have
/// answered.
pub async fn secrets(engine: &Engine, plan: &PlanJson, cancel: &CancellationToken) -> Secrets {
    let mut secrets = Secrets::default();
    for state in plan
        .remote_states()
        .iter()
        .filter(|state| !state.outputs.is_empty())
    {
        let mut outputs = BTreeMap::new();
        for encryption in remote_state_encryptions(&engine.dir)
            .into_iter()
            .map(Some)
            .chain([None])
        {
            if let Ok(found) = read_outputs(engine, plan, state, encryption, cancel).await {
                outputs = found;
                break;
            }
        }
        for (name, value) in state.outputs {
            if outputs
                .get(name)
                .is_none_or(|output| output.sensitive || output.value != *value)
            {
                secrets.add_value(value);
            }
        }
    }
    secrets
}

async fn read_outputs(
    engine: &Engine,
    plan: &PlanJson,
    state: &RemoteState<'_>,
    encryption: Option<String>,
    cancel: &CancellationToken,
) -> Result<BTreeMap<String, Output>> {
    let mut config = state.backend.config.clone();
    if state.backend.kind == "local" {
        for (key, default) in [
            ("path", "terraform.tfstate"),
            ("workspace_dir", "terraform.tfstate.d"),
        ] {
            let path = engine.dir.join(
                config
                    .get(key)
                    .and_then(|path| path.as_str())
                    .unwrap_or(default),
            );
            config.insert(key.to_owned(), path.to_string_lossy().into());
        }
    }
    let folder = tempfile::tempdir_in(&engine.scratch)?;
    let module = json!({"terraform": {"backend": {&state.backend.kind: config}}});
    tokio::fs::write(folder.path().join("main.tf.json"), module.to_string()).await?;
    if let Some(code) = encryption {
        tokio::fs::write(folder.path().join("encryption.tf"), code).await?;
        tokio::fs::write(
            folder.path().join("terraform.tfvars.json"),
            plan.variable_values().to_string(),
        )
        .await?;
    }

    let dir = folder.path().to_owned();
    let environment = engine.environment.without(&OWN_VARIABLES);
    let reader = Engine {
        scratch: dir.clone(),
        dir,
        environment,
        ..engine.clone()
    };
    ensure!(
        reader
            .run(&["init", "-input=false"], None, cancel)
            .await?
            .succeeded()
    );
    let listed = reader
        .run(&["output", "-json"], Some(state.workspace), cancel)
        .await?;
    ensure!(listed.succeeded());
    Ok(serde_json::from_slice(&crate::engine::files::read(
        &listed.stdout,
    )?)?)
}
