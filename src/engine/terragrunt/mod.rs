//! Runs the engine through Terragrunt, so that a unit's inputs, generated files, roles and hooks all have their effect.

mod mocks;
mod relay;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

pub(super) use self::relay::STARTED_FILE;
use self::relay::{ENGINE_VARIABLE, FOLDER_VARIABLE, INVOCATION_FILE, Invocation, OUTPUTS, PLAN};
pub use self::relay::{RELAY_NAME, relay};
use super::plan::Planner;
use super::process::{Engine, Finished, own_executable, remove_if_present};
use super::supervisor::{CANCEL_FILE, Record};
use crate::domain::redact::Secrets;

/// As deep as Terragrunt's own cache, for code that climbs out of that. Under the usual name, a unit would work in the
/// caches of its dependencies while those are being planned.
const CACHE: &str = ".terragrunt-cache-planwire";
const FIXED: [(&str, &str); 9] = [
    ("TG_NON_INTERACTIVE", "true"),
    ("TG_NO_COLOR", "true"),
    ("TG_NO_TIPS", "true"),
    ("TG_TF_FORWARD_STDOUT", "true"),
    ("TG_LOG_LEVEL", "error"),
    ("TG_LOG_CUSTOM_FORMAT", "%msg"),
    ("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true"),
    // These would read outputs without the engine, so that a mock could go unnoticed.
    ("TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "false"),
    ("TG_EXPERIMENT_MODE", "false"),
];

/// Terragrunt, set up for one unit.
#[derive(Clone)]
pub struct Terragrunt(pub(super) Engine);

/// A unit's `plan`, which may have failed.
pub struct UnitPlan {
    /// The engine as Terragrunt ran it.
    pub engine: Engine,
    pub planning: Finished,
    pub used_mocks: bool,
}

impl Terragrunt {
    /// `engine` is as it would be without Terragrunt.
    pub async fn around(engine: Engine, binary: PathBuf) -> Result<Self> {
        let cache = engine.dir.join(CACHE);
        remove_if_present(&cache).await?;
        let mut environment = engine.environment.without(&["TG_EXPERIMENT", "TERRAGRUNT_EXPERIMENT", mocks::SWITCH]);
        FIXED.iter().for_each(|(name, value)| environment.set(name, value));
        environment.set("TG_DOWNLOAD_DIR", &cache.to_string_lossy());
        environment.set(ENGINE_VARIABLE, &engine.binary.to_string_lossy());
        Ok(Self(Engine { binary, environment, ..engine }))
    }

    /// The same, with the relay reporting to `folder`. The relay's link there is for the caller to make.
    pub(super) fn reporting_to(&self, folder: &Path) -> Engine {
        let mut environment = self.0.environment.clone();
        environment.set("TG_TF_PATH", &folder.join(RELAY_NAME).to_string_lossy());
        environment.set(FOLDER_VARIABLE, &folder.to_string_lossy());
        Engine {
            environment,
            scratch: folder.to_owned(),
            cancel_file: Some(folder.join(CANCEL_FILE)),
            ..self.0.clone()
        }
    }

    /// Mocks that fill gaps in real outputs are tried only if the plan fails without them, and is not for applying.
    pub async fn plan(
        &self,
        args: &[&str],
        Planner { checkout, scratch, lock_timeout, cancel, .. }: &Planner<'_>,
        secrets: &mut Secrets,
    ) -> Result<UnitPlan> {
        let (checkout, scratch, may_mock) = (checkout.to_path_buf(), scratch.to_path_buf(), lock_timeout.is_none());
        let has_mocks = tokio::task::spawn_blocking(move || mocks::put_behind_switch(&checkout, &scratch)).await??;
        let first = self.try_plan(args, secrets, cancel).await;
        if !(has_mocks && may_mock) || first.as_ref().is_ok_and(|plan| matches!(plan.planning.code, Some(0 | 2))) {
            return first;
        }
        let mut mocking = self.clone();
        mocking.0.environment.set(mocks::SWITCH, "1");
        Ok(UnitPlan { used_mocks: true, ..mocking.try_plan(args, secrets, cancel).await? })
    }

    async fn try_plan(&self, args: &[&str], secrets: &mut Secrets, cancel: &CancellationToken) -> Result<UnitPlan> {
        let folder = tempfile::tempdir_in(&self.0.scratch)?.keep();
        link_relay(&folder)?;
        let terragrunt = self.reporting_to(&folder).run(&[&["run", "--"], args].concat(), None, cancel).await?;
        let used_mocks = read_outputs(&folder, secrets)?;
        let Ok(invocation) = std::fs::read(folder.join(INVOCATION_FILE)) else {
            bail!(if terragrunt.succeeded() {
                "Terragrunt ended without running the engine.".into()
            } else {
                terragrunt.errors()
            });
        };
        // It has the credentials in it, and the folder of an apply may be kept.
        std::fs::remove_file(folder.join(INVOCATION_FILE))?;
        let Invocation { dir, variables } = serde_json::from_slice(&invocation)?;
        let binary = variables.get(ENGINE_VARIABLE).context("Terragrunt hid the engine's environment")?.into();
        let engine = Engine { binary, dir, environment: self.0.environment.grown_to(variables), ..self.0.clone() };
        secrets.extend(engine.environment.secrets());

        let planning = Record { folder: &folder, name: PLAN }.finished();
        let has_hook_failed = matches!(planning.code, Some(0 | 2)) && !matches!(terragrunt.code, Some(0 | 2));
        Ok(UnitPlan { engine, planning: if has_hook_failed { terragrunt } else { planning }, used_mocks })
    }
}

/// The link leads to the binary of the process that makes it, and works for as long as that lives.
pub(super) fn link_relay(folder: &Path) -> Result<()> {
    std::os::unix::fs::symlink(own_executable()?, folder.join(RELAY_NAME))
        .context("cannot link Terragrunt to the engine")
}

/// Adds the sensitive outputs of dependencies to `secrets`, as an input does not keep that mark. Returns whether a
/// dependency had no outputs at all, which Terragrunt gets past only by using mocks.
fn read_outputs(folder: &Path, secrets: &mut Secrets) -> Result<bool> {
    #[derive(Deserialize)]
    struct Output {
        sensitive: bool,
        value: serde_json::Value,
    }
    let mut lacks_outputs = false;
    for entry in std::fs::read_dir(folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(OUTPUTS) && name.ends_with(".out") {
            let printed = std::fs::read_to_string(folder.join(name))?;
            // Warnings may come before the JSON, and after it.
            let json = printed.match_indices('{').find_map(|(at, _)| {
                serde_json::Deserializer::from_str(&printed[at..]).into_iter::<BTreeMap<String, Output>>().next()?.ok()
            });
            let outputs = json.unwrap_or_default();
            lacks_outputs |= outputs.is_empty();
            outputs.values().filter(|output| output.sensitive).for_each(|output| secrets.add_value(&output.value));
        }
    }
    Ok(lacks_outputs)
}
