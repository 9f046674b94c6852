//! Real Terragrunt, over a real engine.

use std::collections::BTreeSet;

use testkit::setup::Transport;
use testkit::slack::Member;
use testkit::world::World;
use testkit::{tools, until};

use crate::support::*;
use crate::talk::*;

on_github!(
    a_tree_six_layers_deep_is_applied_layer_by_layer_with_real_values,
    a_mock_that_nothing_replaces_is_never_applied,
    mocks_that_are_meant_to_stay_are_applied,
    a_sensitive_output_stays_hidden_in_the_unit_that_takes_it,
    hooks_run_and_their_failures_are_told_apart_from_the_engines,
    an_apply_outlives_the_server_and_is_cancelled_without_losing_state,
    a_dependency_that_is_skipped_for_plans_alone_gives_no_mock_to_an_apply,
    a_hook_reads_the_units_own_plan_file,
    a_hook_that_hangs_is_cancelled,
    no_unit_of_a_merge_sees_what_another_has_written,
);
scenarios!(over_terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    a_mock_that_nothing_replaces_is_never_applied,
    a_mock_that_fills_a_gap_is_provisional_until_the_output_exists,
);
repeats!(repeat_gitea on Gitea => a_mock_that_fills_a_gap_is_provisional_until_the_output_exists);

const MOCKS: &str = r#"mock_outputs = { id = "mock", more = "mock" }"#;
const MERGE: &str = r#"mock_outputs_merge_strategy_with_state = "shallow""#;

/// Each unit writes its name and what it was given to the journal, and passes both on as its `id`.
async fn begin(world: &mut World, repo: &str, more: &[(&str, &str)]) {
    let state = world.path("state");
    let journal = world.path("journal");
    let root = format!(
        r#"remote_state {{
  backend  = "local"
  generate = {{ path = "backend.tf", if_exists = "overwrite" }}
  config   = {{ path = "{state}/${{path_relative_to_include()}}" }}
}}
inputs = {{ name = basename(get_terragrunt_dir()) }}
"#
    );
    let module = format!(
        r#"variable "name" {{}}
variable "given" {{ default = "" }}
resource "terraform_data" "it" {{
  input = "${{var.name}}<${{var.given}}"
  provisioner "local-exec" {{ command = "echo '${{self.input}}' >> {journal}" }}
}}
output "id" {{ value = terraform_data.it.output }}
"#
    );
    world.setup.listen(Transport::Socket);
    world.setup.engine = format!("terragrunt = {:?}", tools::find("terragrunt"));
    world.setup.repo = repo.to_owned();
    world
        .begin(
            &[
                &[
                    ("root.hcl", &root[..]),
                    ("modules/link/main.tf", &module[..]),
                ],
                more,
            ]
            .concat(),
        )
        .await;
}

fn unit(more: &str) -> String {
    format!(
        "include \"root\" {{ path = find_in_parent_folders(\"root.hcl\") }}\nterraform {{ source = \"../../modules//link\" }}\n{more}"
    )
}

/// `settings` go in its `terraform` block.
fn unit_with(settings: &str) -> String {
    unit("").replace(
        "{ source = \"../../modules//link\" }",
        &format!("{{\nsource = \"../../modules//link\"\n{settings}\n}}"),
    )
}

fn hook(when: &str, verb: &str, script: &str) -> String {
    format!(
        "{when}_hook \"h\" {{\ncommands = [\"{verb}\"]\nexecute = [\"sh\", \"-c\", {script:?}]\n}}\n"
    )
}

fn after(upstream: &str, settings: &str, output: &str) -> String {
    unit(&format!(
        "dependency \"up\" {{\nconfig_path = \"../{upstream}\"\n{settings}\n}}\ninputs = {{ given = dependency.up.outputs.{output} }}\n"
    ))
}

