//! Applying a pull that is still open.

use serde_json::json;
use testkit::forge::Role;
use testkit::git::DELETED;
use testkit::slack::Member::*;
use testkit::until;
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    it_takes_approvals_of_the_plan_that_would_be_applied,
    a_merge_on_the_same_project_neither_deadlocks_nor_rolls_back,
    a_pull_that_is_applied_and_closed_opens_an_incident,
    a_waiter_is_checked_again_when_its_turn_comes,
    automerge_never_merges_a_head_that_was_not_applied,
    a_plan_with_arguments_is_for_information,
    resolve_neither_applies_a_pull_nor_forgets_that_it_is_live,
);

const ON: &str = "apply_before_merge = true";

pub async fn a_protected_pull_is_applied_and_then_merged(world: &mut World) {
    let settings =
        format!("{ON}\napply_on_merge = false\nautomerge = true\nmerge_method = \"squash\"");
    begin_talking(
        world,
        &settings,
        &["app", "idle", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    world.protect_main().await;
    let files = [
        ("net/main.tf", &*traced(world, "net")),
        ("app/main.tf", &traced(world, "app")),
        ("idle/main.tf", "# Clean"),
    ];
    let pull = planned_pull(world, "Two layers", &files).await;
    let on_head = async || world.forge.statuses(&pull.head, APPLY).await.pop().unwrap();
    assert_has(&on_head().await.description, &["Not applied yet: net, app"]);
    world.forge.approve(Role::Stranger, pull.number).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("needs_approvals");
    world
        .forge
        .review(Role::Reviewer, pull.number, "REQUEST_CHANGES")
        .await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("changes_requested"),
        &["`reviewer`"],
    );
    world.forge.approve(Role::Reviewer, pull.number).await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("unmergeable"),
        &["`ci` must pass"],
    );

    world.pass_ci(&pull.head).await;
    comment(world, Role::Author, &pull, "apply -p net")
        .await
        .done("applying");
    world.settle().await;
    assert_eq!(
        (
            on_head().await.state.as_str(),
            world.forge.is_merged(pull.number).await
        ),
        ("pending", false)
    );
    assert_has(&root(world, &pull).text, &["Holds the lock on `net`"]);

    click(world, Author, &root(world, &pull), "Apply")
        .await
        .done("applying");
    until("the merge", async || {
        world.forge.is_merged(pull.number).await.then_some(())
    })
    .await;
    until("the landing", async || {
        (world.count("rollouts WHERE cause = 'landing'").await == 1).then_some(())
    })
    .await;
    world.settle().await;
    assert_eq!(
        (journal(world), on_head().await.state),
        (vec!["net".to_owned(), "app".to_owned()], "success".into())
    );
    assert_has(
        &world.forge.comments(pull.number).await.join("\n"),
        &[
            "Applied",
            "asked by author",
            "`app`: 1 added",
            "has merged the",
        ],
    );
    assert_eq!(
        (
            world.alerts().len(),
            world.count("locks").await,
            world.count("attempts").await
        ),
        (0, 0, 2)
    );
    assert_has(&root(world, &pull).text, &["*Applied*"]);
}

async fn it_takes_approvals_of_the_plan_that_would_be_applied(world: &mut World) {
    let size = world.path("size");
    std::fs::write(&size, "small").unwrap();
    use_stalling_engine(world);
    begin_talking(
        world,
        &format!("{ON}\nrequired_approvals = 2"),
        &["app"],
        &[],
    )
    .await;
    world
        .github
        .as_ref()
        .unwrap()
        .set_write_access(Role::Stranger, Some(true))
        .await;
    let resource = format!("resource \"terraform_data\" \"a\" {{\n  input = file({size:?})\n}}\n");
    let pull = world
        .open_pull(
            "Read a file",
            &[("app/main.tf", &resource), ("app/stall", "")],
        )
        .await;
    let approve = async || {
        for role in [Role::Reviewer, Role::Stranger] {
            world.forge.approve(role, pull.number).await;
        }
    };
    world.forge.approve(Role::Reviewer, pull.number).await;
    next_second().await;
    release(world);
    expect(world, &pull.head, PLAN, "success").await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("needs_approvals"),
        &["2 approvals", "has 1"],
    );
    world.forge.approve(Role::Stranger, pull.number).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("approved_before_plan");

    approve().await;
    std::fs::write(&size, "large").unwrap();
    next_second().await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    world.settle().await;
    let held = latest(world, "no longer the reviewed one");
    click(world, Author, &held, "Apply")
        .await
        .refused("approved_before_plan");
    comment(world, Role::Author, &pull, "plan")
        .await
        .done("planning");
    world.settle().await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .refused("beyond_approval");
    assert_eq!(world.count("attempts").await, 0);

    approve().await;
    click(world, Reviewer, &held, "Apply")
        .await
        .done("confirmed");
    world.settle().await;
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["large"],
    );
}

