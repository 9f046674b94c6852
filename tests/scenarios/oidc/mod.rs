//! Planwire as an OIDC issuer: what its tokens say, when a run gets one, and their keys.

mod aws;
mod vault;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    only_a_plan_that_has_passed_gets_an_applys_token,
    a_clean_plan_that_nobody_reviewed_gets_no_applys_token,
    a_token_is_renewed_across_a_restart_and_stays_masked,
    each_cloud_is_given_what_it_reads,
    a_key_is_shared_by_replicas_and_rotated_with_an_overlap,
    doctor_checks_the_issuer_from_outside,
);
scenarios!(on_runners on GitHub => on_a_runner_too);

fn issue_tokens(world: &mut World, more: &str) {
    let issuer = &world.balancer.url;
    world.setup.oidc = format!("[oidc]\nissuer = '{issuer}'\naudience = 'planwire'\n{more}");
}

/// Has the token of each `plan` and `apply` written down, for `tokens_used`.
fn record_tokens(world: &mut World) {
    let file = world.path("tokens");
    let note = format!("echo $1 $(cat $PLANWIRE_OIDC_TOKEN_FILE) >> {file}");
    wrap_engine(
        world,
        &format!("case $1 in plan | apply) {note} ;; esac\nexec $engine \"$@\""),
    );
}

/// Each command, with the claims of its token.
fn tokens_used(world: &World) -> Vec<(String, Value)> {
    let lines = std::fs::read_to_string(world.path("tokens")).unwrap_or_default();
    let tokens = lines.lines().map(|line| line.split_once(' ').unwrap());
    tokens
        .map(|(verb, token)| (verb.to_owned(), part_of(token, 1)))
        .collect()
}

fn phases_used(world: &World) -> Vec<String> {
    let phase = |(verb, claims): (String, Value)| {
        format!("{verb} as {}", claims["phase"].as_str().unwrap())
    };
    tokens_used(world).into_iter().map(phase).collect()
}

fn part_of(token: &str, at: usize) -> Value {
    let encoded = token.split('.').nth(at).unwrap();
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).unwrap()).unwrap()
}

fn subject(world: &World, rest: &str) -> String {
    let host = world.forge.url.trim_start_matches("http://");
    format!("repo:{host}/{}:project:{rest}", world.forge.repo)
}

async fn key_ids(server: &str) -> Vec<String> {
    let fetch = async |url: &str| {
        testkit::forge::http()
            .get(url)
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
    };
    let keys = fetch(&format!("{server}/.well-known/jwks.json"))
        .await
        .unwrap();
    let ids = keys["keys"].as_array().unwrap().iter();
    ids.map(|key| key["kid"].as_str().unwrap().to_owned())
        .collect()
}

async fn only_a_plan_that_has_passed_gets_an_applys_token(world: &mut World) {
    issue_tokens(world, "");
    record_tokens(world);
    begin_talking(world, "", &["app"], &[]).await;
    let pull = approved_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        phases_used(world),
        ["plan as plan", "plan as plan", "apply as apply"]
    );
    let [(_, plan), _, (_, apply)] = &tokens_used(world)[..] else {
        unreachable!()
    };
    assert_eq!(plan["sub"], subject(world, "app:phase:plan"));
    assert_eq!(plan["verdict"], Value::Null);
    assert_eq!(apply["sub"], subject(world, "app:phase:apply"));
    let names = [
        "iss",
        "aud",
        "pull",
        "commit",
        "approvers",
        "verdict",
        "destroys",
    ];
    assert_eq!(
        json!(names.map(|name| &apply[name])),
        json!([
            world.balancer.url,
            "planwire",
            pull.number.to_string(),
            commit,
            ["reviewer"],
            "same",
            "0"
        ])
    );

    // What is no longer the reviewed plan gets none until someone has confirmed it.
    std::fs::write(world.path("input"), "reviewed").unwrap();
    let code = format!(
        "resource \"terraform_data\" \"b\" {{\n  input = file({:?})\n}}\n",
        world.path("input")
    );
    let pull = planned_pull(world, "Replace", &[("app/main.tf", &code)]).await;
    std::fs::write(world.path("input"), "tampered").unwrap();
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, "failure").await;
    assert_eq!(phases_used(world)[3..], ["plan as plan", "plan as plan"]);
    let stamp = stamp_in(&said_on(world, &pull).await);
    comment(
        world,
        testkit::forge::Role::Reviewer,
        &pull,
        &format!("apply --plan {stamp}"),
    )
    .await;
    world.until_status(&commit, APPLY, "success").await;
    let (_, confirmed) = tokens_used(world).pop().unwrap();
    assert_eq!(
        [&confirmed["verdict"], &confirmed["destroys"]],
        ["confirmed", "1"]
    );
    world.settle().await;
    assert_eq!(left_in(world, "tokens"), [""; 0]);
}

