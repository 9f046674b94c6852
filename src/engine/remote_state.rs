//! Finds out which outputs of another state are sensitive.
//!
//! `terraform_remote_state` drops the mark, so the engine prints them in clear. The state itself still has it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::process::Engine;
use crate::domain::plan::{PlanJson, RemoteState};
use crate::domain::redact::Secrets;

/// Where a state cannot be asked, all its outputs count as secret.
pub async fn secrets(engine: &Engine, plan: &PlanJson, cancel: &CancellationToken) -> Secrets {
    let mut secrets = Secrets::default();
    for state in plan.remote_states().iter().filter(|state| !state.outputs.is_empty()) {
        let sensitive = sensitive_outputs(engine, state, cancel).await.ok();
        let is_secret = |name: &String| sensitive.as_ref().is_none_or(|names| names.contains(name));
        state.outputs.iter().filter(|(name, _)| is_secret(name)).for_each(|(_, value)| secrets.add_value(value));
    }
    secrets
}

async fn sensitive_outputs(
    engine: &Engine,
    state: &RemoteState<'_>,
    cancel: &CancellationToken,
) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Output {
        sensitive: bool,
    }

    let mut config = state.backend.config.clone();
    if state.backend.kind == "local" {
        for (key, default) in [("path", "terraform.tfstate"), ("workspace_dir", "terraform.tfstate.d")] {
            let path = engine.dir.join(config.get(key).and_then(|path| path.as_str()).unwrap_or(default));
            config.insert(key.to_owned(), path.to_string_lossy().into());
        }
    }
    let folder = tempfile::tempdir_in(&engine.scratch)?;
    let module = json!({"terraform": {"backend": {&state.backend.kind: config}}});
    tokio::fs::write(folder.path().join("main.tf.json"), module.to_string()).await?;

    let (dir, environment) = (folder.path().to_owned(), engine.environment.without(&["TF_DATA_DIR", "TF_WORKSPACE"]));
    let reader = Engine { scratch: dir.clone(), dir, environment, ..engine.clone() };
    ensure!(reader.run(&["init", "-input=false"], None, cancel).await?.succeeded());
    let listed = reader.run(&["output", "-json"], Some(state.workspace), cancel).await?;
    let outputs: BTreeMap<String, Output> = serde_json::from_slice(&super::files::read(&listed.stdout)?)?;
    // An empty answer means that some other state was read.
    ensure!(listed.succeeded() && !outputs.is_empty());
    Ok(outputs.into_iter().filter(|(_, output)| output.sensitive).map(|(name, _)| name).collect())
}
