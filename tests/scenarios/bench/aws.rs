//! The real AWS provider, against a mock: a plan, a merge and an apply, and then clean plans.

use std::time::SystemTime;

use testkit::forge::Role;
use testkit::moto::Moto;
use testkit::tools;

use super::{Files, compare, dirs, floor, measured_world, rounds, time_to_plan};
use crate::support::*;

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn four_clean_projects() {
    let mut world = measured_world().await;
    let moto = Moto::start().await;
    let dirs = dirs(4);
    let settings = world.path("cli.tfrc");
    let mirror = tools::installed().join("plugins");
    let installation = format!(
        "provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n"
    );
    std::fs::write(&settings, installation).unwrap();
    world.setup.variables = vec![("TF_CLI_CONFIG_FILE".into(), settings.clone())];
    world.setup.engine = "pass_env = ['TF_CLI_CONFIG_FILE']".into();
    let in_each = |file: &str, code: &dyn Fn(&str) -> String| -> Files {
        dirs.iter()
            .map(|dir| (format!("{dir}/{file}"), code(dir)))
            .collect()
    };
    let lock = lock_file_for(&moto.provider(), "tofu", &settings).await;
    let backends = in_each("backend.tf", &|dir| backend(&world, dir) + &moto.provider());
    let bases = [backends, in_each(".terraform.lock.hcl", &|_| lock.clone())].concat();
    // The mock is not safe for threads, and the provider sends a request again if it fails. Hence
    // `overwrite`, and the journal, which would show an apply that ran twice.
    let parameters = in_each("main.tf", &|dir| {
        let values = format!(
            "name = \"/{dir}\"\ntype = \"String\"\nvalue = \"mock-value\"\noverwrite = true"
        );
        format!(
            "resource \"aws_ssm_parameter\" \"it\" {{\n{values}\n}}\n{}",
            traced(&world, "applied")
        )
    });
    world.begin(&borrowed(&bases)).await;
    let pull = planned_pull(&world, "Add", &borrowed(&parameters)).await;
    let commit = world.merge(&pull, "merge").await;
    until_there_are(&world, 4, "attempts WHERE outcome LIKE '%applied%'").await;
    report(&format!(
        "on the mock: {}",
        expect(&world, &commit, APPLY, "success").await.description
    ));
    assert_eq!(journal(&world), ["applied"; 4]);

    let pull = planned_pull(
        &world,
        "Comment",
        &borrowed(&in_each("notes.tf", &|_| "# A comment".into())),
    )
    .await;
    let files = [bases, parameters].concat();
    let mut times = Vec::new();
    for _ in rounds(3) {
        let floor = floor::time(&files, &dirs, floor::PLANNING, Some(&settings)).await;
        let since = SystemTime::now();
        world
            .forge
            .comment(Role::Author, pull.number, "planwire plan")
            .await;
        until_rows(&world, "runs WHERE state = 'planning'", 1).await;
        until_rows(&world, "runs WHERE state = 'planning'", 0).await;
        times.push([time_to_plan(&world, since, &pull.head).await, floor]);
    }
    assert_has(
        &expect(&world, &pull.head, PLAN, "success")
            .await
            .description
            .to_lowercase(),
        &["no changes"],
    );
    compare("4 projects on the AWS provider, planned again", &times);
    world.check_complaints().await;
}
