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

/// Tries once more if a plan at a raised parallelism has failed, whatever its error. There is no
/// list of all the ways in which a service can refuse so many calls at once.
pub(super) async fn retry_at_default_parallelism<F>(
    planned: Planned,
    try_again: impl FnOnce() -> F,
) -> Result<Planned>
where
    F: Future<Output = Result<Planned>>,
{
    let report = &planned.outcome.report;
    if report.class != Class::Failed || report.was_retried {
        return Ok(planned);
    }
    let mut planned = try_again().await?;
    // If this has failed too, the parallelism was not the cause.
    planned.outcome.report.was_retried = planned.saved.is_some();
    Ok(planned)
}
