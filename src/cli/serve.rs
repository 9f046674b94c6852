//! `planwire serve`, which runs the bot until it is asked to stop.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;

use super::{BAD_INPUT, ConfigFile, Loaded, StopSignals, logging};
use crate::app::App;
use crate::config::{Settings, Variables};
use crate::jobs::worker::work;
use crate::render::Renderer;
use crate::services::repos;
use crate::util::text::in_full;
use crate::{engine, git, server};

pub async fn run(config: ConfigFile) -> Result<ExitCode> {
    let (redactor, loaded) = config.load_for_server();
    logging::start(redactor.clone())?;
    let served = async {
        let (
            Loaded {
                settings,
                variables,
                ..
            },
            renderer,
        ) = loaded?;
        serve(settings, &variables, renderer).await
    };
    served.await.or_else(|error| {
        let error = redactor.redact(&in_full(&error));
        ensure!(logging::is_json(), error);
        tracing::error!(error, "cannot serve");
        Ok(ExitCode::from(BAD_INPUT))
    })
}

async fn serve(settings: Settings, variables: &Variables, renderer: Renderer) -> Result<ExitCode> {
    git::version().await?;
    if settings.engine.binary.is_none() && engine::installed().is_empty() {
        tracing::warn!(
            "neither tofu nor terraform is on PATH, so every plan will fail; install one, or set `engine.binary`"
        );
    }
    let app = Arc::new(App::open(settings, variables, renderer).await?);
    repos::note_settings(&app)
        .await
        .context("cannot record this server's start in the database")?;
    git::use_usual_umask();
    let listen = app.settings.listen;
    let signals = StopSignals::catch()?;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; change `listen`"))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);

    // Webhooks are taken for as long as the process lives: they are stored, and the next server acts on them.
    let server = server::serve(listener, server::router(app.clone()));
    tokio::select! {
        never = server => never,
        () = server::listen(&app) => {}
        never = server::poll(&app) => never,
        drained = work(app.clone()) => drained?,
        () = stop_on_signal(&app, signals) => {}
    }
    Ok(ExitCode::SUCCESS)
}

/// Stops the server gracefully at the first signal, and exits at the second.
async fn stop_on_signal(app: &App, mut signals: StopSignals) {
    signals.next().await;
    tracing::info!(
        "stopping once running applies have ended; signal again to leave them running and stop now"
    );
    app.stopping.cancel();
    signals.next().await;
    // Unwinding the runtime would wait for the very work that the signal gave up on.
    std::process::exit(0)
}
