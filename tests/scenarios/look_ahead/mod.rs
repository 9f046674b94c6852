//! Dependents that are planned with the outputs which their upstream's plans would leave.

mod generated;
pub mod terragrunt;

use testkit::forge::Role;
use testkit::slack::Member;
use testkit::world::{Pull, World};

use crate::support::*;
use crate::talk::*;

on_github!(
    one_approval_applies_three_layers_that_the_pull_has_shown,
    dependents_with_the_same_look_ahead_are_one_entry,
    a_dependent_that_does_more_than_its_look_ahead_is_held,
    a_look_ahead_does_not_count_if_its_upstream_was_not_applied_as_reviewed,
    a_dependent_of_another_team_needs_that_teams_approval,
    what_cannot_be_known_waits_and_a_lost_output_fails,
    a_planned_output_that_is_sensitive_stays_hidden,
    each_way_of_reading_a_state_is_followed,
    an_open_pull_applies_its_dependents_too,
);
scenarios!(over_terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    one_approval_applies_three_layers_that_the_pull_has_shown,
    each_way_of_reading_a_state_is_followed,
);

/// A block called `up` that reads the state of `upstream`. `more` goes inside it.
fn state_of(world: &World, upstream: &str, more: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"up\" {{\n  backend = \"local\"\n  config = {{ path = \"{}\" }}\n{more}\n}}\n",
        world.path(&format!("state/{upstream}"))
    )
}

const GIVEN: &str = "data.terraform_remote_state.up.outputs";

/// Its `id` is new, and unknown until the apply, whenever `edition` changes.
fn network(edition: u32) -> String {
    format!(
        "resource \"terraform_data\" \"vpc\" {{ triggers_replace = {edition} }}\n\
         output \"id\" {{ value = terraform_data.vpc.id }}\n"
    )
}

/// Is replaced when its upstream's `id` changes, says so in the journal, and has an `id` of its own.
fn dependent(world: &World, name: &str, upstream: &str) -> String {
    let journal = world.path("journal");
    state_of(world, upstream, "")
        + &format!(
            r#"resource "terraform_data" "it" {{
  triggers_replace = {GIVEN}.id
  provisioner "local-exec" {{ command = "echo {name} >> {journal} # ${{{GIVEN}.id}}" }}
}}
output "id" {{ value = terraform_data.it.id }}
"#
        )
}

/// Lands `net`, and `db` which reads it.
async fn begin_with_two_layers(world: &mut World, repo: &str) {
    begin_talking(world, repo, &["net", "db"], &[]).await;
    let files = [
        ("net/main.tf", &network(1)[..]),
        ("db/main.tf", &dependent(world, "db", "net")),
    ];
    let pull = approved_pull(world, "Both", &files).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
}

fn summary(world: &World, pull: &Pull) -> String {
    world.thread(pull).swap_remove(1).text
}

async fn one_approval_applies_three_layers_that_the_pull_has_shown(world: &mut World) {
    begin_talking(world, "", &["net", "db", "app", "dns"], &[]).await;
    let by_name = state_of(world, "net", "") + &format!("output \"a\" {{ value = {GIVEN}.name }}");
    let files = [
        ("net/main.tf", &network(1)[..]),
        ("net/name.tf", "output \"name\" { value = \"core\" }"),
        ("db/main.tf", &dependent(world, "db", "net")),
        ("app/main.tf", &dependent(world, "app", "db")),
        ("dns/main.tf", &by_name),
    ];
    land(world, "From nothing", &files, "success").await;
    assert_eq!(journal(world), ["db", "app"]);

    let states =
        || ["db", "app"].map(|it| std::fs::read(world.path(&format!("state/{it}"))).unwrap());
    let before = states();
    let pull = planned_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    // A push that leaves `net` alone must not lose the look-aheads with the reuse of its plan.
    let head = world
        .push(&pull.branch, &pull.branch, "Explain", &[("README.md", "")])
        .await;
    expect(world, &head, PLAN, "success").await;
    let shown = summary(world, &pull);
    assert_has(
        &shown,
        &[
            "3 to replace",
            "Layer 2",
            "`db`",
            "Look-ahead: this pull does not touch it",
            "*replace* `terraform_data.it`",
            "`triggers_replace` (known after apply) *forces replacement*",
            "Layer 3",
            "`app`",
        ],
    );
    assert!(
        !shown.contains("`dns`") && !shown.contains("rovisional"),
        "{shown}"
    );
    assert!(!said_on(world, &pull).await.contains("planwire_look_ahead"));
    assert_eq!((states(), journal(world).len()), (before, 2));

    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world), ["db", "app", "db", "app"]);
    assert!(world.alerts().is_empty());
    let root = root(world, &pull);
    assert_has(
        &root.text,
        &[
            "3 of 3 projects done, counting 2 dependents",
            "3 replaced",
            "approved by reviewer, merged by",
        ],
    );
    let plans = click(world, Member::Reviewer, &root, "Show plan")
        .await
        .answered();
    assert_has(&plans, &["`net`", "`db`", "`app`"]);
}

