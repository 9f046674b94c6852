//! Stores webhooks with the jobs that they call for. Those that arrive during one commit share the
//! next, so that a burst does not wait for the disk once for each.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use crate::app::App;
use crate::domain::pull::event::Event;
use crate::domain::queue::job::Job;
use crate::forge::Delivery;
use crate::store::ReadTx;
use crate::util::text::in_full;

const MAX_BATCH_SIZE: usize = 256;
/// The most webhooks that can be queued. Any more wait for room, for as long as their requests do.
const MAX_WAITING: usize = 10_000;

type Waiting = (Delivery, oneshot::Sender<Result<bool>>);

#[derive(Clone)]
pub struct Inbox(mpsc::Sender<Waiting>);

impl Inbox {
    pub fn open(app: Arc<App>) -> Self {
        let (sender, mut receiver) = mpsc::channel(MAX_WAITING);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, MAX_BATCH_SIZE).await > 0 {
                // A task of its own, so that a panic fails these webhooks and not all later ones.
                let _ = tokio::spawn(answer(app.clone(), std::mem::take(&mut batch))).await;
            }
        });
        Self(sender)
    }

    /// Stores a delivery, and returns whether it is new. Once it is queued, it is stored and acted
    /// on even if the caller stops waiting.
    pub async fn accept(&self, delivery: Delivery) -> Result<bool> {
        let (done, outcome) = oneshot::channel();
        self.0
            .send((delivery, done))
            .await
            .ok()
            .context("the inbox is closed")?;
        outcome.await.context("storing it ended in a panic")?
    }
}

async fn answer(app: Arc<App>, batch: Vec<Waiting>) {
    let deliveries: Vec<&Delivery> = batch.iter().map(|(delivery, _)| delivery).collect();
    // A batch is tried twice, as PostgreSQL aborts one of two transactions that deadlock on each
    // other's jobs.
    let stored = match store(&app, &deliveries).await {
        Err(_) if deliveries.len() > 1 => store(&app, &deliveries).await,
        stored => stored,
    };
    for (at, (_, done)) in batch.into_iter().enumerate() {
        let _ = done.send(
            stored
                .as_ref()
                .map(|are_new| are_new[at])
                .map_err(|error| anyhow::anyhow!(in_full(error))),
        );
    }
}

/// Stores the deliveries and their jobs in one transaction, and returns for each whether it is new.
async fn store(app: &App, deliveries: &[&Delivery]) -> Result<Vec<bool>> {
    let mut tx = app.store.write().await?;
    let mut are_new = Vec::new();
    let mut jobs = Vec::new();
    for Delivery { id, event } in deliveries {
        let is_new = tx.record_event(id, event).await?;
        are_new.push(is_new);
        for job in if is_new {
            jobs_for(&mut tx, event.clone()).await?
        } else {
            Vec::new()
        } {
            jobs.extend((!jobs.contains(&job)).then_some(job));
        }
    }
    for job in &jobs {
        tx.enqueue(job).await?;
    }
    tx.commit().await.map(|()| are_new)
}

async fn jobs_for(tx: &mut ReadTx, event: Event) -> Result<Vec<Job>> {
    Ok(match event {
        Event::PullChanged { repo, number } => vec![Job::SyncPull { repo, number }],
        Event::Reviewed { repo, number } => {
            vec![
                Job::SyncPull {
                    repo: repo.clone(),
                    number,
                },
                Job::SyncRemarks { repo, number },
            ]
        }
        Event::Commented { repo, number } => vec![Job::SyncRemarks { repo, number }],
        Event::QueueChanged { repo } => vec![Job::SyncQueue { repo }],
        Event::Pushed { repo, branch } => {
            let is_apply_branch = tx
                .repo(&repo)
                .await?
                .is_none_or(|known| known.apply_branch == branch);
            Vec::from_iter(is_apply_branch.then_some(Job::Reconcile { repo }))
        }
    })
}
