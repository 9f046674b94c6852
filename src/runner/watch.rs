//! Long work has to notice that it is no longer wanted. Word of that is in the database, as it may have reached
//! another replica.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Runs `check` again and again until `work` ends. A check that has begun is never cut short, as it holds a transaction.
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
