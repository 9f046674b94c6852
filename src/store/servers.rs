//! Stores the heartbeats of the servers that share the database.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::Columns;
use super::{ReadTx, Tx};
use crate::domain::Timestamp;
use crate::domain::queue::heartbeat::Heartbeat;

impl ReadTx {
    pub async fn heartbeat(&mut self, host: &str) -> Result<Option<Heartbeat>> {
        self.optional(
            query("SELECT * FROM servers WHERE host = $1").bind(host),
            |row| {
                Ok(Heartbeat {
                    name: row.text("name")?,
                    seen_at: row.try_get("seen_at")?,
                    steady_since: row.try_get("steady_since")?,
                })
            },
        )
        .await
    }

    /// Returns the time of the latest heartbeat of any server.
    pub async fn last_heartbeat(&mut self) -> Result<Option<Timestamp>> {
        self.one(
            query("SELECT MAX(seen_at) AS seen_at FROM servers"),
            |row| Ok(row.try_get("seen_at")?),
        )
        .await
    }

    /// Returns the names of the servers that had a heartbeat after `since`, and whose plan key is
    /// not `key_id`.
    pub async fn servers_with_other_key(
        &mut self,
        key_id: &str,
        since: Timestamp,
    ) -> Result<Vec<String>> {
        let sql = "SELECT name FROM servers WHERE key_id <> $1 AND seen_at > $2 ORDER BY name";
        self.all(query(sql).bind(key_id).bind(since), |row| row.text("name"))
            .await
    }
}

impl Tx {
    /// Stores a server's heartbeat, with the id of the plan key that it uses.
    pub async fn save_heartbeat(
        &mut self,
        host: &str,
        key_id: &str,
        heartbeat: &Heartbeat,
    ) -> Result<()> {
        let sql = "INSERT INTO servers (host, name, key_id, seen_at, steady_since) VALUES ($1, $2, $3, $4, $5)
                   ON CONFLICT (host) DO UPDATE SET name = $2, key_id = $3, seen_at = $4, steady_since = $5";
        let upsert = query(sql).bind(host).bind(&heartbeat.name).bind(key_id);
        self.execute(upsert.bind(heartbeat.seen_at).bind(heartbeat.steady_since))
            .await
            .map(drop)
    }
}
