//! What a reviewer can tell from the thread alone, and what it says once the pull is over.

use testkit::forge::Role;
use testkit::git::DELETED;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    a_change_names_its_attributes_and_strings_are_shown_only_on_request,
    the_same_change_is_said_once_and_the_exception_stands_out,
    thousands_of_resources_take_a_few_messages,
    a_rename_is_offered_a_moved_block_that_works,
    a_request_to_approve_again_names_only_what_is_new,
    what_is_pending_on_the_base_is_set_apart_and_a_later_merge_takes_over,
    a_thread_tells_what_failed_and_how_it_was_mended,
    a_freeze_is_on_the_pull_and_its_backlog_stops_asking,
    a_command_with_no_mention_gets_a_hint,
);
scenarios!(over_terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    a_change_names_its_attributes_and_strings_are_shown_only_on_request,
);

fn holding(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}

async fn a_change_names_its_attributes_and_strings_are_shown_only_on_request(world: &mut World) {
    let code = |range: &str, action: &str, size: u32| {
        let rule = format!("{{ from_port = 5432, to_port = 5432, cidr_blocks = [\"{range}\"] }}");
        let policy = format!(
            "jsonencode({{ Statement = [{{ Effect = \"Allow\", Action = \"{action}\" }}] }})"
        );
        let check = |name| {
            format!(
                "check \"{name}\" {{\n  assert {{\n    condition = terraform_data.disk.triggers_replace < 2\n    \
                 error_message = \"It is too large.\"\n  }}\n}}\n"
            )
        };
        holding(
            "db",
            &format!("{{ ingress = [{rule}], policy = {policy} }}"),
        ) + &format!("resource \"terraform_data\" \"disk\" {{ triggers_replace = {size} }}\n")
            + &check("cost")
            + &check("size")
    };
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "First",
        &[("app/main.tf", &code("10.0.0.0/8", "s3:Get", 1))],
        "success",
    )
    .await;
    let files = [("app/main.tf", &code("0.0.0.0/0", "<!here>", 2)[..])];
    let pull = planned_pull(world, "Open", &files).await;
    let shown = last_reply(world, &pull);
    assert_has(
        &shown,
        &[
            "*replace* `terraform_data.disk`: `triggers_replace` 1 → 2 *forces replacement*",
            "`input.ingress[0].cidr_blocks` (port 5432) gains ⚠️ any address",
            "`input.policy.Statement[0].Action`",
            "The check `cost` fails: It is too large.",
            "The check `size` fails",
        ],
    );
    assert!(
        !shown.contains("0.0.0") && !shown.contains("s3:Get"),
        "{shown}"
    );
    assert_has(
        &root(world, &pull).text,
        &["any address or a wildcard in `terraform_data.db`"],
    );

    world.setup.repo = "slack_detail = 'values'".into();
    world.restart_and_settle().await;
    let pull = planned_pull(world, "Open again", &files).await;
    assert_has(
        &last_reply(world, &pull),
        &["(`0.0.0.0/0`)", "`s3:Get` → `&lt;!here&gt;`"],
    );
}

async fn the_same_change_is_said_once_and_the_exception_stands_out(world: &mut World) {
    let projects = ["a", "b", "c", "odd"];
    begin_with(world, &projects, &[]).await;
    let files = |usual: &str, odd: &str| {
        projects.map(|name| {
            let size = if name == "odd" { odd } else { usual };
            let code = holding("web", &format!("{{ size = \"{size}\" }}\n  count = 3"));
            (format!("{name}/main.tf"), code)
        })
    };
    land(
        world,
        "First",
        &borrowed(&files("small", "small")),
        "success",
    )
    .await;
    let pull = planned_pull(world, "Grow", &borrowed(&files("large", "huge"))).await;
    for text in [last_reply(world, &pull), said_on(world, &pull).await] {
        let entry = "change `terraform_data.web[*]` × 3";
        assert_has(
            &text,
            &[
                "`a`, `b`, `c` · 3 to change in each",
                entry,
                "odd",
                entry,
                "unlike the other 9",
            ],
        );
        assert_eq!(text.matches(entry).count(), 2, "{text}");
    }
}

