//! `planwire serve`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;

use super::{StopSignals, logging, process_variables};
use crate::config::{Settings, Variables};
use crate::domain::text;
use crate::engine::Environment;
use crate::render::{Overrides, Renderer, Voice};
use crate::workflows::{App, work};
use crate::{config, engine, git, ingress};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file [default: planwire.toml if there is one, or else the environment alone]
    #[arg(long, value_name = "FILE", env = "PLANWIRE_CONFIG")]
    config: Option<PathBuf>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let variables = process_variables();
    let settings = config::load(args.config.as_deref(), &variables)?;
    let overrides = settings.templates_dir.as_deref().map(read_overrides).transpose().context("templates_dir")?;
    let voice = Voice { name: settings.command_name.clone(), listens_to_slack: settings.slack.listens() };
    let renderer = Renderer::new(&overrides.unwrap_or_default(), &voice)?;
    let redactor = Arc::new(Environment::all_secrets(&variables, &settings).unmistakable().redactor());
    logging::start(redactor.clone())?;
    let served = serve(settings, &variables, renderer.keeping_in(redactor.clone())).await;
    served.map_err(|error| anyhow!(redactor.redact(&format!("{error:#}"))))
}

async fn serve(settings: Settings, variables: &Variables, renderer: Renderer) -> Result<ExitCode> {
    // An error means only that a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    git::version().await?;
    if settings.engine.binary.is_none() && !engine::is_any_installed() {
        tracing::warn!(
            "neither tofu nor terraform is on PATH, so every plan will fail; install one, or set `engine.binary`"
        );
    }
    let app = Arc::new(App::open(settings, variables, renderer).await?);
    let (listen, signals) = (app.settings.listen, StopSignals::catch()?);
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}; change `listen`"))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);

    // Webhooks are taken for as long as the process lives: they are stored, and the next server acts on them.
    let server = axum::serve(listener, ingress::router(app.clone()));
    let jobs = async { tokio::join!(work(app.clone()), ingress::poll(&app)).0 };
    tokio::select! {
        served = server => served?,
        () = ingress::listen(&app) => {}
        drained = jobs => drained?,
        () = stop_on_signal(&app, signals) => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Exits at the second signal.
async fn stop_on_signal(app: &App, mut signals: StopSignals) {
    signals.next().await;
    tracing::info!("stopping once running applies have ended; signal again to leave them running and stop now");
    app.stopping.cancel();
    signals.next().await;
    // Unwinding the runtime would wait for the very work that the signal gave up on.
    std::process::exit(0)
}

fn read_overrides(dir: &Path) -> Result<Overrides> {
    let mut overrides = Overrides::new();
    // Kubernetes mounts a folder through hidden ones, which hold the same files again.
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    for entry in walkdir::WalkDir::new(dir).follow_links(true).into_iter().filter_entry(is_visible) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "hbs") {
            let source = text::decode(&std::fs::read(&path)?).with_context(|| path.display().to_string())?;
            overrides.insert(path.strip_prefix(dir)?.to_string_lossy().into_owned(), source);
        }
    }
    Ok(overrides)
}
