//! Finds the programs that the settings name or need.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Settings;
use crate::engine;

pub struct Programs {
    pub(super) engine: Option<PathBuf>,
    pub(super) terragrunt: Option<PathBuf>,
    pub(super) conftest: Option<PathBuf>,
}

impl Programs {
    pub fn find(settings: &Settings) -> Result<Self> {
        let named = &settings.engine;
        let terragrunt = named
            .terragrunt
            .as_deref()
            .map(|binary| engine::find_terragrunt(Some(binary)));
        let has_policies = settings.repos.iter().any(|repo| !repo.policies.is_empty());
        let conftest = has_policies.then(|| engine::find_conftest(named.conftest.as_deref()));
        Ok(Self {
            engine: named
                .binary
                .as_deref()
                .map(engine::find_configured)
                .transpose()
                .context("engine.binary")?,
            terragrunt: terragrunt.transpose().context("engine.terragrunt")?,
            conftest: conftest
                .transpose()
                .context("engine.conftest, which checks the policies")?,
        })
    }
}
