//! Waits on a condition, never for a length of time.

use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a busy machine. Reaching it means that something is stuck.
const TIMEOUT: Duration = Duration::from_secs(120);

pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(60)).await;
    }
}