async fn a_tree_six_layers_deep_is_applied_layer_by_layer_with_real_values(world: &mut World) {
    begin(
        world,
        "apply_remaining_layers = true\nlook_ahead = false",
        &[],
    )
    .await;
    // Their names run against their order.
    let only_to_plan = format!("{MOCKS}\nmock_outputs_allowed_terraform_commands = [\"plan\"]");
    let units = [
        ("f", unit("")),
        ("e", after("f", MOCKS, "id")),
        ("e2", after("f", "", "id")),
        ("d", after("e", &only_to_plan, "id")),
        ("c", after("d", "", "id")),
        ("b", after("c", &format!("{MOCKS}\n{MERGE}"), "id")),
        ("a", after("b", MOCKS, "id")),
    ];
    let files = units.map(|(name, code)| (format!("live/{name}/terragrunt.hcl"), code));
    let pull = world.open_pull("Build it all", &borrowed(&files)).await;
    let status = expect(world, &pull.head, PLAN, "success").await;
    assert_has(&status.description, &["4 provisional", "2 waiting"]);
    let summary = last_reply(world, &pull);
    assert_has(
        &summary,
        &[
            "Layer 1",
            "`live/f`",
            "Layer 2",
            "`live/e`",
            "mock outputs",
            "`live/e2` · waiting",
            "Layer 6",
            "`live/a`",
        ],
    );
    assert!(!summary.contains("failed"), "{summary}");
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &[
            "```mermaid\nflowchart LR",
            "p0[\"live/f\"]",
            "p5 --> p6\n```",
        ],
    );

    let commit = world.merge(&pull, "squash").await;
    let second = until_said(world, "The next layer is planned", 1).await;
    assert_has(
        &second.text,
        &[
            "`live/f`: 1 added",
            "`live/e`: held",
            "`live/e2`: held",
            "`live/d`: waits for",
        ],
    );
    assert_eq!(journal(world), ["f<"]);
    assert_eq!(latest_state(world, &commit, APPLY).await, "pending");

    click(world, Member::Reviewer, &second, "Apply")
        .await
        .done("confirmed");
    let third = until_said(world, "The next layer is planned", 2).await;
    assert_eq!(
        journal(world).len(),
        3,
        "one click applies the whole of one layer"
    );
    click(world, Member::Reviewer, &third, "Apply remaining layers")
        .await
        .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(
        journal(world)[3..],
        ["d<e<f<", "c<d<e<f<", "b<c<d<e<f<", "a<b<c<d<e<f<"]
    );
    assert!(world.alerts().is_empty(), "every hold was expected");
}

async fn a_mock_that_nothing_replaces_is_never_applied(world: &mut World) {
    begin(world, "", &[("live/never/terragrunt.hcl", &unit(""))]).await;
    let empty = after("never", MOCKS, "id");
    let gap = after("real", &format!("{MOCKS}\n{MERGE}"), "more");
    land(
        world,
        "Real",
        &[("live/real/terragrunt.hcl", &unit(""))],
        "success",
    )
    .await;
    let (pull, _) = land(
        world,
        "Mocked",
        &[
            ("live/empty/terragrunt.hcl", &empty),
            ("live/gap/terragrunt.hcl", &gap),
        ],
        "failure",
    )
    .await;
    assert_has(
        &world.thread(&pull)[1].text,
        &[
            "`live/empty`",
            "It cannot be applied until",
            "`live/gap`",
            "It cannot be applied until",
        ],
    );
    assert_has(
        &world.alerts()[0].text,
        &[
            "`live/empty`: not applied, as its plan has mock outputs",
            "`live/gap`: could not be planned",
            "\"more\"",
        ],
    );

    // Nor by confirming a plan that shows the mock.
    slash(world, Member::Reviewer, "plan $ -p live/empty -p live/gap")
        .await
        .done("planning_branch");
    let held = until_said(world, "Planned, and waiting for confirmation", 1).await;
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_eq!(journal(world), ["real<"]);
}

