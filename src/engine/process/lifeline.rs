//! The server's hold on the processes that its commands leave running. When the server lets go, or
//! dies, the reapers kill those processes.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

pub const REAP_COMMAND: &str = "reap";

static LIFELINES: Mutex<Vec<Lifeline>> = Mutex::new(Vec::new());

/// The server's ends of the pipes to a reaper that has stayed alive after its command ended.
pub struct Lifeline {
    /// The command's scratch folder, which is inside the folder of its run.
    pub folder: PathBuf,
    pub stdin: File,
    pub stdout: File,
}

impl Lifeline {
    /// Stores the lifeline, so that its reaper's processes live on until their run ends.
    pub fn keep(self) {
        LIFELINES.lock().push(self);
    }

    fn take_all_in(folder: &Path) -> Vec<Self> {
        LIFELINES
            .lock()
            .extract_if(.., |lifeline| lifeline.folder.starts_with(folder))
            .collect()
    }
}

/// Whether the commands in `folder` have left anything running.
pub fn has_processes_in(folder: &Path) -> bool {
    let lifelines = LIFELINES.lock();
    lifelines.iter().any(|it| it.folder.starts_with(folder))
}

/// Has the reapers kill all that the commands in `folder` have left running, and returns once that
/// is dead.
pub fn end_processes_in(folder: &Path) {
    for mut lifeline in Lifeline::take_all_in(folder) {
        // An error means that the reaper has gone already.
        let _ = lifeline
            .stdin
            .write_all(b"\n")
            .and_then(|()| lifeline.stdout.read(&mut [0]));
    }
}

/// Lets go of what the commands in `folder` have left running, as the death of the server would.
/// Those processes go on until the apply in `folder` has ended, and are then killed.
pub fn end_processes_after_apply(folder: &Path) {
    drop(Lifeline::take_all_in(folder));
}
