//! Runs a periodic check beside long work.
//!
//! Such work has to notice that it is no longer wanted. It must look in the database for that, as
//! the request to stop may have reached another replica.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Runs `work`, and runs `check` again and again until that ends. A check that has begun is never
/// cut short, as it holds a transaction.
pub async fn watching<T, Check: Future>(
    work: impl Future<Output = T>,
    check: impl Fn() -> Check,
) -> T {
    let ended = CancellationToken::new();
    let work = async {
        let _signal = ended.drop_guard_ref();
        work.await
    };
    let checks = async {
        while ended
            .run_until_cancelled(tokio::time::sleep(CHECK_INTERVAL))
            .await
            .is_some()
        {
            check().await;
        }
    };
    tokio::join!(work, checks).0
}
