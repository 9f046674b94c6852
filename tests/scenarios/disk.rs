//! A disk that fills up, and the clearing away of what is old.

use std::process::Command;

use testkit::forge::Role;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::comment;

on_github!(
    no_run_starts_on_a_disk_that_is_nearly_full,
    an_apply_rides_out_a_disk_that_is_full,
    what_is_old_and_over_is_cleared_away_on_sqlite,
    what_is_old_and_over_is_cleared_away_on_postgresql,
    a_second_server_is_refused_a_link_to_the_database,
);

async fn no_run_starts_on_a_disk_that_is_nearly_full(world: &mut World) {
    world.setup.limits = "free_disk_mib = 1000000000".into();
    begin_with(world, &["app"], &[]).await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    assert_has(
        &world
            .until_status(&pull.head, PLAN, "error")
            .await
            .description,
        &["the server's disk is full"],
    );
    world.setup.limits.clear();
    world.start().await;
    world.until_status(&pull.head, PLAN, "success").await;
}

struct SmallDisk(String);

impl SmallDisk {
    fn mount(at: String) -> Option<Self> {
        std::fs::create_dir(&at).unwrap();
        let mounted = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=32m", "tmpfs", &at])
            .output();
        mounted
            .is_ok_and(|it| it.status.success())
            .then(|| Self(at))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount")
            .args(["--lazy", &self.0])
            .status()
            .ok();
    }
}

async fn an_apply_rides_out_a_disk_that_is_full(world: &mut World) {
    let Some(disk) = SmallDisk::mount(world.home("planwire-data")) else {
        return report("skipped: this user cannot mount a small disk");
    };
    world.setup.limits = "free_disk_mib = 4".into();
    world.forgives_errors = true;
    begin_with(world, &["app", "db"], &[]).await;
    let (slow, commit) = start_slow_apply(world).await;
    // With an empty write-ahead log, the database needs more room for every commit.
    world.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
    let filler = format!("{}/filler", disk.0);
    std::fs::write(&filler, vec![0; 32 << 20]).unwrap_err();

    release(world);
    let next = world
        .open_pull("Meanwhile", &[("db/main.tf", &traced(world, "db"))])
        .await;
    let webhook = world.relay.wait_for("opened", next.number).await;
    let refused = async || {
        let mut copy = webhook.clone();
        copy.headers.insert(
            "x-github-delivery",
            uuid::Uuid::now_v7().to_string().parse().unwrap(),
        );
        copy.send(&world.webhook_url())
            .await
            .filter(|(status, _)| *status == 503)
    };
    until("a webhook to be refused", refused).await;
    let exit = format!(
        "{}/applies/{}/apply.exit",
        disk.0,
        left_in(world, "applies")[0]
    );
    until("the engine to end", async || {
        std::fs::read_to_string(&exit)
            .unwrap()
            .starts_with('0')
            .then_some(())
    })
    .await;

    std::fs::remove_file(filler).unwrap();
    assert_eq!(webhook.send(&world.webhook_url()).await.unwrap().0, 200);
    world.until_status(&next.head, PLAN, "success").await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        (
            journal(world).len(),
            world.thread(&slow).len(),
            world.alerts().len()
        ),
        (1, 3, 0)
    );
}

async fn what_is_old_and_over_is_cleared_away_on_postgresql(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    what_is_old_and_over_is_cleared_away_on_sqlite(world).await;
}

async fn what_is_old_and_over_is_cleared_away_on_sqlite(world: &mut World) {
    begin_with(world, &["app", "db", "net"], &[]).await;
    let killing = |name| running(name, "kill -KILL $PPID");
    let (resolved, _) = land(
        world,
        "Resolved",
        &[("app/main.tf", &killing("a"))],
        "failure",
    )
    .await;
    comment(world, Role::Author, &resolved, "resolve --reason mended")
        .await
        .done("resolved");
    land(world, "Paused", &[("db/main.tf", &killing("b"))], "failure").await;
    land(
        world,
        "Applied",
        &[("net/a.tf", &traced(world, "a"))],
        "success",
    )
    .await;
    land(
        world,
        "Last",
        &[("net/b.tf", &traced(world, "b"))],
        "success",
    )
    .await;
    let open = planned_pull(world, "Open", &[("net/c.tf", &traced(world, "c"))]).await;
    world.restart_and_settle().await;
    until_rows(world, "pulls WHERE ended_at IS NOT NULL", 4).await;
    assert_eq!(
        (
            world.count("rollouts").await,
            left_in(world, "applies").len()
        ),
        (4, 2),
        "nothing is old yet"
    );

    world.planwire = None;
    for backdating in [
        "UPDATE pulls SET ended_at = 1 WHERE is_open = 0",
        "UPDATE rollouts SET created_at = 1",
        "UPDATE plans SET created_at = 1 WHERE run_id IS NULL",
        "UPDATE attempts SET finished_at = 1",
        "UPDATE incidents SET closed_at = 1 WHERE closed_at IS NOT NULL",
        "UPDATE messages SET changed_at = 1",
        "UPDATE events SET received_at = 1 WHERE delivery_id NOT LIKE '%/%'",
        "UPDATE audit SET received_at = 1",
    ] {
        world.execute(backdating).await;
    }
    let stamps = world.home("planwire-data/mirrors/github/acme/infra.git/fetched-at");
    for stamp in std::fs::read_dir(&stamps).unwrap() {
        std::fs::File::open(stamp.unwrap().path())
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
    }
    world.restart_and_settle().await;
    until_rows(world, "pulls", 3).await;
    let mirror = testkit::git::Git(format!("{stamps}/..").into());
    let is_trimmed =
        async || (mirror.run(&["for-each-ref"]).await.lines().count() <= 1).then_some(());
    until("old references to go", is_trimmed).await;
    until_rows(world, "plans", 5).await;
    let expected = [
        ("rollouts", 2),
        ("runs", 3),
        ("attempts", 2),
        ("incidents", 1),
        ("audit", 0),
    ];
    for (rows, count) in expected
        .into_iter()
        .chain([("events WHERE received_at = 1", 0)])
    {
        assert_eq!(world.count(rows).await, count, "{rows}");
    }
    assert_eq!(
        (
            world
                .count("messages WHERE message_key LIKE '%:root'")
                .await,
            left_in(world, "applies").len()
        ),
        (3, 1)
    );

    // What was kept goes on as before.
    expect(world, &world.merge(&open, "merge").await, APPLY, "success").await;
    assert_eq!((journal(world).len(), world.thread(&open).len()), (3, 3));
}

async fn a_second_server_is_refused_a_link_to_the_database(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let link = format!("-> {}", world.home("planwire-data/planwire.db"));
    let settings = std::fs::read_to_string(world.home("planwire.toml")).unwrap();
    let files = [
        ("planwire-data/planwire.db", &*link),
        ("planwire.toml", &settings),
    ];
    testkit::git::write_files(world.path("").as_ref(), &files);
    let mut serve = bare(PLANWIRE, world.path("").as_ref());
    let ran = run(serve
        .arg("serve")
        .envs([("SLACK_BOT_TOKEN", "a"), ("FORGE_TOKEN", "b")]));
    assert_has(&ran.stderr, &["another Planwire is using", "planwire.db"]);
}