async fn dependents_with_the_same_look_ahead_are_one_entry(world: &mut World) {
    begin_talking(world, "", &["net", "east", "west"], &[]).await;
    let files = [
        ("net/main.tf", &network(1)[..]),
        ("east/main.tf", &dependent(world, "east", "net")),
        ("west/main.tf", &dependent(world, "west", "net")),
    ];
    land(world, "From nothing", &files, "success").await;

    let pull = planned_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    let shown = summary(world, &pull);
    assert_has(&shown, &["`east`, `west` · 1 to replace"]);
    for once in ["`east`", "Look-ahead: this pull does not touch"] {
        assert_eq!(shown.matches(once).count(), 1, "{shown}");
    }
    let root = root(world, &pull).text;
    assert_eq!(root.matches("`terraform_data.it`").count(), 1, "{root}");
}

async fn a_dependent_that_does_more_than_its_look_ahead_is_held(world: &mut World) {
    let size = world.path("size");
    std::fs::write(&size, "1").unwrap();
    begin_with_two_layers(world, "").await;
    let sized =
        format!("resource \"terraform_data\" \"disk\" {{ input = tonumber(file({size:?})) }}");
    land(world, "Disk", &[("db/disk.tf", &sized)], "success").await;

    let pull = approved_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    std::fs::write(&size, "2").unwrap();
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    let held = last_reply(world, &pull);
    assert_has(
        &held,
        &[
            "`db`: held",
            "`terraform_data.disk` was not in the reviewed plan",
            "`input` 1 → 2",
            "2 other changes as reviewed",
            "👉 <@U0REVIEWER>",
        ],
    );
    assert!(!held.contains("terraform_data.it"), "{held}");
    assert_eq!(journal(world), ["db"]);
}

async fn a_look_ahead_does_not_count_if_its_upstream_was_not_applied_as_reviewed(
    world: &mut World,
) {
    let edition = world.path("edition");
    std::fs::write(&edition, "2").unwrap();
    begin_with_two_layers(world, "").await;
    let from_file = network(0).replace("= 0", &format!("= file({edition:?})"));
    // This fails once the unreviewed change is made, and its retry does only what was reviewed.
    let failing = running("last", &format!("test -e {}", world.path("released"))).replacen(
        '{',
        "{\n  depends_on = [terraform_data.vpc]",
        1,
    );
    let pull = approved_pull(
        world,
        "Replace",
        &[("net/main.tf", &(from_file + &failing))],
    )
    .await;
    std::fs::write(&edition, "3").unwrap();
    let commit = world.merge(&pull, "merge").await;
    let held = until_said(world, "`net`: held", 1).await;
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .done("confirmed");

    let failed = until_said(world, "`net`: the apply failed", 1).await;
    release(world);
    click(world, Member::Reviewer, &failed, "Retry")
        .await
        .done("retrying");

    let next = until_said(
        world,
        "rests on a project that was not applied as reviewed",
        1,
    )
    .await;
    assert_eq!(journal(world), ["db"]);
    let earlier = world
        .thread(&pull)
        .into_iter()
        .find(|it| it.ts == held.ts)
        .unwrap();
    assert!(!earlier.text.contains("👉"), "{}", earlier.text);
    click(world, Member::Reviewer, &next, "Apply")
        .await
        .done("confirmed");
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["db", "db"]);
}

async fn a_dependent_of_another_team_needs_that_teams_approval(world: &mut World) {
    begin_with_two_layers(world, "allow_apply.db = ['reviewer']").await;
    assert_eq!(journal(world), ["db"]);

    world.setup.repo = "allow_apply.db = ['dba']".into();
    world.restart_and_settle().await;
    let pull = approved_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    world.merge(&pull, "merge").await;
    let held = until_said(world, "nobody whom `allow_apply` names for it approved", 1).await;
    assert_has(&held.text, &["`net`: 1 replaced", "👉 dba"]);
    click(world, Member::Reviewer, &held, "Apply")
        .await
        .refused("not_allowed");
    assert_eq!(journal(world), ["db"]);
}

