//! `planwire runner`, which a server starts for one run.

use std::process::ExitCode;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{StopSignals, logging, process_variables};
use crate::runner::process;
use crate::util::redact::Secrets;

pub async fn run() -> Result<ExitCode> {
    logging::start(Secrets::default().redactor().into())?;
    let mut signals = StopSignals::catch()?;
    let stopping = CancellationToken::new();
    let stop = stopping.clone();
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!("stopping, once a running apply has ended");
        stop.cancel();
    });
    process::run(&process_variables(), &stopping).await?;
    Ok(ExitCode::SUCCESS)
}
