//! Limits the wait for each call to the database, and frees one that waits for a server that is gone.

use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::{AnyConnection, Connection};
use tokio::time::{sleep, timeout};

use super::{Dialect, Store};

/// A connection that has been cut off can stay silent for a quarter of an hour.
const LONGEST_CALL: Duration = Duration::from_secs(120);

/// PostgreSQL ends an idle transaction by itself, but not one whose client stopped half way through sending a statement
/// or reading its answer. A person's session is idle, and a backup has no `backend_xid`.
const END_ABANDONED: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
      AND state = 'active' AND wait_event_type = 'Client' AND state_change < now() - $1 * INTERVAL '1 second'";

/// How long a transaction may wait for its own server. The calls that wait behind it must outlast that.
pub(super) fn longest_silence(lease: Duration) -> Duration {
    lease.min(LONGEST_CALL / 2)
}

impl Store {
    pub(super) async fn in_time<T>(&self, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let answer = timeout(LONGEST_CALL, call);
        let answer = match self.dialect {
            Dialect::Sqlite => answer.await,
            Dialect::Postgres { lease } => tokio::select! {
                biased;
                answer = answer => answer,
                never = self.keep_clearing(longest_silence(lease)) => never,
            },
        };
        Ok(answer.ok().context("the database gave no answer in time")??)
    }

    async fn keep_clearing(&self, silence: Duration) -> ! {
        loop {
            sleep(silence / 4).await;
            // One call does it for all that wait. Boxed, as every query's future would be as large.
            if let Ok(_turn) = self.clearing.try_lock() {
                match Box::pin(self.end_abandoned(silence)).await {
                    Ok(0) => tracing::warn!("still waiting for the database"),
                    Ok(ended) => tracing::warn!(ended, "ended transactions that a silent server had left unfinished"),
                    Err(error) => tracing::warn!(%error, "still waiting for the database"),
                }
            }
        }
    }

    /// On a connection of its own, as all those of the pool may be waiting.
    async fn end_abandoned(&self, silence: Duration) -> sqlx::Result<usize> {
        let mut connection = AnyConnection::connect_with(&self.pool.connect_options()).await?;
        let ended = sqlx::query(END_ABANDONED).bind(silence.as_secs_f64()).fetch_all(&mut connection).await?;
        connection.close().await.map(|()| ended.len())
    }
}
