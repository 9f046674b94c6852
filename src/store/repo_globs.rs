//! Records since when each glob of repositories has been in the configuration.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::Columns;
use super::{ReadTx, Tx};
use crate::domain::Timestamp;

impl ReadTx {
    pub async fn repo_glob_since(
        &mut self,
        forge_url: &str,
        pattern: &str,
    ) -> Result<Option<Timestamp>> {
        let select = query("SELECT since FROM repo_globs WHERE forge_url = $1 AND pattern = $2");
        self.optional(select.bind(forge_url).bind(pattern), |row| {
            Ok(row.try_get("since")?)
        })
        .await
    }
}

impl Tx {
    /// Records the configured globs, each as a forge's URL and a pattern. A known glob keeps its
    /// time, and any that is not listed is deleted.
    pub async fn set_repo_globs(&mut self, globs: &[(String, String)]) -> Result<()> {
        let known = self.all(query("SELECT * FROM repo_globs"), |row| {
            Ok((row.text("forge_url")?, row.text("pattern")?))
        });
        for (url, pattern) in known.await?.iter().filter(|known| !globs.contains(known)) {
            self.execute(
                query("DELETE FROM repo_globs WHERE forge_url = $1 AND pattern = $2")
                    .bind(url)
                    .bind(pattern),
            )
            .await?;
        }
        for (url, pattern) in globs {
            let sql = "INSERT INTO repo_globs (forge_url, pattern, since) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            self.execute(query(sql).bind(url).bind(pattern).bind(self.now))
                .await?;
        }
        Ok(())
    }
}
