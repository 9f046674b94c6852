//! A refusal is private, names its rule, and changes nothing. Those that take a story are told
//! beside that story.

use serde_json::json;
use testkit::forge::Role;
use testkit::github::{MODULES_REPO, OTHER_BOT_TOKEN};
use testkit::setup::Transport;
use testkit::slack::Member::{self, *};
use testkit::world::World;

use crate::support::*;
use crate::talk::*;

on_github!(
    each_refusal_says_what_would_satisfy_it,
    a_name_on_two_forges_and_a_merge_from_before,
    an_open_pull_needs_a_plan_to_apply,
    prose_quotes_edits_and_bots_are_not_commands,
    a_fork_is_planned_only_at_the_commit_that_a_writer_saw,
    a_late_command_is_not_run_and_a_fault_is_explained,
);

/// All that a command could change, and every public message.
async fn everything(world: &World) -> (Vec<i64>, usize) {
    let mut counts = Vec::new();
    for table in [
        "runs",
        "rollouts",
        "targets",
        "locks",
        "links",
        "link_codes",
        "incidents",
        "messages",
    ] {
        counts.push(world.count(table).await);
    }
    (counts, world.slack.messages().len())
}

async fn each_refusal_says_what_would_satisfy_it(world: &mut World) {
    let rights = "allow_apply.\"prod\" = [\"author\"]\nallow_force_unlock = []";
    begin_talking(world, rights, &["network", "prod"], &[]).await;
    let (merged, _) = land(
        world,
        "Merged",
        &[("network/first.tf", &running("first", "true"))],
        "success",
    )
    .await;
    let open = planned_pull(
        world,
        "Open",
        &[("network/main.tf", &traced(world, "network"))],
    )
    .await;
    world
        .open_pull_into(&open.branch, "Stacked", &[("prod/main.tf", "")])
        .await;
    let closed = world.open_pull("Closed", &[("README.md", "")]).await;
    world
        .forge
        .edit_pull(closed.number, json!({"state": "closed"}))
        .await;
    world
        .open_pull("Broken", &[("planwire.yaml", "projcts: []")])
        .await;
    slash(world, Author, "lock $ -p prod --reason Surgery")
        .await
        .done("locked");
    world.settle().await;

    let cases: &[(Member, &str, &str, &str)] = &[
        (
            Reviewer,
            "aply $#2",
            "unknown_verb",
            "Did you mean `apply`?",
        ),
        (
            Reviewer,
            "unlock $ --froce",
            "unknown_option",
            "Did you mean `--force`?",
        ),
        (
            Reviewer,
            "plan $#2 -p",
            "missing_value",
            "`-p` needs a value",
        ),
        (
            Reviewer,
            "plan $#2 network",
            "stray_word",
            "A project goes after `-p`",
        ),
        (
            Reviewer,
            "lock $ --for ever",
            "bad_duration",
            "such as `30m`",
        ),
        (
            Reviewer,
            "plan $#2 -- -var-file=/etc/passwd",
            "forbidden_argument",
            "Only `-target`",
        ),
        (Reviewer, "plan $#2 -p 'network", "open_quote", "not closed"),
        (
            Reviewer,
            "resolve $#1",
            "missing_reason",
            "`resolve --reason TEXT`",
        ),
        (
            Reviewer,
            "lock --reason for $#2",
            "reason_ends_in_pull",
            "Put the reason in quotes",
        ),
        (Reviewer, "lock $#5", "no_projects", "No project here"),
        (
            Reviewer,
            "plan $#5 -p prod",
            "bad_manifest",
            "planwire.yaml:1: unknown key",
        ),
        (Guest, "status $", "outsider", "comment on the pull instead"),
        (Outsider, "unlink", "outsider", "other workspaces"),
        (
            Namesake,
            "status",
            "not_linked",
            "`/planwire link YOUR-LOGIN`",
        ),
        (
            Stranger,
            "plan $#2",
            "no_access",
            "write access to acme/infra, which stranger does not have",
        ),
        (
            Reviewer,
            "apply $ -p prod",
            "not_allowed",
            "`prod` is kept to `author`",
        ),
        (Reviewer, "refresh $", "not_allowed", "`allow_apply`"),
        (
            Reviewer,
            "unlock $ -p prod --force",
            "not_allowed",
            "kept to nobody",
        ),
        (
            Reviewer,
            "plan",
            "no_address",
            "`/planwire plan owner/repo#12`",
        ),
        (
            Reviewer,
            "status acme/infar",
            "unknown_repo",
            "Did you mean `acme/infra`?",
        ),
        (Reviewer, "status $#99", "unknown_pull", "number 99"),
        (
            Reviewer,
            "plan $#2 -p netwrok",
            "unknown_project",
            "Did you mean `network`?",
        ),
        (
            Reviewer,
            "lock $ -d zzz",
            "unknown_project",
            "The choices are `network`, `prod`",
        ),
        (Reviewer, "lock $#3 -p prod", "stacked", "Retarget it"),
        (Reviewer, "apply $#3", "stacked", "information only"),
        (Reviewer, "apply $#4", "pull_ended", "no longer open"),
        (
            Reviewer,
            "apply $#2",
            "merge_applies",
            "Merging this pull will apply it",
        ),
        (
            Reviewer,
            "refresh $#2",
            "merge_applies",
            "`refresh owner/repo -p NAME`",
        ),
        (
            Reviewer,
            "apply $#1",
            "nothing_to_retry",
            "Nothing here has failed",
        ),
        (
            Reviewer,
            "apply $#1 --plan 0a1b2c3d",
            "out_of_date",
            "newest message",
        ),
        (
            Reviewer,
            "lock $ -p *",
            "locked",
            "`prod` is locked by author: Surgery",
        ),
        (
            Reviewer,
            "unlock $ -p prod",
            "not_yours",
            "`unlock --force`",
        ),
        (
            Reviewer,
            "unlock $ -p network",
            "not_locked",
            "Nothing here is locked",
        ),
        (Author, "unlock $", "not_frozen", "name it with `-p`"),
        (Stranger, "show $", "nothing_to_show", "`plan`"),
        (
            Reviewer,
            "cancel $#2",
            "nothing_to_cancel",
            "Nothing is running",
        ),
        (
            Reviewer,
            "resolve $#1 --reason Why not",
            "nothing_to_resolve",
            "Nothing here has failed",
        ),
        (
            Reviewer,
            "ack $",
            "nothing_to_acknowledge",
            "no open incident",
        ),
        (
            Namesake,
            "link",
            "link_needs_login",
            "`/planwire link YOUR-LOGIN`",
        ),
        (Namesake, "link author", "link_is_fixed", "`[[user]]`"),
        (Author, "unlink", "link_is_fixed", "`[[user]]`"),
    ];
    let before = everything(world).await;
    for (member, text, rule, words) in cases {
        assert_has(&slash(world, *member, text).await.refused(rule), &[words]);
    }
    world.settle().await;
    assert_eq!(everything(world).await, before);
    assert_has(
        &slash(world, Guest, "help").await.answered(),
        &["plans again"],
    );

    let in_thread = mention(
        world,
        Reviewer,
        &root(world, &open),
        "plan\n@planwire apply",
    )
    .await;
    assert_has(&in_thread.refused("not_alone"), &["must stand alone"]);
    assert_eq!(
        world.slack.whispers(Reviewer).pop().unwrap().thread_ts,
        Some(root(world, &open).ts)
    );
    comment(
        world,
        Role::Author,
        &merged,
        &format!("status {MODULES_REPO}"),
    )
    .await
    .refused("other_repo");
    comment(world, Role::Stranger, &open, "lock")
        .await
        .refused("no_access");
    comment(world, Role::Stranger, &open, "link")
        .await
        .refused("link_from_slack");
}

