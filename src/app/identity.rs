//! Maps Slack users to forge accounts and back. The server's `[[user]]` entries come first.

use anyhow::Result;

use super::App;
use crate::store::ReadTx;

/// Returns a Slack user's login on a forge. `email` is their verified address in Slack, if it is to
/// be looked up.
pub async fn login_of(
    app: &App,
    forge: &str,
    slack_user: &str,
    email: Option<&str>,
) -> Result<Option<String>> {
    if let Some(login) = app.settings.login_of(forge, slack_user) {
        return Ok(Some(login.to_owned()));
    }
    let mut login = app
        .store
        .read()
        .await?
        .linked_login(forge, slack_user)
        .await?;
    let goes_by_email = app
        .settings
        .forge(forge)
        .is_some_and(|settings| settings.link_by_email);
    if let (None, true, Some(email), Some(client)) =
        (&login, goes_by_email, email, app.forges.get(forge))
    {
        login = client.login_by_email(email).await?;
    }
    Ok(login.filter(|login| app.settings.slack_user(forge, login).is_none()))
}

/// Returns the Slack user to mention for a forge login. It makes no call.
pub async fn slack_user_of(
    app: &App,
    tx: &mut ReadTx,
    forge: &str,
    login: &str,
) -> Result<Option<String>> {
    match app.settings.slack_user(forge, login) {
        Some(user) => Ok(Some(user.0.clone())),
        None => tx.linked_slack_user(forge, login).await,
    }
}
