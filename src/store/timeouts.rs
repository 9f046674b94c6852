//! Limits the wait for each call to the database, and ends the transactions that a silent server
//! has abandoned, so that other calls are not stuck behind them.

use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, Connection};
use tokio::time::{sleep, timeout};

use super::{Database, Store};

/// The longest wait for one call. Without a limit, a connection that has been cut off can stay
/// silent for a quarter of an hour.
const MAX_CALL: Duration = Duration::from_secs(120);

/// Ends the transactions whose client stopped half way through sending a statement or reading its
/// answer. PostgreSQL ends an idle transaction by itself, but not those. Matching on
/// `application_name` leaves a person's session and a restore alone.
const END_ABANDONED: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = 'planwire'
      AND backend_xid IS NOT NULL AND state = 'active' AND wait_event_type = 'Client'
      AND state_change < now() - $1 * INTERVAL '1 second'";

/// Returns how long a transaction may wait for its own server before it is ended. That is at most
/// half of `MAX_CALL`, as the calls that wait behind it must outlast it.
pub(super) fn longest_silence(lease: Duration) -> Duration {
    lease.min(MAX_CALL / 2)
}

/// Makes the pool close a returned connection that does not answer a ping in time. A call that
/// timed out still has its answer to come, and the connection would otherwise keep its place in the
/// pool until then.
pub(super) fn closing_silent_connections(pool: AnyPoolOptions, lease: Duration) -> AnyPoolOptions {
    pool.after_release(move |connection, _| {
        Box::pin(async move {
            let answer = timeout(longest_silence(lease), connection.ping())
                .await
                .map_err(std::io::Error::from)?;
            answer.map(|()| true)
        })
    })
}

impl Store {
    pub(super) async fn in_time<T>(
        &self,
        call: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T> {
        let answer = timeout(MAX_CALL, call);
        let answer = match self.dialect {
            Database::Sqlite => answer.await,
            Database::Postgres { lease } => tokio::select! {
                biased;
                answer = answer => answer,
                never = self.keep_clearing(longest_silence(lease)) => never,
            },
        };
        Ok(answer
            .ok()
            .context("the database gave no answer in time")??)
    }

    /// Ends abandoned transactions on PostgreSQL. A waiting call does that too, but no call waits
    /// for a job whose row is locked: the job is only passed over.
    pub async fn clear_abandoned(&self) -> Result<()> {
        let Database::Postgres { lease } = self.dialect else {
            return Ok(());
        };
        let clear =
            async { end_abandoned(&mut *self.pool.acquire().await?, longest_silence(lease)).await };
        self.in_time(clear).await
    }

    async fn keep_clearing(&self, silence: Duration) -> ! {
        // On a connection of its own, as all those of the pool may be waiting.
        let clear = || async {
            let mut connection = AnyConnection::connect_with(&self.pool.connect_options()).await?;
            end_abandoned(&mut connection, silence).await?;
            connection.close().await
        };
        loop {
            sleep(silence / 4).await;
            // One waiting call clears for all of them. The future is boxed, as it would otherwise
            // make every query's future as large as itself.
            if let Ok(_turn) = self.clearing.try_lock() {
                tracing::warn!("still waiting for the database");
                if let Err(error) = Box::pin(clear()).await {
                    tracing::warn!(%error, "cannot look for what keeps a call waiting");
                }
            }
        }
    }
}

async fn end_abandoned(connection: &mut AnyConnection, silence: Duration) -> sqlx::Result<()> {
    let ended = sqlx::query(END_ABANDONED)
        .bind(silence.as_secs_f64())
        .fetch_all(connection)
        .await?
        .len();
    if ended > 0 {
        tracing::warn!(
            ended,
            "ended transactions that a silent server had left unfinished"
        );
    }
    Ok(())
}
