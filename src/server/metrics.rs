//! Works out the server's readiness and metrics, for those who monitor it. No label names a
//! repository, as the routes take no credentials.

use std::time::Duration;

use anyhow::{Context, Result};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::app::App;
use crate::domain::queue::job::Queue;

/// How long to wait for the database. Probes and scrapes give up after a few seconds.
const TIMEOUT: Duration = Duration::from_secs(2);

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// Why the server should be sent no requests, if there is a reason.
pub async fn unready(app: &App) -> Option<&'static str> {
    let database = async { app.store.read().await?.has_schema().await };
    match app.stopping.is_cancelled() {
        true => Some("the server is stopping"),
        false => in_time(database)
            .await
            .err()
            .map(|_| "the database gives no answer"),
    }
}

/// Returns the metrics in the OpenMetrics text format. If the database gives no answer, they are
/// only those that this server knows by itself.
pub async fn metrics(app: &App) -> Result<String> {
    let mut registry = Registry::with_prefix("planwire");
    let is_up = in_time(register_stored(app, &mut registry)).await.is_ok();
    registry.register(
        "database_up",
        "Whether the database answered",
        ConstGauge::new(i64::from(is_up)),
    );
    registry.register(
        "run_seconds",
        "How long one project's plan or apply took",
        app.runner.run_times(),
    );
    let calls = Family::<[(&'static str, String); 1], Gauge>::default();
    for (name, left) in app
        .forges
        .iter()
        .filter_map(|(name, forge)| Some((name, forge.calls_left()?)))
    {
        calls
            .get_or_create(&[("forge", name.clone())])
            .set(left.try_into().unwrap_or(i64::MAX));
    }
    registry.register(
        "rate_limit_remaining",
        "Calls left in the forge's rate limit",
        calls,
    );
    let mut text = String::new();
    encode(&mut text, &registry)?;
    Ok(text)
}

async fn register_stored(app: &App, registry: &mut Registry) -> Result<()> {
    let mut tx = app.store.read().await?;
    let [jobs, ages, messages]: [Family<Labels<1>, Gauge>; 3] = Default::default();
    for queue in Queue::ALL {
        let backlog = tx.backlog(queue).await?;
        let labels = [("queue", queue.name())];
        jobs.get_or_create(&labels).set(backlog.jobs);
        ages.get_or_create(&labels)
            .set(backlog.longest_wait_ms / 1000);
    }
    for (state, count) in [
        ("waiting", tx.count_waiting_messages().await?),
        ("refused", tx.count_refused_messages().await?),
    ] {
        messages.get_or_create(&[("state", state)]).set(count);
    }
    let failing = tx.count_failing_jobs().await?;
    let incidents = tx.count_open_incidents().await?;
    registry.register(
        "queue_jobs",
        "Jobs that are due and wait for a worker",
        jobs,
    );
    registry.register(
        "queue_age_seconds",
        "How long the oldest of those has waited",
        ages,
    );
    registry.register(
        "failing_jobs",
        "Jobs whose last try failed",
        ConstGauge::new(failing),
    );
    registry.register(
        "undelivered_messages",
        "Messages that Slack or a forge does not have yet",
        messages,
    );
    registry.register(
        "open_incidents",
        "Incidents that are open",
        ConstGauge::new(incidents),
    );
    Ok(())
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, work)
        .await
        .context("no answer in time")?
}
