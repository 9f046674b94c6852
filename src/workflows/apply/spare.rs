//! Passes a checkout from one target of a large rollout to the next. Looking one over costs far less than making one
//! and removing it.
//!
//! It goes only to a target with the same code, credentials and workflow, so that tampering with it gains a run nothing.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::domain::commit::CommitId;
use crate::domain::project::Project;
use crate::domain::{RolloutId, locked};
use crate::engine::RunFolder;
use crate::git::Pristine;
use crate::projects::Catalog;
use crate::workflows::data_dir::DataDir;

/// The worker that leaves one usually takes it again at once.
const LIFE: Duration = Duration::from_secs(5);

/// A checkout that can be passed on.
pub struct Reusable {
    pub root: PathBuf,
    pub rollout: RolloutId,
    pub commit: CommitId,
    /// From `Scope::powers_of`.
    pub powers: String,
    /// It comes along, as the server runs no git where a project's code has run.
    pub catalog: Arc<Catalog>,
    pub pristine: Pristine,
}

struct Spare {
    folder: RunFolder,
    checkout: Reusable,
    since: Instant,
}

#[derive(Default)]
pub struct SpareCheckouts(Mutex<Vec<Spare>>);

impl SpareCheckouts {
    /// Moves the checkout to a new folder, where whatever its run has left running cannot open it.
    pub(super) fn offer(&self, checkout: Reusable, data_dir: &DataDir) {
        let moved = data_dir.new_apply_folder().and_then(|folder| {
            std::fs::rename(&checkout.root, folder.checkout())?;
            Ok(Spare { checkout: Reusable { root: folder.checkout(), ..checkout }, folder, since: Instant::now() })
        });
        match moved {
            Ok(spare) => locked(&self.0).push(spare),
            Err(error) => tracing::debug!(%error, "cannot keep a checkout"),
        }
    }

    /// One in which `find` finds a project, just as git made it.
    pub(super) async fn take(
        &self,
        find: impl Fn(&Reusable) -> Option<Project>,
    ) -> Result<Option<(RunFolder, Reusable, Project)>> {
        let Some((Spare { folder, checkout, .. }, project)) = self.pick(find) else { return Ok(None) };
        let restore = move || match checkout.pristine.restore(&checkout.root) {
            Ok(()) => Some((folder, checkout, project)),
            Err(error) => {
                tracing::debug!(%error, "cannot use a checkout again");
                None
            }
        };
        Ok(spawn_blocking(restore).await?)
    }

    /// If none will do, one makes way for the new checkout, so that spares take no more of the disk than runs have.
    fn pick(&self, find: impl Fn(&Reusable) -> Option<Project>) -> Option<(Spare, Project)> {
        let mut spares = locked(&self.0);
        let found = spares.iter().enumerate().find_map(|(at, spare)| Some((at, find(&spare.checkout)?)));
        if found.is_none() {
            discard(spares.extract_if(.., |_| true).take(1).collect());
        }
        found.map(|(at, project)| (spares.remove(at), project))
    }

    pub async fn keep_discarding(&self) -> ! {
        loop {
            tokio::time::sleep(LIFE).await;
            discard(locked(&self.0).extract_if(.., |spare| spare.since.elapsed() >= LIFE).collect());
        }
    }
}

fn discard(spares: Vec<Spare>) {
    if !spares.is_empty() {
        spawn_blocking(|| drop(spares));
    }
}
