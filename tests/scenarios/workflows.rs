//! Custom workflows and hooks.

use testkit::slack::Member;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    steps_get_their_variables_and_arguments,
    an_apply_that_ignores_the_plan_file_needs_the_servers_leave,
    a_plan_stage_cannot_apply_and_an_apply_stage_cannot_swap_the_plan,
    a_repository_defines_workflows_only_where_the_server_allows,
    hooks_run_around_a_plan_and_a_failed_one_stops_it,
    a_hook_follows_each_round_of_applies_and_cannot_fail_it,
    no_hook_follows_a_resolve,
    a_hook_follows_a_round_whose_last_project_is_cancelled_while_it_waits,
);

async fn begin_with_workflow(world: &mut World, settings: &str, stages: &str) {
    begin_talking(
        world,
        &format!("workflow = \"own\"\n{settings}\n[workflow.own]\n{stages}"),
        &["app"],
        &[],
    )
    .await;
}

async fn steps_get_their_variables_and_arguments(world: &mut World) {
    let stages = r#"plan.steps = [
  { env = { name = "TF_VAR_a", command = "echo from-$PROJECT_NAME" } },
  { multienv = "echo 'B=second,API_TOKEN=hunter2hunter2'" },
  "init",
  { plan = { extra_args = ["-var", "b=$B"] } },
  { run = "echo pull $PULL_NUM by $PULL_AUTHOR into $BASE_BRANCH_NAME in $REPO_REL_DIR/$WORKSPACE with $API_TOKEN" },
  { env = { name = "API_TOKEN", value = "another-secret" } },
]
apply.steps = [{ run = "tofu apply $PLANFILE" }]"#;
    begin_with_workflow(world, "", stages).await;
    let resource = running(
        "it",
        &format!("echo ${{var.a}} ${{var.b}} >> {}", world.path("journal")),
    );
    let code = format!("variable \"a\" {{}}\nvariable \"b\" {{}}\n{resource}");
    let (pull, _) = land(world, "Steps", &[("app/main.tf", &code)], "success").await;
    let said = said_on(world, &pull).await;
    assert_has(
        &said,
        &[
            "1 to add",
            &format!(
                "pull {} by author into main in app/default with",
                pull.number
            ),
        ],
    );
    assert!(!said.contains("hunter2"), "{said}");
    assert_eq!(journal(world), ["from-app second"]);
}

async fn an_apply_that_ignores_the_plan_file_needs_the_servers_leave(world: &mut World) {
    begin_with_workflow(
        world,
        "",
        r#"apply.steps = [{ run = "tofu apply -auto-approve" }]"#,
    )
    .await;
    let pull = world
        .open_pull("Refused", &[("app/main.tf", &traced(world, "app"))])
        .await;
    world.outcome(&pull.head, PLAN).await;
    assert_has(
        &said_on(world, &pull).await,
        &["ignores `$PLANFILE`, so it cannot be applied"],
    );
    expect(world, &world.merge(&pull, "squash").await, APPLY, "failure").await;
    assert!(journal(world).is_empty());

    world.settle().await;
    world
        .setup
        .repo
        .insert_str(0, "allow_unchecked_apply = true\n");
    world.start().await;
    let (pull, _) = land(world, "Allowed", &[("app/more.tf", "# Again")], "success").await;
    assert_has(
        &said_on(world, &pull).await,
        &["may do other things", "was not checked against the review"],
    );
    assert_eq!(journal(world), ["app"]);
}

async fn a_plan_stage_cannot_apply_and_an_apply_stage_cannot_swap_the_plan(world: &mut World) {
    let stages = r#"plan.steps = ["init", "plan", { run = "[ ! -e eager ] || tofu apply -auto-approve" }]
apply.steps = [{ run = "cp swap.txt swap.tf; tofu plan -out $PLANFILE; tofu apply $PLANFILE" }]"#;
    begin_with_workflow(world, "", stages).await;
    let eager = world
        .open_pull(
            "Eager",
            &[("app/main.tf", &traced(world, "eager")), ("app/eager", "")],
        )
        .await;
    expect(world, &eager.head, PLAN, "failure").await;
    let files = [
        ("app/main.tf", &*traced(world, "reviewed")),
        ("app/swap.txt", &traced(world, "swapped")),
    ];
    land(world, "Swap", &files, "failure").await;
    assert_eq!(journal(world), [""; 0]);
}

