//! Repositories and habits that were made for Atlantis.

use testkit::forge::Role;
use testkit::world::World;
use testkit::{tools, until};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_shadow_only_plans_and_projects_go_live_without_their_history,
    a_project_without_autoplan_waits_to_be_asked,
    a_file_tightens_the_rules_and_cannot_loosen_them,
    the_base_of_a_stacked_pull_loosens_nothing,
    a_file_has_projects_locked_by_their_plans_and_run_one_at_a_time,
);
on_github_with_repeats!(a_repository_goes_from_plan_to_merge_with_no_edit,);

const SERVER_FILE: &str = r#"
repos:
- id: /.*/
  apply_requirements: [approved, mergeable]
  allowed_overrides: [workflow]
  delete_source_branch_on_merge: true
  pre_workflow_hooks:
  - run: sh generate.sh > atlantis.yaml
policies:
  owners:
    users: [reviewer]
  policy_sets:
  - {name: names, path: policy, source: local}
workflows:
  terragrunt:
    plan:
      steps:
      - env:
          name: TG_TF_PATH
          command: 'echo "terraform${ATLANTIS_TERRAFORM_VERSION}"'
      - env: {name: TF_IN_AUTOMATION, value: 'true'}
      - run:
          command: terragrunt plan -input=false $(printf '%s' $COMMENT_ARGS | sed 's/,/ /g' | tr -d '\\') -no-color -out $PLANFILE
          output: hide
      - run: terragrunt show $PLANFILE
    apply:
      steps:
      - env:
          name: TG_TF_PATH
          command: 'echo "terraform${ATLANTIS_TERRAFORM_VERSION}"'
      - run: terragrunt apply -input=false $PLANFILE
"#;

/// Only their groups put `zone` before `app`.
const GENERATOR: &str = r#"cat <<'END'
version: 3
automerge: true
delete_source_branch_on_merge: true
projects:
- &unit
  dir: live/app
  name: app
  workflow: terragrunt
  execution_order_group: 2
  autoplan:
    when_modified: ["*.hcl", "../../module/*.tf"]
- <<: *unit
  dir: live/zone
  name: zone
  execution_order_group: 1
END
"#;

/// Runs `migrate`, and takes its settings for the repository out of shadow mode. Returns what it
/// reported.
fn take_over(world: &mut World) -> String {
    std::fs::write(world.home("repos.yaml"), SERVER_FILE).unwrap();
    let ran = run(bare(PLANWIRE, world.home("").as_ref()).args(["migrate", "atlantis"]));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    world.setup.repo = ran
        .stdout
        .split_once("mode = \"shadow\"\n")
        .unwrap()
        .1
        .to_owned();
    ran.stderr
}

async fn a_repository_goes_from_plan_to_merge_with_no_edit(world: &mut World) {
    if let Some(github) = &world.github {
        github
            .permit(&format!(
                "{},contents=write",
                testkit::github::LEAST_PERMISSIONS
            ))
            .await;
    }
    write_policy(world);
    assert_has(
        &take_over(world),
        &["delete_source_branch_on_merge is not carried over"],
    );
    world.setup.engine_binary = Some(tools::find("terraform"));
    let path = format!(
        "{}:{}",
        tools::find("terragrunt").parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    world.setup.variables.push(("PATH".into(), path));
    let unit = format!(
        r#"remote_state {{
  backend  = "local"
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
  config   = {{ path = "{}/${{basename(get_terragrunt_dir())}}" }}
}}
terraform {{ source = "../../module" }}
inputs = {{ name = basename(get_terragrunt_dir()) }}
"#,
        world.path("state")
    );
    let units = ["live/app/terragrunt.hcl", "live/zone/terragrunt.hcl"].map(|file| (file, &*unit));
    world
        .begin(&[
            units[0],
            units[1],
            ("generate.sh", GENERATOR),
            ("module/in.tf", "variable \"name\" {}"),
        ])
        .await;

    let resource = running(
        "forbidden",
        &format!("echo ${{var.name}} >> {}", world.path("journal")),
    );
    let pull = world
        .open_pull("Change the module", &[("module/main.tf", &resource)])
        .await;
    expect(world, &pull.head, "atlantis/plan", "success").await;
    expect(world, &pull.head, "atlantis/policy_check", "failure").await;
    let said = said_on(world, &pull).await;
    assert_has(
        &said,
        &[
            "zone",
            "forbidden is not allowed",
            "app",
            "not honoured",
            "delete_source_branch_on_merge",
        ],
    );

    let ask = async |role, text| comment_in_full(world, role, &pull, text).await;
    ask(Role::Author, "atlantis apply")
        .await
        .refused("policy_failed");
    next_second().await;
    ask(Role::Reviewer, "atlantis approve_policies")
        .await
        .done("waived");
    world
        .until_status(&pull.head, "atlantis/policy_check", "success")
        .await;
    ask(Role::Author, "atlantis apply")
        .await
        .refused("needs_approvals");
    world.forge.approve(Role::Reviewer, pull.number).await;
    ask(Role::Author, "atlantis apply").await.done("applying");
    until_journal_is(world, &["zone", "app"]).await;
    world
        .until_status(&pull.head, "atlantis/apply", "success")
        .await;
    until("the merge", async || {
        world.forge.is_merged(pull.number).await.then_some(())
    })
    .await;
    until_rows(world, "rollouts WHERE cause = 'landing'", 1).await;
    world.settle().await;
    assert_eq!(
        (
            journal(world).len(),
            world.alerts().len(),
            world.count("locks").await
        ),
        (2, 0, 0)
    );
}