async fn thousands_of_resources_take_a_few_messages(world: &mut World) {
    world.setup.repo = "slack_detail = 'diff'".into();
    begin_with(world, &["app"], &[]).await;
    let count = setting("PLANWIRE_RESOURCES", 1_500);
    let counted = holding("each", &format!("count.index\n  count = {count}"));
    let distinct = String::from_iter((0..300).map(|at| holding(&format!("r{at}"), "1")));
    let pull = planned_pull(world, "Many", &[("app/main.tf", &(counted + &distinct))]).await;
    let thread = world.thread(&pull);
    let text = String::from_iter(thread.iter().map(|it| it.text.as_str()));
    assert_has(
        &text,
        &[
            &format!("add `terraform_data.each[*]` × {count}"),
            "… and 201 more",
            "The rest of the diff is too long",
        ],
    );
    let comments = world.forge.comments(pull.number).await.len();
    assert!(
        thread.len() <= 6 && comments <= 3,
        "{} and {comments}",
        thread.len()
    );
}

async fn a_rename_is_offered_a_moved_block_that_works(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let twins = |name: &str| holding(name, "\"twin\"\n  count = 2");
    let counted = holding("x", "[\"red\", \"blue\"][count.index]\n  count = 2") + &twins("twin");
    land(world, "First", &[("app/main.tf", &counted)], "success").await;

    let keyed = holding("x", "each.key\n  for_each = toset([\"red\", \"blue\"])");
    let files = [
        (
            "app/main.tf",
            &("module \"m\" { source = \"./m\" }\n".to_owned() + &twins("other"))[..],
        ),
        ("app/m/main.tf", &keyed),
    ];
    let pull = planned_pull(world, "Tidy", &files).await;
    assert_has(
        &last_reply(world, &pull),
        &["2 renames with no `moved` block"],
    );
    let said = said_on(world, &pull).await;
    let blocks = said
        .split_once("```hcl\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    assert!(
        !blocks.contains("twin"),
        "which twin is which cannot be told"
    );

    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "Move",
            &[("app/moved.tf", blocks)],
        )
        .await;
    let status = expect(world, &head, PLAN, "success").await;
    assert_eq!(status.description, "2 to add, 2 to destroy, 2 to move");
}

async fn a_request_to_approve_again_names_only_what_is_new(world: &mut World) {
    let size = world.path("size");
    std::fs::write(&size, "1").unwrap();
    begin_talking(world, "", &["app"], &[]).await;
    let code = holding("same", "1") + &holding("disk", &format!("tonumber(file({size:?}))"));
    let pull = approved_pull(world, "Add", &[("app/main.tf", &code)]).await;
    next_second().await;
    std::fs::write(&size, "2").unwrap();
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    let again = until_said(world, "Approve again", 1).await.text;
    assert_has(
        &again,
        &[
            "<@U0REVIEWER>",
            "`terraform_data.disk` would get other values for `input`",
            "`input` = 2",
            "1 other change as approved",
        ],
    );
    assert!(
        !again.contains("terraform_data.same") && !again.contains("U0AUTHOR"),
        "{again}"
    );
}

async fn what_is_pending_on_the_base_is_set_apart_and_a_later_merge_takes_over(world: &mut World) {
    let size = world.path("size");
    std::fs::write(&size, "1").unwrap();
    let order = "projects:\n  - dir: db\n  - dir: app\n    depends_on: [db]\n";
    begin_talking(world, "", &["db", "app"], &[("planwire.yaml", order)]).await;
    let disk = holding("disk", &format!("tonumber(file({size:?}))"));
    let first = planned_pull(world, "Disk", &[("db/disk.tf", &disk)]).await;
    std::fs::write(&size, "2").unwrap();
    expect(world, &world.merge(&first, "merge").await, APPLY, "failure").await;

    let behind = planned_pull(world, "App", &[("app/main.tf", &holding("web", "1"))]).await;
    world.merge(&behind, "merge").await;
    until_said(
        world,
        "waits for `db`, which is held in #1 until someone confirms it there",
        1,
    )
    .await;

    let second = planned_pull(world, "More", &[("db/more.tf", &holding("more", "1"))]).await;
    assert_has(
        &last_reply(world, &second),
        &[
            "add `terraform_data.more`",
            "already pending on its base branch",
            "add `terraform_data.disk`",
        ],
    );
    std::fs::write(&size, "3").unwrap();
    expect(
        world,
        &world.merge(&second, "merge").await,
        APPLY,
        "failure",
    )
    .await;
    let older = &world.alerts()[0];
    assert_has(
        &older.text,
        &[
            "Taken over by a later merge",
            "#3 has changed the project since",
        ],
    );
    assert!(
        world
            .slack
            .click(Member::Reviewer, older, "Retry")
            .is_none()
    );
}

