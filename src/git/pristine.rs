//! How a checkout stood before anything ran in it, so that it can be brought back to that without running git there.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use walkdir::{DirEntry, WalkDir};

/// By each entry's path within the checkout.
pub struct Pristine(HashMap<OsString, Stamp>);

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    mode: u32,
    owner: (u32, u32),
    /// Its size, and its ctime, which no program can set back. `None` for a folder, as each new entry moves those.
    contents: Option<(u64, i64, i64)>,
}

impl Stamp {
    fn of(entry: &Metadata) -> Self {
        let contents = (!entry.is_dir()).then(|| (entry.len(), entry.ctime(), entry.ctime_nsec()));
        Self { inode: entry.ino(), mode: entry.mode(), owner: (entry.uid(), entry.gid()), contents }
    }
}

impl Pristine {
    pub fn record(root: &Path) -> Result<Self> {
        ensure!(fs::metadata(root)?.ctime_nsec() != 0, "the file system's times are too coarse to show a change");
        let stamp = |entry: walkdir::Result<DirEntry>| {
            let entry = entry?;
            Ok((entry.path().strip_prefix(root)?.into(), Stamp::of(&entry.metadata()?)))
        };
        Ok(Self(walk(root).map(stamp).collect::<Result<_>>()?))
    }

    /// Removes all that has been added. It fails if anything else has happened, and the checkout is then of no use.
    pub fn restore(&self, root: &Path) -> Result<()> {
        let (mut entries, mut untouched) = (walk(root), 0);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.path().strip_prefix(root)?;
            match self.0.get(name.as_os_str()) {
                Some(stamp) => {
                    ensure!(*stamp == Stamp::of(&entry.metadata()?), "`./{}` has changed", name.display());
                    untouched += 1;
                }
                None if entry.file_type().is_dir() => {
                    entries.skip_current_dir();
                    fs::remove_dir_all(entry.path())?;
                }
                None => fs::remove_file(entry.path())?,
            }
        }
        ensure!(untouched == self.0.len(), "something has been removed");
        Ok(())
    }
}

/// A run may have put a link anywhere, in the root's place too.
fn walk(root: &Path) -> walkdir::IntoIter {
    WalkDir::new(root).follow_root_links(false).into_iter()
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;
    use std::process::Command;

    use super::*;

    const FILES: &[(&str, &str)] =
        &[("checkout/a/main.tf", "one"), ("checkout/b/link", "-> ../a/main.tf"), ("outside/main.tf", "kept")];

    /// Runs `script` in a recorded checkout. Returns the outcome of restoring it, and the files that there are then.
    fn after(script: &str) -> (Result<(), String>, Vec<PathBuf>) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("checkout");
        testkit::git::write_files(folder.path(), FILES);
        let pristine = Pristine::record(&root).unwrap();
        // The kernel's clock for files ticks up to a hundredth of a second apart, and no engine starts as soon as that.
        let script = format!("sleep 0.02; {script}");
        assert!(Command::new("sh").args(["-ec", &script]).current_dir(&root).status().unwrap().success());
        let restored = pristine.restore(&root).map_err(|error| error.to_string());
        let entries = WalkDir::new(folder.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        (restored, files.map(|entry| entry.path().strip_prefix(folder.path()).unwrap().to_owned()).collect())
    }

    #[test]
    fn what_was_added_goes_and_no_link_is_followed() {
        let added = "mkdir -p a/.terraform/x; touch a/.terraform/x/y b/override.tf; mkfifo pipe; ln -s ../outside out";
        assert_eq!(after(added), (Ok(()), FILES.iter().map(|(path, _)| path.into()).collect()));
    }

    #[test]
    fn any_other_change_is_noticed() {
        for (script, error) in [
            ("printf two > a/main.tf; touch -r ../outside/main.tf a/main.tf", "`./a/main.tf` has changed"),
            ("chmod +x a/main.tf", "`./a/main.tf` has changed"),
            ("ln a/main.tf ../outside/door", "`./a/main.tf` has changed"),
            ("ln -sf ../../outside/main.tf b/link", "`./b/link` has changed"),
            ("chmod 500 b", "`./b` has changed"),
            ("rm -r a; ln -s ../outside a", "`./a` has changed"),
            ("cd ..; mv checkout moved; ln -s outside checkout", "`./` has changed"),
            ("rm a/main.tf", "something has been removed"),
        ] {
            let (restored, files) = after(script);
            assert_eq!(restored, Err(error.to_owned()), "{script}");
            assert!(files.contains(&"outside/main.tf".into()), "{script}");
        }
    }
}