async fn a_name_on_two_forges_and_a_merge_from_before(world: &mut World) {
    commit_to_main(world, "Start", &[("README.md", "")]).await;
    world
        .merge(
            &world.open_pull("Before", &[("app/main.tf", "")]).await,
            "merge",
        )
        .await;
    let url = &world.forge.url;
    let token = world.forge.token(Role::Bot);
    world.setup.repo = format!(
        "[[repo]]\nforge = 'twin'\nname = 'acme/infra'\n[[forge]]\nname = 'twin'\nkind = 'github'\nurl = '{url}'\ntoken = '{token}'\n\
         [[user]]\nslack = 'U0AUTHOR'\nlogins = {{ twin = 'author' }}"
    );
    world.setup.listen(Transport::Socket);
    world.restart_and_settle().await;
    assert_has(
        &slash(world, Author, "status $")
            .await
            .refused("ambiguous_repo"),
        &["`github:acme/infra`, `twin:acme/infra`"],
    );
    assert_has(
        &slash(world, Reviewer, "link reviewer")
            .await
            .refused("link_needs_login"),
        &["FORGE:LOGIN"],
    );
    slash(world, Reviewer, "link twin:reviewer")
        .await
        .answered();
    slash(world, Reviewer, "status $").await.answered();
    slash(world, Author, "apply twin:$#1")
        .await
        .refused("not_landed_yet");
}

