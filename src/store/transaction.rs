//! The two kinds of database transaction: one that can only read, and one that can write too.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use sqlx::any::AnyRow;
use sqlx::{Any, Transaction};
use tokio::sync::OwnedMutexGuard;

use super::Store;
use super::columns::Query;
use crate::domain::queue::job::Queue;
use crate::domain::{AttemptId, RolloutId, Timestamp};

/// A transaction that only reads. It waits for no writer.
pub struct ReadTx {
    pub(super) inner: Transaction<'static, Any>,
    pub(super) store: Store,
    /// The database's time when the transaction began, so that replicas need not agree on the time.
    pub now: Timestamp,
}

/// A transaction that reads and writes. Dropping it rolls it back.
pub struct Tx {
    reads: ReadTx,
    pub changes: Changes,
    /// The queues that have been given a job.
    pub(super) to_wake: Vec<Queue>,
    _sqlite_writer: Option<OwnedMutexGuard<()>>,
}

/// What a transaction has changed among the rows that its commit follows up. Each query that
/// writes such a row notes it here.
#[derive(Default)]
pub struct Changes {
    /// The rollouts whose own rows or targets have changed.
    pub rollouts: BTreeSet<RolloutId>,
    /// Whether a lock or the repository's own row has changed.
    pub locks_or_repo: bool,
    pub finished_applies: Vec<AttemptId>,
}

impl ReadTx {
    pub(super) async fn all<T>(
        &mut self,
        query: Query<'_>,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.store
            .in_time(query.fetch_all(&mut *self.inner))
            .await?
            .iter()
            .map(read)
            .collect()
    }

    pub(super) async fn optional<T>(
        &mut self,
        query: Query<'_>,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(query, read).await?.into_iter().next())
    }

    pub(super) async fn exists(&mut self, query: Query<'_>) -> Result<bool> {
        Ok(self.optional(query, |_| Ok(())).await?.is_some())
    }

    pub(super) async fn one<T>(
        &mut self,
        query: Query<'_>,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<T> {
        self.optional(query, read)
            .await?
            .context("a row that should exist is missing from the database")
    }
}

impl Tx {
    pub(super) fn new(reads: ReadTx, sqlite_writer: Option<OwnedMutexGuard<()>>) -> Self {
        Self {
            reads,
            changes: Changes::default(),
            to_wake: Vec::new(),
            _sqlite_writer: sqlite_writer,
        }
    }

    /// Commits, and wakes this process's workers for the jobs that were queued.
    pub async fn commit(self) -> Result<()> {
        let ReadTx { inner, store, .. } = self.reads;
        store.in_time(inner.commit()).await?;
        for queue in self.to_wake {
            store.wakers[queue as usize].notify_one();
        }
        Ok(())
    }

    /// Runs a statement. Returns whether it changed any row.
    pub(super) async fn execute(&mut self, query: Query<'_>) -> Result<bool> {
        let ReadTx { inner, store, .. } = &mut self.reads;
        Ok(store
            .in_time(query.execute(&mut **inner))
            .await?
            .rows_affected()
            > 0)
    }
}

impl Deref for Tx {
    type Target = ReadTx;

    fn deref(&self) -> &ReadTx {
        &self.reads
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut ReadTx {
        &mut self.reads
    }
}
