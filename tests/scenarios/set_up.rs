//! `init`, `manifest`, `schema` and `completions`, and secrets in files.

use std::path::Path;

use serde_json::{Value, json};
use testkit::forge::Role;
use testkit::slack;
use testkit::world::World;

use crate::support::*;

on_gitea!(the_file_from_init_is_enough_for_a_first_plan);
on_github!(secrets_are_read_from_files_that_no_plan_can_read);

fn init(dir: &Path, args: &[&str], answers: &str) -> Ran {
    std::fs::write(dir.join("answers"), answers).unwrap();
    run(bare(PLANWIRE, dir)
        .arg("init")
        .args(args)
        .stdin(std::fs::File::open(dir.join("answers")).unwrap()))
}

fn manifest(dir: &Path, config: Option<&str>) -> Value {
    config
        .iter()
        .for_each(|text| std::fs::write(dir.join("planwire.toml"), text).unwrap());
    serde_json::from_str(&succeed(bare(PLANWIRE, dir).arg("manifest"))).unwrap()
}

async fn the_file_from_init_is_enough_for_a_first_plan(world: &mut World) {
    let home = world.home("");
    let tofu = testkit::tools::find("tofu");
    let address = format!("{}/{}.git", world.forge.url, world.forge.repo);
    let answers = [
        &address,
        "forgejo",
        "#plans",
        slack::CHANNEL,
        slack::ALERTS,
        "AWS_*, TF_LOG",
        &world.path(""),
    ];
    let flags = [
        "--slack-api-url",
        &world.slack.api_url(),
        "--engine",
        tofu.to_str().unwrap(),
    ];
    let ran = init(home.as_ref(), &flags, &answers.join("\n"));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    assert_has(
        &ran.stderr,
        &[
            "kind of forge",
            "channel for plans",
            "use the channel's id",
            "channel for plans",
        ],
    );
    assert_has(
        &ran.stdout,
        &[
            "planwire manifest",
            "PLANWIRE_FORGE_TOKEN",
            "planwire doctor",
            "planwire serve",
        ],
    );
    let written = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
    assert_has(
        &written,
        &[r#"pass_env = ["AWS_*", "TF_LOG"]"#, r#"kind = "gitea""#],
    );
    std::fs::write(world.home("planwire.toml"), written.replace(":4141", ":0")).unwrap();

    let secrets = [
        ("SLACK_APP_TOKEN", slack::APP_TOKEN),
        ("PLANWIRE_FORGE_TOKEN", world.forge.token(Role::Bot)),
    ];
    world.setup.variables = secrets
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into();
    world.setup.webhook_secret = None;
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    testkit::until("Gitea to take in the push", async || {
        world.relay.webhooks().pop()
    })
    .await;
    let pull = world
        .open_pull("First", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let examined = beside(world, &["doctor", "--plan"]).await;
    assert_eq!(examined.status, 0, "{}{}", examined.stdout, examined.stderr);
    world.launch().await;
    assert_has(
        &world
            .until_status(&pull.head, PLAN, "success")
            .await
            .description,
        &["1 to add"],
    );
}

#[test]
fn init_takes_flags_and_writes_nothing_that_is_wrong_or_in_the_way() {
    let dir = tempfile::tempdir().unwrap();
    let cases: [(&[&str], &str); 6] = [
        (&[], "pass --repo"),
        (
            &[
                "--repo",
                "acme/infra",
                "--channel",
                "C1",
                "--forge",
                "gitea",
            ],
            "pass --forge-url",
        ),
        (
            &[
                "--repo",
                "https://git.example/acme/infra",
                "--channel",
                "C1",
            ],
            "pass --forge",
        ),
        (
            &["--repo", "infra", "--channel", "C1"],
            "write it as `owner/name`",
        ),
        (&["--repo", "a/b\"\nx = \"", "--channel", "C1"], "repo.name"),
        (
            &[
                "--repo",
                "acme/infra",
                "--channel",
                "C1",
                "--forge",
                "githb",
            ],
            "did you mean `github`",
        ),
    ];
    for (args, expected) in cases {
        let ran = init(dir.path(), args, "");
        assert!(
            ran.status == 2 && ran.stderr.contains(expected),
            "{args:?}: {}",
            ran.stderr
        );
        assert!(!dir.path().join("planwire.toml").exists());
    }
    let args = [
        "--repo",
        "https://gitlab.com/acme/platform/infra/",
        "--channel",
        "C1",
    ];
    assert_eq!(init(dir.path(), &args, "").stderr, "", "nothing is asked");
    let written = std::fs::read_to_string(dir.path().join("planwire.toml")).unwrap();
    assert_has(
        &written,
        &[r#"kind = "gitlab""#, r#"name = "acme/platform/infra""#],
    );
    assert_has(
        &init(dir.path(), &["--repo", "a/b", "--channel", "C2"], "").stderr,
        &["is there already"],
    );
    assert_eq!(
        std::fs::read_to_string(dir.path().join("planwire.toml")).unwrap(),
        written
    );
}

#[test]
fn the_manifest_has_only_what_the_settings_need() {
    let dir = tempfile::tempdir().unwrap();
    let scopes = |manifest: &Value| manifest["oauth_config"]["scopes"]["bot"].clone();
    let usual = manifest(dir.path(), None);
    let expected = [
        "app_mentions:read",
        "channels:history",
        "chat:write",
        "commands",
        "groups:history",
        "users:read",
    ];
    assert_eq!(
        (scopes(&usual), &usual["settings"]["socket_mode_enabled"]),
        (json!(expected), &json!(true))
    );
    assert_eq!(
        usual["settings"]["event_subscriptions"],
        json!({"bot_events": ["app_home_opened", "app_mention"]})
    );

    let deaf = manifest(dir.path(), Some("[slack]\nbot_token = '${NOT_SET_YET}'"));
    assert_eq!(
        scopes(&deaf),
        json!(["channels:history", "chat:write", "groups:history"])
    );
    assert!(
        deaf["features"]["slash_commands"].is_null() && deaf["settings"]["interactivity"].is_null()
    );

    let config = "public_url = 'https://tf.example/'\ncommand_name = 'tf'\n[slack]\nsigning_secret = '${LATER}'\n\
                  [[forge]]\nlink_by_email = true\n[[repo]]\nmirror = 'both'";
    let full = manifest(dir.path(), Some(config));
    let command = &full["features"]["slash_commands"][0];
    let events = &full["settings"]["event_subscriptions"];
    assert_eq!(
        [&command["command"], &command["url"]],
        ["/tf", "https://tf.example/slack/commands"]
    );
    assert_eq!(
        [&events["request_url"], &events["bot_events"][2]],
        ["https://tf.example/slack/events", "message.channels"]
    );
    assert_eq!(
        (&scopes(&full)[6], &full["settings"]["socket_mode_enabled"]),
        (&json!("users:read.email"), &json!(false))
    );
}

#[test]
fn bash_completes_commands_and_editors_get_schemas() {
    let dir = tempfile::tempdir().unwrap();
    let script = succeed(bare(PLANWIRE, dir.path()).args(["completions", "bash"]));
    let complete = format!(
        "{script}\nCOMP_WORDS=(planwire s); COMP_CWORD=1; _planwire planwire s planwire; echo ${{COMPREPLY[*]}}"
    );
    assert_eq!(
        succeed(bare("bash", dir.path()).args(["-c", &complete])),
        "serve summarize schema\n"
    );
    for (file, key) in [("server", "public_url"), ("repository", "projects")] {
        let schema: Value =
            serde_json::from_str(&succeed(bare(PLANWIRE, dir.path()).args(["schema", file])))
                .unwrap();
        assert!(schema["properties"][key]["description"].is_string());
    }
}

async fn secrets_are_read_from_files_that_no_plan_can_read(world: &mut World) {
    let [token, key] = ["token", "key"].map(|name| world.home(name));
    std::fs::write(&token, format!("{}\r\n", world.forge.token(Role::Bot))).unwrap();
    std::fs::write(&key, "k".repeat(32)).unwrap();
    world.setup.credentials = format!("token = '${{file:{token}}}'");
    world.setup.top = "plan_key = '${KEY}'".into();
    world.setup.variables = vec![("KEY_FILE".into(), key.clone())];
    begin_with(world, &["app"], &[]).await;
    let reading = |file: &str| format!("output \"o\" {{\n  value = length(file({file:?}))\n}}\n");
    std::fs::write(world.home("other"), "open").unwrap();
    planned_pull(
        world,
        "Other",
        &[("app/main.tf", &reading(&world.home("other")))],
    )
    .await;
    for (title, file) in [("Token", &token), ("Key", &key)]
        .into_iter()
        .filter(|_| cfg!(target_os = "linux"))
    {
        let pull = world
            .open_pull(title, &[("app/main.tf", &reading(file))])
            .await;
        expect(world, &pull.head, PLAN, "failure").await;
        assert_has(&said_on(world, &pull).await, &["The engine is confined"]);
    }

    world.setup.variables = vec![("KEY_FILE".into(), "a-secret-put-there-by-mistake".into())];
    let examined = beside(world, &["doctor"]).await;
    assert_has(
        &examined.stdout,
        &[
            "FAULT   settings: planwire.toml:",
            "plan_key: cannot read KEY_FILE",
        ],
    );
}

#[test]
fn the_manifest_command_words_a_mistake_as_the_server_does() {
    let dir = tempfile::tempdir().unwrap();
    for (text, expected) in [
        ("listen =\u{a0}'x'", "1: this line has a non-breaking space"),
        ("", "needs a [slack]"),
    ] {
        std::fs::write(dir.path().join("planwire.toml"), text).unwrap();
        assert_has(
            &run(bare(PLANWIRE, dir.path()).arg("manifest")).stderr,
            &["planwire.toml:", expected],
        );
    }
}