async fn an_open_pull_needs_a_plan_to_apply(world: &mut World) {
    use_stalling_engine(world);
    let order = [("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")];
    begin_talking(
        world,
        "apply_before_merge = true\nrequired_approvals = 0",
        &["app", "bad", "net"],
        &order,
    )
    .await;
    let draft = world
        .open_pull(
            "WIP: Draft",
            &[("app/main.tf", "# Nothing"), ("app/stall", "")],
        )
        .await;
    comment(world, Role::Author, &draft, "apply")
        .await
        .refused("no_plan");
    comment(world, Role::Author, &draft, "plan")
        .await
        .done("planning");
    until_journal_is(world, &["stalled"]).await;
    comment(world, Role::Author, &draft, "apply")
        .await
        .refused("still_planning");

    comment(world, Role::Author, &draft, "cancel")
        .await
        .done("cancelled");
    assert_has(
        &expect(world, &draft.head, PLAN, "error").await.description,
        &["Cancelled"],
    );
    assert_eq!(journal(world), ["stalled", "interrupted"]);
    comment(world, Role::Author, &draft, "apply")
        .await
        .refused("no_plan");
    release(world);
    comment(world, Role::Author, &draft, "plan")
        .await
        .done("planning");
    world.settle().await;
    comment(world, Role::Author, &draft, "apply")
        .await
        .refused("nothing_to_apply");

    let files = [
        ("net/main.tf", &*traced(world, "net")),
        ("app/main.tf", &traced(world, "app")),
        ("bad/main.tf", "{"),
    ];
    let pull = world.open_pull("Three", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &comment(world, Role::Author, &pull, "apply")
            .await
            .refused("plan_failed"),
        &["`bad`"],
    );
    assert_has(
        &comment(world, Role::Author, &pull, "apply -p app")
            .await
            .refused("upstream_first"),
        &["`net`"],
    );
    comment(world, Role::Author, &pull, "apply -p app -d . -w x")
        .await
        .refused("unknown_project");
    assert_eq!(world.count("rollouts").await, 0);
}