async fn on_a_runner_too(world: &mut World) {
    world.use_runners("");
    only_a_plan_that_has_passed_gets_an_applys_token(world).await;
    assert_eq!(world.runner_phases(), ["plan", "apply", "plan", "apply"]);
}

async fn a_clean_plan_that_nobody_reviewed_gets_no_applys_token(world: &mut World) {
    issue_tokens(world, "");
    record_tokens(world);
    world.setup.direct_push_grace = "0s";
    begin_with(world, &["app"], &[]).await;
    let commit = world
        .push("main", "main", "Direct", &[("app/note.tf", "# Unseen")])
        .await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(phases_used(world), ["plan as plan"]);

    land(world, "Note", &[("app/note.tf", "# Reviewed")], "success").await;
    let (verb, claims) = tokens_used(world).pop().unwrap();
    assert_eq!([&json!(verb), &claims["verdict"]], ["apply", "clean"]);
}

async fn a_token_is_renewed_across_a_restart_and_stays_masked(world: &mut World) {
    issue_tokens(world, "token_lifetime = '3s'");
    begin_with(world, &["app"], &[]).await;
    let [latest, home, released] = ["latest", "", "released"].map(|name| world.path(name));
    let copy = format!("cat $PLANWIRE_OIDC_TOKEN_FILE > {latest}.new && mv {latest}.new {latest}");
    let script = format!(
        "while [ -d {home} ] && [ ! -e {released} ]; do {copy}; sleep 0.1; done; echo its token is $(cat {latest}); exit 1"
    );
    let pull = planned_pull(world, "Slow", &[("app/main.tf", &running("slow", &script))]).await;
    let commit = world.merge(&pull, "merge").await;
    let read = async || std::fs::read_to_string(&latest).ok();
    until("the apply to start", read).await;
    world.stop();
    next_second().await;
    let restarted_at = chrono::Utc::now().timestamp();
    world.start().await;
    let renewed = until("a new token", async || {
        let claims = part_of(&read().await?, 1);
        (claims["iat"].as_i64() >= Some(restarted_at)).then_some(claims)
    })
    .await;
    assert_eq!([&renewed["phase"], &renewed["verdict"]], ["apply", "same"]);

    release(world);
    expect(world, &commit, APPLY, "failure").await;
    let said = said_on(world, &pull).await + &world.alerts()[0].text + &world.log();
    assert_has(&said, &["Output: its token is", "(sensitive value)"]);
    assert!(!said.contains("eyJ"), "{said}");
}

