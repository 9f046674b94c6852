//! Reads what `init` has left in a project's `.terraform`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::domain::plan::Sources;
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::project::backend::Backend;
use crate::engine::files;
use crate::engine::process::Engine;
use crate::engine::source::module_source;

/// Returns the engine's data directory. It is `.terraform`, unless a wrapper has set `TF_DATA_DIR`.
fn data_dir(engine: &Engine) -> PathBuf {
    engine.dir.join(
        engine
            .environment
            .get("TF_DATA_DIR")
            .unwrap_or(".terraform"),
    )
}

/// Returns the workspace that the engine ran in. A wrapper may have chosen it, by `TF_WORKSPACE` or
/// in a hook.
pub fn selected_workspace(engine: &Engine) -> String {
    selected_workspace_in(&data_dir(engine), engine.environment.get("TF_WORKSPACE"))
}

/// Returns the workspace of a data directory, given the value of `TF_WORKSPACE`.
pub fn selected_workspace_in(data_dir: &Path, variable: Option<&str>) -> String {
    let by_hook = || files::read_text(&data_dir.join("environment")).ok();
    let selected = variable.map(str::to_owned).or_else(by_hook);
    selected.map_or(DEFAULT_WORKSPACE.to_owned(), |workspace| {
        workspace.trim().to_owned()
    })
}

/// Returns the file in which `init` records the backend.
pub fn backend_record(engine: &Engine) -> PathBuf {
    data_dir(engine).join("terraform.tfstate")
}

pub fn read_backend(engine: &Engine) -> Result<Backend> {
    read_backend_in(&data_dir(engine))
}

pub fn read_backend_in(data_dir: &Path) -> Result<Backend> {
    #[derive(Deserialize)]
    struct Record {
        backend: Option<Backend>,
    }
    let recorded = match files::read(&data_dir.join("terraform.tfstate")) {
        Ok(bytes) => {
            serde_json::from_slice::<Record>(&bytes)
                .ok()
                .context("cannot tell which backend `init` chose")?
                .backend
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => return Err(error).context("cannot tell which backend `init` chose"),
    };
    Ok(recorded.unwrap_or_else(Backend::implicit))
}

/// The source of the root module, and of every module that `init` installed for it.
pub fn read_sources(engine: &Engine) -> Sources {
    let all = installed_modules(engine)
        .into_iter()
        .chain([(String::new(), engine.dir.clone())]);
    all.map(|(key, dir)| (key, module_source(&dir))).collect()
}

/// Returns the folder of each module that `init` installed, by the path of its call.
pub fn installed_modules(engine: &Engine) -> BTreeMap<String, PathBuf> {
    let listing = files::read(&data_dir(engine).join("modules/modules.json")).unwrap_or_default();
    let listing: serde_json::Value = serde_json::from_slice(&listing).unwrap_or_default();
    let modules = listing["Modules"].as_array().into_iter().flatten();
    let called =
        modules.filter_map(|module| Some((module["Key"].as_str()?, module["Dir"].as_str()?)));
    called
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, dir)| (key.to_owned(), engine.dir.join(dir)))
        .collect()
}
