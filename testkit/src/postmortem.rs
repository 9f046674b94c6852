//! What a scenario that has failed can still learn of why Planwire stood still.

use std::time::Duration;

use rustix::process::Pid;
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

/// Each gives one line of text for a row.
const JOBS: &str = "job || ' due ' || run_at || ', claimed until ' || claimed_until || ' ' || COALESCE(last_error, '')
                    FROM jobs ORDER BY run_at";
const UNSENT: &str = "lane || ' ' || message_key || ' ' || COALESCE(refusal, last_error, '')
                      FROM messages WHERE sent_version < version ORDER BY lane, lane_order";
const SESSIONS: &str =
    "concat_ws(' | ', pid, state, wait_event, now() - state_change, pg_blocking_pids(pid), left(query, 80))
                        FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";

/// It blocks, and never panics, as it is called while a panic unwinds.
pub(crate) fn database(url: &str) -> String {
    let read = async || {
        sqlx::any::install_default_drivers();
        let mut connection = AnyConnection::connect(url).await?;
        let mut lines = vec![format!("Now: {}", chrono::Utc::now().timestamp_millis())];
        let sessions = url.starts_with("postgres").then_some(("Session", SESSIONS));
        for (name, rows) in [("Job", JOBS), ("Unsent", UNSENT)]
            .into_iter()
            .chain(sessions)
        {
            let select =
                sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT {rows} LIMIT 50")));
            lines.extend(
                select
                    .fetch_all(&mut connection)
                    .await?
                    .iter()
                    .map(|row| format!("{name}: {row}")),
            );
        }
        Ok::<_, sqlx::Error>(lines.join("\n"))
    };
    // The scenario's own runtime is the one that is unwinding.
    let on_own_runtime = || -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(runtime
            .block_on(async { tokio::time::timeout(Duration::from_secs(10), read()).await })??)
    };
    let report = std::thread::scope(|scope| scope.spawn(on_own_runtime).join());
    report.map_or(String::new(), |report| {
        report.unwrap_or_else(|error| error.to_string())
    })
}

/// The name and state of each thread, and what it waits for in the kernel.
pub(crate) fn threads(pid: Pid) -> String {
    let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero()))
        .into_iter()
        .flatten()
        .flatten();
    let describe = |thread: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        format!(
            "{} {}",
            Vec::from_iter(read("stat").split(' ').take(3)).join(" "),
            read("wchan")
        )
    };
    Vec::from_iter(threads.map(describe)).join("\n")
}