async fn each_cloud_is_given_what_it_reads(world: &mut World) {
    issue_tokens(world, "");
    world.setup.repo = r#"
plan_env."**" = { AWS_ACCESS_KEY_ID = "AKIALEFTOVER", GOOGLE_CREDENTIALS = "left over" }
[repo.roles."**"]
aws = { plan_role = "arn:aws:iam::1:role/read", apply_role = "arn:aws:iam::1:role/write" }
azure = { tenant_id = "t", plan_role = "00000000-0000-0000-0000-000000000001", apply_role = "00000000-0000-0000-0000-000000000002" }
[repo.roles."app"]
google = { provider = "projects/1/providers/p", plan_role = "read@acme", apply_role = "write@acme" }
short_subject = true
plan_with_apply_role = true
"#
    .into();
    let seen = world.path("seen");
    let note = format!(
        "echo $1 $AWS_ROLE_ARN ${{ARM_CLIENT_ID: -1}} $(grep -o '[a-z]*@acme' $GOOGLE_APPLICATION_CREDENTIALS) \
         $AWS_ACCESS_KEY_ID $GOOGLE_CREDENTIALS >> {seen}; \
         cmp $AWS_WEB_IDENTITY_TOKEN_FILE $ARM_OIDC_TOKEN_FILE_PATH && echo $1 $(cat $AWS_WEB_IDENTITY_TOKEN_FILE) >> {}",
        world.path("tokens")
    );
    wrap_engine(
        world,
        &format!("case $1 in plan | apply) {note} ;; esac\nexec $engine \"$@\""),
    );
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_eq!(
        Vec::from_iter(std::fs::read_to_string(seen).unwrap().lines()),
        [
            "plan arn:aws:iam::1:role/read 1 read@acme",
            "plan arn:aws:iam::1:role/write 2 write@acme",
            "apply arn:aws:iam::1:role/write 2 write@acme",
        ]
    );
    let (_, fresh) = &tokens_used(world)[1];
    assert_eq!(
        [&fresh["verdict"], &fresh["destroys"]],
        ["pending", "unknown"]
    );
    assert_eq!(
        fresh["sub"].as_str().unwrap().split_at(32).1,
        ":phase:apply"
    );
}

async fn a_key_is_shared_by_replicas_and_rotated_with_an_overlap(world: &mut World) {
    issue_tokens(world, "");
    record_tokens(world);
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    begin_with(world, &["app"], &[]).await;
    let other = world.replica("other").await;
    let first = key_ids(&world.balancer.url).await;
    assert_eq!((first.len(), key_ids(&other.url).await), (1, first.clone()));
    let signer_of = async |title: &str| {
        planned_pull(world, title, &[("app/main.tf", &traced(world, title))]).await;
        let used = std::fs::read_to_string(world.path("tokens")).unwrap();
        let header = part_of(used.rsplit(' ').next().unwrap(), 0);
        header["kid"].as_str().unwrap().to_owned()
    };

    assert_has(
        &beside(world, &["oidc", "rotate"]).await.stdout,
        &["signs from"],
    );
    let both = key_ids(&other.url).await;
    assert_eq!((both.len(), &both[0]), (2, &first[0]));
    assert_eq!(signer_of("overlap").await, first[0]);
    assert_has(
        &beside(world, &["oidc", "keys"]).await.stdout,
        &[&both[0], &both[1]],
    );

    beside(world, &["oidc", "rotate", "--now"]).await;
    let [only] = &key_ids(&other.url).await[..] else {
        panic!("the other keys are withdrawn")
    };
    assert!(!both.contains(only));
    assert_eq!(signer_of("leak").await, *only);
}

async fn doctor_checks_the_issuer_from_outside(world: &mut World) {
    let documents = std::sync::Arc::new(parking_lot::Mutex::new([String::new(), String::new()]));
    let serve = |at: usize| {
        let documents = documents.clone();
        axum::routing::get(move || std::future::ready(documents.lock()[at].clone()))
    };
    let routes = axum::Router::new()
        .route("/.well-known/openid-configuration", serve(0))
        .route("/.well-known/jwks.json", serve(1));
    let host = testkit::serve(routes).await;
    world.setup.oidc = format!("[oidc]\nissuer = '{host}'\naudience = 'planwire'");
    record_tokens(world);
    begin_with(world, &["app"], &[]).await;
    assert_has(
        &beside(world, &["doctor"]).await.stdout,
        &["FAULT   oidc: cannot read"],
    );

    let discovery = beside(world, &["oidc", "discovery"]).await.stdout;
    let keys = beside(world, &["oidc", "keys"]).await.stdout;
    *documents.lock() = [discovery, keys.clone()];
    let said = beside(world, &["doctor", "--plan"]).await.stdout;
    assert_has(&said, &["ok      oidc", "ok      plan", "0 faults"]);
    let used = std::fs::read_to_string(world.path("tokens")).unwrap();
    let header = part_of(used.trim_start_matches("plan "), 0);
    assert_has(&keys, &[header["kid"].as_str().unwrap()]);

    beside(world, &["oidc", "rotate"]).await;
    assert_has(
        &beside(world, &["doctor"]).await.stdout,
        &["FAULT   oidc", "lacks the key"],
    );
}
