//! What the server tells a supervisor, on its command line.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const SUPERVISE_COMMAND: &str = "supervise";

/// How long a command that changes nothing has to free the state lock, before it is killed.
pub const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct SupervisorArgs {
    pub folder: PathBuf,
    /// The name of the command's record.
    pub name: String,
    /// An apply's time limit. Any other command is stopped when the supervisor's standard input ends.
    pub apply_time: Option<Duration>,
    /// In bytes, for each file of output.
    pub most_output: u64,
    pub is_confined: bool,
}
