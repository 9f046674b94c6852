//! Looks up Slack users, and the bot's own identity.

use serde::Deserialize;

use super::Slack;
use crate::domain::command::request::Member;
use crate::domain::remote::{RemoteError, RemoteResult, unless_gone};

#[derive(Deserialize)]
pub(super) struct OwnIdentity {
    user_id: String,
    /// The id of the bot's workspace, or of the Grid for an app that is installed for a whole
    /// Enterprise Grid.
    team_id: String,
}

impl Slack {
    pub async fn own_user(&self) -> RemoteResult<&str> {
        Ok(&self.own_identity().await?.user_id)
    }

    /// Looks up a user's name and verified address, and whether they are an outsider. Slack is
    /// asked anew each time, as a member can become a guest, or be deactivated.
    pub async fn member(&self, id: &str) -> RemoteResult<Member> {
        let team = &self.own_identity().await?.team_id;
        // Someone whom Slack will not describe belongs to no team, and so is an outsider.
        let answer =
            unless_gone(self.read("users.info", &[("user", id)]).await)?.unwrap_or_default();
        let user = &answer["user"];
        // In an Enterprise Grid, `team_id` names only one of a member's workspaces.
        let in_grid = &user["enterprise_user"];
        let teams = in_grid["teams"].as_array().into_iter().flatten();
        let mut teams = teams.chain([&user["team_id"], &in_grid["enterprise_id"]]);
        let marks = [
            "is_restricted",
            "is_ultra_restricted",
            "is_stranger",
            "is_bot",
            "deleted",
        ];
        let email = user["profile"]["email"]
            .as_str()
            .filter(|email| !email.is_empty() && user["is_email_confirmed"] == true);
        Ok(Member {
            name: user["real_name"]
                .as_str()
                .or(user["name"].as_str())
                .unwrap_or(id)
                .to_owned(),
            is_outsider: !teams.any(|own| own == team)
                || marks.iter().any(|mark| user[mark] == true),
            verified_email: email.map(str::to_owned),
        })
    }

    async fn own_identity(&self) -> RemoteResult<&OwnIdentity> {
        let ask = || async {
            let answer = self.write("auth.test", &serde_json::json!({})).await?;
            serde_json::from_value(answer)
                .map_err(|_| RemoteError::Unavailable("Slack did not say who the bot is".into()))
        };
        self.own_identity.get_or_try_init(ask).await
    }
}
