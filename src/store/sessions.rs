//! Who is signed in to the console. Only the hash of a session's token is stored.

use anyhow::Result;
use sha2::{Digest, Sha256};
use sqlx::query;

use super::columns::Columns;
use super::{ReadTx, Tx};
use crate::domain::Timestamp;
use crate::domain::rights::Logins;

impl ReadTx {
    /// Returns the accounts that a session is signed in with. Empty if it is unknown, or has expired.
    pub async fn session(&mut self, token: &str) -> Result<Logins> {
        let sql = "SELECT forge, login FROM sessions WHERE token_hash = $1 AND expires_at > $2";
        let select = query(sql).bind(hashed(token)).bind(self.now);
        let logins = self.all(select, |row| Ok((row.text("forge")?, row.text("login")?)));
        Ok(logins.await?.into_iter().collect())
    }
}

impl Tx {
    pub async fn sign_in(
        &mut self,
        token: &str,
        forge: &str,
        login: &str,
        until: Timestamp,
    ) -> Result<()> {
        let sql =
            "INSERT INTO sessions (token_hash, forge, login, expires_at) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (token_hash, forge) DO UPDATE SET login = $3, expires_at = $4";
        let upsert = query(sql)
            .bind(hashed(token))
            .bind(forge)
            .bind(login)
            .bind(until);
        self.execute(upsert).await.map(drop)
    }

    /// Gives a session a new token. Its accounts expire when they would have.
    pub async fn replace_session_token(&mut self, old: &str, new: &str) -> Result<()> {
        let update = query("UPDATE sessions SET token_hash = $2 WHERE token_hash = $1");
        self.execute(update.bind(hashed(old)).bind(hashed(new)))
            .await
            .map(drop)
    }

    pub async fn sign_out(&mut self, token: &str) -> Result<()> {
        let delete = query("DELETE FROM sessions WHERE token_hash = $1").bind(hashed(token));
        self.execute(delete).await.map(drop)
    }

    pub async fn delete_expired_sessions(&mut self) -> Result<()> {
        let delete = query("DELETE FROM sessions WHERE expires_at <= $1").bind(self.now);
        self.execute(delete).await.map(drop)
    }
}

fn hashed(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
