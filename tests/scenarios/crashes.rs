//! The crash matrix: the server is killed just before and just after every kind of step that it
//! takes, and everything has to end as if it had not been.

use std::collections::HashSet;
use std::sync::Arc;

use testkit::cable::Cable;
use testkit::forge::{Kind, Role};
use testkit::git::DELETED;
use testkit::until;
use testkit::world::{Pull, World};

use crate::orphans::traced_on_destroy;
use crate::repairs::locked_backend;
use crate::support::*;
use crate::talk::stamp_in;

on_github!(
    killed_at_every_step_on_postgresql,
    killed_at_every_step_on_sqlite,
    killed_at_every_step_of_repairs_and_a_destroy,
    restored_before_the_forge_has_heard_of_an_apply,
    lost_before_the_forge_has_heard_of_an_apply,
);

async fn killed_at_every_step_on_postgresql(world: &mut World) {
    let steps = story(world, Database::Postgres, |_| true).await;
    for part in [
        "INSERT attempts",
        "UPDATE targets applied",
        "INSERT incidents",
        "INSERT audit",
        "INSERT events",
    ] {
        assert_killed_around(&steps, part);
    }
}

/// Its commits cannot be seen from outside, so this has only the other steps.
async fn killed_at_every_step_on_sqlite(world: &mut World) {
    // An apply outlives the kill at its start, and could end before there is a server to kill again.
    world.tripwire.wait_for_restart_at("after engine apply");
    let steps = story(world, Database::Sqlite, |_| true).await;
    for part in [
        "engine apply",
        "engine plan",
        "chat.postMessage",
        "chat.update",
        "comments",
        "statuses",
    ] {
        assert_killed_around(&steps, part);
    }
}

/// Each command writes the state once, though the server is killed around its attempt's commits and
/// just as its engine starts.
async fn killed_at_every_step_of_repairs_and_a_destroy(world: &mut World) {
    report_engine_steps(world).await;
    let direct = testkit::postgres::new_database().await;
    world.setup.database_url = Some(Cable::to(&direct, &world.tripwire).await.url);
    let lock = Arc::default();
    begin_with(
        world,
        &["app"],
        &[(
            "locked/backend.tf",
            &locked_backend(Arc::clone(&lock)).await,
        )],
    )
    .await;
    world.setup.database_url = Some(direct);
    let code = traced_on_destroy(world, "a") + "resource \"terraform_data\" \"b\" {}\n";
    let (pull, commit) = land(world, "Create", &[("app/main.tf", &code)], "success").await;
    *lock.lock() = Some(r#"{"ID": "left-behind"}"#.to_owned());

    let (chapter, current) = tokio::sync::watch::channel("");
    let mut seen = HashSet::new();
    world.tripwire.kill_at(move |step| {
        let is_write = step.starts_with("before engine")
            && (step.ends_with("with the lock") || step.contains("force-unlock"));
        (is_write || step.contains("applies")) && seen.insert((*current.borrow(), step.to_owned()))
    });
    let commands = [
        "state mv -p app terraform_data.b terraform_data.c",
        "state rm -p app terraform_data.c",
        "import -p app terraform_data.b b-1",
        "state unlock -p locked",
    ];
    for command in commands {
        chapter.send_replace(command);
        say_and_recover(world, &pull, &commit, Role::Author, command).await;
        confirm_and_recover(world, &pull, &commit).await;
    }
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["b-1"],
    );
    assert_eq!(*lock.lock(), None);

    chapter.send_replace("destroy");
    let deletion = world
        .open_pull(
            "Delete",
            &[("app/main.tf", DELETED), ("app/backend.tf", DELETED)],
        )
        .await;
    recover_until(world, &deletion.head, PLAN, "success").await;
    let commit = world.merge(&deletion, "merge").await;
    recover_until(world, &commit, APPLY, "success").await;
    confirm_and_recover(world, &deletion, &commit).await;
    assert_eq!(journal(world), ["a"]);
    let applied = r#"applies WHERE outcome = '{"result":"applied"}'"#;
    assert_eq!(
        [world.count("applies").await, world.count(applied).await],
        [6, 6]
    );
    let steps = world.tripwire.tripped();
    let times = |part: &str| steps.iter().filter(|step| step.contains(part)).count();
    let parts = [
        "INSERT applies",
        "engine state",
        "engine import",
        "engine force-unlock",
        "engine apply",
    ];
    assert_eq!(parts.map(times), [10, 2, 1, 1, 1], "{steps:#?}");
    assert_killed_around(&steps, "UPDATE applies");
}

