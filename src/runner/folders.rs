//! The folders in `data_dir` that runs work in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::checkout_pool::CheckoutPool;
use crate::data_dir::DataDir;
use crate::engine::{ApplyFolder, RunFolder, free_mib};

/// Idle checkouts are deleted once less than this many times the reserve is free.
const RESERVES_FOR_A_POOL: u64 = 4;

pub struct RunFolders {
    plans: PathBuf,
    applies: PathBuf,
    /// `None` on a runner, which makes one apply in its life, and on some file systems.
    pub checkouts: Option<Arc<CheckoutPool>>,
    /// The free disk space, in MiB, that a run needs in order to start.
    reserve_mib: usize,
}

impl RunFolders {
    /// Opens the folders, and deletes what a killed server has left in them. A folder in which an
    /// apply may have started is kept, as that apply may still be running.
    pub fn open(data_dir: &DataDir, reserve_mib: usize, parallelism: usize) -> Result<Self> {
        let folders = Self {
            plans: data_dir.plans(),
            applies: data_dir.applies(),
            checkouts: CheckoutPool::open(data_dir.checkouts(), parallelism)?,
            reserve_mib,
        };
        let unarmed = list(&folders.applies)?
            .into_iter()
            .filter(|folder| !ApplyFolder(folder).was_armed());
        let others = [list(&folders.plans)?, list(&data_dir.checkouts())?].concat();
        for folder in others.into_iter().chain(unarmed) {
            RunFolder::remove(&folder);
        }
        Ok(folders)
    }

    /// Makes the folders below `root`, which other runners on this machine may be using too.
    pub fn shared(root: &Path, reserve_mib: usize) -> Result<Self> {
        let folders = Self {
            plans: root.join("plans"),
            applies: root.join("applies"),
            checkouts: None,
            reserve_mib,
        };
        std::fs::create_dir_all(&folders.plans)?;
        std::fs::create_dir_all(&folders.applies)?;
        Ok(folders)
    }

    pub fn create_for_plan(&self) -> Result<RunFolder> {
        self.create_in(&self.plans)
    }

    pub fn create_for_apply(&self) -> Result<RunFolder> {
        self.create_in(&self.applies)
    }

    /// Lists the folders for which an attempt may have been recorded.
    pub fn armed(&self) -> Result<Vec<PathBuf>> {
        Ok(list(&self.applies)?
            .into_iter()
            .filter(|folder| ApplyFolder(folder).was_armed())
            .collect())
    }

    fn create_in(&self, parent: &Path) -> Result<RunFolder> {
        let parent = parent.canonicalize()?;
        // An engine that fills the disk can lose its state, and the database would have no room to
        // say so.
        let has_room = |times: u64| {
            let needed = times.saturating_mul(self.reserve_mib as u64);
            free_mib(&parent).map(|free| free.is_none_or(|free| free >= needed))
        };
        if !has_room(RESERVES_FOR_A_POOL)? {
            self.checkouts.iter().for_each(|pool| pool.delete_idle());
            ensure!(
                has_room(1)?,
                "the server's disk is full: `data_dir` has less than {} MiB free",
                self.reserve_mib
            );
        }
        RunFolder::create_in(&parent)
    }
}

fn list(parent: &Path) -> Result<Vec<PathBuf>> {
    std::fs::read_dir(parent.canonicalize()?)?
        .map(|entry| Ok(entry?.path()))
        .collect()
}
