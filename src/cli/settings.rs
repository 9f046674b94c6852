//! Loads the settings, for the commands that need them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::process_variables;
use crate::config;
use crate::config::{Settings, Variables};
use crate::engine::Environment;
use crate::render::{BotName, Overrides, Renderer};
use crate::util::redact::{Redactor, Secrets};
use crate::util::text;

#[derive(clap::Args)]
pub struct ConfigFile {
    /// The configuration file [default: planwire.toml if there is one, or else the environment alone]
    #[arg(long = "config", value_name = "FILE", env = "PLANWIRE_CONFIG")]
    pub file: Option<PathBuf>,
}

pub struct Loaded {
    pub settings: Settings,
    pub variables: Variables,
    /// Masks secrets in all that is printed from here on.
    pub redactor: Arc<Redactor>,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Loaded> {
        let variables = process_variables();
        let settings = config::load(self.file.as_deref(), &variables)?;
        let redactor = Arc::new(
            Environment::all_secrets(&variables, &settings)
                .long_only()
                .redactor(),
        );
        Ok(Loaded {
            settings,
            variables,
            redactor,
        })
    }

    /// Loads the settings and the templates. It returns a redactor even if the settings are wrong,
    /// for saying so.
    pub fn load_for_server(&self) -> (Arc<Redactor>, Result<(Loaded, Renderer)>) {
        let loaded = self.load();
        let redactor = loaded.as_ref().map_or_else(
            |_| Secrets::default().redactor().into(),
            |it| it.redactor.clone(),
        );
        (
            redactor,
            loaded.and_then(|loaded| loaded.renderer().map(|renderer| (loaded, renderer))),
        )
    }
}

impl Loaded {
    fn renderer(&self) -> Result<Renderer> {
        let Self {
            settings, redactor, ..
        } = self;
        let overrides = settings
            .templates_dir
            .as_deref()
            .map(read_overrides)
            .transpose()
            .context("templates_dir")?;
        let bot_name = BotName {
            name: settings.command_name.clone(),
            listens_to_slack: settings.slack.listens(),
        };
        Ok(Renderer::new(&overrides.unwrap_or_default(), &bot_name)?.keeping_in(redactor.clone()))
    }
}

fn read_overrides(dir: &Path) -> Result<Overrides> {
    let mut overrides = Overrides::new();
    // Kubernetes mounts a folder through hidden ones, which hold the same files again.
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    for entry in walkdir::WalkDir::new(dir)
        .follow_links(true)
        .into_iter()
        .filter_entry(is_visible)
    {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "hbs") {
            let source =
                text::decode(&std::fs::read(&path)?).with_context(|| path.display().to_string())?;
            overrides.insert(
                path.strip_prefix(dir)?.to_string_lossy().into_owned(),
                source,
            );
        }
    }
    Ok(overrides)
}
