//! Parses Git LFS pointers, and finds the files that they stand for in git-lfs's folders.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::command::Git;

/// The sizes that a pointer file can have, in bytes. The shortest names a file of one byte.
pub(super) const POINTER_SIZES: RangeInclusive<u64> = 120..=1023;

const VERSION: &str = "https://git-lfs.github.com/spec/v1";
const EARLIER_VERSIONS: [&str; 2] = [
    "https://hawser.github.com/spec/v1",
    "http://git-media.io/v/2",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// The object's id. It is a SHA-256 in hexadecimal, so it is safe in a path.
    pub(super) oid: String,
    pub(super) size: u64,
    /// Whether the pointer names LFS extensions, which are programs that the object must pass
    /// through to become the file.
    pub(super) has_extensions: bool,
}

impl Pointer {
    pub(super) fn parse(blob: &[u8]) -> Option<Self> {
        let lines: Vec<&str> = str::from_utf8(blob).ok()?.trim().lines().collect();
        let [version, extensions @ .., oid, size] = &lines[..] else {
            return None;
        };
        let version = version.strip_prefix("version ")?;
        let oid = oid.strip_prefix("oid sha256:")?;
        let size = size.strip_prefix("size ")?.parse().ok()?;
        let is_pointer = (version == VERSION || EARLIER_VERSIONS.contains(&version))
            && oid.len() == 64
            && oid
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            && extensions.iter().all(|line| line.starts_with("ext-"));
        is_pointer.then(|| Self {
            oid: oid.to_owned(),
            size,
            has_extensions: !extensions.is_empty(),
        })
    }

    pub(super) fn text(&self) -> String {
        format!(
            "version {VERSION}\noid sha256:{}\nsize {}\n",
            self.oid, self.size
        )
    }

    /// Returns the file that has the pointer's contents, if the repository at `git_dir` has it in
    /// the right size.
    pub(super) fn object_in(&self, git_dir: &Path) -> Option<PathBuf> {
        let file = git_dir
            .join("lfs/objects")
            .join(&self.oid[..2])
            .join(&self.oid[2..4])
            .join(&self.oid);
        file.metadata()
            .is_ok_and(|found| found.len() == self.size)
            .then_some(file)
    }
}

pub async fn lfs_version() -> Result<String> {
    let output = Git::new(Path::new("."), "lfs")
        .args(["version"])
        .output()
        .await?;
    if !output.status.success() {
        bail!("git-lfs is not installed on the server; install it, and put it on the PATH");
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_pointer_is_one() {
        let pointer = Pointer {
            oid: "ab".repeat(32),
            size: 7,
            has_extensions: false,
        };
        let text = pointer.text();
        assert!(POINTER_SIZES.contains(&(text.len() as u64)));
        assert_eq!(Pointer::parse(text.as_bytes()), Some(pointer.clone()));
        assert_eq!(
            Pointer::parse(text.replace('\n', "\r\n").as_bytes()),
            Some(pointer)
        );
        let extended = text.replace("oid ", "ext-0-zip sha256:00\noid ");
        assert!(Pointer::parse(extended.as_bytes()).unwrap().has_extensions);
        for other in [
            text.replace("abab", "../a"),
            text.replace("size 7", "size -7"),
            format!("Like:\n{text}"),
        ] {
            assert_eq!(Pointer::parse(other.as_bytes()), None, "{other}");
        }
    }
}
