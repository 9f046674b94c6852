//! The deliveries and comments that have been seen, so that a repeat is known.

use anyhow::Result;
use sqlx::{Row, query};

use super::columns::json;
use super::{ReadTx, Tx};
use crate::domain::Timestamp;
use crate::domain::event::Event;

impl ReadTx {
    pub async fn has_event(&mut self, forge: &str, delivery_id: &str) -> Result<bool> {
        let select =
            query("SELECT source FROM events WHERE source = $1 AND delivery_id = $2").bind(forge).bind(delivery_id);
        self.exists(select).await
    }

    /// The comments that have been read are here too, under the paths of their repositories.
    pub async fn last_webhook(&mut self, forge: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT received_at FROM events WHERE source = $1 AND delivery_id NOT LIKE '%/%/%'
                   ORDER BY received_at DESC LIMIT 1";
        self.optional(query(sql).bind(forge), |row| Ok(row.try_get("received_at")?)).await
    }
}

impl Tx {
    /// Returns false if the delivery was already there.
    pub async fn record_event(&mut self, delivery_id: &str, event: &Event) -> Result<bool> {
        let sql = "INSERT INTO events (source, delivery_id, event, received_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(&event.repo().forge).bind(delivery_id).bind(json(event)?).bind(self.now)).await
    }
}
