//! The folder of one run, with its checkout, plan files and output. It is removed when it is
//! dropped, unless kept.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::lifeline;

/// The longest that the path of a run's temporary folder may be. A provider listens on a socket in
/// that folder, and a socket's whole path has room for about 104 bytes.
const MAX_TEMP: usize = 80;

pub struct RunFolder {
    path: PathBuf,
    is_kept: bool,
}

impl RunFolder {
    pub fn create_in(parent: &Path) -> Result<Self> {
        let made = tempfile::Builder::new()
            .prefix("run-")
            .rand_bytes(10)
            .tempdir_in(parent);
        let folder = Self {
            path: made.context("cannot make a folder for the run")?.keep(),
            is_kept: false,
        };
        let temp = folder.path.join("tmp");
        let seen_as = temp_of(&folder.path);
        std::fs::create_dir(&temp)?;
        if seen_as != temp {
            std::os::unix::fs::symlink(temp, &seen_as).with_context(|| {
                format!(
                    "the path of `data_dir` is too long for sockets, and {} cannot be made",
                    seen_as.display()
                )
            })?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn checkout(&self) -> PathBuf {
        Self::checkout_in(&self.path)
    }

    pub fn checkout_in(path: &Path) -> PathBuf {
        path.join("checkout")
    }

    /// Has the folder stay on disk when this value is dropped.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    /// Kills what a run has left running, and deletes its folder. A failure is only logged, as the
    /// next clean-up tries again.
    pub fn remove(path: &Path) {
        lifeline::end_processes_in(path);
        if temp_of(path).is_symlink() {
            let _ = std::fs::remove_file(temp_of(path));
        }
        let removed = std::fs::remove_dir_all(path).or_else(|_| {
            open_up(path);
            std::fs::remove_dir_all(path)
        });
        if let Some(error) = removed
            .err()
            .filter(|error| error.kind() != io::ErrorKind::NotFound)
        {
            tracing::warn!(%error, folder = %path.display(), "cannot remove the folder of a run");
        }
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        match self.is_kept {
            true => lifeline::end_processes_after_apply(&self.path),
            false => Self::remove(&self.path),
        }
    }
}

/// Returns the free space, in MiB, on the file system of `folder`. `None` for a file system that
/// does not say.
pub fn free_mib(folder: &Path) -> io::Result<Option<u64>> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20))
}

/// Returns the path of a run's private temporary folder, or of a short link to it if that path is
/// too long.
pub fn temp_of(folder: &Path) -> PathBuf {
    let inside = folder.join("tmp");
    let name = folder.file_name().unwrap_or_default().display();
    if inside.as_os_str().len() <= MAX_TEMP {
        inside
    } else {
        format!("/tmp/planwire-{name}").into()
    }
}

/// Makes every folder at or below `root` writable, so that it can be deleted. Some tools make their
/// folders read-only, as Go does with its modules.
fn open_up(root: &Path) {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = std::fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|it| it.path()),
        );
    }
}