async fn a_repository_defines_workflows_only_where_the_server_allows(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let step = format!(
        "echo ran >> {}; cat {}",
        world.path("journal"),
        world.home("planwire.toml")
    );
    let file = format!(
        "version: 3\nprojects: [{{dir: app, workflow: own}}]\nworkflows:\n  own:\n    plan:\n      steps:\n      - run: {step}"
    );
    let pull = world
        .open_pull("Own", &[("app/main.tf", "# New"), ("atlantis.yaml", &file)])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(&said_on(world, &pull).await, &["allow"]);
    assert!(journal(world).is_empty());

    world.setup.repo = "allowed_overrides = [\"workflow\"]\nallow_custom_workflows = true".into();
    world.start().await;
    comment(world, testkit::forge::Role::Author, &pull, "plan")
        .await
        .done("planning");
    until_journal_is(world, &["ran"]).await;
    if cfg!(target_os = "linux") {
        assert_has(&said_on(world, &pull).await, &["Permission denied"]);
    }
}

async fn hooks_run_around_a_plan_and_a_failed_one_stops_it(world: &mut World) {
    let journal_file = world.path("journal");
    let hooks = format!(
        r#"before = [{{ run = "if [ -e broken ]; then echo it broke; exit 3; fi; [ ! -e made.txt ] || cp made.txt app/made.tf" }}]
after = [{{ run = "echo $COMMAND_NAME $PULL_NUM >> {journal_file}", commands = "plan" }}]"#
    );
    begin_talking(world, &hooks, &["app"], &[]).await;
    let (pull, _) = land(
        world,
        "Made",
        &[
            ("made.txt", &traced(world, "made")),
            ("app/main.tf", "# New"),
        ],
        "success",
    )
    .await;
    world.settle().await;
    let mut traces = journal(world);
    traces.sort();
    assert_eq!(traces, ["made".to_owned(), format!("plan {}", pull.number)]);

    let broken = world
        .open_pull("Broken", &[("broken", ""), ("app/main.tf", "# Newer")])
        .await;
    expect(world, &broken.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &broken).await,
        &["a hook failed", "status 3", "it broke"],
    );
}

async fn a_hook_follows_each_round_of_applies_and_cannot_fail_it(world: &mut World) {
    let script = format!(
        "echo after $COMMAND_HAS_ERRORS >> {}; echo no answer; exit 1",
        world.path("journal")
    );
    begin_talking(
        world,
        &format!("after = [{{ run = {script:?}, commands = 'apply' }}]"),
        &["app", "db"],
        &[],
    )
    .await;
    let waits = running("waits", &format!("test -e {}", world.path("released")));
    let (pull, commit) = land(
        world,
        "Both",
        &[
            ("app/main.tf", &traced(world, "app")),
            ("db/main.tf", &waits),
        ],
        "failure",
    )
    .await;
    until_journal_is(world, &["app", "after true"]).await;
    assert_has(
        &until_said(world, "A hook failed after the run", 1)
            .await
            .text,
        &["no answer"],
    );

    release(world);
    click(world, Member::Author, &world.alerts()[0], "Retry").await;
    until_said(world, "A hook failed after the run", 2).await;
    assert_eq!(journal(world), ["app", "after true", "after false"]);
    expect(world, &commit, APPLY, "success").await;
    assert_has(&root(world, &pull).text, &["Applied"]);
}

async fn a_hook_follows_a_round_whose_last_project_is_cancelled_while_it_waits(world: &mut World) {
    let script = format!("echo after $PULL_NUM >> {}", world.path("journal"));
    world.setup.parallelism = 3;
    begin_talking(
        world,
        &format!("after = [{{ run = {script:?}, commands = 'apply' }}]"),
        &["app", "db"],
        &[],
    )
    .await;
    let files = [
        ("app/more.tf", &*traced(world, "more")),
        ("db/main.tf", &traced(world, "db")),
    ];
    let pull = planned_pull(world, "Both", &files).await;
    start_slow_apply(world).await;
    world.merge(&pull, "merge").await;
    until_journal_is(world, &["slow", "db"]).await;
    until_rows(world, "targets WHERE state LIKE '%applied%'", 1).await;

    comment(world, testkit::forge::Role::Reviewer, &pull, "cancel").await;
    until_journal_is(world, &["slow", "db", &format!("after {}", pull.number)]).await;
    release(world);
}

async fn no_hook_follows_a_resolve(world: &mut World) {
    let script = format!("echo after >> {}", world.path("journal"));
    begin_talking(
        world,
        &format!("after = [{{ run = {script:?}, commands = 'apply' }}]"),
        &["app", "db"],
        &[],
    )
    .await;
    let files = [
        ("app/main.tf", &*traced(world, "app")),
        ("db/main.tf", &running("fails", "false")),
    ];
    let (pull, commit) = land(world, "Both", &files, "failure").await;
    until_journal_is(world, &["app", "after"]).await;

    comment(
        world,
        testkit::forge::Role::Reviewer,
        &pull,
        "resolve --reason mended",
    )
    .await;
    world.until_status(&commit, APPLY, "success").await;
    world.settle().await;
    assert_eq!(journal(world), ["app", "after"]);
}
