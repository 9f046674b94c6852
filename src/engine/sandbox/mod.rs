//! The sandbox, which keeps a run to its own folder. It is needed because a plan runs a stranger's
//! code, as Planwire's own user.
//!
//! The sandbox is applied to a thread of the server, and the engines that this thread starts
//! inherit it. The same thread reads what the engines leave behind, so a link that an engine plants
//! cannot lead anywhere that the engine could not go itself.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

#[cfg(target_os = "linux")]
use self::linux as system;
pub(super) use self::system::leave_parent_behind;
pub use self::system::probe as confinement_gaps;
#[cfg(not(target_os = "linux"))]
use self::unsupported as system;
use crate::config::Confinement;

/// The advice that is shown when a server cannot confine its engines.
pub const HOW_TO_CONFINE: &str = "Run Planwire on Linux 5.19 or later, with `landlock` in /sys/kernel/security/lsm and its \
    system calls allowed in the container. Or set `engine.confinement = \"off\"` (PLANWIRE_CONFINEMENT=off), knowing that \
    anyone who can push a branch can then read all of Planwire's secrets, the credentials for applies among them";

/// The paths that a run may and may not use. A run can read all that is not hidden, so that
/// credential files and helper programs need not be listed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub hidden: Vec<PathBuf>,
    /// Paths that a run can read even though they lie in a hidden folder.
    pub readable: Vec<PathBuf>,
    /// Paths that a run can write to, besides its own folder.
    pub writable: Vec<PathBuf>,
}

impl Sandbox {
    /// Checks that the kernel can enforce the sandbox, prepares the server for it, and logs whether
    /// runs are confined.
    ///
    /// Returns `None` if they are not. It is an error if confinement is required and impossible.
    pub fn enable(self, wanted: Confinement) -> Result<Option<Self>> {
        const EXPOSED: &str =
            "a pull's code can read and change whatever Planwire's user can, its secrets included";
        let gaps = match (wanted, system::probe()) {
            (Confinement::Off, _) => Err("`engine.confinement` is off".to_owned()),
            (Confinement::Required, Err(why)) => {
                bail!("`engine.confinement` is required, but {why}. {HOW_TO_CONFINE}")
            }
            (_, probed) => probed.map_err(|why| why.to_string()),
        };
        match gaps.as_deref() {
            Err(why) => {
                tracing::warn!("the engine is NOT confined, as {why}: {EXPOSED}");
                return Ok(None);
            }
            Ok([]) => tracing::info!("the engine is confined with Landlock"),
            Ok(gaps) => tracing::warn!(
                "the engine is confined with Landlock, but it can {}",
                gaps.join(", and ")
            ),
        }
        system::shield_server()?;
        self.writable
            .iter()
            .for_each(|folder| self.prepare_writable(folder));
        Ok(Some(self))
    }

    /// Whether a run can write at a path outside its own folder. The path need not exist yet.
    pub fn lets_write(&self, path: &Path) -> bool {
        let nearest = path
            .ancestors()
            .find_map(|ancestor| ancestor.canonicalize().ok())
            .unwrap_or_default();
        self.writable
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .any(|folder| nearest.starts_with(folder))
    }

    fn prepare_writable(&self, path: &Path) {
        let made = if path.exists() {
            Ok(())
        } else {
            std::fs::create_dir_all(path)
        };
        match made.and_then(|()| path.canonicalize()) {
            Err(error) => {
                tracing::warn!(%error, "`engine.writable` has {}, which cannot be made", path.display())
            }
            Ok(folder)
                if self
                    .resolved_hidden()
                    .iter()
                    .flatten()
                    .any(|hidden| hidden.starts_with(&folder)) =>
            {
                tracing::warn!(
                    "`engine.writable` has {}, which holds Planwire's own files; the engine can write to what else is \
                 there, but cannot add to it",
                    path.display()
                )
            }
            Ok(_) => {}
        }
    }

