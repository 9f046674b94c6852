//! Starting the server, and being told why it will not start.

use std::process::Stdio;

use testkit::forge::Role;
use testkit::planwire::Planwire;
use testkit::world::World;
use testkit::{slack, tools, until};

use crate::support::*;

on_github!(
    the_environment_alone_is_enough,
    a_mistake_stops_the_start_and_says_where_it_is,
    a_server_that_cannot_begin_its_work_exits_and_says_why,
    a_file_saved_on_windows_works
);

async fn the_environment_alone_is_enough(world: &mut World) {
    commit_to_main(
        world,
        "Start",
        &[("app/backend.tf", &backend(world, "app"))],
    )
    .await;
    let pull = world
        .open_pull("Already open", &[("app/main.tf", &traced(world, "app"))])
        .await;
    let tofu = tools::find("tofu");
    let variables = [
        ("PLANWIRE_LISTEN", "127.0.0.1:0"),
        ("PLANWIRE_REPO", &world.forge.repo),
        ("PLANWIRE_FORGE_URL", &world.forge.url),
        ("PLANWIRE_FORGE_TOKEN", world.forge.token(Role::Bot)),
        ("PLANWIRE_ENGINE", tofu.to_str().unwrap()),
        (
            "PLANWIRE_WRITABLE",
            &format!("{}, {}", world.home("made here"), world.path("")),
        ),
        ("SLACK_BOT_TOKEN", slack::TOKEN),
        ("PLANWIRE_SLACK_API_URL", &world.slack.api_url()),
        ("PLANWIRE_SLACK_CHANNEL", slack::CHANNEL),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    world.planwire =
        Some(Planwire::start(PLANWIRE.as_ref(), world.home("").as_ref(), &variables).await);

    expect(world, &pull.head, PLAN, "success").await;
    assert_eq!(world.thread(&pull).len(), 2);
    assert_eq!(
        std::fs::exists(world.home("made here")).unwrap(),
        !world.log().contains("NOT confined")
    );
    let answer = world
        .relay
        .wait_for("opened", pull.number)
        .await
        .send(&world.webhook_url())
        .await
        .unwrap();
    assert_eq!(
        answer,
        (
            404,
            "this forge has no webhook_secret, so it takes no webhooks\n".to_owned()
        )
    );
}

async fn a_mistake_stops_the_start_and_says_where_it_is(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let good = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
    let line = good
        .lines()
        .position(|line| line.starts_with("parallelism"))
        .unwrap()
        + 1;
    testkit::git::write_files(
        world.home("wording").as_ref(),
        &[("slack/root.hbs", "{{pull.titel}}")],
    );
    let cases = [
        (
            "parallelism",
            "paralelism",
            format!(
                "other.toml:{line}: engine.paralelism: unknown key `paralelism`; did you mean `parallelism`?"
            ),
        ),
        (
            "bin/tofu",
            "bin/absent",
            "engine.binary: the engine `".to_owned(),
        ),
        (
            "listen =",
            "templates_dir = 'wording'\nlisten =",
            "template slack/root.hbs: line 1".to_owned(),
        ),
        ("", "", "another Planwire is using".to_owned()),
    ];
    for (from, to, expected) in cases {
        std::fs::write(world.home("other.toml"), good.replacen(from, to, 1)).unwrap();
        let mut serve = bare(PLANWIRE, world.home("").as_ref());
        let ran = run(serve
            .args(["serve", "--config", "other.toml"])
            .envs([("SLACK_BOT_TOKEN", "a"), ("FORGE_TOKEN", "b")]));
        assert_eq!(ran.status, 2);
        assert_has(&ran.stderr, &[&format!("error: {expected}")]);
    }
}

/// Were it to go on listening, it would pass every health check and do nothing.
async fn a_server_that_cannot_begin_its_work_exits_and_says_why(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.planwire = None;
    world.execute("CREATE TRIGGER refuse BEFORE INSERT ON servers BEGIN SELECT RAISE(FAIL, 'not today'); END").await;

    let mut serve = tokio::process::Command::from(bare(PLANWIRE, world.home("").as_ref()));
    let serve = serve
        .arg("serve")
        .envs(world.variables())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut server = serve.spawn().unwrap();
    let status = until("the server to exit", async || server.try_wait().unwrap()).await;
    assert_eq!(status.code(), Some(2));
    let log = String::from_utf8(server.wait_with_output().await.unwrap().stderr).unwrap();
    assert_has(
        &log,
        &[
            "error: cannot record this server's start in the database",
            "not today",
        ],
    );
}

async fn a_file_saved_on_windows_works(world: &mut World) {
    let on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    begin_with(
        world,
        &["a", "b"],
        &[(
            "planwire.yaml",
            &on_windows("projects:\n  - dir: a\n    depends_on:\n      - b\n"),
        )],
    )
    .await;
    world.planwire = None;
    std::fs::write(
        world.home("planwire.toml"),
        on_windows(&std::fs::read_to_string(world.home("planwire.toml")).unwrap()),
    )
    .unwrap();
    world.launch().await;
    let pull = planned_pull(
        world,
        "Add",
        &[
            ("a/main.tf", &traced(world, "a")),
            ("b/main.tf", &traced(world, "b")),
        ],
    )
    .await;
    assert_has(
        &last_reply(world, &pull),
        &["*Layer 1*", "`b`", "*Layer 2*", "`a`"],
    );
}
