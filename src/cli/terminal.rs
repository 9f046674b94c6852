//! Writes to the terminal. Results go to standard output. Progress goes to standard error, and only
//! if that is a terminal.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Starts a spinner, which clears itself away when dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner()
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub fn count_up_to(progress: &ProgressBar, total: usize) -> Result<()> {
    progress.set_length(total as u64);
    progress.set_style(ProgressStyle::with_template(
        "{spinner} {bar:24} {pos}/{len} {elapsed} {wide_msg}",
    )?);
    Ok(())
}

/// Prints to standard output. A reader that has seen enough, such as `head`, is not an error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
