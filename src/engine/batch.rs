//! Plans the projects of one checkout side by side.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use futures_util::{StreamExt, stream};

/// Runs each project's work, given with its directory, at most `limit` at a time and starting in
/// the order given.
///
/// The workspaces of one directory share its `.terraform`, so they take turns. An error skips the
/// rest of that directory's work, and is returned only once the other directories have ended.
pub async fn in_parallel(
    work: Vec<(&str, impl Future<Output = Result<()>>)>,
    limit: NonZeroUsize,
) -> Result<()> {
    let mut directories = Vec::<Vec<_>>::new();
    let mut places = HashMap::new();
    for (dir, future) in work {
        let place = *places.entry(dir).or_insert(directories.len());
        directories.resize_with(places.len(), Vec::new);
        directories[place].push(future);
    }
    let turns: Vec<_> = directories.into_iter().map(in_turn).collect();
    stream::iter(turns)
        .buffer_unordered(limit.get())
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}

async fn in_turn(futures: Vec<impl Future<Output = Result<()>>>) -> Result<()> {
    for future in futures {
        future.await?;
    }
    Ok(())
}