async fn prose_quotes_edits_and_bots_are_not_commands(world: &mut World) {
    world.setup.top = r#"command_name = "tf""#.into();
    begin_talking(world, "", &["app"], &[]).await;
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    for body in [
        "> tf lock",
        "```\ntf lock\n```",
        "Please run tf lock",
        "tf is slow today",
    ] {
        world.forge.comment(Role::Reviewer, pull.number, body).await;
    }
    let edited = world
        .forge
        .comment(Role::Reviewer, pull.number, "Hello")
        .await;
    world.settle().await;
    world
        .forge
        .amend_comment(Role::Reviewer, pull.number, edited, Some("tf lock"))
        .await;
    let url = format!(
        "{}/repos/{}/issues/{}/comments",
        world.forge.api, world.forge.repo, pull.number
    );
    let by_bot = testkit::forge::http()
        .post(url)
        .bearer_auth(OTHER_BOT_TOKEN)
        .json(&json!({"body": "tf lock"}));
    by_bot.send().await.unwrap().error_for_status().unwrap();

    let root = root(world, &pull);
    for text in [
        "> @planwire lock",
        "```@planwire lock```",
        "Ask @planwire lock",
    ] {
        deliver(world, world.slack.say(Reviewer, Some(&root), text).1).await;
    }
    let (hello, _) = world.slack.say(Reviewer, Some(&root), "Hello");
    deliver(world, world.slack.amend(&hello, Some("@planwire lock"))).await;
    let mut by_bot = world.slack.say(Reviewer, Some(&root), "@planwire lock").1;
    by_bot[0].payload["event"]["bot_id"] = json!("B0OTHER");
    deliver(world, by_bot).await;
    world.settle().await;
    assert_eq!(
        (world.count("audit").await, world.count("locks").await),
        (0, 0)
    );

    world
        .forge
        .comment(
            Role::Reviewer,
            pull.number,
            "`TF\u{a0}Lock —reason “it’s mine”`\r\n",
        )
        .await;
    world.settle().await;
    assert_has(
        &last_reply(world, &pull),
        &["reviewer locked `app` for #1: it's mine"],
    );
    assert_has(
        &slash(world, Namesake, "status").await.refused("not_linked"),
        &["`/tf link YOUR-LOGIN`"],
    );
}

async fn a_fork_is_planned_only_at_the_commit_that_a_writer_saw(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let head = world
        .push(
            "main",
            "forked",
            "Fork",
            &[("app/main.tf", &traced(world, "app"))],
        )
        .await;
    let number = world
        .forge
        .open_pull(Role::Stranger, "Fork", "stranger:forked", "main")
        .await;
    let fork = testkit::world::Pull {
        number,
        branch: "forked".into(),
        head,
    };
    world.settle().await;
    comment(world, Role::Stranger, &fork, "plan")
        .await
        .refused("no_access");
    comment(world, Role::Reviewer, &fork, "plan")
        .await
        .done("planning");
    expect(world, &fork.head, PLAN, "success").await;

    // The command is on its way when the stranger pushes.
    let asked = world
        .slack
        .say(Reviewer, Some(&root(world, &fork)), "@planwire plan")
        .1;
    world
        .push(
            "forked",
            "forked",
            "Swap",
            &[("app/main.tf", &traced(world, "swapped"))],
        )
        .await;
    send(world, Reviewer, asked).await.refused("head_is_new");
    world.settle().await;
    assert_eq!(world.count("runs").await, 1);
}

async fn a_late_command_is_not_run_and_a_fault_is_explained(world: &mut World) {
    begin_talking(world, "", &["app"], &[]).await;
    let mut late = world
        .slack
        .say(Reviewer, None, "@planwire lock acme/infra")
        .1;
    late[0].payload["event"]["ts"] =
        json!(format!("{}.000001", chrono::Utc::now().timestamp() - 2400));
    send(world, Reviewer, late).await.refused("too_old");

    world.traffic.set_outage(Some("permission"));
    assert_has(
        &slash(world, Reviewer, "lock $").await.refused("fault"),
        &["503"],
    );
    assert_eq!(world.count("locks").await, 0);
    assert!(
        !slash(world, Reviewer, "locks")
            .await
            .answered()
            .contains("acme"),
        "they did not name it"
    );
}
