//! What the released version, b2f1b3a, wrote goes on meaning what it did: its configuration, and a
//! database with an approved pull, locks, a freeze and an open incident in it.
//!
//! The files in `tests/released` are its own, with names for what differs from one world to the
//! next. To write them again: `PLANWIRE_RELEASED_BINARY=FILE scripts/test upgrade::record
//! --ignored`.

mod dump;

use std::path::{Path, PathBuf};

use testkit::forge::{Kind, Role};
use testkit::postgres;
use testkit::setup::Transport;
use testkit::slack::Member;
use testkit::world::{Pull, World};

use self::dump::Names;
use crate::support::*;
use crate::talk::*;

const SCHEMA: usize = 8;
const REPO_SETTINGS: &str = r#"confirm_destroys = ["shop"]
allow_apply = { "**" = ["reviewer"] }
plan_env."**" = { PG_CONN_STR = "${STATES}" }
apply_env.app = { MARK = "app" }
apply_env.shop = { MARK = "shop" }
apply_env."broken@default" = { MARK = "broken" }"#;

const KEY: &str = "the key of the released database";

#[tokio::test]
async fn on_sqlite() {
    upgrade("sqlite", None, Key::Configured).await;
}

#[tokio::test]
async fn on_postgres() {
    upgrade(
        "postgres",
        Some(postgres::new_database().await),
        Key::Configured,
    )
    .await;
}

#[tokio::test]
async fn on_postgres_with_no_plan_key() {
    upgrade(
        "postgres",
        Some(postgres::new_database().await),
        Key::SlackToken,
    )
    .await;
}

/// Where the released version had its plan key from.
#[derive(PartialEq)]
enum Key {
    Configured,
    SlackToken,
}

#[tokio::test]
#[ignore = "it writes tests/released, and needs the released binary"]
async fn record() {
    let Some(binary) = std::env::var_os("PLANWIRE_RELEASED_BINARY") else {
        return report("skipped: PLANWIRE_RELEASED_BINARY is not set");
    };
    for (kind, url) in [
        ("sqlite", None),
        ("postgres", Some(postgres::new_database().await)),
    ] {
        let mut world = new_world(url).await;
        world.setup.binary = binary.clone().into();
        let Story { names, .. } = tell_story(&mut world).await;
        let configuration = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
        std::fs::write(
            released(&format!("{kind}.toml")),
            names.put_in(&configuration),
        )
        .unwrap();
        std::fs::write(
            released(&format!("{kind}.sql")),
            names.put_in(&dump::write(&world).await),
        )
        .unwrap();
    }
}

async fn upgrade(kind: &str, url: Option<String>, key: Key) {
    let mut world = new_world(url).await;
    let Story {
        names,
        failed,
        approved,
    } = tell_story(&mut world).await;
    let read = |ending| {
        names.fill(&std::fs::read_to_string(released(&format!("{kind}.{ending}"))).unwrap())
    };
    dump::restore(&world, SCHEMA, &read("sql")).await;
    let mut configuration = read("toml");
    if key == Key::SlackToken {
        configuration = configuration.replace(&world.setup.top, "");
        world.slack.rotate_token(KEY);
    }
    std::fs::write(world.home("planwire.toml"), configuration).unwrap();
    world.launch().await;
    if key == Key::SlackToken {
        world.settle().await;
        world.stop();
        world.slack.rotate_token("xoxb-1111-stand-in");
        world.launch().await;
    }
    world.settle().await;
    let world = &world;

    assert_has(
        &slash(world, Member::Reviewer, "locks $").await.answered(),
        &["Moving the shop", "Year end"],
    );
    assert_eq!(world.count("incidents WHERE closed_at IS NULL").await, 1);

    // It is planned again under its approval, and then waits behind the freeze.
    comment(world, Role::Author, &approved, "plan").await;
    assert!(
        !said_on(world, &approved)
            .await
            .to_lowercase()
            .contains("approve")
    );
    let commit = world.merge(&approved, "merge").await;
    world.until_status(&commit, APPLY, "pending").await;
    world.settle().await;
    assert_eq!(journal(world), [""; 0]);
    slash(world, Member::Reviewer, "unlock $").await;
    world.settle().await;
    click(
        world,
        Member::Reviewer,
        &latest(world, "waited behind it"),
        "Apply",
    )
    .await
    .done("backlog_confirmed");
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app"]);
    let reviewed = "targets JOIN plans ON plans.id = reviewed_plan_id WHERE dir = 'app' AND effects LIKE '{\"version\":1,%'";
    assert_eq!(
        world.count(reviewed).await,
        2,
        "the first merge, and the approved pull"
    );

    std::fs::write(world.path("mended"), "").unwrap();
    comment(world, Role::Reviewer, &failed.0, "apply").await;
    world.until_status(&failed.1, APPLY, "success").await;
    world.settle().await;
    assert_eq!(world.count("incidents WHERE closed_at IS NULL").await, 0);

    // The released version took this root for one project, `shop`. It is `shop@live` now, and as
    // locked as it was.
    let pull = planned_pull(
        world,
        "Shop",
        &[("shop/main.tf", &marking("${terraform.workspace}"))],
    )
    .await;
    let commit = world.merge(&pull, "merge").await;
    until_said(
        world,
        "`shop@live`: waits, as `shop@live` is locked by reviewer",
        1,
    )
    .await;
    slash(world, Member::Reviewer, "unlock $ -p shop@live").await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(journal(world), ["app", "broken", "shop live"]);
    let applies = crate::audit::applies(world).await;
    let earlier = applies.iter().find(|it| it["result"] == "failed");
    let earlier = earlier.expect("the apply that failed before the upgrade");
    assert!(
        earlier["verdict"].is_null() && earlier["planned"][0]["action"] == "add",
        "{earlier}"
    );
    assert!(
        !world.log().contains(" ERROR ") && !world.log().contains("may have been lost"),
        "{}",
        world.log()
    );
}

