//! Several real servers on one real PostgreSQL, which are frozen, cut off and killed.

use futures_util::TryStreamExt;
use rustix::process::Signal;
use testkit::cable::{Cable, Link};
use testkit::forge::Role;
use testkit::planwire::Planwire;
use testkit::until;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::{comment, until_delivered};

on_github!(
    what_one_replica_planned_another_applies,
    a_frozen_replica_pauses_its_project_and_then_reports,
    a_replica_that_is_cut_off_pauses_its_project_and_then_reports,
    a_dead_replica_is_resolved_and_stops_its_engine_if_it_returns,
    a_replica_that_was_given_up_on_still_drains_and_can_be_cancelled,
    a_server_with_a_copy_of_the_data_folder_is_named,
    a_replica_frozen_before_its_attempt_is_shut_out,
    a_replica_frozen_with_a_row_lock_holds_nobody_up,
    a_transaction_left_half_way_is_ended_though_nobody_waits_for_it,
    a_replica_frozen_after_recording_its_attempt_never_starts_it,
    a_replica_frozen_while_posting_takes_its_double_back,
    a_pull_whose_webhook_went_to_a_frozen_replica_is_planned,
    a_cancel_reaches_the_replica_that_applies,
    three_replicas_apply_every_merge_once_through_kills_and_pauses,
    a_newer_schema_stops_a_server_and_keeps_it_from_starting,
);

/// Starts the first replica, behind a cable. An apply that runs beside another of its project says
/// so in the journal.
async fn begin(world: &mut World, projects: &[&str]) -> Cable {
    let step = world.tripwire.shell_function().await;
    let journal = world.path("journal");
    let busy = world.path("busy-");
    let alone = format!(
        r#"busy={busy}${{PWD##*/}}; exec 9>"$busy"; flock -n 9 || echo OVERLAP >> {journal}"#
    );
    let script = format!(
        "{step}\nstep \"before engine $1\"\nif [ $1 = apply ]; then {alone}; fi\nexec $engine \"$@\""
    );
    wrap_engine(world, &script);
    let database = testkit::postgres::new_database().await;
    let cable = Cable::to(&database, &world.tripwire).await;
    world.setup.database_url = Some(cable.url.clone());
    world.forgives_errors = true;
    world.setup.top = r#"lease_time = "5s""#.into();
    world.setup.poll_interval = "3s";
    // A server that thaws may find that another has made the label, which the forge would count
    // against it.
    world.setup.repo = "labels = false".into();
    begin_with(world, projects, &[]).await;
    world.setup.database_url = Some(database);
    cable
}

/// Two more, of which the first gets the webhooks.
async fn join(world: &World) -> [Planwire; 2] {
    let others = [world.replica("b").await, world.replica("c").await];
    world.send_webhooks_to(&others[0]);
    others
}

fn first(world: &World) -> &Planwire {
    world.planwire.as_ref().unwrap()
}

async fn until_tripped(world: &World) {
    until("the server to freeze", async || {
        world.tripwire.tripped().pop()
    })
    .await;
}

async fn until_given_up(world: &World) {
    let alert = until("an alert", async || world.alerts().pop()).await;
    assert_has(
        &alert.text,
        &["`app`: outcome unknown. The server", "has gone silent"],
    );
}

async fn merge_behind_the_pause(world: &World) -> (Pull, String) {
    let next = world
        .open_pull("Next", &[("app/next.tf", &traced(world, "next"))])
        .await;
    world.until_status(&next.head, PLAN, "success").await;
    let commit = world.merge(&next, "merge").await;
    until_rows(world, "targets WHERE state LIKE '%waiting%'", 1).await;
    (next, commit)
}

