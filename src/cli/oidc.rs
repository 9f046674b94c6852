//! `planwire oidc`, which prints the issuer's documents for a static host, and rotates its key.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde_json::to_string_pretty;

use super::{ConfigFile, terminal};
use crate::app::database::existing_store;
use crate::app::issuer::Issuer;
use crate::app::shared::Shared;
use crate::render::view;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the document for /.well-known/openid-configuration
    Discovery(ConfigFile),
    /// Print the document for /.well-known/jwks.json
    Keys(ConfigFile),
    /// Add a signing key, which is published at once and takes over in a day
    Rotate {
        #[command(flatten)]
        config: ConfigFile,
        /// Have it take over at once, and withdraw the other keys, as after a leak
        #[arg(long)]
        now: bool,
    },
}

pub async fn run(Args { action }: Args) -> Result<ExitCode> {
    let (Action::Discovery(config) | Action::Keys(config) | Action::Rotate { config, .. }) =
        &action;
    let settings = config.load()?.settings;
    let oidc = settings.oidc.as_ref();
    let oidc = oidc.context("the settings have no [oidc] table")?;
    let store = existing_store(&(&settings).into()).await?;
    let issuer = Issuer {
        settings: oidc,
        shared: &Shared::beside_server(&settings, store).await?,
    };
    let keys = issuer.key_set().await?;
    anyhow::ensure!(
        keys["keys"].get(0).is_some(),
        "there is no signing key yet; start the server with the [oidc] table first"
    );
    let text = match action {
        Action::Discovery(_) => to_string_pretty(&issuer.discovery())?,
        Action::Keys(_) => to_string_pretty(&keys)?,
        Action::Rotate { now, .. } => {
            let from = view::time(issuer.rotate(now).await?);
            format!(
                "The new key signs from {from}. A static host needs the output of `planwire oidc keys` by then."
            )
        }
    };
    terminal::print(&text).map(|()| ExitCode::SUCCESS)
}