struct Story {
    names: Names,
    /// With the commit that it landed as.
    failed: (Pull, String),
    approved: Pull,
}

async fn new_world(database_url: Option<String>) -> World {
    let mut world = world_on(Kind::GitHub).await;
    world.setup.listen(Transport::Socket);
    world.setup.database_url = database_url;
    world.setup.top = format!("plan_key = '{KEY}'");
    world.setup.repo = REPO_SETTINGS.into();
    world.setup.engine = "pass_env = ['OUTSIDE']".into();
    let variables = [
        ("STATES", postgres::new_database().await),
        ("OUTSIDE", world.path("")),
    ];
    world
        .setup
        .variables
        .extend(variables.map(|(name, value)| (name.to_owned(), value)));
    world
}

/// Brings the forge, Slack and the states to where they were when the database was written, and
/// stops the server.
///
/// No file names a path or a port, as the stored plans have hashes of the code.
async fn tell_story(world: &mut World) -> Story {
    let backend =
        |name: &str| format!("terraform {{\n  backend \"pg\" {{ schema_name = {name:?} }}\n}}\n");
    let shop = backend("shop") + "locals { stage = terraform.workspace }";
    world
        .begin(&[
            ("app/backend.tf", &backend("app")),
            ("broken/backend.tf", &backend("broken")),
            ("shop/backend.tf", &shop),
        ])
        .await;
    let first = world.clone.run(&["rev-parse", "HEAD"]).await;

    // An import gives the object the same id in every world.
    let import = "import {\n  to = terraform_data.size\n  id = \"size\"\n}\n";
    let sized = |size: &str| format!("resource \"terraform_data\" \"size\" {{ {size} }}");
    let imported = land(
        world,
        "Import",
        &[("app/import.tf", import), ("app/size.tf", &sized(""))],
        "success",
    )
    .await;
    let breaks = running(
        "it",
        "test -e $OUTSIDE/mended && echo $MARK >> $OUTSIDE/journal",
    );
    let failed = land(world, "Break", &[("broken/main.tf", &breaks)], "failure").await;
    let approved = planned_pull(
        world,
        "Grow",
        &[
            ("app/size.tf", &sized("input = 2")),
            ("app/main.tf", &marking("")),
        ],
    )
    .await;
    next_second().await;
    world.forge.approve(Role::Reviewer, approved.number).await;
    world.settle().await;
    slash(
        world,
        Member::Reviewer,
        "lock $ -p shop --reason Moving the shop",
    )
    .await
    .done("locked");
    slash(world, Member::Reviewer, "lock $ --reason Year end").await;
    world.settle().await;
    world.planwire = None;
    create_workspace(world, &shop, "live").await;

    let commits = [
        first,
        imported.0.head,
        imported.1,
        failed.0.head.clone(),
        failed.1.clone(),
        approved.head.clone(),
    ];
    Story {
        names: Names::of(world, &commits),
        failed,
        approved,
    }
}

fn marking(more: &str) -> String {
    running("mark", &format!("echo $MARK {more} >> $OUTSIDE/journal"))
}

async fn create_workspace(world: &World, code: &str, name: &'static str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.tf"), code).unwrap();
    let (_, states) = world
        .variables()
        .into_iter()
        .find(|(name, _)| name == "STATES")
        .unwrap();
    let by_hand = move || {
        for args in [&["init"][..], &["workspace", "new", name]] {
            succeed(
                bare(testkit::tools::find("tofu"), folder.path())
                    .args(args)
                    .env("PG_CONN_STR", &states),
            );
        }
    };
    tokio::task::spawn_blocking(by_hand).await.unwrap();
}

fn released(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released")
        .join(file)
}