async fn what_cannot_be_known_waits_and_a_lost_output_fails(world: &mut World) {
    begin_with_two_layers(world, "").await;
    let renamed = network(1).replace("\"id\"", "\"vpc_id\"");
    let broken = world
        .open_pull("Rename", &[("net/main.tf", &renamed)])
        .await;
    expect(world, &broken.head, PLAN, "failure").await;
    assert_has(
        &summary(world, &broken),
        &["`db` · failed", "attribute named \"id\""],
    );

    let each = format!("resource \"terraform_data\" \"each\" {{ for_each = toset([{GIVEN}.id]) }}");
    land(world, "Each", &[("db/each.tf", &each)], "success").await;

    let pull = planned_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    assert_has(
        &summary(world, &pull),
        &[
            "`db` · waiting: it can be planned only after `net`",
            "no look-ahead",
            "Invalid for_each argument",
        ],
    );
    world.merge(&pull, "merge").await;
    until_said(world, "The next layer is planned", 1).await;
    assert!(world.alerts().is_empty() && journal(world).len() == 1);
}

async fn a_planned_output_that_is_sensitive_stays_hidden(world: &mut World) {
    begin_talking(world, "slack_detail = 'diff'", &["vault", "app"], &[]).await;
    let vault = |word: &str| {
        format!(
            "output \"password\" {{\n  value = join(\"-\", [\"{word}\", \"hunter\"])\n  sensitive = true\n}}\n"
        )
    };
    let app = state_of(world, "vault", "")
        + &format!(
            "resource \"terraform_data\" \"it\" {{ input = {{ url = \"db://a:${{{GIVEN}.password}}@b\" }} }}"
        );
    let files = [
        ("vault/main.tf", &vault("first")[..]),
        ("app/main.tf", &app),
    ];
    let (first, _) = land(world, "Both", &files, "success").await;
    let (second, _) = land(
        world,
        "Rotate",
        &[("vault/main.tf", &vault("second"))],
        "success",
    )
    .await;
    assert_has(
        &summary(world, &second),
        &["`app`", "`input.url` (sensitive)"],
    );

    // A clean plan has no diff, and can still have a warning.
    let check = format!(
        "check \"up\" {{\n  assert {{\n    condition = {GIVEN}.password == \"\"\n    \
         error_message = \"Cannot use ${{{GIVEN}.password}}.\"\n  }}\n}}\n"
    );
    let clean = planned_pull(world, "Check", &[("app/check.tf", &check)]).await;
    assert_has(
        &summary(world, &clean),
        &["no changes", "fails: Cannot use (sensitive value)."],
    );

    let mut all = world.log() + &said_on(world, &first).await + &said_on(world, &second).await;
    all.extend(world.slack.messages().into_iter().map(|it| it.text));
    assert!(!all.contains("-hunter"), "{all}");
    assert_eq!(world.count("plans WHERE report LIKE '%-hunter%'").await, 0);
}

async fn each_way_of_reading_a_state_is_followed(world: &mut World) {
    begin_with(world, &["net", "dns", "counted", "keyed", "nested"], &[]).await;
    let outputs = |edition: u32| format!("output \"zones\" {{ value = toset([\"a{edition}\"]) }}");
    let using =
        |zones: &str| format!("resource \"terraform_data\" \"it\" {{ for_each = {zones} }}\n");
    let up = "data.terraform_remote_state.up";
    let counted = state_of(world, "net", "count = 1") + &using(&format!("{up}[0].outputs.zones"));
    let keyed = state_of(world, "${each.key}", "for_each = toset([\"net\", \"dns\"])")
        + &using(&format!(
            "setunion([for state in {up} : state.outputs.zones]...)"
        ));
    let module = state_of(world, "net", "")
        + &format!("locals {{ whole = {up} }}\n")
        + &using("local.whole.outputs.zones");
    let upstream = [
        ("net/main.tf", &outputs(1)[..]),
        ("dns/main.tf", &outputs(7)),
    ];
    land(world, "Upstream", &upstream, "success").await;
    let readers = [
        ("counted/main.tf", &counted[..]),
        ("keyed/main.tf", &keyed),
        (
            "nested/main.tf",
            "module \"m\" { source = \"../modules/m\" }",
        ),
        ("modules/m/main.tf", &module),
    ];
    land(world, "Readers", &readers, "success").await;

    let (pull, _) = land(world, "Move", &[("net/main.tf", &outputs(2))], "success").await;
    let shown = summary(world, &pull);
    assert_has(
        &shown,
        &["3 to add, 3 to destroy", "3 projects by look-ahead"],
    );
    assert!(!shown.contains("a7"), "{shown}");
}

async fn an_open_pull_applies_its_dependents_too(world: &mut World) {
    begin_with_two_layers(world, "").await;
    world.setup.repo = "apply_before_merge = true\napply_on_merge = false".into();
    world.restart_and_settle().await;
    let pull = approved_pull(world, "Replace", &[("net/main.tf", &network(2))]).await;
    next_second().await;
    comment(world, Role::Reviewer, &pull, "apply")
        .await
        .done("applying");
    expect(world, &pull.head, APPLY, "success").await;
    assert_eq!(journal(world), ["db", "db"]);
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world).len(), 2);
}
