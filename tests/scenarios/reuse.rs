//! The engine is not run when the answer is known, and is run whenever it may not be.

use testkit::forge::Role;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::comment;

on_github!(
    a_push_plans_only_what_it_changes,
    whatever_a_project_reads_counts_as_its_input,
    an_apply_voids_the_plans_of_its_project_and_of_its_dependents,
    a_reused_plan_that_has_gone_stale_is_never_applied,
    a_plan_is_not_reused_when_it_is_old_has_failed_or_had_other_variables,
    init_is_skipped_only_while_what_it_did_still_holds,
    nothing_is_reused_for_a_pull_that_planwire_may_approve,
);

const ONE: &str = "resource \"terraform_data\" \"one\" {}\n";
const TWO: &str = "resource \"terraform_data\" \"two\" {}\n";

async fn begin(world: &mut World, more_files: &[(&str, &str)]) -> Pull {
    record_commands(world, "");
    begin_with(world, &["a", "b"], more_files).await;
    let pull = planned_pull(world, "Both", &[("a/main.tf", ONE), ("b/main.tf", ONE)]).await;
    commands_run(world);
    pull
}

/// Returns the commands that it took.
async fn push(world: &World, pull: &mut Pull, files: &[(&str, &str)]) -> String {
    pull.head = world.push(&pull.branch, &pull.branch, "More", files).await;
    world.outcome(&pull.head, PLAN).await;
    commands_run(world)
}

async fn plan_comment(world: &World, pull: &Pull) -> String {
    world.forge.comments(pull.number).await.remove(0)
}