    /// Returns the hidden paths that exist, with their links resolved.
    ///
    /// Links are followed anew for each run, as Kubernetes replaces a mounted file by moving a
    /// link. A path that cannot be followed is an error: one run could otherwise unhide a file for
    /// the next by changing its folder's mode.
    fn resolved_hidden(&self) -> Result<Vec<PathBuf>> {
        let resolve = |path: &PathBuf| match path.canonicalize() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                None
            }
            resolved => Some(resolved.with_context(|| format!("cannot hide {}", path.display()))),
        };
        self.hidden.iter().filter_map(resolve).collect()
    }
}

/// Runs `work` on a thread of its own, which can write to `folder` and is otherwise confined to
/// `sandbox`. With no sandbox, the thread is not confined.
pub(super) async fn within<T: Send + 'static>(
    sandbox: Option<&Sandbox>,
    folder: &Path,
    work: impl AsyncFnOnce() -> T + Send + 'static,
) -> Result<T> {
    let sandbox = sandbox.cloned();
    let folder = folder.to_owned();
    let (done, outcome) = oneshot::channel();
    let run = move || {
        if let Some(sandbox) = sandbox {
            system::confine_thread(&sandbox, &folder).context("cannot confine the engine")?;
        }
        Ok(tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(work()))
    };
    std::thread::Builder::new()
        .name("run".to_owned())
        .stack_size(8 << 20)
        .spawn(move || drop(done.send(run())))?;
    outcome.await.context("the run ended without a result")?
}

/// Returns the largest files and folders at or below `root` that hold nothing hidden. Landlock can
/// only allow, and only whole trees, so a path is hidden by allowing all that is around it.
#[cfg(target_os = "linux")]
fn around(root: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if !hidden.iter().any(|path| path.starts_with(root)) {
        return vec![root.to_owned()];
    }
    if hidden.iter().any(|path| path == root) {
        return Vec::new();
    }
    // A link needs no rule, as the rule for its target decides.
    let listed = std::fs::read_dir(root).into_iter().flatten().flatten();
    let listed = listed
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|it| it.path());
    // A folder that cannot be listed, as `/home` often cannot, is still known to hold the entries
    // that lead to hidden paths.
    let known = hidden
        .iter()
        .filter_map(|path| Some(root.join(path.strip_prefix(root).ok()?.iter().next()?)));
    let entries: std::collections::BTreeSet<PathBuf> = listed.chain(known).collect();
    entries
        .iter()
        .flat_map(|entry| around(entry, hidden))
        .collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn what_is_hidden_is_cut_out_and_no_link_leads_back_in() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        testkit::git::write_files(
            root.path(),
            &[
                ("etc/secret", ""),
                ("etc/open", ""),
                ("etc/link", "-> secret"),
                ("data/db", ""),
                ("database/x", ""),
            ],
        );
        let mut pieces = around(root.path(), &[at("etc/secret"), at("data")]);
        pieces.sort();
        assert_eq!(pieces, [at("database"), at("etc/open")]);
    }

    #[test]
    fn a_folders_mode_neither_unhides_a_file_nor_hides_its_neighbours() {
        use std::os::unix::fs::PermissionsExt;

        use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

        // Root would get in whatever the mode. Each test has a thread, and so capabilities, of its
        // own.
        let sets = rustix::thread::CapabilitySets {
            effective: CapabilitySet::empty(),
            ..capabilities(None).unwrap()
        };
        set_capabilities(None, sets).unwrap();
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        testkit::git::write_files(root.path(), &[("home/me/secret", ""), ("home/me/open", "")]);
        let sandbox = Sandbox {
            hidden: vec![at("home/me/secret"), at("absent")],
            ..Sandbox::default()
        };
        let with_mode = |mode| {
            std::fs::set_permissions(at("home"), std::fs::Permissions::from_mode(mode)).unwrap();
            sandbox
                .resolved_hidden()
                .map(|hidden| around(root.path(), &hidden))
        };
        assert!(
            with_mode(0o000)
                .unwrap_err()
                .to_string()
                .starts_with("cannot hide")
        );
        assert_eq!(
            [0o100, 0o700].map(|mode| with_mode(mode).unwrap()),
            [[at("home/me/open")], [at("home/me/open")]]
        );
    }
}