/// Comments a command, and waits for all that follows from it. `landed` is a commit that is applied.
async fn say_and_recover(world: &mut World, pull: &Pull, landed: &str, role: Role, command: &str) {
    let earlier = world.count("audit").await;
    world
        .forge
        .comment(role, pull.number, &format!("planwire {command}"))
        .await;
    until("the command to be stored", async || {
        (world.count("audit").await > earlier).then_some(())
    })
    .await;
    recover_until(world, landed, APPLY, "success").await;
}

async fn confirm_and_recover(world: &mut World, pull: &Pull, landed: &str) {
    let stamp = stamp_in(&world.forge.comments(pull.number).await.pop().unwrap());
    say_and_recover(
        world,
        pull,
        landed,
        Role::Reviewer,
        &format!("apply --plan {stamp}"),
    )
    .await;
}

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn killed_at_every_step_on_the_other_forges() {
    for kind in [Kind::GitLab, Kind::Gitea] {
        let mut world = world_on(kind).await;
        assert_killed_around(
            &story(&mut world, Database::Postgres, |_| true).await,
            "INSERT attempts",
        );
        world.check_complaints().await;
    }
}

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn killed_at_every_step_with_runners() {
    let mut world = world_on(Kind::GitHub).await;
    world.use_runners("");
    let steps = story(&mut world, Database::Postgres, |_| true).await;
    for part in [
        "INSERT attempts",
        "INSERT runner_tasks",
        "UPDATE runner_tasks",
    ] {
        assert_killed_around(&steps, part);
    }
    world.check_complaints().await;
}

/// One crash could be made up for by the restart that follows the next. Here there is no next.
#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn killed_once_at_each_step() {
    let stride = setting("PLANWIRE_STRIDE", 1) as usize;
    for number in (0..).step_by(stride) {
        let mut world = world_on(Kind::GitHub).await;
        let steps = story(&mut world, Database::Postgres, move |seen| seen == number).await;
        world.check_complaints().await;
        if steps.is_empty() {
            return assert!(number > 100, "there were only {number} steps");
        }
    }
}

async fn restored_before_the_forge_has_heard_of_an_apply(world: &mut World) {
    assert!(
        story_of_a_loss(world, World::restore, |_, step| step
            .starts_with("after engine apply"))
        .await
    );
}

async fn lost_before_the_forge_has_heard_of_an_apply(world: &mut World) {
    assert!(
        story_of_a_loss(world, World::lose_data_dir, |_, step| step
            .starts_with("after engine apply"))
        .await
    );
}

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn restored_at_each_step() {
    lose_at_each_step(World::restore).await;
}

#[tokio::test]
#[ignore = "long; scripts/hunt runs it"]
async fn lost_at_each_step() {
    lose_at_each_step(World::lose_data_dir).await;
}

async fn lose_at_each_step(lose: fn(&mut World)) {
    for kind in [Kind::GitHub, Kind::GitLab, Kind::Gitea] {
        for number in (0..).step_by(setting("PLANWIRE_STRIDE", 1) as usize) {
            let mut world = world_on(kind).await;
            let was_killed = story_of_a_loss(&mut world, lose, move |seen, _| seen == number).await;
            world.check_complaints().await;
            if !was_killed {
                assert!(number > 20, "there were only {number} steps");
                break;
            }
        }
    }
}

enum Database {
    Sqlite,
    Postgres,
}