async fn a_merge_on_the_same_project_neither_deadlocks_nor_rolls_back(world: &mut World) {
    begin_talking(
        world,
        ON,
        &["app", "net"],
        &[("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")],
    )
    .await;
    let resource = |name: &str| {
        let undo = format!(
            "  provisioner \"local-exec\" {{\n    when = destroy\n    command = \"echo undone >> {}\"\n  }}\n}}\n",
            world.path("journal")
        );
        traced(world, name)
            .trim_end()
            .trim_end_matches('}')
            .to_owned()
            + &undo
    };
    let first = approved_pull(
        world,
        "First",
        &[
            ("net/first.tf", &resource("first")),
            ("app/late.tf", &traced(world, "late")),
        ],
    )
    .await;
    comment(world, Role::Author, &first, "apply -p net")
        .await
        .done("applying");
    world.settle().await;

    let second = planned_pull(
        world,
        "Second",
        &[("net/second.tf", &traced(world, "second"))],
    )
    .await;
    assert_has(
        &last_reply(world, &second),
        &["1 to destroy", "Provisional: #1 has been applied here"],
    );
    assert_has(&root(world, &second).text, &["👉 This plan is provisional"]);
    let waiting = world.merge(&second, "merge").await;
    world.settle().await;
    assert_has(
        &last_reply(world, &second),
        &["`net`: waits, as `net` is locked by #1"],
    );
    assert_eq!(latest_state(world, &waiting, APPLY).await, "pending");

    // The merge waits for the pull, so the pull's next layer must not wait for the merge.
    comment(world, Role::Author, &first, "apply")
        .await
        .done("applying");
    world.settle().await;
    assert_eq!(journal(world), ["first", "late"]);
    expect(world, &world.merge(&first, "merge").await, APPLY, "success").await;
    expect(world, &waiting, APPLY, "success").await;
    assert_eq!(journal(world), ["first", "late", "second"]);
    assert_eq!((world.alerts().len(), world.count("locks").await), (0, 0));
}

async fn a_pull_that_is_applied_and_closed_opens_an_incident(world: &mut World) {
    begin_talking(world, ON, &["app"], &[]).await;
    let new = backend(world, "new") + &traced(world, "new");
    let pull = approved_pull(
        world,
        "Try",
        &[
            ("app/main.tf", &running("app", "true")),
            ("new/main.tf", &new),
        ],
    )
    .await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    world.settle().await;

    // It no longer changes `app`, and its code is live there all the same.
    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "Take one back",
            &[("app/main.tf", DELETED)],
        )
        .await;
    assert_eq!(
        expect(world, &head, PLAN, "success").await.description,
        "1 to destroy"
    );
    world
        .forge
        .edit_pull(pull.number, json!({"state": "closed"}))
        .await;
    world.settle().await;
    let [alert] = &world.alerts()[..] else {
        panic!("expected one alert")
    };
    assert_has(
        &alert.text,
        &[
            "`app`: held, as it would undo what a pull applied",
            "`new`: only this pull had it",
        ],
    );
    assert_eq!(world.count("locks").await, 0);

    click(world, Author, alert, "Apply").await.done("confirmed");
    mention(
        world,
        Author,
        alert,
        "resolve -p new --reason Destroyed by hand",
    )
    .await
    .done("resolved");
    world.settle().await;
    assert_has(&world.alerts()[0].text, &["*Resolved*"]);
    assert!(
        !std::fs::read_to_string(world.path("state/app"))
            .unwrap()
            .contains("terraform_data")
    );
}

