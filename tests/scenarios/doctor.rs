//! `planwire doctor`, on set-ups that are sound and on ones that are not.

use testkit::forge::Role;
use testkit::gitea::Gitea;
use testkit::github::APP_ID;
use testkit::gitlab::READ_ONLY_TOKEN;
use testkit::setup::Transport;
use testkit::slack::{self, UNJOINED_CHANNEL};
use testkit::world::World;

use crate::support::*;

on_each_forge!(
    a_sound_set_up_passes_beside_its_server_and_nothing_is_changed,
    a_branch_that_asks_for_no_approval_is_named
);
on_github!(
    each_fault_is_named_with_its_remedy,
    a_trial_plan_gets_only_what_the_server_would_give,
    what_an_account_or_an_app_lacks_is_named,
    what_no_ops_need_is_named,
    an_app_on_http_is_told_to_have_its_events_verified,
    what_may_fail_later_is_warned_of,
    a_merge_method_in_the_repositorys_file_is_checked,
    a_database_is_looked_at_and_not_set_up,
    a_state_that_no_apply_could_keep_is_a_fault,
);
on_each_stand_in!(a_team_that_cannot_be_seen_is_named);
on_gitea!(a_lacking_scope_is_named_on_gitea);
on_gitlab!(
    a_lacking_scope_and_role_are_named_on_gitlab,
    an_empty_project_is_named,
    members_whose_roles_are_hidden_are_named,
);

async fn examine(world: &World, args: &[&str], status: i32) -> String {
    world.write_configuration();
    let ran = beside(world, &[&["doctor"], args].concat()).await;
    let said = ran.stdout + &ran.stderr;
    assert_eq!(ran.status, status, "{said}");
    for secret in [slack::TOKEN, slack::APP_TOKEN, world.forge.token(Role::Bot)] {
        assert!(!said.contains(secret), "{said}");
    }
    said
}

fn use_token(world: &mut World, token: &str) {
    world.setup.credentials = format!("token = {token:?}");
}

async fn a_sound_set_up_passes_beside_its_server_and_nothing_is_changed(world: &mut World) {
    world.setup.listen(Transport::Socket);
    begin_with(
        world,
        &["app", "db"],
        &[("db/main.tf", &traced(world, "db"))],
    )
    .await;
    assert_has(
        &examine(world, &[], 0).await,
        &[
            "warning webhooks",
            "none has come",
            "/webhooks/",
            "0 faults",
        ],
    );

    planned_pull(world, "First", &[("app/main.tf", &traced(world, "app"))]).await;
    let before = (world.slack.messages(), left_in(world, "").len());
    let said = examine(world, &["--plan", "db"], 0).await;
    let subjects = [
        "git",
        "engine: OpenTofu",
        "data_dir",
        "database",
        "slack scopes",
        "channel C0ALERTS",
        "forge",
        "repo",
    ];
    assert_has(&said, &subjects);
    assert_has(
        &said,
        &[
            "ok      webhooks",
            "the last one came",
            "ok      plan",
            "db · 1 to add",
            "0 faults",
        ],
    );
    assert_eq!((world.slack.messages(), left_in(world, "").len()), before);
    assert!(journal(world).is_empty());
}

async fn each_fault_is_named_with_its_remedy(world: &mut World) {
    world.expects_complaints = true;
    world.setup.listen(Transport::Socket);
    world.setup.engine_binary = Some("/nowhere/tofu".into());
    world.setup.top = "data_dir = '/dev/null/data'".into();
    world.setup.repo = format!(
        "route.prod = {{ channel = {UNJOINED_CHANNEL:?} }}\n[[repo]]\nforge = 'github'\nname = 'acme/typo'\n\
                                [[repo]]\nforge = 'github'\nname = 'other/*'"
    );
    world.slack.withhold_scopes(&["commands", "users:read"]);
    let faults = [
        "FAULT   engine: the engine `/nowhere/tofu` is not an executable file; install it",
        "FAULT   data_dir: /dev/null is not a folder",
        "FAULT   slack scopes: the app lacks commands, users:read; give it what `planwire manifest` prints",
        "FAULT   channel C0UNJOINED: ",
        "invite the bot",
        "FAULT   repo other/*: it matches none",
        "FAULT   repo acme/infra: it has no branch main",
        "FAULT   repo acme/typo: it is not found; check its name",
        "may not see it",
    ];
    assert_has(&examine(world, &[], 1).await, &faults);

    world.setup.variables = ["SLACK_BOT_TOKEN", "FORGE_TOKEN"]
        .map(|name| (name.into(), "a-wrong-but-real-secret".into()))
        .into();
    let said = examine(world, &[], 1).await;
    assert_has(
        &said,
        &[
            "FAULT   slack: ",
            "check `slack.bot_token`",
            "FAULT   forge github: ",
            "wrong or has expired",
        ],
    );
    assert!(!said.contains("a-wrong-but-real-secret"));
}