async fn a_push_plans_only_what_it_changes(world: &mut World) {
    let mut pull = begin(world, &[]).await;
    assert_eq!(
        push(world, &mut pull, &[("a/more.tf", TWO)]).await,
        "a: plan show"
    );
    for text in [last_reply(world, &pull), plan_comment(world, &pull).await] {
        assert_has(&text, &["3 to add", "Reused from an earlier plan: `b`."]);
    }
    assert_eq!(push(world, &mut pull, &[("README.md", "Words")]).await, "");

    comment(world, Role::Author, &pull, "plan -p b")
        .await
        .done("planning");
    world.settle().await;
    assert_eq!(commands_run(world), "b: plan show");
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    world.settle().await;
    assert_eq!(commands_run(world), "a: plan show, b: plan show");
    assert!(!plan_comment(world, &pull).await.contains("Reused"));

    assert_eq!(
        push(
            world,
            &mut pull,
            &[("a/main.tf", "# Nothing"), ("a/more.tf", "")]
        )
        .await,
        "a: plan"
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(
        commands_run(world),
        "a: init plan show apply, b: init plan show apply"
    );
}

async fn whatever_a_project_reads_counts_as_its_input(world: &mut World) {
    let reading = "module \"it\" { source = \"../module\" }\noutput \"it\" { value = file(\"../data/it.txt\") }";
    let files = [
        ("a/reads.tf", reading),
        ("module/main.tf", ""),
        ("data/it.txt", "1"),
        ("b/linked.tf", "-> ../data/linked.tf.in"),
        ("data/linked.tf.in", ""),
    ];
    let mut pull = begin(world, &files).await;
    assert_eq!(
        push(world, &mut pull, &[("module/main.tf", TWO)]).await,
        "a: get plan show"
    );
    assert_eq!(
        push(world, &mut pull, &[("data/it.txt", "2")]).await,
        "a: get plan show"
    );
    assert_eq!(
        push(world, &mut pull, &[("data/linked.tf.in", TWO)]).await,
        "b: plan show"
    );
    // What is planned is the head merged into the base.
    world
        .push(
            "main",
            "main",
            "Direct",
            &[("b/base.tf", "# From the base")],
        )
        .await;
    assert_eq!(push(world, &mut pull, &[]).await, "b: plan show");
}

async fn an_apply_voids_the_plans_of_its_project_and_of_its_dependents(world: &mut World) {
    let order = "projects: [{dir: b, depends_on: [net]}]";
    let mut pull = begin(
        world,
        &[
            ("planwire.yaml", order),
            ("net/backend.tf", &backend(world, "net")),
        ],
    )
    .await;
    land(world, "Upstream", &[("net/main.tf", ONE)], "success").await;
    commands_run(world);
    assert_eq!(push(world, &mut pull, &[]).await, "b: plan show");

    // This merge leaves the files that the pull is planned from as they are.
    push(world, &mut pull, &[("a/more.tf", TWO)]).await;
    land(world, "Half of it", &[("a/main.tf", ONE)], "success").await;
    assert_has(
        &plan_comment(world, &pull).await,
        &["2 to add", "Reused from an earlier plan: `b`."],
    );
}

async fn a_reused_plan_that_has_gone_stale_is_never_applied(world: &mut World) {
    let value = world.path("value");
    std::fs::write(&value, "reviewed").unwrap();
    let mut pull = begin(
        world,
        &[(
            "b/reads.tf",
            &format!("output \"it\" {{ value = file({value:?}) }}"),
        )],
    )
    .await;
    std::fs::write(&value, "changed since").unwrap();
    assert_eq!(push(world, &mut pull, &[]).await, "");
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_eq!(
        commands_run(world),
        "a: init plan show apply, b: init plan show"
    );
}

async fn a_plan_is_not_reused_when_it_is_old_has_failed_or_had_other_variables(world: &mut World) {
    let mut pull = begin(world, &[]).await;
    push(world, &mut pull, &[]).await;
    world
        .execute("UPDATE plans SET first_made_at = first_made_at - 3600000 WHERE dir = 'a'")
        .await;
    assert_eq!(push(world, &mut pull, &[]).await, "a: plan show");

    world.setup.repo = "plan_env.b = { REGION = 'north' }".into();
    world.restart_and_settle().await;
    assert_eq!(push(world, &mut pull, &[]).await, "b: init plan show");

    let missing = format!(
        "output \"it\" {{ value = file({:?}) }}",
        world.path("absent")
    );
    push(world, &mut pull, &[("b/reads.tf", &missing)]).await;
    expect(world, &pull.head, PLAN, "failure").await;
    std::fs::write(world.path("absent"), "").unwrap();
    push(world, &mut pull, &[]).await;
    expect(world, &pull.head, PLAN, "success").await;
}

async fn init_is_skipped_only_while_what_it_did_still_holds(world: &mut World) {
    let settings = offline_providers(world.path("").as_ref(), "registry.opentofu.org");
    std::fs::copy(settings, world.home(".tofurc")).unwrap();
    let random = "resource \"random_pet\" \"it\" {}";
    let lock = lock_file_for(random, "tofu", &world.home(".tofurc")).await;
    let mut pull = begin(world, &[("module/main.tf", TWO)]).await;
    let pushes = [
        (
            "a/call.tf",
            "module \"it\" { source = \"../module\" }".to_owned(),
            "a: plan init plan show",
        ),
        (
            "a/backend.tf",
            backend(world, "elsewhere"),
            "a: init plan show",
        ),
        (
            "a/random.tf",
            random.to_owned(),
            "a: get plan init plan show",
        ),
        (
            "a/more.tf",
            "# With no lock file, `init` could choose another version".to_owned(),
            "a: init plan show",
        ),
        ("a/.terraform.lock.hcl", lock, "a: init plan show"),
        ("a/more.tf", TWO.to_owned(), "a: get plan show"),
    ];
    for (file, code, commands) in pushes {
        assert_eq!(
            push(world, &mut pull, &[(file, &code)]).await,
            commands,
            "{file}"
        );
        expect(world, &pull.head, PLAN, "success").await;
    }
    planned_pull(world, "Another", &[("b/other.tf", TWO)]).await;
    assert_eq!(commands_run(world), "b: init plan show");
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
}

async fn nothing_is_reused_for_a_pull_that_planwire_may_approve(world: &mut World) {
    world.setup.repo = "no_op = { authors = ['author'], files = ['**'] }".into();
    let mut pull = begin(world, &[]).await;
    assert_eq!(
        push(world, &mut pull, &[]).await,
        "a: init plan show, b: init plan show"
    );
}
