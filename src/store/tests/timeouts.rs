//! What becomes of a transaction on PostgreSQL that keeps others waiting.

use sqlx::query;
use tokio::task::JoinSet;

use super::*;

/// A transaction that has the repository's lock, and another server on its database.
async fn holder_and_other() -> Result<(Tx, Store)> {
    let url = testkit::postgres::new_database().await;
    let (holder, _) = with_repo(&Store::postgres(&url, MINUTE).await?).await?;
    Ok((holder, Store::postgres(&url, Duration::from_secs(2)).await?))
}

#[tokio::test]
async fn one_that_stopped_half_way_through_an_answer_is_ended() -> Result<()> {
    let (mut holder, other) = holder_and_other().await?;
    // More than the sockets hold, so PostgreSQL is still sending it, and the transaction is not
    // idle.
    let mut unread = query("SELECT repeat('x', 1000000) FROM generate_series(1, 1000)")
        .fetch(&mut *holder.inner);
    futures_util::TryStreamExt::try_next(&mut unread).await?;

    // Enough to take every connection of the pool.
    let wait = |store: Store| async move { store.lock_repo(&name()).await?.0.commit().await };
    let waiting: JoinSet<_> = (0..other.pool.options().get_max_connections())
        .map(|_| wait(other.clone()))
        .collect();
    waiting
        .join_all()
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    drop(unread);
    assert!(holder.commit().await.is_err());
    Ok(())
}

#[tokio::test]
async fn one_that_is_only_slow_is_waited_for() -> Result<()> {
    let (mut holder, other) = holder_and_other().await?;
    let slow = async {
        holder
            .execute(query(
                "UPDATE repos SET apply_branch = 'slow' FROM pg_sleep(4)",
            ))
            .await?;
        holder.commit().await
    };
    let name = name();
    let ((), (_, repo)) = tokio::try_join!(slow, other.lock_repo(&name))?;
    assert_eq!(repo.apply_branch, "slow");
    Ok(())
}

#[tokio::test]
async fn calls_that_were_given_up_on_keep_no_place_in_the_pool() -> Result<()> {
    let (holder, other) = holder_and_other().await?;
    for _ in 0..other.pool.options().get_max_connections() {
        let mut tx = other.write().await?;
        let call = tx.execute(query("UPDATE repos SET apply_branch = 'never'"));
        assert!(
            tokio::time::timeout(Duration::from_millis(200), call)
                .await
                .is_err()
        );
    }
    assert_eq!(other.read().await?.repos().await?.len(), 1);
    holder.commit().await
}

#[tokio::test]
async fn a_job_that_one_has_locked_is_looked_for_again_only_after_a_pause() -> Result<()> {
    let (mut holder, other) = holder_and_other().await?;
    other.enqueue(&job(1)).await?;
    holder.enqueue(&job(1)).await?;

    let mut tx = other.write().await?;
    assert!(claim(&mut tx).await?.is_none());
    assert_eq!(
        tx.next_job_in(Queue::Sync, &[]).await?,
        Some(Duration::from_millis(50))
    );
    Ok(())
}