async fn a_mock_that_fills_a_gap_is_provisional_until_the_output_exists(world: &mut World) {
    begin(world, "look_ahead = false", &[]).await;
    land(
        world,
        "Net",
        &[("live/net/terragrunt.hcl", &unit(""))],
        "success",
    )
    .await;
    let app = after("net", &format!("{MOCKS}\n{MERGE}"), "more");
    let files = [
        ("live/net/more.tf", r#"output "more" { value = "real" }"#),
        ("live/app/terragrunt.hcl", &app),
    ];
    let pull = planned_pull(world, "App", &files).await;
    assert_has(
        &last_reply(world, &pull),
        &[
            "`live/app`",
            "it uses mock outputs",
            "planned afresh after `live/net`",
        ],
    );
    let commit = world.merge(&pull, "squash").await;
    let held = until_said(world, "The next layer is planned", 1).await;
    assert_eq!(held.button_labels(), ["Apply", "Recheck", "Show plan"]);
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["net<", "app<real"]);
}

async fn mocks_that_are_meant_to_stay_are_applied(world: &mut World) {
    begin(world, "", &[("live/never/terragrunt.hcl", &unit(""))]).await;
    let place = r#"resource "terraform_data" "cwd" { input = path.cwd }"#;
    let app = after("never", &format!("{MOCKS}\nskip_outputs = true"), "id");
    let (pull, _) = land(
        world,
        "App",
        &[
            ("live/app/terragrunt.hcl", &app),
            ("live/app/cwd.tf", place),
        ],
        "success",
    )
    .await;
    assert!(!world.thread(&pull)[1].text.contains("rovisional"));
    assert_eq!(journal(world), ["app<mock"]);
}

async fn a_sensitive_output_stays_hidden_in_the_unit_that_takes_it(world: &mut World) {
    begin(world, "slack_detail = 'diff'\nlook_ahead = false", &[]).await;
    let output = "output \"password\" {\n  value = join(\"-\", [\"correct\", \"horse\"])\n  sensitive = true\n}";
    land(
        world,
        "Db",
        &[
            ("live/db/terragrunt.hcl", &unit("")),
            ("live/db/out.tf", output),
        ],
        "success",
    )
    .await;
    let pull = planned_pull(
        world,
        "App",
        &[("live/app/terragrunt.hcl", &after("db", "", "password"))],
    )
    .await;
    let comment = world.forge.comments(pull.number).await.concat();
    assert_has(&comment, &["input", "app<"]);
    assert!(
        !format!("{comment}{}", last_reply(world, &pull)).contains("correct-horse"),
        "{comment}"
    );

    // Nor does the value that it had before show.
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, "success").await;
    land(
        world,
        "Rotate",
        &[("live/db/out.tf", &output.replace("horse", "pony"))],
        "failure",
    )
    .await;
    let pull = planned_pull(world, "Again", &[("live/app/more.tf", "# Nothing")]).await;
    let comment = world.forge.comments(pull.number).await.concat();
    assert_has(&comment, &["input", "->"]);
    assert!(!comment.contains("correct-"), "{comment}");
}

async fn hooks_run_and_their_failures_are_told_apart_from_the_engines(world: &mut World) {
    begin(world, "", &[]).await;
    // An engine's 2 means that there are changes.
    let hooked = |when: &str, verb: &str| {
        unit_with(&hook(
            when,
            verb,
            &format!("echo {{}}; echo no {when} >&2; exit 2"),
        ))
    };
    let files = [
        ("live/a/terragrunt.hcl", &hooked("before", "apply")[..]),
        ("live/b/terragrunt.hcl", &hooked("after", "apply")),
    ];
    land(world, "Hooks", &files, "failure").await;
    let alert = &world.alerts()[0].text;
    assert_has(
        alert,
        &[
            "`live/a`: the apply failed before finishing any resource",
            "no before",
        ],
    );
    assert_has(
        alert,
        &[
            "`live/b`: the apply failed after finishing `terraform_data.it`",
            "no after",
        ],
    );
    assert_eq!(journal(world), ["b<"]);

    let pull = world
        .open_pull(
            "Policy",
            &[("live/c/terragrunt.hcl", &hooked("after", "plan"))],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &world.forge.comments(pull.number).await[0],
        &["live/c", "failed", "no after"],
    );
}

