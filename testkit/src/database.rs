//! Reads and writes Planwire's database from outside.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use crate::world::World;

impl World {
    /// Counts rows in Planwire's database.
    pub async fn count(&self, table_and_condition: &str) -> i64 {
        self.select(&format!("COUNT(*) FROM {table_and_condition}"))
            .await
            .get(0)
    }

    /// The first value of `SELECT column_and_source`.
    pub async fn text(&self, column_and_source: &str) -> String {
        self.select(column_and_source).await.get(0)
    }

    pub async fn execute(&self, statement: &str) {
        sqlx::query(AssertSqlSafe(statement))
            .execute(&mut self.database().await)
            .await
            .unwrap();
    }

    pub async fn database(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        AnyConnection::connect(&self.database_url()).await.unwrap()
    }

    pub(crate) fn database_url(&self) -> String {
        let sqlite = || format!("sqlite://{}", self.home("planwire-data/planwire.db"));
        self.setup.database_url.clone().unwrap_or_else(sqlite)
    }

    async fn select(&self, query: &str) -> AnyRow {
        let mut connection = self.database().await;
        let row = sqlx::query(AssertSqlSafe(format!("SELECT {query}")))
            .fetch_one(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
        row
    }
}