async fn a_trial_plan_gets_only_what_the_server_would_give(world: &mut World) {
    let peeking = format!(
        "output \"o\" {{\n  value = file({:?})\n}}\n",
        world.home("planwire-data/plan.key")
    );
    begin_with(
        world,
        &["app", "spy"],
        &[
            ("app/main.tf", "variable \"region\" {}\n"),
            ("spy/main.tf", &peeking),
        ],
    )
    .await;
    world.setup.variables = vec![("TF_VAR_region".into(), "north".into())];
    let said = examine(world, &["--plan"], 1).await;
    assert_has(
        &said,
        &[
            "not given FORGE_TOKEN, SLACK_BOT_TOKEN, TF_VAR_region",
            "FAULT   plan: app",
            "No value for",
        ],
    );

    world.setup.engine = "pass_env = ['TF_VAR_*']".into();
    assert_has(
        &examine(world, &["--plan"], 0).await,
        &[
            "not given FORGE_TOKEN, SLACK_BOT_TOKEN.",
            "app · no changes",
        ],
    );
    assert_has(
        &examine(world, &["--plan", "apq"], 1).await,
        &["there is no project apq; did you mean `app`?"],
    );
    if cfg!(target_os = "linux") {
        assert_has(
            &examine(world, &["--plan", "spy"], 1).await,
            &["The engine is confined"],
        );
    }
}

async fn what_an_account_or_an_app_lacks_is_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let github = world.github.clone().unwrap();
    github.set_write_access(Role::Bot, Some(false)).await;
    assert_has(
        &examine(world, &[], 1).await,
        &["Planwire lacks write access for its account"],
    );

    std::fs::write(world.home("app.pem"), github.install_app(3600).await).unwrap();
    world.setup.credentials = format!("app_id = {APP_ID}\nprivate_key_file = 'app.pem'");
    examine(world, &["--plan"], 0).await;
    world.setup.repo = "apply_before_merge = true\nautomerge = true".into();
    github
        .permit("contents=read,pull_requests=write,statuses=read")
        .await;
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks the permission contents=write, and the permission statuses=write"],
    );
}

async fn what_no_ops_need_is_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let no_ops = "[repo.no_op]\nauthors = ['author']\nfiles = ['**/versions.tf']";
    world.setup.repo = format!("{no_ops}\nmerge = true");
    world.expects_complaints = true;
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks the right to read checks"],
    );

    world.setup.repo = no_ops.into();
    std::fs::write(
        world.home("app.pem"),
        world.github.as_ref().unwrap().install_app(3600).await,
    )
    .unwrap();
    world.setup.credentials = format!("app_id = {APP_ID}\nprivate_key_file = 'app.pem'");
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks the permission contents=write"],
    );
}

async fn what_may_fail_later_is_warned_of(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    let github = world.github.clone().unwrap();
    world.setup.repo = "apply_before_merge = true".into();
    world.expects_complaints = true;
    assert_has(
        &examine(world, &[], 0).await,
        &["warning rights", "the right to read checks"],
    );

    std::fs::write(world.home("app.pem"), github.install_app(3600).await).unwrap();
    world.setup.credentials = format!("app_id = {APP_ID}\nprivate_key_file = 'app.pem'");
    github.permit(testkit::github::MERGING_PERMISSIONS).await;
    assert!(!examine(world, &[], 0).await.contains("warning rights"));
    github
        .permit("contents=read,pull_requests=write,statuses=write")
        .await;
    github.restrict_pushes().await;
    assert_has(
        &examine(world, &[], 0).await,
        &["checks=read", "issues=write", "those who may push to main"],
    );
}

async fn a_merge_method_in_the_repositorys_file_is_checked(world: &mut World) {
    world.setup.repo =
        "apply_before_merge = true\nautomerge = true\nmerge_method = 'squash'".into();
    begin_with(
        world,
        &["app"],
        &[("planwire.yaml", "merge_method: rebase")],
    )
    .await;
    let github = world.github.clone().unwrap();
    github.permit(testkit::github::MERGING_PERMISSIONS).await;
    github.forbid_merge_methods(&["rebase"]).await;
    assert_has(
        &examine(world, &["--plan"], 1).await,
        &["FAULT   merge", "planwire.yaml", "\"rebase\""],
    );
}

