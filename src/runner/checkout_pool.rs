//! Passes the files of one apply's checkout on to a later one, so that a merge of many projects
//! does not write the whole repository for each.
//!
//! A checkout belongs to one run at a time. Before another gets it, all that the run has touched is
//! deleted, and git then writes those files anew. The test for that is a file's status change time,
//! which no program can set. Adding, removing or renaming an entry changes that of its folder.

use std::collections::{HashMap, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::domain::commit::CommitId;
use crate::engine::{RunFolder, end_processes_in, has_processes_in};
use crate::git::{Checkout, Objects};

/// The magic numbers of ext4, XFS, Btrfs and ZFS, which note every change to a file. Others may not,
/// as tmpfs does not for a write through `mmap`.
const FILE_SYSTEMS: [u32; 4] = [0xEF53, 0x5846_5342, 0x9123_683E, 0x2FC1_2FC1];
const INDEX: &str = "index";
/// File times come from a clock that ticks at least this often.
const TICK: Duration = Duration::from_millis(10);
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct CheckoutPool {
    root: PathBuf,
    most_idle: usize,
    /// By the folder of the run that has the files.
    in_use: Mutex<HashMap<PathBuf, Record>>,
    /// The oldest comes first.
    idle: Mutex<VecDeque<Record>>,
}

/// What is known of a checkout from before any run had it.
struct Record {
    /// Only runs with the same key may have it.
    key: String,
    commit: CommitId,
    /// Has a copy of git's index, which was written after all the files. While the checkout is idle
    /// it has the files too. No run can reach it.
    folder: RunFolder,
    written_at: (Instant, SystemTime),
}

/// A run's hold on a checkout. Dropping it returns the files to the pool, unless it is kept.
pub struct Loan {
    pool: Arc<CheckoutPool>,
    run: PathBuf,
    is_kept: bool,
}

impl CheckoutPool {
    /// Returns a pool in `root`, if that is on one of the `FILE_SYSTEMS`.
    pub fn open(root: PathBuf, most_idle: usize) -> Result<Option<Arc<Self>>> {
        let kind = rustix::fs::statfs(&root)?.f_type as u32;
        Ok(FILE_SYSTEMS.contains(&kind).then(|| {
            Arc::new(Self {
                root,
                most_idle,
                in_use: Mutex::default(),
                idle: Mutex::default(),
            })
        }))
    }

    /// Checks `commit` out in the folder of a run.
    pub async fn check_out(
        self: &Arc<Self>,
        run: &RunFolder,
        key: String,
        objects: &Objects,
        commit: &CommitId,
    ) -> Result<(Checkout, Loan)> {
        let root = run.checkout();
        let checkout = match self.take(&key) {
            Some(idle)
                if objects.have_same_attributes(&idle.commit, commit).await
                    && std::fs::rename(idle.folder.checkout(), &root).is_ok() =>
            {
                Checkout::update(&root, objects, commit, &idle.folder.path().join(INDEX)).await?
            }
            _ => Checkout::create(&root, objects, commit).await?,
        };
        let folder = RunFolder::create_in(&self.root)?;
        // The copy's time has to be later than that of every file, or those would count as changed.
        tokio::time::sleep(TICK).await;
        tokio::fs::copy(checkout.index(), folder.path().join(INDEX)).await?;
        let record = Record {
            key,
            commit: commit.clone(),
            folder,
            written_at: (Instant::now(), SystemTime::now()),
        };
        self.in_use.lock().insert(run.path().to_owned(), record);
        let loan = Loan {
            pool: self.clone(),
            run: run.path().to_owned(),
            is_kept: false,
        };
        Ok((checkout, loan))
    }

    /// Takes the checkout out of the folder of a run that is over, if it can be used again.
    pub fn give_back(&self, run: &Path) {
        let Some(record) = self.in_use.lock().remove(run) else {
            return;
        };
        end_processes_in(run);
        if let Err(error) = record.recover(&RunFolder::checkout_in(run)) {
            return tracing::debug!(%error, "the checkout is not used again");
        }
        let mut idle = self.idle.lock();
        idle.push_back(record);
        let oldest = (idle.len() > self.most_idle).then(|| idle.pop_front());
        // Deleting it takes a while.
        drop(idle);
        drop(oldest);
    }

    pub fn delete_old(&self) {
        self.delete(|record| record.written_at.0.elapsed() >= LIFETIME);
    }

    pub fn delete_idle(&self) {
        self.delete(|_| true);
    }

    fn delete(&self, is_unwanted: impl Fn(&Record) -> bool) {
        let mut idle = self.idle.lock();
        let (unwanted, kept) = idle.drain(..).partition(is_unwanted);
        *idle = kept;
        drop(idle);
        drop(unwanted);
    }

    fn take(&self, key: &str) -> Option<Record> {
        let mut idle = self.idle.lock();
        let latest = idle.iter().rposition(|record| record.key == key)?;
        idle.remove(latest)
    }
}

impl Record {
    /// Deletes what a run has touched in `checkout`, and moves the rest to this record's folder.
    fn recover(&self, checkout: &Path) -> Result<()> {
        let (instant, time) = self.written_at;
        let by_the_steady_clock = instant.elapsed();
        ensure!(
            time.elapsed()? + TICK >= by_the_steady_clock,
            "the clock has been put back"
        );
        let since = changed_at(&self.folder.path().join(INDEX).metadata()?);
        let root = checkout.symlink_metadata()?;
        ensure!(
            root.is_dir() && changed_at(&root) < since,
            "the run has changed its root"
        );
        std::fs::remove_dir_all(checkout.join(".git"))?;
        remove_changed(checkout, since)?;
        Ok(std::fs::rename(checkout, self.folder.checkout())?)
    }
}

impl Loan {
    /// Leaves the checkout with its run, until `CheckoutPool::give_back` is called.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.is_kept {
            self.pool.give_back(&self.run);
        } else if has_processes_in(&self.run) {
            // They are killed once the apply has ended, and nothing waits for that.
            self.pool.in_use.lock().remove(&self.run);
        }
    }
}

/// Deletes each file and folder below `root` whose status has changed at `since` or later, and the
/// folders that this leaves empty, which git would not.
fn remove_changed(root: &Path, since: (i64, i64)) -> std::io::Result<()> {
    let mut folders = vec![root.to_owned()];
    let mut removed = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            if changed_at(&metadata) < since {
                folders.extend(metadata.is_dir().then(|| entry.path()));
                continue;
            }
            match metadata.is_dir() {
                true => std::fs::remove_dir_all(entry.path())?,
                false => std::fs::remove_file(entry.path())?,
            }
            removed.push(entry.path());
        }
    }
    for path in removed {
        for folder in path.ancestors().skip(1) {
            if folder == root || std::fs::remove_dir(folder).is_err() {
                break;
            }
        }
    }
    Ok(())
}

fn changed_at(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}
