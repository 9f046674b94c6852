//! The inbox.

use anyhow::Result;
use sqlx::query;

use super::Tx;
use super::columns::json;
use crate::domain::event::Event;

impl Tx {
    /// Returns false if the delivery was already there.
    pub async fn record_event(&mut self, delivery_id: &str, event: &Event) -> Result<bool> {
        let sql = "INSERT INTO events (source, delivery_id, event, received_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.execute(query(sql).bind(&event.repo().forge).bind(delivery_id).bind(json(event)?).bind(self.now)).await
    }
}
