//! Reads files safely, where an engine could have swapped one for a pipe that never ends, or for
//! something huge.

use std::fs::File;
use std::io;
use std::io::Read;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::util::text;

pub const PLAN_FILE: &str = "plan.tfplan";
/// Where the engine puts a state that it cannot write to its backend.
pub const UNSAVED_STATE_FILE: &str = "errored.tfstate";

/// The size limit for files that are not a command's output: lock files, records of `init`, a list
/// of outputs.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Opens one of a run's records. It refuses a link, as no record is one.
pub fn open_record(path: &Path) -> io::Result<File> {
    open(path, OFlags::NOFOLLOW)
}

pub fn read_record(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    read_whole(open_record(path)?, most)
}

/// Reads a plain file of at most `MAX_FILE_BYTES`. It follows links, so call it only on a confined
/// thread.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_whole(open(path, OFlags::empty())?, MAX_FILE_BYTES)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read(path)?).into_owned())
}

/// Reads a file that a person wrote, in whichever encoding `text::decode` finds. `None` if it cannot
/// be read or decoded.
pub fn read_decoded(path: &Path) -> Option<String> {
    text::decode(&read(path).ok()?).ok()
}

/// Returns `dir` and each folder above it, as far as the root of `checkout`.
pub fn folders_up_to<'a>(checkout: &'a Path, dir: &'a Path) -> impl Iterator<Item = &'a Path> {
    dir.ancestors()
        .take_while(move |folder| folder.starts_with(checkout))
}

pub fn can_read(path: &Path) -> bool {
    open(path, OFlags::empty()).is_ok()
}

/// Whether a process has the file locked. Unlike a process id, a lock cannot pass to an unrelated
/// process.
pub fn is_locked(path: &Path) -> bool {
    open_record(path).is_ok_and(|file| {
        matches!(
            file.try_lock_shared(),
            Err(std::fs::TryLockError::WouldBlock)
        )
    })
}

fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let file = File::from(rustix::fs::open(
        path,
        flags | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

fn read_whole(file: File, most: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > most {
        return Err(io::Error::other(format!("it is over {} MiB", most >> 20)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(most).read_to_end(&mut bytes).map(|_| bytes)
}
