//! Large repositories, with no list of their projects.

use testkit::until;
use testkit::world::World;

use crate::support::*;

scenarios!(
    #[ignore = "long; .ci/run runs it"]
    github on GitHub, |_| () =>
    a_pull_on_150_states_of_which_3_change_stays_short,
    a_provider_bump_in_50_accounts_finishes_by_itself,
);

async fn a_pull_on_150_states_of_which_3_change_stays_short(world: &mut World) {
    let shared = |big: &str| format!("locals {{ is_big = contains([{big}], local.name) }}\n");
    let mut files = vec![("shared/common.tf".to_owned(), shared(""))];
    for env in ["dev", "qa", "staging", "prod-eu", "prod-us"] {
        for name in (1..=30).map(|app| format!("{env}/app-{app:02}")) {
            let resource =
                "resource \"terraform_data\" \"more\" {\n  count = local.is_big ? 1 : 0\n}";
            let code = format!(
                "{}locals {{ name = \"{name}\" }}\n{resource}",
                backend(world, &name)
            );
            files.extend([
                (format!("{name}/main.tf"), code),
                (
                    format!("{name}/common.tf"),
                    "-> ../../shared/common.tf".into(),
                ),
            ]);
        }
    }
    world.setup.repo = r#"lock_on = "plan""#.into();
    world.begin(&borrowed(&files)).await;

    let changed = ["dev/app-07", "prod-eu/app-07", "qa/app-30"];
    let grown = shared(&changed.map(|name| format!("{name:?}")).join(","));
    let pull = world
        .open_pull("Grow three", &[("shared/common.tf", &grown)])
        .await;
    until_there_are(world, 150, "plans WHERE report IS NOT NULL").await;
    expect(world, &pull.head, PLAN, "success").await;
    let [_, summary] = &world.slack.messages()[..] else {
        panic!("{:#?}", world.slack.messages())
    };
    assert_has(
        &summary.text,
        &[
            "3 to add",
            changed[0],
            changed[1],
            changed[2],
            "No changes",
            "and 139 more",
        ],
    );
    assert!(summary.text.lines().count() < 15, "{}", summary.text);
    let [comment] = &world.forge.comments(pull.number).await[..] else {
        panic!("expected one comment")
    };
    assert_has(comment, &[changed[2], "No changes in 147 projects"]);
    assert_eq!(world.count("locks").await, 3);
    let writes: Vec<_> = world
        .traffic
        .seen()
        .into_iter()
        .filter(|seen| !seen.is_git && !seen.line.starts_with("GET"))
        .collect();
    assert!(writes.len() <= 10, "{writes:#?}");
}

async fn a_provider_bump_in_50_accounts_finishes_by_itself(world: &mut World) {
    let versions = |version: &str| {
        format!(
            "terraform {{\n  required_providers {{\n    random = {{ source = \"hashicorp/random\", version = \"{version}\" }}\n  }}\n}}\n"
        )
    };
    let accounts: Vec<String> = (1..=50)
        .map(|number| format!("accounts/{number:02}"))
        .collect();
    let state = r#"{"version": 4, "serial": 1, "lineage": "a", "resources": [{"mode": "managed", "type": "random_pet", "name": "it",
        "provider": "provider[\"registry.opentofu.org/hashicorp/random\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": "calm-cat", "length": 2, "separator": "-"}}]}]}"#;
    let mut files = Vec::new();
    for account in &accounts {
        // One account has a pet of another length than its state, so its plan is not empty.
        let length = if *account == accounts[49] { 3 } else { 2 };
        let code = format!(
            "{}resource \"random_pet\" \"it\" {{ length = {length} }}",
            backend(world, account)
        );
        files.extend([
            (format!("{account}/main.tf"), code),
            (format!("{account}/versions.tf"), versions("3.8.0")),
        ]);
        testkit::git::write_files(world.path("state").as_ref(), &[(account, state)]);
    }
    let providers = offline_providers(world.path("").as_ref(), "registry.opentofu.org");
    world.setup.repo = format!(
        "plan_env = {{ \"**\" = {{ TF_CLI_CONFIG_FILE = {providers:?} }} }}\n\
         no_op = {{ authors = [\"author\"], files = [\"**/versions.tf\"], merge = true, digest_at = \"09:00\" }}"
    );
    world.begin(&borrowed(&files)).await;
    world
        .github
        .as_ref()
        .unwrap()
        .permit(testkit::github::MERGING_PERMISSIONS)
        .await;

    let bump = |accounts: &[String]| {
        Vec::from_iter(
            accounts
                .iter()
                .map(|it| (format!("{it}/versions.tf"), versions("3.9.0"))),
        )
    };
    let drifted = planned_pull(world, "Bump one", &borrowed(&bump(&accounts[49..]))).await;
    let quiet = world
        .open_pull("Bump the rest", &borrowed(&bump(&accounts[..49])))
        .await;
    until_there_are(world, 50, "plans WHERE report IS NOT NULL").await;
    until("the merge", async || {
        world.forge.is_merged(quiet.number).await.then_some(())
    })
    .await;
    until_there_are(world, 49, "attempts").await;
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    let status = expect(
        world,
        &world.clone.run(&["rev-parse", "FETCH_HEAD"]).await,
        APPLY,
        "success",
    )
    .await;
    assert_has(&status.description, &["49 projects"]);
    assert!(world.thread(&quiet).is_empty() && !world.thread(&drifted).is_empty());
    assert_eq!(
        world.forge.labels(drifted.number).await,
        ["planwire:destroys"]
    );
    assert!(!world.forge.is_approved_by_bot(drifted.number).await);
}
