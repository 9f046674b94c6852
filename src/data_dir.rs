//! The layout of `data_dir`, the folder where a server keeps its files. Only one server at a time
//! may use it.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::domain::{RepoId, Timestamp};

pub const DATABASE: &str = "planwire.db";
const PLAN_KEY: &str = "plan.key";
const SERVER_KEY: &str = "server.key";
const PLANS: &str = "plans";
const APPLIES: &str = "applies";
const CHECKOUTS: &str = "checkouts";
const MIRRORS: &str = "mirrors";
const PROVIDERS: &str = "providers";
const CHANGES: &str = "changes";
const ENGINES: &str = "engines";
const TOKENS: &str = "tokens";
const RUNNERS: &str = "runners";
const RECOVERED: &str = "recovered";

/// An open `data_dir`. File locks keep other servers out of it for as long as this value lives.
pub struct DataDir {
    root: PathBuf,
    /// A random id that names this folder in the database. Unlike a host name, it stays the same
    /// when the container is replaced.
    pub host: String,
    _locks: Vec<File>,
}

impl DataDir {
    /// Creates the folder and its subfolders if they are missing, and locks it. Fails if another
    /// server is using the folder or its database.
    pub fn open(path: &Path) -> Result<Self> {
        let private = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        private(path).with_context(|| format!("cannot create `data_dir` {}", path.display()))?;
        let root = path.canonicalize()?;
        let mut locks = vec![lock(&root.join("lock"), &root)?];
        // The file may be a link to that of another folder.
        let database = root.join(DATABASE);
        let database = database.canonicalize().unwrap_or(database);
        locks.push(lock(&beside(&database, ".lock"), &database)?);
        [
            PLANS, APPLIES, CHECKOUTS, MIRRORS, PROVIDERS, ENGINES, CHANGES, TOKENS,
        ]
        .iter()
        .try_for_each(|folder| private(&root.join(folder)))?;
        Ok(Self {
            host: random_once(&root, "host")?,
            root,
            _locks: locks,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn database(&self) -> PathBuf {
        self.root.join(DATABASE)
    }

    /// Returns the path of the database, after creating the file if needed and making it readable
    /// by its owner alone, because `data_dir` may be a volume that is open to all. SQLite gives its
    /// other files the same mode.
    pub fn private_database(&self) -> Result<PathBuf> {
        let path = self.database();
        let file = File::options()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        // A failure is ignored: only the file's owner can change its mode, and a volume may give
        // access through a group.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
        Ok(path)
    }

    /// Returns the folder for the checkouts that wait for their next apply.
    pub fn checkouts(&self) -> PathBuf {
        self.root.join(CHECKOUTS)
    }

    pub fn mirrors(&self) -> PathBuf {
        self.root.join(MIRRORS)
    }

    pub fn providers(&self) -> Result<PathBuf> {
        Ok(self.root.join(PROVIDERS).canonicalize()?)
    }

    pub fn engines(&self) -> Result<PathBuf> {
        Ok(self.root.join(ENGINES).canonicalize()?)
    }

    /// Returns the paths to hide from engines: the folder itself, and those of its parts that could
    /// be links to somewhere else.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let database = self.database().canonicalize().unwrap_or(self.database());
        let parts = [
            "", PLAN_KEY, SERVER_KEY, PLANS, APPLIES, CHECKOUTS, MIRRORS, TOKENS,
        ]
        .map(|name| self.root.join(name));
        parts
            .into_iter()
            .chain(["", "-wal", "-shm"].map(|ending| beside(&database, ending)))
            .collect()
    }

    pub fn has_plan_key(&self) -> bool {
        self.root.join(PLAN_KEY).exists()
    }

    /// Returns the plan key that is kept in this folder, and generates it on first use.
    pub fn generated_plan_key(&self) -> Result<String> {
        random_once(&self.root, PLAN_KEY)
    }

    /// Returns this server's own key, and generates it on first use. It is one of the secrets that
    /// can decrypt the plan key in a shared database.
    pub fn server_key(&self) -> Result<String> {
        random_once(&self.root, SERVER_KEY)
    }

    /// Returns the latest `changed_at` that this server has seen in the database for the
    /// repository, or 0 if it has seen none. A database with an earlier one has lost changes.
    pub fn changed_at(&self, repo: &RepoId) -> Timestamp {
        let text = std::fs::read_to_string(self.root.join(CHANGES).join(&repo.0));
        text.ok().and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// Records `at` as the repository's `changed_at`, unless a later time is recorded already.
    pub fn raise_changed_at(&self, repo: &RepoId, at: Timestamp) -> Result<()> {
        if at > self.changed_at(repo) {
            let mut file = NamedTempFile::new_in(self.root.join(CHANGES))?;
            write!(file, "{at}")?;
            file.persist(self.root.join(CHANGES).join(&repo.0))?;
        }
        Ok(())
    }

    /// Returns the folder for the runners that a command starts on this machine.
    pub fn runners(&self) -> PathBuf {
        self.root.join(RUNNERS)
    }

    /// Keeps a state that a runner's engine could not save, and returns the path of its file.
    pub fn keep_state(&self, name: &str, state: &str) -> Result<PathBuf> {
        let folder = self.root.join(RECOVERED);
        std::fs::create_dir_all(&folder)?;
        let path = folder.join(format!("{name}.tfstate"));
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(state.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(path)
    }

    /// Returns the folder for the OIDC tokens of runs.
    pub fn tokens(&self) -> PathBuf {
        self.root.join(TOKENS)
    }

    /// Returns the folder for the runs that are never applied.
    pub fn plans(&self) -> PathBuf {
        self.root.join(PLANS)
    }

    pub fn applies(&self) -> PathBuf {
        self.root.join(APPLIES)
    }
}

/// Reads the plan key that a server has generated in the folder `root`, if one has.
pub fn stored_plan_key(root: &Path) -> Result<Option<String>> {
    let is_there = root.join(PLAN_KEY).try_exists()?;
    is_there.then(|| random_once(root, PLAN_KEY)).transpose()
}

fn lock(file: &Path, of: &Path) -> Result<File> {
    let lock = File::create(file)
        .with_context(|| format!("cannot write to `data_dir` {}", of.display()))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!(
                "another Planwire is using {}; stop it, or choose another `data_dir`",
                of.display()
            )
        }
        locked => Ok(locked.map(|()| lock)?),
    }
}

fn beside(file: &Path, ending: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Returns 32 random bytes, in hexadecimal.
pub fn random_text() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("the system gave no random numbers")?;
    Ok(hex::encode(bytes))
}

/// Returns the random text in the file `name`. The file is written on first use, and is readable by
/// its owner alone.
fn random_once(root: &Path, name: &str) -> Result<String> {
    let path = root.join(name);
    if !path.exists() {
        let mut file = NamedTempFile::new_in(root)?;
        file.write_all(random_text()?.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !text.trim().is_empty(),
        "{} is empty; restore it from a backup, or delete it to get a new one",
        path.display()
    );
    Ok(text.trim().to_owned())
}