async fn a_waiter_is_checked_again_when_its_turn_comes(world: &mut World) {
    begin_talking(world, ON, &["app"], &[]).await;
    slash(world, Reviewer, "lock $ -p app --reason Wait for me")
        .await
        .done("locked");
    let mut pulls = Vec::new();
    for name in ["pushed", "opposed", "third", "fourth"] {
        let pull = approved_pull(
            world,
            name,
            &[(&format!("app/{name}.tf"), &traced(world, name))],
        )
        .await;
        assert_has(
            &comment(world, Role::Author, &pull, "apply")
                .await
                .done("applying"),
            &["locked by reviewer: Wait for me"],
        );
        pulls.push(pull);
    }
    comment(world, Role::Author, &pulls[0], "apply")
        .await
        .refused("already_applying");
    comment(world, Role::Author, &pulls[0], "unlock")
        .await
        .refused("not_yours");
    world
        .push(
            &pulls[0].branch,
            &pulls[0].branch,
            "More",
            &[("app/more.tf", "")],
        )
        .await;
    world
        .forge
        .review(Role::Reviewer, pulls[1].number, "REQUEST_CHANGES")
        .await;
    world.settle().await;

    slash(world, Reviewer, "unlock $ -p app")
        .await
        .done("unlocked");
    world.settle().await;
    assert_eq!(journal(world), ["third"]);
    let said = |pull| {
        world
            .thread(pull)
            .into_iter()
            .map(|message| message.text)
            .collect::<String>()
    };
    assert_has(&said(&pulls[0]), &["given up, as the pull has changed"]);
    assert_has(
        &said(&pulls[1]),
        &["given up, as the pull is no longer approved"],
    );
    assert_has(
        &root(world, &pulls[3]).text,
        &["In the queue, as `app` is locked by #3"],
    );
    expect(
        world,
        &world.merge(&pulls[2], "squash").await,
        APPLY,
        "success",
    )
    .await;
    assert_eq!(journal(world), ["third", "fourth"]);
}

async fn automerge_never_merges_a_head_that_was_not_applied(world: &mut World) {
    begin_talking(world, &format!("{ON}\nautomerge = true"), &["app"], &[]).await;
    world
        .github
        .as_ref()
        .unwrap()
        .permit(testkit::github::MERGING_PERMISSIONS)
        .await;
    let pull = approved_pull(world, "Slow", &[("app/main.tf", &slow(world, "slow"))]).await;
    comment(world, Role::Author, &pull, "apply")
        .await
        .done("applying");
    until_journal_is(world, &["slow"]).await;
    // Planwire does not hear of this push, so only the forge can notice it.
    world.relay.forward_to(None);
    world
        .push(
            &pull.branch,
            &pull.branch,
            "Sneak in",
            &[("app/more.tf", &traced(world, "more"))],
        )
        .await;
    release(world);
    world.settle().await;
    assert_has(&world.log(), &["the pull has changed"]);
    assert_eq!(
        (
            world.forge.is_merged(pull.number).await,
            journal(world).len()
        ),
        (false, 1)
    );
}

async fn a_plan_with_arguments_is_for_information(world: &mut World) {
    begin_talking(world, "", &["app", "db", "untouched"], &[]).await;
    let two = "resource \"terraform_data\" \"a\" {\n  for_each = toset([\"x\", \"y\"])\n}\n";
    let pull = planned_pull(
        world,
        "Two",
        &[("app/main.tf", two), ("db/main.tf", &traced(world, "db"))],
    )
    .await;
    mention(
        world,
        Author,
        &root(world, &pull),
        "plan -p app — -target=terraform_data.a[“x”]",
    )
    .await
    .done("planning");
    world.settle().await;
    assert_has(
        &last_reply(world, &pull),
        &[
            "1 to add",
            "For information only, with `-target=terraform_data.a[\"x\"]`",
        ],
    );
    comment(world, Role::Author, &pull, "plan -p untouched")
        .await
        .done("planning");
    world.settle().await;
    assert_has(
        &last_reply(world, &pull),
        &["For information only", "No changes: `untouched`"],
    );

    // Planning one project again leaves the others' plans, and so the status, whole.
    comment(world, Role::Author, &pull, "plan -p db")
        .await
        .done("planning");
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "3 to add"
    );
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_has(
        &last_reply(world, &pull),
        &["`app`: 2 added", "`db`: 1 added"],
    );
}

async fn resolve_neither_applies_a_pull_nor_forgets_that_it_is_live(world: &mut World) {
    begin_talking(world, &format!("{ON}\nautomerge = true"), &["app"], &[]).await;
    let (broken, _) = land(
        world,
        "Break",
        &[("app/main.tf", &running("app", "exit 1"))],
        "failure",
    )
    .await;
    let fix = approved_pull(
        world,
        "Fix",
        &[("app/main.tf", &running("app", "kill -9 $PPID"))],
    )
    .await;
    comment(world, Role::Author, &fix, "apply")
        .await
        .done("applying");
    world.settle().await;
    for pull in [&fix, &broken] {
        comment(world, Role::Author, pull, "resolve --reason Looked at it")
            .await
            .done("resolved");
        world.settle().await;
    }
    assert!(
        !world.forge.is_merged(fix.number).await
            && root(world, &fix).button_labels().contains(&"Apply")
    );

    world
        .forge
        .edit_pull(fix.number, json!({"state": "closed"}))
        .await;
    world.settle().await;
    assert_has(
        &world.alerts()[2].text,
        &["Applied, then closed without merging"],
    );
}
