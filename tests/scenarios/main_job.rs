//! From a pull to its apply.

use testkit::forge::Role;
use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(
    the_whole_job_runs_on_postgresql,
    the_whole_job_runs_on_terraform,
    projects_are_planned_side_by_side
);

const ORDER: &str =
    "projects:\n  - {dir: db, depends_on: [net]}\n  - {dir: app, depends_on: [db]}\n";

pub async fn a_pull_is_planned_in_order_and_applied_on_merge(world: &mut World) {
    let call = "module \"web\" {\n  source = \"../lib/service\"\n}\n";
    let files = [
        ("planwire.yaml", ORDER),
        ("app/main.tf", call),
        ("lib/service/main.tf", ""),
    ];
    begin_with(world, &["app", "db", "dns", "net", "untouched"], &files).await;

    let net = traced(world, "net");
    let db = traced(world, "db");
    let web = traced(world, "web");
    let files = [
        ("net/main.tf", &*net),
        ("db/main.tf", &db),
        ("lib/service/main.tf", &web),
        ("dns/main.tf", "# Nothing"),
    ];
    let pull = planned_pull(world, "Add three layers", &files).await;

    let statuses = world.forge.statuses(&pull.head, PLAN).await;
    let (last, earlier) = statuses.split_last().unwrap();
    assert!(
        last.state == "success"
            && earlier.iter().all(|status| status.state == "pending")
            && earlier.len() < 2
    );
    let [root, summary] = &world.thread(&pull)[..] else {
        panic!("expected a root and one summary")
    };
    assert_has(
        &root.text,
        &["Add three layers> by author", "*Planned*", "3 to add"],
    );
    let expected = format!(
        "🟡 *Plan of* `{}` · 3 to add

*Layer 1*
🟡 `net` · 1 to add
    • add `terraform_data.net`

*Layer 2*
🟡 `db` · 1 to add
    • add `terraform_data.db`

*Layer 3*
🟡 `app` · 1 to add
    • add `module.web.terraform_data.web`

🟢 No changes: `dns`",
        &pull.head[..7]
    );
    assert_eq!(summary.text, expected);
    let [comment] = &world.forge.comments(pull.number).await[..] else {
        panic!("expected one comment")
    };
    let diff =
        "```diff\n  # terraform_data.net will be created\n+   resource \"terraform_data\" \"net\"";
    assert_has(
        comment,
        &[
            "<details><summary>",
            "<code>net</code>",
            diff,
            "</details>",
            "<code>db</code>",
            "<code>app</code>",
            "`dns`",
        ],
    );
    assert_eq!(journal(world), [""; 0], "a plan applies nothing");

    world.forge.approve(Role::Reviewer, pull.number).await;
    until("the approval in the thread", async || {
        last_reply(world, &pull)
            .contains("|approved>")
            .then_some(())
    })
    .await;
    let commit = world.merge(&pull, "merge").await;
    assert_eq!(
        expect(world, &commit, APPLY, "success").await.description,
        "Applied to 4 projects"
    );
    assert_eq!(journal(world), ["net", "db", "web"]);
    let [root, _, _, result] = &world.thread(&pull)[..] else {
        panic!("expected one more reply")
    };
    assert_has(&root.text, &["*Applied* · 4 of 4 projects done"]);
    assert_has(
        &result.text,
        &[
            "*Applied*",
            "`net`: 1 added",
            "`db`: 1 added",
            "`app`: 1 added",
            "No changes: `dns`",
        ],
    );
    let [_, result] = &world.forge.comments(pull.number).await[..] else {
        panic!("expected one more comment")
    };
    assert_has(result, &["Applied", "merged by reviewer", "`net`: 1 added"]);
    assert_eq!(world.alerts(), []);
    for runs in ["plans", "applies"] {
        let left = std::fs::read_dir(world.home(&format!("planwire-data/{runs}")))
            .unwrap()
            .count();
        assert_eq!(
            left, 0,
            "plan files hold secrets, so none may stay in {runs}"
        );
    }
}

pub async fn each_way_of_merging_is_one_landing(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    for (method, landings) in ["rebase", "squash", "merge"].into_iter().zip(1..) {
        // The first commit alone would be neither reviewed nor valid.
        let file = format!("app/{method}.tf");
        let branch = method.to_owned();
        world
            .push("main", &branch, "Start on it", &[(&file, "resource {")])
            .await;
        let head = world
            .push(
                &branch,
                &branch,
                "Finish it",
                &[(&file, &traced(world, method))],
            )
            .await;
        let number = world
            .forge
            .open_pull(Role::Author, method, &branch, "main")
            .await;
        expect(world, &head, PLAN, "success").await;
        let commit = world
            .merge(
                &testkit::world::Pull {
                    number,
                    branch,
                    head,
                },
                method,
            )
            .await;
        expect(world, &commit, APPLY, "success").await;
        assert_eq!(world.count("rollouts").await, landings, "{method}");
    }
    assert_eq!(journal(world), ["rebase", "squash", "merge"]);
}

async fn the_whole_job_runs_on_postgresql(world: &mut World) {
    world.setup.database_url = Some(testkit::postgres::new_database().await);
    a_pull_is_planned_in_order_and_applied_on_merge(world).await;
    let (pull, _) = land(
        world,
        "Break it",
        &[("net/broken.tf", &running("broken", "exit 1"))],
        "failure",
    )
    .await;
    assert_has(&last_reply(world, &pull), &["*Apply failed*"]);
    assert_eq!(world.alerts().len(), 1);
    assert!(!std::fs::exists(world.home("planwire-data/planwire.db")).unwrap());
}

async fn the_whole_job_runs_on_terraform(world: &mut World) {
    world.setup.engine_binary = Some(testkit::tools::find("terraform"));
    a_pull_is_planned_in_order_and_applied_on_merge(world).await;
}

async fn projects_are_planned_side_by_side(world: &mut World) {
    use_stalling_engine(world);
    begin_with(world, &["a", "b", "c"], &[]).await;
    let pull = world
        .open_pull(
            "Stall",
            &[("a/stall", ""), ("b/stall", ""), ("c/stall", "")],
        )
        .await;
    until_journal_is(world, &["stalled", "stalled"]).await;
    release(world);
    assert_eq!(
        expect(world, &pull.head, PLAN, "success").await.description,
        "no changes in 3 projects"
    );
}
