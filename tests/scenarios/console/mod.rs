//! The console: signing in, and who sees what.

mod browser;

use reqwest::Method;
use testkit::console::{Visit, begin_sign_in, sign_in};
use testkit::forge::Role;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::api::{add_token, description, token_of};
use crate::support::*;
use crate::talk::*;

on_each_stand_in!(a_sign_in_begun_on_one_replica_is_finished_on_another);
on_github!(
    no_route_tells_of_a_repository_to_someone_who_cannot_read_it,
    only_writers_see_the_diffs_of_a_public_repository,
);

const PUBLIC_URL: &str = "https://planwire.example/base";

async fn visit(world: &World, cookie: &str, path: &str) -> Visit {
    Visit::get(
        &format!("{}{path}", world.planwire.as_ref().unwrap().url),
        cookie,
    )
    .await
}

async fn a_sign_in_begun_on_one_replica_is_finished_on_another(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    world.open_console(PUBLIC_URL).await;
    begin_with(world, &["app"], &[]).await;
    let other = world.replica("b").await;
    let asked = visit(world, "", "/console/history?person=x").await;
    assert_eq!(
        asked.header("location"),
        format!("{PUBLIC_URL}/console/sign-in?next=%2Fconsole%2Fhistory%3Fperson%3Dx")
    );

    // Neither another browser nor another sign-in's code can finish it.
    let (cookie, callback) =
        begin_sign_in(world, &other.url, Role::Stranger, "/console/history").await;
    let (others_cookie, others_callback) = begin_sign_in(world, &other.url, Role::Author, "").await;
    let state_of = |path: &str| path.split(['=', '&']).nth(1).unwrap().to_owned();
    let with_others_code =
        others_callback.replace(&state_of(&others_callback), &state_of(&callback));
    for (cookie, path, status) in [
        ("", &callback, 403),
        (&others_cookie, &callback, 403),
        (&cookie, &with_others_code, 502),
    ] {
        let refused = visit(world, cookie, path).await;
        assert_eq!((refused.status, refused.header("set-cookie")), (status, ""));
    }

    let finished = visit(world, &cookie, &callback).await;
    assert_eq!(
        finished.header("location"),
        format!("{PUBLIC_URL}/console/history")
    );
    assert_has(
        finished.header("set-cookie"),
        &[
            "__Host-planwire_session=",
            "HttpOnly",
            "SameSite=Lax",
            "Secure",
            "Path=/",
        ],
    );
    let session = finished.cookie();
    assert_eq!(
        world
            .count(&format!(
                "sessions WHERE token_hash = '{}'",
                session.split_once('=').unwrap().1
            ))
            .await,
        0
    );
    let page = Visit::get(&format!("{}/console", other.url), &session).await;
    assert_has(&page.text, &["stranger", "<code>app</code>"]);
    assert_has(
        page.header("content-security-policy"),
        &["default-src 'none'; style-src 'self';"],
    );

    Visit::send(
        Method::POST,
        &format!("{}/console/sign-out", other.url),
        &[("cookie", &session)],
        "",
    )
    .await;
    assert_eq!(visit(world, &session, "/console").await.status, 303);

    let (cookie, callback) =
        begin_sign_in(world, &other.url, Role::Author, "@evil.example/console").await;
    let finished = visit(world, &cookie, &callback).await;
    assert_eq!(finished.header("location"), format!("{PUBLIC_URL}/console"));
    world.execute("UPDATE sessions SET expires_at = 1").await;
    assert_eq!(
        visit(world, &finished.cookie(), "/console").await.status,
        303
    );
}

/// Returns each route that the server's source or its OpenAPI description names.
fn every_route() -> Vec<String> {
    let mut routes = Vec::from_iter(description()["paths"].as_object().unwrap().keys().cloned());
    let source = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/server"));
    for file in source
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let text = std::fs::read_to_string(file.path()).unwrap();
        let literals = text
            .split(".route(")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"'));
        routes.extend(literals.map(|rest| rest.split('"').next().unwrap().to_owned()));
    }
    routes
}