async fn an_apply_outlives_the_server_and_is_cancelled_without_losing_state(world: &mut World) {
    begin(world, "", &[]).await;
    let waits = slow(world, "slow").replace(
        "{\n  provisioner",
        "{\n  depends_on = [terraform_data.it]\n  provisioner",
    );
    let pull = planned_pull(
        world,
        "Slow",
        &[
            ("live/a/terragrunt.hcl", &unit("")),
            ("live/a/slow.tf", &waits),
        ],
    )
    .await;
    let commit = world.merge(&pull, "squash").await;
    until_journal_is(world, &["a<", "slow"]).await;
    world.start().await;
    comment(world, testkit::forge::Role::Reviewer, &pull, "cancel")
        .await
        .done("cancelled");
    expect(world, &commit, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &[
            "the apply was cancelled by reviewer after finishing",
            "terraform_data.it",
        ],
    );

    release(world);
    comment(world, testkit::forge::Role::Reviewer, &pull, "apply")
        .await
        .done("retrying");
    until("the retry", async || {
        (journal(world).len() > 2).then_some(())
    })
    .await;
    world.until_status(&commit, APPLY, "success").await;
    assert_eq!(
        journal(world),
        ["a<", "slow", "slow"],
        "what had been made was in the state"
    );
}

async fn a_dependency_that_is_skipped_for_plans_alone_gives_no_mock_to_an_apply(world: &mut World) {
    begin(world, "", &[]).await;
    land(
        world,
        "Net",
        &[("live/net/terragrunt.hcl", &unit(""))],
        "success",
    )
    .await;
    let app = after(
        "net",
        &format!("{MOCKS}\nskip_outputs = get_terraform_command() == \"plan\""),
        "id",
    );
    land(
        world,
        "App",
        &[("live/app/terragrunt.hcl", &app)],
        "failure",
    )
    .await;
    assert_has(
        &world.alerts()[0].text,
        &["`live/app`", "differs between a plan and an apply"],
    );
    assert_eq!(journal(world), ["net<"]);
}

async fn a_hook_reads_the_units_own_plan_file(world: &mut World) {
    begin(world, "", &[]).await;
    let out =
        "extra_arguments \"out\" {\ncommands = [\"plan\"]\narguments = [\"-out=own.plan\"]\n}\n";
    let check = hook(
        "after",
        "plan",
        "$TG_CTX_TF_PATH show -json own.plan | grep -q terraform_data.it",
    );
    land(
        world,
        "Checked",
        &[(
            "live/a/terragrunt.hcl",
            &unit_with(&format!("{out}{check}")),
        )],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["a<"]);
}

async fn a_hook_that_hangs_is_cancelled(world: &mut World) {
    begin(world, "", &[]).await;
    let hangs = hook(
        "before",
        "apply",
        &format!("echo hook >> {}; sleep 600", world.path("journal")),
    );
    let pull = planned_pull(
        world,
        "Hangs",
        &[("live/a/terragrunt.hcl", &unit_with(&hangs))],
    )
    .await;
    let commit = world.merge(&pull, "squash").await;
    until_journal_is(world, &["hook"]).await;
    comment(world, testkit::forge::Role::Reviewer, &pull, "cancel")
        .await
        .done("cancelled");
    expect(world, &commit, APPLY, "failure").await;
    assert_eq!(journal(world), ["hook"]);
}

async fn no_unit_of_a_merge_sees_what_another_has_written(world: &mut World) {
    world.setup.parallelism = 1;
    begin(world, "", &[]).await;
    let code = unit_with(&hook("before", "apply", "mkdir ${get_repo_root()}/planted"));
    let files =
        ["live/a/terragrunt.hcl", "live/b/terragrunt.hcl"].map(|file| (file, code.as_str()));
    land(world, "Both", &files, "success").await;
    assert_eq!(
        BTreeSet::from_iter(journal(world)),
        ["a<", "b<"].map(String::from).into()
    );
}
