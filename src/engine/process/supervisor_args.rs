//! What the server tells a supervisor, on its command line.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const SUPERVISE_COMMAND: &str = "supervise";

/// How long an interrupted command, other than an apply, has to free the state lock before it is
/// killed.
pub const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct SupervisorArgs {
    pub folder: PathBuf,
    /// The name of the command's record.
    pub name: String,
    /// The time limit of an apply. `None` for any other command, which is stopped when the
    /// supervisor's standard input ends.
    pub apply_time: Option<Duration>,
    /// The largest that each file of output may grow, in bytes.
    pub most_output: u64,
    pub is_confined: bool,
}