async fn members_whose_roles_are_hidden_are_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    assert!(!examine(world, &[], 0).await.contains("warning rights"));

    let gitlab = world.gitlab.clone().unwrap();
    gitlab.set_member(&world.forge.repo, Role::Author, 0).await;
    gitlab
        .configure(|it| it.hidden_members = vec![Role::Author.login()])
        .await;
    assert_has(
        &examine(world, &[], 0).await,
        &["warning rights", "the roles of author,", "private group"],
    );
}

async fn an_app_on_http_is_told_to_have_its_events_verified(world: &mut World) {
    world.setup.listen(Transport::Http);
    begin_with(world, &["app"], &[]).await;
    assert_has(&examine(world, &[], 0).await, &["press Retry"]);
    assert_has(&beside(world, &["manifest"]).await.stderr, &["press Retry"]);
}

async fn an_empty_project_is_named(world: &mut World) {
    assert_has(
        &examine(world, &[], 1).await,
        &["it is empty; push a first commit"],
    );
}

async fn a_branch_that_asks_for_no_approval_is_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    assert_has(
        &examine(world, &[], 0).await,
        &["warning review", "main asks for no approval"],
    );
    world.protect_main().await;
    if let Some(gitlab) = &world.gitlab {
        gitlab
            .configure(|settings| (settings.is_premium, settings.approvals_required) = (true, 1))
            .await;
    }
    assert_has(
        &examine(world, &[], 0).await,
        &["ok      review", "a merge into main needs an approval"],
    );
}

async fn a_team_that_cannot_be_seen_is_named(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    if let Some(github) = &world.github {
        github
            .permit(&format!(
                "{},members=read",
                testkit::github::LEAST_PERMISSIONS
            ))
            .await;
        github.set_team("acme/platform", &[]).await;
    }
    world.setup.repo = "allow_apply = ['acme/platform']".into();
    examine(world, &[], 0).await;
    world.setup.repo = "allow_apply = ['acme/platform', 'acme/private']".into();
    assert_has(
        &examine(world, &[], 1).await,
        &[
            "FAULT   repo",
            "there is no team acme/private that Planwire can see",
        ],
    );
}

async fn a_database_is_looked_at_and_not_set_up(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    world.planwire = None;
    world
        .execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 2")
        .await;
    assert_has(
        &examine(world, &[], 1).await,
        &["FAULT   database: ", "a newer Planwire has written to it"],
    );

    let url = testkit::postgres::new_database().await;
    world.setup.database_url = Some(url.clone());
    assert_has(
        &examine(world, &[], 0).await,
        &["database: PostgreSQL; the first start will set it up"],
    );
    assert_eq!(
        world.count("pg_tables WHERE schemaname = 'public'").await,
        0
    );
    world.setup.database_url = Some(
        url.replacen("@", ":password-in-the-url@", 1)
            .replace('?', "_absent?"),
    );
    let said = examine(world, &[], 1).await;
    assert_has(
        &said,
        &[
            "FAULT   database: cannot use the database at `database_url`",
            "does not exist",
        ],
    );
    assert!(
        !said.contains("password-in-the-url") && said.matches("does not exist").count() == 1,
        "{said}"
    );
}

async fn a_lacking_scope_is_named_on_gitea(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    use_token(
        world,
        &Gitea::shared()
            .await
            .token_with(&["read:repository", "read:issue", "read:user"])
            .await,
    );
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks the scope write:repository, and the scope write:issue"],
    );
    let reader = world.forge.token(Role::Stranger).to_owned();
    use_token(world, &reader);
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks write access for its account;"],
    );
}

async fn a_lacking_scope_and_role_are_named_on_gitlab(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    use_token(world, READ_ONLY_TOKEN);
    world
        .gitlab
        .as_ref()
        .unwrap()
        .set_member(&world.forge.repo, Role::Bot, 20)
        .await;
    assert_has(
        &examine(world, &[], 1).await,
        &["lacks the scope api, and the Developer role"],
    );
}

async fn a_state_that_no_apply_could_keep_is_a_fault(world: &mut World) {
    begin_with(
        world,
        &["app"],
        &[("loose/main.tf", &traced(world, "loose"))],
    )
    .await;
    assert_has(
        &examine(world, &["--plan", "loose"], 1).await,
        &["FAULT   plan: ", "backend"],
    );
    if cfg!(target_os = "linux") {
        world.setup.writable = vec![world.path("elsewhere").into()];
        let said = examine(world, &["--plan", "app"], 1).await;
        assert_has(
            &said,
            &[
                "FAULT   state: ",
                &world.path("state/app"),
                "`engine.writable`",
            ],
        );
    }
}
