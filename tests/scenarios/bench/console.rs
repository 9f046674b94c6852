//! The console's pages, with 2,000 projects and 100,000 applies.

use std::time::Instant;

use testkit::console::{Visit, sign_in};
use testkit::forge::Role;
use testkit::world::World;

use super::{measured_world, median, rounds};
use crate::support::*;

const PROJECTS: usize = 2_000;
const APPLIES: usize = 100_000;

const PAGES: [&str; 10] = [
    "",
    "?folder=account-7",
    "?around=account-7/service-2/network",
    "/attention",
    "/history",
    "/history?project=account-7/service-2/db",
    "/history?address=module.m77",
    "/history?person=person-3&result=failed",
    "/history?person=reviewer&address=aws_none.it",
    "/history?person=reviewer&result=applied&until=200d",
];

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn pages() {
    for (name, database) in [
        ("SQLite", None),
        ("PostgreSQL", Some(testkit::postgres::new_database().await)),
    ] {
        let mut world = measured_world().await;
        world.setup.database_url = database;
        world.open_console("https://planwire.example").await;
        begin(&mut world).await;
        let session = sign_in(&world, Role::Reviewer).await;
        for page in PAGES {
            let url = format!("{}/console{page}", world.planwire.as_ref().unwrap().url);
            let mut times = Vec::new();
            let mut answer = None;
            for _ in rounds(21) {
                let start = Instant::now();
                answer = Some(Visit::get(&url, &session).await);
                times.push(start.elapsed().as_secs_f64() * 1000.0);
            }
            let Visit { status, text, .. } = answer.unwrap();
            let items = text.matches("scope=\"row\"").count() + text.matches("<section").count();
            assert!(
                status == 200 && (items > 0) != page.contains("aws_none"),
                "{text}"
            );
            let most = times.iter().copied().fold(0.0, f64::max);
            report(&format!(
                "/console{page} on {name}: {:.0} ms, at most {most:.0} ms, for {items} items",
                median(&times)
            ));
        }
    }
}

/// The projects are real, in chains of four. The applies are copies of a real one, and 200 projects have drifted.
async fn begin(world: &mut World) {
    let layers = ["network", "db", "app", "dns"];
    let dir = |at: usize| {
        format!(
            "account-{}/service-{}/{}",
            at / 200,
            at % 200 / 4,
            layers[at % 4]
        )
    };
    let dirs = Vec::from_iter((0..PROJECTS).map(dir));
    let edge = |at: usize| {
        format!(
            "  - dir: {}\n    depends_on: [{}]\n",
            dirs[at],
            dirs[at - 1]
        )
    };
    let order = "projects:\n".to_owned()
        + &String::from_iter((0..PROJECTS).filter(|at| at % 4 > 0).map(edge));
    begin_with(
        world,
        &Vec::from_iter(dirs.iter().map(String::as_str)),
        &[("planwire.yaml", &order)],
    )
    .await;
    let resources = String::from_iter(
        ["a", "b", "c"].map(|name| format!("resource \"terraform_data\" \"{name}\" {{}}\n")),
    );
    land(
        world,
        "Add",
        &[(&format!("{}/main.tf", dirs[3]), &resources)],
        "success",
    )
    .await;
    world.stop();

    let numbers = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {APPLIES} - 1),
         named AS (SELECT n, 'account-' || (n % 2000 / 200) || '/service-' || (n % 200 / 4) || '/' ||
             CASE n % 4 WHEN 0 THEN 'network' WHEN 1 THEN 'db' WHEN 2 THEN 'app' ELSE 'dns' END AS name FROM numbers)"
    );
    let details = format!(
        r#"REPLACE(REPLACE(REPLACE(details, '{}', name), 'terraform_data', 'module.m' || (n % 997) || '.aws_thing'),
                   '"author":"author"', '"author":"person-' || (n % 37) || '"')"#,
        dirs[3]
    );
    for statement in [
        "INSERT INTO projects (id, repo_id, dir, workspace)
         SELECT 'p' || n, repos.id, name, 'default' FROM named, repos WHERE n < 2000 AND n <> 3",
        r#"INSERT INTO incidents (id, repo_id, subject, opened_at)
           SELECT 'i' || n, repos.id, '{"drift":{"dir":"' || name || '","workspace":"default"}}', n FROM named, repos
           WHERE n < 2000 AND n % 10 = 0"#,
        &format!(
            r#"INSERT INTO applies (id, repo_id, dir, workspace, project, has_changes, has_imports, details, outcome, started_at, finished_at)
               SELECT 'a' || n, repo_id, name, workspace, name, 1, 0, {details},
                      CASE WHEN n % 50 = 0 THEN '{{"result":"failed","changed":[]}}' ELSE outcome END,
                      started_at - n * 300000, finished_at - n * 300000 FROM named, applies"#
        ),
    ] {
        world.execute(&format!("{numbers} {statement}")).await;
    }
    // A check is never due, as no project is really drifted.
    world.setup.repo = "drift_every = '300d'".into();
    world
        .execute(&format!(
            "UPDATE repos SET drift_checked_at = {}",
            chrono::Utc::now().timestamp_millis()
        ))
        .await;
    let start = Instant::now();
    world.restart_and_settle().await;
    report(&format!(
        "indexing {APPLIES} earlier applies: {:.0} s",
        start.elapsed().as_secs_f64()
    ));
    if world.setup.database_url.is_some() {
        // As autovacuum would have by then.
        world.execute("VACUUM ANALYZE").await;
    }
}
