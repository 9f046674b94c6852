//! Past a limit comes a clear refusal, and the server goes on.

use std::io::ErrorKind;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::forge::{Role, http};
use testkit::setup::Transport;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;
use crate::talk::{begin_talking, comment, slash};

on_github!(
    a_plan_that_takes_too_long_is_interrupted,
    an_apply_that_takes_too_long_gets_one_interrupt_and_saves_its_state,
    an_engine_that_prints_too_much_is_stopped,
    a_pull_with_too_many_projects_is_not_planned,
    commands_have_a_length_and_a_rate,
    request_bodies_have_a_size,
    silent_connections_stop_no_apply,
    the_stalest_connection_makes_way_at_the_limit,
    a_repositorys_files_have_a_size_and_a_depth,
);

async fn a_plan_that_takes_too_long_is_interrupted(world: &mut World) {
    use_stalling_engine(world);
    world.setup.limits = "plan_time = '8s'".into();
    begin_with(world, &["app"], &[]).await;
    let pull = world.open_pull("Add", &[("app/stall", "")]).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["ran for longer than limits.plan_time"],
    );
    assert_eq!(journal(world), ["stalled", "interrupted"]);
}

/// The limit holds while no server is running, too.
async fn an_apply_that_takes_too_long_gets_one_interrupt_and_saves_its_state(world: &mut World) {
    world.setup.limits = "apply_time = '8s'".into();
    begin_with(world, &["app"], &[]).await;
    let (_, commit) = start_slow_apply(world).await;
    world.planwire = None;
    let output = world.home(&format!(
        "planwire-data/applies/{}/apply.out",
        left_in(world, "applies")[0]
    ));
    let printed = || std::fs::read_to_string(&output).unwrap();
    testkit::until("the interrupt", async || {
        printed().contains("Interrupt received").then_some(())
    })
    .await;
    assert!(!printed().contains("Two interrupts"));
    world.start().await;
    expect(world, &commit, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &["the apply failed", "ran for longer than limits.apply_time"],
    );
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["tainted"],
    );
}

async fn an_engine_that_prints_too_much_is_stopped(world: &mut World) {
    world.setup.limits = "engine_output_mib = 1".into();
    wrap_engine(
        world,
        "if [ $1 = plan -a -e endless ]; then exec yes; fi\nexec $engine \"$@\"",
    );
    begin_with(world, &["a", "b", "c"], &[]).await;
    let large = "resource \"terraform_data\" \"a\" { input = sensitive(format(\"%0999999d%0999999d\", 1, 2)) }";
    let files = [
        ("a/endless", ""),
        ("b/main.tf", large),
        ("c/main.tf", &traced(world, "c")),
    ];
    let pull = world.open_pull("Print", &files).await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "failure").await.description,
        "2 of 3 projects failed"
    );
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["limits.engine_output_mib"; 2],
    );
}

async fn a_pull_with_too_many_projects_is_not_planned(world: &mut World) {
    world.setup.limits = "projects_per_pull = 2".into();
    begin_with(world, &["a", "b", "c"], &[]).await;
    let resource = traced(world, "it");
    let files = ["a/main.tf", "b/main.tf", "c/main.tf"].map(|file| (file, &*resource));
    planned_pull(world, "Two", &files[..2]).await;
    let pull = world.open_pull("Three", &files).await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "failure").await.description,
        "too large to plan"
    );
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["3 projects, and limits.projects_per_pull is 2"],
    );

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &["`a`, `b`, `c`: held, as nobody reviewed"],
    );
}

async fn commands_have_a_length_and_a_rate(world: &mut World) {
    world.setup.limits = "commands_per_minute = 2".into();
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    let long = format!("lock --reason {}", "é".repeat(4_000));
    assert_has(
        &comment(world, Role::Reviewer, &pull, &long)
            .await
            .refused("too_long"),
        &["over 4000 characters"],
    );

    for _ in 0..5 {
        world
            .forge
            .comment(Role::Author, pull.number, "planwire status")
            .await;
    }
    until_rows(world, "audit WHERE finished_at IS NOT NULL", 6).await;
    world.settle().await;
    let answers = world.forge.comments(pull.number).await.split_off(2);
    assert_eq!(
        (
            answers.len(),
            world.count("audit WHERE detail LIKE '%too_many%'").await
        ),
        (3, 3)
    );
    assert_has(&answers[2], &["over 2 commands in a minute"]);
    slash(world, Member::Reviewer, "status").await.answered();
}

