//! Waits on a condition, never for a length of time.

use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a busy machine. Reaching it means that something is
/// stuck.
const TIMEOUT: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check().await {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting for {what}");
        // Looking costs time that the other scenarios need, so a long wait looks less often.
        let pause = (start.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(pause).await;
    }
}
