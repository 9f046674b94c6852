//! What an Atlantis server forbids is still forbidden after `planwire migrate`.

use testkit::forge::Role;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    the_carried_guards_hold,
    the_options_about_merging_are_obeyed,
);

fn migrate(files: &[(&str, &str)], variables: &[(&str, &str)], args: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    run(bare(PLANWIRE, folder.path())
        .args(["migrate", "atlantis"])
        .args(args)
        .envs(variables.iter().copied()))
}

#[test]
fn guards_are_read_from_the_file_and_the_variables() {
    let config = "\u{feff}repo-allowlist: github.com/acme/*\r\nrepo-config: server.yaml\r\ndisable-apply-all: false\r\n\
                  gh-team-allowlist: 'dev:plan, Platform Team:*'\r\nallow-commands: [plan, apply, import]\r\ngh-token: canary\r\n";
    let repos = "repos:\n- id: /.*/\n  branch: /^trunk$/\n  import_requirements: [approved]\n";
    let files = [("config.yaml", config), ("server.yaml", repos)];
    let ran = migrate(
        &files,
        &[("ATLANTIS_DISABLE_APPLY_ALL", "true")],
        &[
            "--config",
            "config.yaml",
            "--without",
            "import_requirements",
        ],
    );
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    let carried = [
        "name = \"acme/**\"",
        "required_approvals = 1",
        "apply_branch = \"trunk\"",
        "disable_apply_all = true",
        "allow_commands.plan = [\"acme/dev\", \"acme/Platform-Team\"]",
        "allow_commands.apply = [\"acme/Platform-Team\"]",
        "allow_commands.unlock = []",
        "allow_commands.state = []",
        "autoplan = false",
    ];
    assert_has(&ran.stdout, &carried);
    assert!(
        !ran.stderr.contains("by hand") && !ran.stdout.contains("canary"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_guard_that_would_be_lost_stops_it() {
    let repos = "repos:\n- id: /.*/\n  branch: /^(main|prod)$/\npolicies:\n  approve_count: 2\n";
    let files = [("repos.yaml", repos)];
    let labels = [
        ("ATLANTIS_DISABLE_AUTOPLAN_LABEL", "wip"),
        ("ATLANTIS_DISABLE_AUTOMERGE_LABEL", "hold"),
    ];
    let all = "approve_count,branch,disable-automerge-label,disable-autoplan-label";
    let stopped = migrate(&files, &labels, &[]);
    assert_eq!((stopped.status, stopped.stdout.as_str()), (2, ""));
    assert_has(&stopped.stderr, &[&format!("--without {all}")]);

    let accepted = migrate(&files, &labels, &["--without", all]);
    assert_eq!(accepted.status, 0, "{}", accepted.stderr);
    assert_has(&accepted.stderr, &["differs: branch is not carried over"]);
}

async fn the_carried_guards_hold(world: &mut World) {
    let flags = [
        ("ATLANTIS_DISABLE_APPLY_ALL", "true"),
        ("ATLANTIS_DISABLE_AUTOPLAN", "true"),
    ];
    let converted = migrate(&[], &flags, &[]).stdout;
    begin_talking(
        world,
        converted.split_once("mode = \"shadow\"\n").unwrap().1,
        &["app"],
        &[],
    )
    .await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", &traced(world, "app"))])
        .await;
    assert_has(
        &until_said(world, "*Plan of*", 1).await.text,
        &["`app` not planned"],
    );
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    world.settle().await;
    next_second().await;

    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("apply_all_disabled");
    for command in [
        "import terraform_data.app id",
        "state -p app rm terraform_data.app",
    ] {
        comment(world, Role::Author, &pull, command)
            .await
            .refused("command_not_allowed");
    }
    comment(world, Role::Author, &pull, "apply -p app")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn the_options_about_merging_are_obeyed(world: &mut World) {
    begin_talking(
        world,
        "apply_before_merge = true\nautomerge = true",
        &["app", "db"],
        &[],
    )
    .await;
    world
        .github
        .as_ref()
        .unwrap()
        .permit(testkit::github::MERGING_PERMISSIONS)
        .await;
    let kept_open = approved_pull(world, "App", &[("app/main.tf", &traced(world, "app"))]).await;
    comment(
        world,
        Role::Author,
        &kept_open,
        "apply --auto-merge-disabled",
    )
    .await
    .done("applying");
    until_said(world, "*Applied*", 1).await;
    assert!(!world.forge.is_merged(kept_open.number).await);

    let squashed = approved_pull(world, "Db", &[("db/main.tf", &traced(world, "db"))]).await;
    comment(
        world,
        Role::Author,
        &squashed,
        "apply --auto-merge-method squash",
    )
    .await
    .done("applying");
    until_said(world, "has merged", 1).await;
    world
        .clone
        .run(&["fetch", "--quiet", "origin", "main"])
        .await;
    let parents = world
        .clone
        .run(&["log", "-1", "--format=%P", "FETCH_HEAD"])
        .await;
    assert_eq!(parents.split_whitespace().count(), 1, "{parents}");
}