async fn request_bodies_have_a_size(world: &mut World) {
    world.setup.listen(Transport::Http);
    begin_with(world, &["app"], &[]).await;
    let slack = format!("{}/slack/events", world.planwire.as_ref().unwrap().url);
    for (url, most) in [(world.webhook_url(), 25), (slack, 1)] {
        let send = async |size| {
            http()
                .post(&url)
                .body(vec![b' '; size])
                .send()
                .await
                .unwrap()
        };
        assert_eq!(send(most << 20).await.status(), 401);
        let refusal = send((most << 20) + 1).await;
        assert_eq!(refusal.status(), 413);
        assert_eq!(
            refusal.text().await.unwrap(),
            format!("the body is over {most} MiB\n")
        );
    }
}

async fn silent_connections_stop_no_apply(world: &mut World) {
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    begin_with(world, &["app"], &[]).await;
    let server = world.planwire.as_ref().unwrap();
    #[cfg(target_os = "linux")]
    rustix::process::prlimit(
        Some(server.pid()),
        Resource::Nofile,
        Rlimit {
            current: Some(1_024),
            ..files
        },
    )
    .unwrap();
    let mut silent = Vec::new();
    for _ in 0..1_100 {
        let mut connection = TcpStream::connect(server.url.trim_start_matches("http://"))
            .await
            .unwrap();
        connection
            .write_all(b"POST /webhooks/github HTTP/1.1\r\n")
            .await
            .unwrap();
        silent.push(connection);
    }
    assert_eq!(get(world, "/healthz").await.0, 200);
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert!(
        !world.log().contains("Too many open files"),
        "{}",
        world.log()
    );

    let is_open = |it: &TcpStream| {
        it.try_read(&mut [0])
            .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    until("all of them to be closed", async || {
        (!silent.iter().any(is_open)).then_some(())
    })
    .await;
}

async fn the_stalest_connection_makes_way_at_the_limit(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let address = world
        .planwire
        .as_ref()
        .unwrap()
        .url
        .trim_start_matches("http://");
    let is_answered = async |connection: &mut TcpStream| {
        let sent = connection
            .write_all(b"HEAD /healthz HTTP/1.1\r\nhost: planwire\r\n\r\n")
            .await;
        sent.is_ok()
            && connection
                .read(&mut [0; 1_000])
                .await
                .is_ok_and(|length| length > 0)
    };
    let mut idle = Vec::new();
    for _ in 0..513 {
        let mut connection = TcpStream::connect(address).await.unwrap();
        assert!(is_answered(&mut connection).await);
        idle.push(connection);
    }
    assert!(!is_answered(&mut idle[0]).await);
    assert!(is_answered(&mut idle[511]).await);
}

async fn a_repositorys_files_have_a_size_and_a_depth(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let anchor = format!(
        "projects:\n- {{dir: app, var_files: &a [{}]}}\n",
        "x,".repeat(5_000)
    );
    let padding = " ".repeat(1 << 20);
    let limit = "nested over 64 deep, or has over 250,000 values";
    let cases = [
        (
            "planwire.yaml",
            anchor + &"- {dir: app, var_files: *a}\n".repeat(5_000),
            limit,
        ),
        (
            "planwire.yaml",
            format!("ignore: {}", "[".repeat(100_000)),
            limit,
        ),
        (
            "planwire.yaml",
            format!("ignore: [{}]", "a*".repeat(100_000)),
            "a glob can have at most 4000 characters",
        ),
        (
            "planwire.yaml",
            "# padding\n".repeat(110_000),
            "planwire.yaml:1: the file is over 1 MiB",
        ),
        (
            "app/deep.tf",
            format!(
                "locals {{ a = {}1{} }}",
                "(".repeat(100_000),
                ")".repeat(100_000)
            ),
            "app",
        ),
    ];
    for (number, (file, text, said)) in cases.iter().enumerate() {
        let pull = world
            .open_pull(&format!("Case {number}"), &[(file, text)])
            .await;
        world.outcome(&pull.head, PLAN).await;
        assert_has(&world.forge.comments(pull.number).await[0], &[said]);
    }
    let names: Vec<String> = (0..=256)
        .map(|number| format!("padding/{number}.tf"))
        .collect();
    let pull = world
        .open_pull(
            "Padding",
            &Vec::from_iter(names.iter().map(|name| (&**name, &*padding))),
        )
        .await;
    assert_eq!(
        expect(world, &pull.head, PLAN, "failure").await.description,
        "too large to plan"
    );
    planned_pull(
        world,
        "Still there",
        &[("app/main.tf", &traced(world, "app"))],
    )
    .await;
}
