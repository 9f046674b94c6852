//! Stores the links that people have made between their Slack and forge accounts, and the codes for
//! making them.

use anyhow::Result;
use sha2::{Digest, Sha256};
use sqlx::query;

use super::columns::{Columns, storable};
use super::{ReadTx, Tx};
use crate::domain::Timestamp;

/// A Slack user's claim to be a forge account.
#[derive(Debug, PartialEq, Eq)]
pub struct LinkRequest {
    pub slack_user: String,
    pub slack_name: String,
    pub forge: String,
    pub login: String,
}

impl ReadTx {
    pub async fn linked_login(&mut self, forge: &str, slack_user: &str) -> Result<Option<String>> {
        let sql = "SELECT login FROM links WHERE forge = $1 AND slack_user = $2";
        self.optional(query(sql).bind(forge).bind(slack_user), |row| {
            row.text("login")
        })
        .await
    }

    pub async fn linked_slack_user(&mut self, forge: &str, login: &str) -> Result<Option<String>> {
        let sql = "SELECT slack_user FROM links WHERE forge = $1 AND login = $2";
        self.optional(query(sql).bind(forge).bind(login.to_lowercase()), |row| {
            row.text("slack_user")
        })
        .await
    }
}

impl Tx {
    /// Stores the hash of a link code, in place of any earlier code of that Slack user.
    pub async fn add_link_code(
        &mut self,
        request: &LinkRequest,
        code: &str,
        expires_at: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO link_codes (slack_user, slack_name, forge, login, code_hash, expires_at)
                   VALUES ($1, $2, $3, $4, $5, $6)
                   ON CONFLICT (slack_user) DO UPDATE
                       SET slack_name = $2, forge = $3, login = $4, code_hash = $5, expires_at = $6";
        let LinkRequest {
            slack_user,
            slack_name,
            forge,
            login,
        } = request;
        let upsert = query(sql)
            .bind(slack_user)
            .bind(storable(slack_name))
            .bind(forge)
            .bind(login.to_lowercase());
        self.execute(upsert.bind(hash(code)).bind(expires_at))
            .await
            .map(drop)
    }

    /// Uses up a code, if it was made for this account and has not expired.
    pub async fn take_link_code(
        &mut self,
        forge: &str,
        login: &str,
        code: &str,
    ) -> Result<Option<LinkRequest>> {
        let sql = "DELETE FROM link_codes WHERE forge = $1 AND login = $2 AND code_hash = $3 AND expires_at > $4 RETURNING *";
        let delete = query(sql)
            .bind(forge)
            .bind(login.to_lowercase())
            .bind(hash(code))
            .bind(self.now);
        self.optional(delete, |row| {
            Ok(LinkRequest {
                slack_user: row.text("slack_user")?,
                slack_name: row.text("slack_name")?,
                forge: row.text("forge")?,
                login: row.text("login")?,
            })
        })
        .await
    }

    /// Links a Slack user to a forge account, in place of any other link that either has on that
    /// forge.
    pub async fn add_link(
        &mut self,
        LinkRequest {
            slack_user,
            forge,
            login,
            ..
        }: &LinkRequest,
    ) -> Result<()> {
        let sql = "DELETE FROM links WHERE forge = $1 AND (login = $2 OR slack_user = $3)";
        self.execute(query(sql).bind(forge).bind(login).bind(slack_user))
            .await?;
        let sql = "INSERT INTO links (forge, login, slack_user, linked_at) VALUES ($1, $2, $3, $4)";
        self.execute(
            query(sql)
                .bind(forge)
                .bind(login)
                .bind(slack_user)
                .bind(self.now),
        )
        .await
        .map(drop)
    }

    /// Removes a Slack user's link on a forge. Returns whether there was one.
    pub async fn remove_link(&mut self, forge: &str, slack_user: &str) -> Result<bool> {
        self.execute(
            query("DELETE FROM links WHERE forge = $1 AND slack_user = $2")
                .bind(forge)
                .bind(slack_user),
        )
        .await
    }
}

fn hash(code: &str) -> String {
    hex::encode(Sha256::digest(code.to_lowercase()))
}