async fn a_thread_tells_what_failed_and_how_it_was_mended(world: &mut World) {
    begin_talking(world, "", &["app", "db"], &[]).await;
    let flaky = running(
        "it",
        &format!(
            "test -e {} || {{ echo quota; exit 1; }}",
            world.path("released")
        ),
    );
    let (pull, commit) = land(world, "Add", &[("app/main.tf", &flaky)], "failure").await;
    click(world, Member::Reviewer, &world.alerts()[0], "Retry")
        .await
        .done("retrying");
    let same = "The error is the same as before";
    until_said(world, same, 1).await;
    assert_has(&world.alerts()[1].text, &[same]);
    let with_error = world
        .slack
        .messages()
        .into_iter()
        .filter(|it| it.text.contains("local-exec provisioner error"));
    assert_eq!(
        with_error.count(),
        2,
        "once in the thread, and once in the alert"
    );

    release(world);
    click(world, Member::Reviewer, &world.alerts()[0], "Retry")
        .await
        .done("retrying");
    world.until_status(&commit, APPLY, "success").await;
    world.settle().await;
    let mended = "It had failed, and reviewer had it tried again";
    assert_has(
        &root(world, &pull).text,
        &["*Applied*", mended, "not approved, merged by"],
    );
    assert_has(
        &world.alerts()[0].text,
        &[
            "Resolved",
            "`app` had failed",
            "local-exec provisioner error",
        ],
    );
    assert_has(&latest(world, "is left to apply").text, &[mended]);

    let broken = running("it", "exit 1");
    let (failed, _) = land(world, "Break", &[("db/main.tf", &broken)], "failure").await;
    land(world, "Revert", &[("db/main.tf", DELETED)], "success").await;
    let told = root(world, &failed).text;
    assert_has(
        &told,
        &[
            "Superseded, and not applied itself",
            "had failed, and was taken care of by",
            "(#3, by author)",
        ],
    );
    assert!(!told.contains("done"), "{told}");

    let gone = [("app/main.tf", DELETED), ("app/backend.tf", DELETED)];
    let (removal, _) = land(world, "Remove", &gone, "success").await;
    assert_has(
        &said_on(world, &removal).await,
        &["🗑️ Removed from the code", "Nothing was destroyed"],
    );
}

async fn a_freeze_is_on_the_pull_and_its_backlog_stops_asking(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &holding("it", "1"))]).await;
    let told = slash(world, Member::Reviewer, "lock $ --reason sale")
        .await
        .done("locked");
    assert_eq!(told, "", "the notice is in the channel where it was typed");
    assert_has(
        &said_on(world, &pull).await,
        &["would not be applied for now", "frozen by reviewer", "sale"],
    );
    let status = expect(world, &pull.head, PLAN, "success").await;
    assert_eq!(status.description, "Frozen by reviewer; 1 to add");

    let commit = world.merge(&pull, "merge").await;
    until_said(world, "Waiting to apply", 1).await;
    slash(world, Member::Reviewer, "unlock $")
        .await
        .done("unlocked");
    let backlog = latest(world, "waited behind it");
    click(world, Member::Reviewer, &backlog, "Apply")
        .await
        .done("backlog_confirmed");
    expect(world, &commit, APPLY, "success").await;
    let backlog = latest(world, "waited behind it");
    assert!(
        !backlog.text.contains("until someone confirms"),
        "{}",
        backlog.text
    );
    assert!(
        world
            .slack
            .click(Member::Reviewer, &backlog, "Apply")
            .is_none()
    );
}

async fn a_command_with_no_mention_gets_a_hint(world: &mut World) {
    world.slack.subscribe_to_messages();
    begin_talking(world, "mirror = 'both'", &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &holding("it", "1"))]).await;
    for text in ["planwire is quick", "planwire apply"] {
        deliver(
            world,
            world
                .slack
                .say(Member::Reviewer, Some(&root(world, &pull)), text)
                .1,
        )
        .await;
    }
    let hint = until("a hint", async || {
        world.slack.whispers(Member::Reviewer).pop()
    })
    .await;
    assert_has(&hint.text, &["Nothing was done", "`@planwire apply`"]);
    world.settle().await;
    assert_eq!(
        (
            world.slack.whispers(Member::Reviewer).len(),
            world.count("audit").await
        ),
        (1, 0)
    );
}
