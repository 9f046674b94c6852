//! The layout of `data_dir`. One server at a time owns it.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::{NamedTempFile, TempDir};

use crate::engine::ApplyFolder;

const PLANS: &str = "plans";
const APPLIES: &str = "applies";
const MIRRORS: &str = "mirrors";

pub struct DataDir {
    root: PathBuf,
    /// Names this folder in the database. Unlike a host name, it survives a new container.
    pub host: String,
    _lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self> {
        let private = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        private(path).with_context(|| format!("cannot create `data_dir` {}", path.display()))?;
        let root = path.canonicalize()?;
        let lock = File::create(root.join("lock"))
            .with_context(|| format!("cannot write to `data_dir` {}", root.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another Planwire is using {}; stop it, or choose another `data_dir`", root.display())
            }
            locked => locked?,
        }
        [PLANS, APPLIES, MIRRORS].iter().try_for_each(|folder| private(&root.join(folder)))?;
        let data_dir = Self { host: random_once(&root, "host")?, root, _lock: lock };
        data_dir.remove_leftovers()?;
        Ok(data_dir)
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("planwire.db")
    }

    pub fn mirrors(&self) -> PathBuf {
        self.root.join(MIRRORS)
    }

    pub fn generated_plan_key(&self) -> Result<String> {
        random_once(&self.root, "plan.key")
    }

    pub fn new_plan_folder(&self) -> Result<TempDir> {
        Ok(tempfile::Builder::new().prefix("run-").tempdir_in(self.root.join(PLANS))?)
    }

    pub fn new_apply_folder(&self) -> Result<TempDir> {
        Ok(tempfile::Builder::new().prefix("run-").tempdir_in(self.root.join(APPLIES))?)
    }

    /// Clears away what a killed server left, except where an engine was started: it may still be running.
    fn remove_leftovers(&self) -> Result<()> {
        for entry in std::fs::read_dir(self.root.join(PLANS))?.chain(std::fs::read_dir(self.root.join(APPLIES))?) {
            let folder = entry?.path();
            if !ApplyFolder(&folder).was_started()
                && let Err(error) = std::fs::remove_dir_all(&folder)
            {
                tracing::warn!(%error, folder = %folder.display(), "cannot remove the folder of an interrupted run");
            }
        }
        Ok(())
    }
}

/// The random text in a file, which is written on first use and readable by its owner alone.
fn random_once(root: &Path, name: &str) -> Result<String> {
    let path = root.join(name);
    if !path.exists() {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).context("the system gave no random numbers")?;
        let mut file = NamedTempFile::new_in(root)?;
        file.write_all(hex::encode(bytes).as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !text.trim().is_empty(),
        "{} is empty; restore it from a backup, or delete it to get a new one",
        path.display()
    );
    Ok(text.trim().to_owned())
}
