use secrecy::ExposeSecret;
use serde_json::json;
use testkit::emulator::Emulator;
use testkit::github::new_key;

use super::*;
use crate::forge::Forge;

#[test]
fn each_kind_of_github_has_its_api_in_its_own_place() {
    assert_eq!(api_of("https://github.com"), "https://api.github.com");
    assert_eq!(api_of("https://acme.ghe.com"), "https://api.acme.ghe.com");
    assert_eq!(
        api_of("https://git.acme.example"),
        "https://git.acme.example/api/v3"
    );
}

#[tokio::test]
async fn an_app_gets_its_tokens_from_the_emulator() {
    let key = new_key().serialize_pem();
    let app = json!({
        "app_id": 12, "slug": "plans", "name": "Plans", "private_key": key,
        "permissions": {"contents": "read", "issues": "write", "pull_requests": "write"},
        "installations": [{"installation_id": 34, "account": "acme", "repository_selection": "all"}],
    });
    let repos = json!([{"owner": "acme", "name": "infra", "auto_init": true}]);
    let seed = json!({
        "tokens": {"owner": {"login": "acme"}},
        "github": {"users": [{"login": "acme"}], "repos": repos, "apps": [app]},
    });
    let emulator = Emulator::start("github", &seed).await;
    let with_key = |key: &str| {
        let settings = format!(
            "name = 'a'\nkind = 'github'\napi_url = '{}'\napp_id = 12\nprivate_key = {key:?}",
            emulator.url
        );
        connect(&toml::from_str(&settings).unwrap()).unwrap()
    };
    let forge = with_key(&key);
    let repo = RepoName::new("a", "acme/infra").unwrap();
    assert_eq!(forge.own_login().await.unwrap(), "plans[bot]");
    assert_eq!(
        forge
            .repository(&repo)
            .await
            .unwrap()
            .default_branch
            .unwrap(),
        "main"
    );

    // The emulator takes any token it does not know for someone else's, so what counts is whose the
    // comment is.
    emulator
        .call(
            "owner",
            "/repos/acme/infra/issues",
            json!({"title": "Talk"}),
        )
        .await;
    let posted = forge
        .post_comment(&repo, 1, "<!-- planwire:key -->")
        .await
        .unwrap();
    assert_eq!(
        forge.own_comments(&repo, 1).await.unwrap()[0]
            .id
            .to_string(),
        posted.id
    );

    let for_git = forge.git_remote(&repo).await.unwrap().token;
    let refused = emulator
        .call(
            for_git.expose_secret(),
            "/repos/acme/infra/issues/1/comments",
            json!({"body": "No"}),
        )
        .await;
    assert_eq!(refused["message"], "Forbidden");
    let minted = emulator
        .call("owner", "/_emulate/installation-tokens", Value::Null)
        .await;
    assert_eq!(
        minted["installation_tokens"].as_array().map(Vec::len),
        Some(2),
        "{minted}"
    );

    let refusal = with_key(&new_key().serialize_pem())
        .repository(&repo)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        refusal.contains("got 401") && refusal.ends_with(app::ERROR_HINTS.on_401),
        "{refusal}"
    );
}
