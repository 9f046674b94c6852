//! Sets Planwire's label on a pull. A label must exist in the repository before a pull can have it.

use http::Method;
use serde_json::json;

use super::{Dialect, wire};
use crate::domain::pull::RepoName;
use crate::domain::pull::label::Label;
use crate::domain::remote::{RemoteResult, unless_gone};
use crate::forge::api::{Api, Call, encoded};

/// Makes `wanted` the only one of Planwire's labels on the pull, and creates it in the repository
/// if needed. Outdated labels are taken off first, so that they go even if the new one cannot be
/// made.
pub async fn set<D: Dialect>(
    api: &Api,
    repo: &RepoName,
    pull: u64,
    wanted: Option<Label>,
) -> RemoteResult<()> {
    let of_repo = format!("/repos/{}/labels", repo.path);
    let of_pull = format!("/repos/{}/issues/{pull}/labels", repo.path);
    let present: Vec<wire::Label> = api.list(&of_pull).await?;
    for key in present
        .iter()
        .filter(|label| Label::is_outdated(&label.name, wanted))
        .map(D::label_key)
    {
        let key = key.as_str().map_or(key.to_string(), encoded);
        unless_gone(
            api.call(Call::new(Method::DELETE, format!("{of_pull}/{key}")))
                .await,
        )?;
    }
    let is = |label: Label, known: &wire::Label| known.name.eq_ignore_ascii_case(label.name());
    let Some(label) = wanted.filter(|label| !present.iter().any(|known| is(*label, known))) else {
        return Ok(());
    };
    let known = match api
        .list(&of_repo)
        .await?
        .into_iter()
        .find(|known| is(label, known))
    {
        Some(known) => known,
        None => {
            let fields = json!({"name": label.name(), "color": label.color()});
            api.call(Call::new(Method::POST, of_repo).json(&fields))
                .await?
                .json()?
        }
    };
    let fields = json!({"labels": [D::label_key(&known)]});
    api.send(Call::new(Method::POST, of_pull).json(&fields))
        .await
}