/// No `plan_key` is set, and they share no disk.
async fn what_one_replica_planned_another_applies(world: &mut World) {
    begin(world, &["app"]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.planwire = None;
    let _others = join(world).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!((journal(world).len(), world.thread(&pull).len()), (1, 3));
}

async fn a_frozen_replica_pauses_its_project_and_then_reports(world: &mut World) {
    begin(world, &["app"]).await;
    let set_away = |is_away| first(world).signal(if is_away { Signal::STOP } else { Signal::CONT });
    away_during_an_apply(world, set_away).await;
}

async fn a_replica_that_is_cut_off_pauses_its_project_and_then_reports(world: &mut World) {
    let cable = begin(world, &["app"]).await;
    away_during_an_apply(world, |is_away| {
        cable.set(if is_away { Link::Silent } else { Link::Whole })
    })
    .await;
}

async fn away_during_an_apply(world: &World, set_away: impl Fn(bool)) {
    let (slow, commit) = start_slow_apply(world).await;
    let _others = join(world).await;
    set_away(true);
    until_given_up(world).await;
    let (_, later) = merge_behind_the_pause(world).await;

    set_away(false);
    let back = format!(
        "servers WHERE seen_at > {}",
        chrono::Utc::now().timestamp_millis()
    );
    until_rows(world, &back, 3).await;
    comment(world, Role::Author, &slow, "resolve --reason gone")
        .await
        .refused("still_applying");
    assert_eq!(journal(world), ["slow"]);

    release(world);
    world.until_status(&commit, APPLY, "success").await;
    expect(world, &later, APPLY, "success").await;
    assert_eq!(journal(world), ["slow", "next"]);
    assert!(
        world
            .alerts()
            .iter()
            .all(|alert| alert.text.contains("*Resolved*"))
    );
}

async fn a_dead_replica_is_resolved_and_stops_its_engine_if_it_returns(world: &mut World) {
    begin(world, &["app"]).await;
    let (slow, commit) = start_slow_apply(world).await;
    let _others = join(world).await;
    world.planwire = None;
    until_given_up(world).await;
    comment(
        world,
        Role::Author,
        &slow,
        "resolve --reason 'the machine is gone'",
    )
    .await
    .done("resolved");
    expect(world, &commit, APPLY, "success").await;

    world.launch().await;
    let alert = until("a second alert", async || world.alerts().into_iter().nth(1)).await;
    assert_has(&alert.text, &["`app`", "cancelled"]);
    expect(world, &commit, APPLY, "failure").await;
    assert_eq!(journal(world), ["slow"]);
}

/// No job of its own keeps it waiting, as another server has ended that one.
async fn a_replica_that_was_given_up_on_still_drains_and_can_be_cancelled(world: &mut World) {
    begin(world, &["app"]).await;
    let (slow, commit) = start_slow_apply(world).await;
    let others = join(world).await;
    world.planwire = None;
    until_given_up(world).await;
    world.launch().await;
    world.send_webhooks_to(&others[0]);
    first(world).terminate();
    until_logged(world, "stopping once running applies have ended").await;

    comment(world, Role::Author, &slow, "cancel")
        .await
        .done("cancelled");
    until("the server to stop", async || {
        world.planwire.as_mut().unwrap().exit_status()
    })
    .await;
    assert_eq!(
        world
            .count("attempts WHERE outcome LIKE '%cancelled%'")
            .await,
        1
    );
    expect(world, &commit, APPLY, "failure").await;
}

async fn a_server_with_a_copy_of_the_data_folder_is_named(world: &mut World) {
    begin(world, &["app"]).await;
    let is_named = async || {
        world.execute("UPDATE servers SET name = 'twin'").await;
        world
            .log()
            .lines()
            .find(|line| line.contains("has a copy of this `data_dir`"))
            .map(str::to_owned)
    };
    assert_has(&until("the error", is_named).await, &["ERROR", "twin"]);
}

async fn a_replica_frozen_before_its_attempt_is_shut_out(world: &mut World) {
    frozen_while_merging(world, &["before engine show"]).await;
}

async fn a_replica_frozen_with_a_row_lock_holds_nobody_up(world: &mut World) {
    frozen_while_merging(world, &["before commit", "INSERT attempts"]).await;
}

async fn frozen_while_merging(world: &mut World, step: &'static [&str]) {
    begin(world, &["app"]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.tripwire.freeze_at(step);
    let commit = world.merge(&pull, "merge").await;
    until_tripped(world).await;
    let _others = join(world).await;
    world.until_status(&commit, APPLY, "success").await;

    world.tripwire.thaw();
    let has_given_up =
        |line: &&str| line.contains("work=apply") && line.contains("failed; trying again");
    until("it to give up", async || {
        world.log().lines().find(has_given_up).map(drop)
    })
    .await;
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        (
            journal(world).len(),
            world.count("attempts").await,
            world.thread(&pull).len()
        ),
        (1, 1, 3)
    );
}

/// It may hold the row of a job, which every worker would pass over.
async fn a_transaction_left_half_way_is_ended_though_nobody_waits_for_it(world: &mut World) {
    begin(world, &["app"]).await;
    let [mut foreign, mut own] = [world.database().await, world.database().await];
    sqlx::query("SET application_name = 'planwire'")
        .execute(&mut own)
        .await
        .unwrap();
    // More than the sockets hold, so PostgreSQL is still sending it.
    let endless = "SELECT txid_current(), repeat('x', 1000000) FROM generate_series(1, 1000)";
    let mut unread =
        [&mut foreign, &mut own].map(|connection| sqlx::query(endless).fetch(connection));
    for rows in &mut unread {
        rows.try_next().await.unwrap();
    }
    let sessions =
        "pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT txid%'";
    let own_session = format!("{sessions} AND application_name = 'planwire'");
    until("its session to end", async || {
        (world.count(&own_session).await == 0).then_some(())
    })
    .await;
    assert_eq!(
        world.count(sessions).await,
        1,
        "another program's is left alone"
    );
    until("the log to say so", async || {
        world
            .log()
            .contains("ended transactions that")
            .then_some(())
    })
    .await;
}

/// Nobody else can know that it has not started, and someone may resolve it and apply the next
/// merge meanwhile.
async fn a_replica_frozen_after_recording_its_attempt_never_starts_it(world: &mut World) {
    begin(world, &["app"]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let frozen = world.text("host FROM servers").await;
    world
        .tripwire
        .freeze_at(&["after commit", "INSERT attempts"]);
    world.merge(&pull, "merge").await;
    until_tripped(world).await;
    // Its last heartbeat was well before the attempt, as on a busy machine.
    for statement in [
        format!("UPDATE servers SET seen_at = seen_at - 5000 WHERE host = '{frozen}'"),
        "UPDATE jobs SET claimed_until = 0 WHERE job LIKE '%\"apply\"%'".to_owned(),
    ] {
        world.execute(&statement).await;
    }
    let _others = join(world).await;
    until_given_up(world).await;
    comment(world, Role::Author, &pull, "resolve --reason gone")
        .await
        .done("resolved");

    world.tripwire.thaw();
    until_rows(world, "attempts WHERE finished_at IS NULL", 0).await;
    assert_eq!(
        (
            journal(world).len(),
            world.count("attempts WHERE outcome LIKE '%queued%'").await
        ),
        (0, 1)
    );
}

async fn a_replica_frozen_while_posting_takes_its_double_back(world: &mut World) {
    begin(world, &["app"]).await;
    world.tripwire.freeze_at(&["before", "chat.postMessage"]);
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    until_tripped(world).await;
    let _others = join(world).await;
    world.until_status(&pull.head, PLAN, "success").await;
    until_delivered(world).await;

    let thread = world.thread(&pull);
    let root = "FROM messages WHERE message_key LIKE '%:root'";
    let sent_again = format!(
        "{} AND sent_version > {}",
        &root[5..],
        world.text(&format!("CAST(version AS TEXT) {root}")).await
    );
    world.tripwire.thaw();
    until_rows(world, &sent_again, 1).await;
    until("the double to go", async || {
        (world.slack.messages().len() == 2).then_some(())
    })
    .await;
    assert_eq!(world.thread(&pull), thread);
}

async fn a_pull_whose_webhook_went_to_a_frozen_replica_is_planned(world: &mut World) {
    begin(world, &["app"]).await;
    world.tripwire.freeze_at(&["before", "chat.postMessage"]);
    let files = [("app/main.tf", &traced(world, "app")[..])];
    world.open_pull("First", &files).await;
    until_tripped(world).await;

    let unheard = world.open_pull("Second", &files).await;
    let _others = join(world).await;
    world.until_status(&unheard.head, PLAN, "success").await;
}

/// After a restart, the job may be another replica's, which cannot reach the engine.
async fn a_cancel_reaches_the_replica_that_applies(world: &mut World) {
    begin(world, &["app"]).await;
    let (slow, commit) = start_slow_apply(world).await;
    let _others = join(world).await;
    world.planwire = None;
    world.launch().await;
    comment(world, Role::Author, &slow, "cancel")
        .await
        .done("cancelled");
    until_rows(world, "targets WHERE state LIKE '%cancelled%'", 1).await;
    expect(world, &commit, APPLY, "failure").await;
}

async fn three_replicas_apply_every_merge_once_through_kills_and_pauses(world: &mut World) {
    const NAMES: [&str; 3] = ["b", "c", "d"];
    const PROJECTS: [&str; 2] = ["app", "db"];
    begin(world, &PROJECTS).await;
    world.planwire = None;
    let mut replicas = Vec::new();
    for name in NAMES {
        replicas.push(Some(world.replica(name).await));
    }
    let mut seeded = fastrand::Rng::with_seed(setting("PLANWIRE_SEED", 1));
    let mut random = move |below| seeded.usize(..below);
    let mut merges = Vec::new();
    for number in 0..setting("PLANWIRE_MERGES", 5) {
        let name = format!("r{number}");
        let project = PROJECTS[random(2)];
        let resource = running(
            &name,
            &format!("sleep 1; echo {name} >> {}", world.path("journal")),
        );
        world.send_webhooks_to(replicas[random(3)].as_ref().unwrap());
        let pull = world
            .open_pull(&name, &[(&format!("{project}/{name}.tf"), &resource)])
            .await;
        world.until_status(&pull.head, PLAN, "success").await;
        let attempts = world.count("attempts").await;
        merges.push((name, world.merge(&pull, "merge").await, pull));

        // Half the time it is the one that is applying, and otherwise any, wherever it has got to.
        let mut victim = random(3);
        if random(2) == 0 {
            until("an attempt", async || {
                (world.count("attempts").await > attempts).then_some(())
            })
            .await;
            let folder = world
                .text("folder FROM attempts ORDER BY started_at DESC LIMIT 1")
                .await;
            victim = NAMES
                .iter()
                .position(|name| folder.contains(&format!("/server-{name}/")))
                .unwrap();
        }
        let is_killed = random(2) == 0;
        match is_killed {
            true => replicas[victim] = None,
            false => replicas[victim].as_ref().unwrap().signal(Signal::STOP),
        }
        // Sometimes for longer than a lease.
        tokio::time::sleep(std::time::Duration::from_millis(
            [0, 1_500, 8_000][random(3)],
        ))
        .await;
        match is_killed {
            true => replicas[victim] = Some(world.replica(NAMES[victim]).await),
            false => replicas[victim].as_ref().unwrap().signal(Signal::CONT),
        }
    }
    for (_, commit, _) in &merges {
        world.until_status(commit, APPLY, "success").await;
    }
    world.settle().await;
    let mut applied = journal(world);
    let mut names = Vec::from_iter(merges.iter().map(|(name, ..)| name.clone()));
    applied.sort();
    names.sort();
    assert_eq!(applied, names);
    for (name, _, pull) in &merges {
        assert_has(&world.thread(pull)[0].text, &[name, "*Applied*"]);
    }
    let backwards = "attempts AS a JOIN targets AS ta ON ta.id = a.target_id JOIN rollouts AS ra ON ra.id = ta.rollout_id,
                     attempts AS b JOIN targets AS tb ON tb.id = b.target_id JOIN rollouts AS rb ON rb.id = tb.rollout_id
                     WHERE ta.project_id = tb.project_id AND ra.number < rb.number AND a.finished_at > b.started_at";
    assert_eq!(
        (
            world.count(backwards).await,
            world.count("incidents WHERE closed_at IS NULL").await
        ),
        (0, 0)
    );
    let merges = merges.len();
    let unknown = world.count("incidents").await;
    report(&format!(
        "{merges} merges were applied once each; {unknown} were unknown for a while"
    ));
}

async fn a_newer_schema_stops_a_server_and_keeps_it_from_starting(world: &mut World) {
    begin(world, &["app"]).await;
    let newer = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                 SELECT 9999, description, success, checksum, execution_time FROM _sqlx_migrations WHERE version = 1";
    world.execute(newer).await;
    until("the server to stop", async || {
        world.planwire.as_mut().unwrap().exit_status()
    })
    .await;
    assert_has(
        &world.log(),
        &["a newer Planwire has written to the database"],
    );
    let mut serve = bare(PLANWIRE, world.home("").as_ref());
    serve
        .arg("serve")
        .envs([("SLACK_BOT_TOKEN", "a"), ("FORGE_TOKEN", "b")]);
    let ran = tokio::task::spawn_blocking(move || run(&mut serve))
        .await
        .unwrap();
    assert_has(
        &ran.stderr,
        &["a newer Planwire has written to it; run that version"],
    );
}
