//! The server's log. Every line of it passes the redactor, panics included.

use std::io;
use std::io::{IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tracing_subscriber::EnvFilter;

use crate::util::redact::Redactor;

/// Starts logging. Only Planwire's own logging can be turned up: that of its libraries may print
/// tokens.
pub fn start(redactor: Arc<Redactor>) -> Result<()> {
    let level: tracing::Level = std::env::var("PLANWIRE_LOG")
        .map_or(Ok(tracing::Level::INFO), |level| level.parse())
        .context("PLANWIRE_LOG must be error, warn, info or debug")?;
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("planwire={level}")))
        .with_target(false)
        // Saying that the log cannot be written, as on a full disk, would panic.
        .log_internal_errors(false)
        .with_writer(move || Redacting(redactor.clone()));
    match format().as_str() {
        "" | "text" => log.with_ansi(io::stderr().is_terminal()).init(),
        "json" => log.json().flatten_event(true).with_span_list(false).init(),
        _ => bail!("PLANWIRE_LOG_FORMAT must be text or json"),
    }
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

pub fn is_json() -> bool {
    format() == "json"
}

fn format() -> String {
    std::env::var("PLANWIRE_LOG_FORMAT").unwrap_or_default()
}

/// A writer that masks secrets. It is handed each line whole.
struct Redacting(Arc<Redactor>);

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(self.0.redact(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
