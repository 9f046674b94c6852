//! Everything that Planwire remembers, in SQLite or PostgreSQL. One set of queries serves both.
//!
//! Queries are methods of `ReadTx` and `Tx`, in one file per entity. A job changes state, queues
//! jobs and writes messages in the same transaction, so either all of it happens or none.

mod applies;
mod apply_terms;
mod attempts;
mod audit;
mod columns;
mod dependencies;
mod drift;
mod events;
mod incidents;
mod jobs;
mod last_plans;
mod links;
mod lists;
mod locks;
mod logs;
mod no_ops;
mod outbox;
mod plan_keys;
mod plans;
mod project_lists;
mod projects;
mod pulls;
mod renames;
mod replies;
mod repo_globs;
mod repos;
mod retention;
mod reuse;
mod rollouts;
mod runner_tasks;
mod runners;
mod runs;
mod schema;
mod servers;
mod sessions;
mod signing_keys;
mod statement;
mod statistics;
mod targets;
#[cfg(test)]
mod tests;
mod threads;
mod timeouts;
mod transaction;
mod waivers;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Executor};
use tokio::sync::{Mutex, Notify};

pub use self::apply_terms::ApplySearch;
pub use self::attempts::{Attempt, AttemptEnd, ON_A_RUNNER};
pub use self::audit::{AuditEntry, Audited, Outcome, PendingRequest};
pub use self::jobs::{Claim, Claimant, Priority, Retry};
pub use self::links::LinkRequest;
pub use self::lists::ListFilter;
pub use self::outbox::{Due, Undelivered};
pub use self::plan_keys::StoredKey;
pub use self::projects::Lease;
pub use self::runner_tasks::TaskText;
pub use self::runners::StartedRunner;
pub use self::schema::NEWER_SCHEMA;
pub use self::targets::NewTarget;
pub use self::threads::ThreadOwner;
pub use self::transaction::{ReadTx, Tx};
pub use self::waivers::Waived;
use crate::domain::queue::job::Queue;

/// A handle on the database, from which transactions are begun. Clones share one pool.
#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    dialect: Database,
    wakers: Arc<[Notify; Queue::ALL.len()]>,
    /// Makes this process's writers take turns on SQLite. SQLite's own way to wait for a writer is
    /// to sleep and try again, which is slow and lets a later writer go first.
    sqlite_writer: Arc<Mutex<()>>,
    /// Held by the one waiting call that is looking for abandoned transactions, so that the other
    /// waiting calls do not look too.
    clearing: Arc<Mutex<()>>,
    /// An id made when the store was opened. Ids grow with time, so a claim with a smaller token
    /// was made before this process started.
    first_id: Arc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Database {
    Sqlite,
    Postgres { lease: Duration },
}

impl Store {
    /// Opens the SQLite database in `file`, and creates and migrates it as needed.
    pub async fn sqlite(file: &Path) -> Result<Self> {
        let opened = async { Self::connect_sqlite(file).await?.migrated().await };
        opened
            .await
            .with_context(|| format!("cannot open {}", file.display()))
    }

    /// Opens a PostgreSQL database, and migrates it as needed. See `connect_postgres` for `lease`.
    pub async fn postgres(url: &str, lease: Duration) -> Result<Self> {
        let opened = async { Self::connect_postgres(url, lease).await?.migrated().await };
        opened
            .await
            .context("cannot open the database at `database_url`")
    }

    /// Connects to a SQLite database without migrating it, as a server of another version may be
    /// using it.
    pub async fn connect_sqlite(file: &Path) -> Result<Self> {
        let url = url::Url::from_file_path(std::path::absolute(file)?)
            .ok()
            .context("the database's path is not usable")?;
        let url = format!("sqlite://{}?mode=rwc", url.path());
        let options = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async {
                    connection
                        .execute("PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL")
                        .await
                        .map(drop)
                })
            });
        Self::connect(options, &url, Database::Sqlite).await
    }

    /// Connects to a PostgreSQL database without migrating it.
    ///
    /// A transaction that is idle for as long as `lease`, or for a minute if that is shorter, is
    /// ended, so that a frozen server keeps no row locked.
    pub async fn connect_postgres(url: &str, lease: Duration) -> Result<Self> {
        let options =
            timeouts::closing_silent_connections(AnyPoolOptions::new().max_connections(10), lease);
        Self::connect(options, url, Database::Postgres { lease }).await
    }

    async fn connect(options: AnyPoolOptions, url: &str, dialect: Database) -> Result<Self> {
        sqlx::any::install_default_drivers();
        Ok(Self {
            pool: options.connect(url).await?,
            dialect,
            wakers: Arc::default(),
            sqlite_writer: Arc::default(),
            clearing: Arc::default(),
            first_id: new_id().into(),
        })
    }

    /// Whether other servers may be using the database too.
    pub fn is_shared(&self) -> bool {
        self.dialect != Database::Sqlite
    }

    /// Begins a transaction for reading only, which waits for no writer.
    pub async fn read(&self) -> Result<ReadTx> {
        self.begin("BEGIN").await
    }

    /// Begins a transaction that can write. On SQLite, it first waits for any other writer to
    /// finish.
    pub async fn write(&self) -> Result<Tx> {
        if self.dialect != Database::Sqlite {
            return Ok(Tx::new(self.begin("BEGIN").await?, None));
        }
        let turn = self
            .in_time(async { Ok(self.sqlite_writer.clone().lock_owned().await) })
            .await?;
        // SQLite fails a transaction that reads and then writes while another writes, unless it
        // locks from the start.
        Ok(Tx::new(self.begin("BEGIN IMMEDIATE").await?, Some(turn)))
    }

    /// Waits until this process has queued a job in `queue`.
    pub async fn woken(&self, queue: Queue) {
        self.wakers[queue as usize].notified().await;
    }

    async fn begin(&self, statement: &'static str) -> Result<ReadTx> {
        let mut inner = self.in_time(self.pool.begin_with(statement)).await?;
        let now = match self.dialect {
            Database::Sqlite => chrono::Utc::now().timestamp_millis(),
            // These settings last only for the transaction, as a connection pooler may hand the
            // session to other clients.
            Database::Postgres { lease } => {
                let clock = "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)
                             FROM set_config('idle_in_transaction_session_timeout', $1, true) AS patience,
                                  set_config('application_name', 'planwire', true) AS name";
                let longest_idle = timeouts::longest_silence(lease).as_millis().to_string();
                self.in_time(
                    sqlx::query_scalar(clock)
                        .bind(longest_idle)
                        .fetch_one(&mut *inner),
                )
                .await?
            }
        };
        Ok(ReadTx {
            inner,
            store: self.clone(),
            now,
        })
    }
}

/// Returns a new unique id. Each is greater than the last that this process made.
pub fn new_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
