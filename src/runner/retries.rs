//! Makes a plan again when it has failed for a passing cause. An apply is never repeated.

use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::domain::plan::{Class, Report};
use crate::engine::Planned;
use crate::engine::output::transient::is_transient;

/// The pause before each further try.
pub(super) const PAUSES: [Duration; 3] = [
    Duration::from_secs(2),
    Duration::from_secs(6),
    Duration::from_secs(18),
];

/// `try_once` is told whether an earlier try has failed.
pub async fn with_retries<F>(
    cancel: &CancellationToken,
    try_once: impl Fn(bool) -> F,
) -> Result<Planned>
where
    F: Future<Output = Result<Planned>>,
{
    let may_pass = |report: &Report| report.class == Class::Failed && is_transient(&report.text);
    let mut planned = try_once(false).await?;
    for pause in PAUSES {
        if !may_pass(&planned.outcome.report)
            || cancel
                .run_until_cancelled(tokio::time::sleep(pause))
                .await
                .is_none()
        {
            break;
        }
        tracing::info!("planning again after a passing failure");
        planned = try_once(true).await?;
        planned.outcome.report.was_retried = true;
    }
    Ok(planned)
}
