//! Asks a run to stop, by way of a file in its folder.
//!
//! A file reaches the supervisor even from a server that did not start it, and reaches the shim
//! from both the server and the supervisor.

use std::fs::File;
use std::io;
use std::io::ErrorKind;
use std::path::Path;

const CANCEL_FILE: &str = "apply.cancel";

/// A limit that a run has gone past.
#[derive(Clone, Copy)]
pub enum LimitExceeded {
    Time,
    Output,
}

/// Asks the run in `folder` to stop. Its engine is interrupted once, however often this is called.
pub fn ask(folder: &Path) -> io::Result<()> {
    match File::create_new(folder.join(CANCEL_FILE)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub fn is_asked(folder: &Path) -> bool {
    folder.join(CANCEL_FILE).exists()
}

impl LimitExceeded {
    /// Records in `folder` that this limit was exceeded, and asks the run to stop.
    pub fn stop(self, folder: &Path) -> io::Result<()> {
        File::create(folder.join(self.file()))?;
        ask(folder)
    }

    pub fn found_in(folder: &Path) -> Option<Self> {
        [Self::Time, Self::Output]
            .into_iter()
            .find(|limit| folder.join(limit.file()).exists())
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::Time => {
                "The engine was stopped, as it ran for longer than limits.apply_time allows."
            }
            Self::Output => {
                "The engine was stopped, as it printed more than limits.engine_output_mib allows."
            }
        }
    }

    fn file(self) -> &'static str {
        match self {
            Self::Time => "over.time",
            Self::Output => "over.output",
        }
    }
}
