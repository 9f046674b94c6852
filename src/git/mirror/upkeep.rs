//! The git commands with which both a mirror and a cache look after their bare repository.

use anyhow::Result;

use crate::git::objects::Objects;

impl Objects {
    pub(super) async fn init_bare(&self) -> Result<()> {
        self.git("init")
            .args(["--quiet", "--bare", "--template="])
            .run()
            .await
    }

    /// Removes the lock on a reference. Only a git that was killed leaves one behind, and it would
    /// fail every later fetch.
    pub(super) async fn remove_stale_lock(&self, reference: &str) {
        let _ = tokio::fs::remove_file(self.git_dir.join(format!("{reference}.lock"))).await;
    }

    pub(super) async fn delete_reference(&self, reference: &str) -> Result<()> {
        self.git("update-ref").args(["-d", reference]).run().await
    }

    pub(super) async fn collect_garbage(&self) -> Result<()> {
        self.git("gc").args(["--auto", "--quiet"]).run().await
    }
}