async fn no_route_tells_of_a_repository_to_someone_who_cannot_read_it(world: &mut World) {
    world.open_console(PUBLIC_URL).await;
    add_token(world, "ci", Role::Stranger, "");
    world.setup.limits = "recheck_access = '1s'".into();
    begin_talking(world, "", &["secret-db", "secret-app"], &[]).await;
    let code = running("secret_thing", "echo secret error; exit 1");
    land(
        world,
        "Secret change",
        &[("secret-db/main.tf", &code)],
        "failure",
    )
    .await;
    planned_pull(world, "Secret idea", &[("secret-app/main.tf", &code)]).await;
    slash(
        world,
        Member::Reviewer,
        "lock $ -p secret-app --reason Secret",
    )
    .await
    .done("locked");

    let server = world.planwire.as_ref().unwrap().url.clone();
    let (session, bearer) = (
        sign_in(world, Role::Stranger).await,
        format!("Bearer {}", token_of("ci")),
    );
    let credentials = [("cookie", session.as_str()), ("authorization", &bearer)];
    let ask = async |method: Method, path: &str, headers: &[(&str, &str)], repo: &str| {
        let body = format!(r#"{{"command": "status {repo}"}}"#);
        let separator = if path.contains('?') { '&' } else { '?' };
        let url = format!("{server}{path}{separator}repo={repo}");
        let answer = Visit::send(method, &url, headers, &body).await;
        format!("{} {}", answer.status, answer.text)
    };
    let body = r#"{"command": "status acme/infra#2"}"#;
    Visit::send(
        Method::POST,
        &format!("{server}/api/v1/commands"),
        &credentials,
        body,
    )
    .await;
    let command = world.text("id FROM audit WHERE asker = 'api/ci'").await;
    let runs = [
        ("plan", world.text("id FROM runs").await),
        ("apply", world.text("id FROM rollouts").await),
    ];
    let mut paths = Vec::new();
    for route in every_route()
        .iter()
        .filter(|route| !route.ends_with("sign-out"))
    {
        let route = route
            .replace("{forge}", "github")
            .replace("commands/{id}", &format!("commands/{command}"));
        paths.extend(
            runs.iter()
                .map(|(kind, id)| route.replace("{kind}", kind).replace("{id}", id)),
        );
    }
    paths.extend(
        [
            "/console?around=secret-db",
            "/console/history?address=terraform_data",
        ]
        .map(String::from),
    );
    paths.dedup();

    // What was asked for is repeated, and the API's description has examples.
    let published = get(world, "/api/v1/openapi.json").await.1;
    let tells = |answer: &str| {
        let rest = answer
            .replace(&published, "")
            .replace("status acme/infra#2", "")
            .replace("around=secret-db", "")
            .replace("<code>secret-db</code>, what", "");
        ["secret-", "secret_", "Secret", "secret error", "acme"]
            .iter()
            .any(|word| rest.contains(word))
    };
    let telling = async |headers: &[(&str, &str)]| {
        let mut found = Vec::new();
        for path in &paths {
            for method in [Method::GET, Method::POST] {
                found.extend(tells(&ask(method, path, headers, "").await).then_some(path.as_str()));
            }
        }
        found
    };
    let readable = telling(&credentials).await;
    assert!(readable.len() >= 16, "{readable:#?}");
    assert_eq!(telling(&[]).await, [""; 0]);

    world
        .github
        .as_ref()
        .unwrap()
        .set_write_access(Role::Stranger, None)
        .await;
    until("the repository to be hidden", async || {
        telling(&credentials).await.is_empty().then_some(())
    })
    .await;

    // It cannot be told from a repository or a run that does not exist.
    for path in paths
        .iter()
        .filter(|path| !["/metrics", "/console/sign-in/github"].contains(&path.as_str()))
    {
        let other_path = runs.iter().fold(path.clone(), |path, (_, id)| {
            path.replace(id, &"0".repeat(32))
        });
        let hidden = ask(Method::GET, path, &credentials, "acme/infra").await;
        let unknown = ask(Method::GET, &other_path, &credentials, "acme/other").await;
        assert_eq!(
            hidden.replace("acme%2Finfra", "acme%2Fother"),
            unknown,
            "{path}"
        );
    }
    assert_has(
        &ask(Method::POST, "/api/v1/commands", &credentials, "acme/infra").await,
        &["unknown_repo"],
    );

    world
        .github
        .as_ref()
        .unwrap()
        .set_write_access(Role::Stranger, Some(false))
        .await;
    world.traffic.set_outage(Some("/permission"));
    until("the outage to show", async || {
        let page = visit(world, &session, "/console").await.text;
        (page.contains("something may be missing") && !tells(&page)).then_some(())
    })
    .await;
    assert_has(
        &ask(Method::GET, "/api/v1/locks", &credentials, "").await,
        &["503"],
    );
}

async fn only_writers_see_the_diffs_of_a_public_repository(world: &mut World) {
    world.open_console(PUBLIC_URL).await;
    world.make_public().await;
    begin_with(world, &["app"], &[]).await;
    let code = "resource \"terraform_data\" \"it\" {\n  input = \"the-value\"\n}\n";
    land(world, "Add", &[("app/main.tf", code)], "success").await;
    let path = format!("/runs/apply/{}", world.text("id FROM rollouts").await);
    assert_has(
        &visit(world, &sign_in(world, Role::Reviewer).await, &path)
            .await
            .text,
        &["the-value"],
    );

    let anyone = sign_in(world, Role::Stranger).await;
    let search = async |text: &str| {
        visit(world, &anyone, &format!("{path}?search={text}"))
            .await
            .text
    };
    let page = search("the-value").await;
    assert!(
        page.contains("terraform_data.it") && !page.contains("the-value"),
        "{page}"
    );
    assert_eq!(page, search("another-value").await);
}