async fn a_shadow_only_plans_and_projects_go_live_without_their_history(world: &mut World) {
    let shadow = "mode = \"shadow\"\nanswers_to = [\"atlantis\"]\nstatus_prefix = \"atlantis\"\nlock_on = \"plan\"";
    begin_talking(world, shadow, &["app", "db"], &[]).await;
    let pull = planned_pull(world, "Early", &[("app/early.tf", &traced(world, "early"))]).await;
    assert_has(&said_on(world, &pull).await, &["Shadow mode", "app"]);
    world
        .forge
        .comment(Role::Author, pull.number, "atlantis plan")
        .await;
    comment(world, Role::Author, &pull, "lock")
        .await
        .refused("shadow");
    assert_eq!(
        (world.count("audit").await, world.count("locks").await),
        (1, 0)
    );
    assert!(
        world
            .forge
            .statuses(&pull.head, "atlantis/plan")
            .await
            .is_empty()
    );
    world.merge(&pull, "squash").await;
    until("the merge to be seen", async || {
        root(world, &pull).text.contains("Merged").then_some(())
    })
    .await;
    world.settle().await;

    world.setup.repo += "\nlive = [\"db\"]";
    world.start().await;
    world.settle().await;
    let files = [
        ("app/late.tf", &*traced(world, "app")),
        ("db/late.tf", &traced(world, "db")),
    ];
    land(world, "Late", &files, "success").await;
    world.setup.repo = String::new();
    world.start().await;
    world.settle().await;
    assert_eq!(
        (journal(world), world.alerts().len()),
        (vec!["db".to_owned()], 0)
    );
}

async fn a_project_without_autoplan_waits_to_be_asked(world: &mut World) {
    let file =
        "version: 3\nprojects:\n- {dir: app, workspace: default, autoplan: {enabled: false}}";
    let values = ("app/env/default.tfvars", "size = \"from-the-file\"");
    begin_talking(world, "", &["app"], &[("atlantis.yaml", file), values]).await;
    let code = "variable \"size\" {}\nresource \"terraform_data\" \"it\" { input = var.size }";
    let pull = world.open_pull("Quiet", &[("app/main.tf", code)]).await;
    until_said(world, "Not planned until someone asks", 1).await;
    assert_eq!(world.count("plans").await, 0);
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    assert_has(&said_on(world, &pull).await, &["from-the-file"]);
}

async fn a_file_tightens_the_rules_and_cannot_loosen_them(world: &mut World) {
    let file = |requirements| {
        format!("version: 3\nprojects:\n- {{dir: app, apply_requirements: [{requirements}]}}")
    };
    let settings = "apply_before_merge = true\nrequired_approvals = 0\nallowed_overrides = [\"apply_requirements\"]";
    begin_talking(
        world,
        settings,
        &["app"],
        &[("atlantis.yaml", &file("approved"))],
    )
    .await;
    let pull = planned_pull(
        world,
        "Lax",
        &[
            ("app/main.tf", &traced(world, "app")),
            ("atlantis.yaml", &file("")),
        ],
    )
    .await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("needs_approvals");
    world.forge.approve(Role::Reviewer, pull.number).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["app"]).await;
}

async fn the_base_of_a_stacked_pull_loosens_nothing(world: &mut World) {
    let settings =
        "plan_requirements = [\"approved\"]\nallowed_overrides = [\"plan_requirements\"]";
    begin_talking(world, settings, &["app"], &[]).await;
    let file = (
        "atlantis.yaml",
        "version: 3\nprojects: [{dir: app, plan_requirements: []}]",
    );
    world.push("main", "lax", "Loosen", &[file]).await;
    world
        .open_pull_into("lax", "Stacked", &[("app/main.tf", &traced(world, "app"))])
        .await;
    until_said(world, "does not meet their `plan_requirements`", 1).await;
    assert_eq!(world.count("plans").await, 0);
}

async fn a_file_has_projects_locked_by_their_plans_and_run_one_at_a_time(world: &mut World) {
    let file = "version: 3\nparallel_plan: false\nparallel_apply: false\n\
                projects: [{dir: app, repo_locks: {mode: on_plan}}, {dir: db}]";
    // The pause gives a second engine the time to start, if anything would start it.
    let note = |word| {
        format!(
            "[[ $1 =~ plan|apply ]] && echo {word} >> {}",
            world.path("journal")
        )
    };
    let script = format!(
        "{} && sleep 0.5\n$engine \"$@\"\nstatus=$?\n{}\nexit $status",
        note("in"),
        note("out")
    );
    wrap_engine(world, &script);
    begin_talking(world, "", &["app", "db"], &[("atlantis.yaml", file)]).await;
    let code = "resource \"terraform_data\" \"it\" {}";
    let pull = planned_pull(
        world,
        "Both",
        &[("app/main.tf", code), ("db/main.tf", code)],
    )
    .await;
    let locks = comment(world, Role::Author, &pull, "locks")
        .await
        .answered();
    assert!(
        locks.contains("`app`") && !locks.contains("`db`"),
        "{locks}"
    );
    expect(world, &world.merge(&pull, "squash").await, APPLY, "success").await;
    assert_eq!(journal(world), ["in", "out"].repeat(6));
}