#[track_caller]
fn assert_killed_around(steps: &[String], part: &str) {
    for moment in ["before", "after"] {
        assert!(
            steps
                .iter()
                .any(|step| step.contains(moment) && step.contains(part)),
            "{moment} {part}: {steps:#?}"
        );
    }
}

/// A pull is planned, merged, half applied, alerted on and retried. `kills` is asked at the first
/// step of each kind in each chapter, with the number of those before it. Returns the steps at
/// which the server was killed.
async fn story(
    world: &mut World,
    database: Database,
    kills: impl Fn(usize) -> bool + Send + 'static,
) -> Vec<String> {
    report_engine_steps(world).await;
    let direct = match database {
        Database::Sqlite => None,
        Database::Postgres => Some(testkit::postgres::new_database().await),
    };
    if let Some(direct) = &direct {
        world.setup.database_url = Some(Cable::to(direct, &world.tripwire).await.url);
    }
    begin_with(
        world,
        &["net", "app"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    world.setup.database_url = direct;

    let (chapter, current) = tokio::sync::watch::channel("plan");
    let mut seen = HashSet::new();
    world.tripwire.kill_at(move |step| {
        seen.insert((*current.borrow(), step.to_owned())) && kills(seen.len() - 1)
    });

    let flaky = running(
        "app",
        &format!(
            "echo app >> {}; test -e {}",
            world.path("journal"),
            world.path("mended")
        ),
    );
    let pull = world
        .open_pull(
            "Add",
            &[
                ("net/main.tf", &traced(world, "net")),
                ("app/main.tf", &flaky),
            ],
        )
        .await;
    recover_until(world, &pull.head, PLAN, "success").await;
    // The forge's own deliveries may all have come while the server was down. These two reach it,
    // so that it is killed once before it stores a webhook, and once after.
    let webhook = world.relay.wait_for("opened", pull.number).await;
    for _ in 0..2 {
        webhook.send(&world.webhook_url()).await;
        recover_until(world, &pull.head, PLAN, "success").await;
    }
    assert_eq!(
        (
            world.thread(&pull).len(),
            world.forge.comments(pull.number).await.len()
        ),
        (2, 1)
    );

    chapter.send_replace("apply");
    let commit = world.merge(&pull, "merge").await;
    recover_until(world, &commit, APPLY, "failure").await;
    assert_eq!(journal(world), ["net", "app"]);
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    assert_has(&alert.text, &["Applied: `net`", "`app`: the apply failed"]);

    chapter.send_replace("retry");
    std::fs::write(world.path("mended"), "").unwrap();
    world
        .forge
        .comment(Role::Author, pull.number, "planwire apply")
        .await;
    recover_until(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["net", "app", "app"]);
    let thread: Vec<String> = world
        .thread(&pull)
        .into_iter()
        .map(|message| message.text)
        .collect();
    let comments = world.forge.comments(pull.number).await;
    assert_eq!(
        (thread.len(), comments.len(), world.alerts().len()),
        (5, 4, 1),
        "{thread:#?} {comments:#?}"
    );
    assert_has(
        &thread.join("\n"),
        &[
            "*Applied*",
            "*Plan of*",
            "*Apply failed*",
            "author",
            "*Applied*",
        ],
    );
    assert_has(
        &comments.join("\n"),
        &["Plan of", "Apply failed", "author", "Applied"],
    );
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
    let left = [
        "locks",
        "projects WHERE lease_holder IS NOT NULL",
        "incidents WHERE closed_at IS NULL",
    ];
    for rows in left.into_iter().chain([
        "attempts WHERE finished_at IS NULL",
        "messages WHERE sent_version < version",
    ]) {
        assert_eq!(world.count(rows).await, 0, "{rows}");
    }
    let steps = world.tripwire.tripped();
    report(&format!(
        "killed {} times, last {}",
        steps.len(),
        steps.last().map_or("never", String::as_str)
    ));
    steps
}

/// A backup is taken, and a pull is merged and then reverted. The server is killed at the one step
/// that `kills` picks, given the number of those before it, and `lose` does its harm. Returns
/// whether there was such a step.
async fn story_of_a_loss(
    world: &mut World,
    lose: fn(&mut World),
    kills: impl Fn(usize, &str) -> bool + Send + 'static,
) -> bool {
    report_engine_steps(world).await;
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    world.back_up().await;
    let mut seen = 0;
    let mut has_killed = false;
    world.tripwire.kill_at(move |step| {
        let is_chosen = !has_killed && kills(seen, step);
        seen += 1;
        has_killed = has_killed || is_chosen;
        is_chosen
    });
    let outcome = async |world: &mut World, commit: &str, context: &str| {
        while is_killed_before(world, commit, context, &["success", "failure"]).await {
            lose(world);
            world.restart_and_settle().await;
        }
        world.outcome(commit, context).await.state
    };
    let is_applied_or_alerted = async |world: &mut World, commit: &str, resources: usize| {
        let is_green = outcome(world, commit, APPLY).await == "success";
        let state = std::fs::read_to_string(world.path("state/app")).unwrap_or_default();
        let is_alerted = world
            .alerts()
            .iter()
            .any(|alert| alert.text.contains("*Apply held*"));
        if is_green {
            state.matches("\"terraform_data\"").count() == resources
        } else {
            is_alerted
        }
    };

    let added = world.merge(&pull, "merge").await;
    assert!(is_applied_or_alerted(world, &added, 1).await);
    let revert = world.open_pull("Revert", &[("app/main.tf", "")]).await;
    assert_eq!(outcome(world, &revert.head, PLAN).await, "success");
    let reverted = world.merge(&revert, "merge").await;
    assert!(is_applied_or_alerted(world, &reverted, 0).await);

    assert!(
        journal(world).len() <= 1 && losses_told(world) <= 1,
        "{:?}",
        journal(world)
    );
    for pull in [&pull, &revert] {
        let comments = world.forge.comments(pull.number).await;
        assert_eq!(
            comments
                .iter()
                .filter(|comment| comment.contains("Plan of"))
                .count(),
            1,
            "{comments:#?}"
        );
    }
    let step = world.tripwire.tripped().pop();
    report(&format!(
        "{}: data lost {}",
        world.forge.kind.name(),
        step.as_deref().unwrap_or("never")
    ));
    step.is_some()
}

pub async fn report_engine_steps(world: &mut World) {
    let step = world.tripwire.shell_function().await;
    let around = r#"name="engine $1 in ${PWD##*/}"; [[ $* = *-lock-timeout=[1-9]* ]] && name+=" with the lock"; step "before $name"; "$engine" "$@"; code=$?; step "after $name""#;
    wrap_engine(world, &format!("{step}\n{around}\nexit $code"));
}

/// Starts the server again each time that it is killed, until it has set this status and fallen
/// quiet.
async fn recover_until(world: &mut World, commit: &str, context: &str, state: &str) {
    while is_killed_before(world, commit, context, &[state]).await {
        world.launch().await;
    }
}

/// Waits until the server is killed, or else has set the status to one of `states` and fallen
/// quiet.
async fn is_killed_before(world: &mut World, commit: &str, context: &str, states: &[&str]) -> bool {
    let soon = || {
        format!(
            "jobs WHERE claim IS NOT NULL OR run_at < {}",
            chrono::Utc::now().timestamp_millis() + 60_000
        )
    };
    until(&format!("{context} to be {states:?}"), async || {
        let latest = world.forge.statuses(commit, context).await.pop();
        let is_set = latest.is_some_and(|status| states.contains(&status.state.as_str()));
        let is_quiet = is_set && world.count(&soon()).await == 0;
        let ended = world.planwire.as_mut().unwrap().exit_status();
        assert!(
            ended.is_none_or(|status| status.code().is_none()),
            "the server exited by itself: {ended:?}"
        );
        (is_quiet || ended.is_some()).then_some(ended.is_some())
    })
    .await
}
