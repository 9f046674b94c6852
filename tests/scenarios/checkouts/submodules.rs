//! Submodules are checked out, and a bump affects the projects that read it.

use testkit::forge::Role;
use testkit::gateway::Gateway;
use testkit::world::World;

use crate::support::*;

on_gitea!(
    a_bump_adds_only_what_the_submodule_added,
    a_bump_of_a_nested_module_plans_its_caller_and_no_other,
    a_missing_commit_fails_those_that_need_it_and_its_merge_is_not_forgotten,
    a_reviewed_project_is_not_forgotten_when_its_module_can_no_longer_be_read,
    an_outage_of_a_submodules_host_is_waited_out,
    hooks_see_submodules,
    a_preview_reads_the_submodules_and_lfs_files_of_the_clone,
);

/// A resource for each file in the project's folder `people`.
pub fn members(world: &World) -> String {
    let journal = world.path("journal");
    format!(
        r#"resource "terraform_data" "member" {{
  for_each = fileset("${{path.module}}/people", "*.yaml")
  provisioner "local-exec" {{ command = "echo ${{each.key}} >> {journal}" }}
}}
"#
    )
}

/// Starts another host, which the server trusts the certificate of.
pub async fn other_host(world: &mut World) -> Gateway {
    let gateway = Gateway::to(&world.forge.url).await;
    std::fs::write(world.home("authority.pem"), &gateway.authority).unwrap();
    world
        .setup
        .variables
        .push(("SSL_CERT_FILE".into(), world.home("authority.pem")));
    gateway
}

pub fn add_git_credential(world: &mut World, url: &str, role: Role) {
    world.setup.engine += &format!(
        "\ngit_credential = [{{ url = {url:?}, token = {:?} }}]",
        world.forge.token(role)
    );
}

async fn a_bump_adds_only_what_the_submodule_added(world: &mut World) {
    let people = world.new_repository("people").await;
    let first = people.commit(&[("ann.yaml", "role: a")]).await;
    begin_with(world, &["team"], &[]).await;
    world
        .stage_submodule("team/people", &people.relative_url(), &first)
        .await;
    land(
        world,
        "Add",
        &[("team/main.tf", &members(world))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["ann.yaml"]);

    let second = people.commit(&[("bo.yaml", "role: b")]).await;
    world
        .stage_submodule("team/people", &people.relative_url(), &second)
        .await;
    let (pull, _) = land(world, "Bump", &[], "success").await;
    assert_has(&said_on(world, &pull).await, &["1 to add"]);
    assert_eq!(journal(world), ["ann.yaml", "bo.yaml"]);
    assert!(world.alerts().is_empty());
}

async fn a_bump_of_a_nested_module_plans_its_caller_and_no_other(world: &mut World) {
    let inner = world.new_repository("inner").await;
    let outer = world.new_repository("outer").await;
    let over_ssh = format!("git@127.0.0.1:{}.git", outer.forge.repo);
    let example = backend(world, "example");
    let release = async |world: &World, name: &str| {
        let commit = inner
            .commit(&[(&format!("{name}.tf"), &traced(world, name))])
            .await;
        outer
            .clone
            .stage_submodule("inner", &inner.relative_url(), &commit)
            .await;
        let commit = outer
            .commit(&[("example/main.tf", &format!("# {name}\n{example}"))])
            .await;
        world
            .stage_submodule("vendor/modules", &over_ssh, &commit)
            .await;
    };
    release(world, "first").await;
    let call = "module \"it\" {\n  source = \"../vendor/modules/inner\"\n}\n";
    begin_with(world, &["app", "other"], &[("app/main.tf", call)]).await;

    release(world, "second").await;
    let pull = planned_pull(world, "Bump", &[]).await;
    assert_has(&said_on(world, &pull).await, &["app", "2 to add"]);

    // Nothing else changes, so the earlier plan would be reused if the submodule's files did not
    // count.
    let commit = inner.commit(&[("third.tf", &traced(world, "third"))]).await;
    outer
        .clone
        .stage_submodule("inner", &inner.relative_url(), &commit)
        .await;
    world
        .clone
        .stage_submodule("vendor/modules", &over_ssh, &outer.commit(&[]).await)
        .await;
    let head = world.push(&pull.branch, &pull.branch, "Again", &[]).await;
    expect(world, &head, PLAN, "success").await;
    assert_has(&said_on(world, &pull).await, &["3 to add"]);

    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world).len(), 3);
    assert_eq!(world.count("plans WHERE dir <> 'app'").await, 0);
}

async fn a_missing_commit_fails_those_that_need_it_and_its_merge_is_not_forgotten(
    world: &mut World,
) {
    let modules = world.new_repository("modules").await;
    modules.commit(&[]).await;
    let unpushed = modules
        .clone
        .commit("First", &[("vpc/main.tf", &traced(world, "first"))])
        .await;
    world
        .stage_submodule("vendor", &modules.url(), &unpushed)
        .await;
    let call = "module \"it\" {\n  source = \"../vendor/vpc\"\n}\n";
    begin_with(world, &["app", "other"], &[("app/main.tf", call)]).await;

    // Neither commit can be read, so no file shows who is affected.
    let unpushed = modules
        .clone
        .commit("Second", &[("vpc/main.tf", &traced(world, "second"))])
        .await;
    world
        .stage_submodule("vendor", &modules.url(), &unpushed)
        .await;
    let pull = world
        .open_pull("Bump", &[("other/main.tf", &traced(world, "other"))])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &[
            "the submodule vendor cannot be fetched",
            "has no commit",
            &unpushed,
        ],
    );

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_eq!(journal(world), ["other"]);
    assert_has(
        &world.alerts()[0].text,
        &["app", "the submodule vendor cannot be fetched"],
    );

    modules.commit(&[]).await;
    land(world, "Again", &[("app/note.tf", "# Pushed")], "success").await;
    assert_eq!(journal(world), ["other", "second"]);
}

async fn a_reviewed_project_is_not_forgotten_when_its_module_can_no_longer_be_read(
    world: &mut World,
) {
    let modules = world.new_repository("modules").await;
    let module = "resource \"terraform_data\" \"it\" {\n  input = file(\"${path.module}/../../settings/size\")\n}\n";
    world
        .stage_submodule(
            "vendor",
            &modules.url(),
            &modules.commit(&[("vpc/main.tf", module)]).await,
        )
        .await;
    let call = "module \"it\" {\n  source = \"../vendor/vpc\"\n}\n";
    begin_with(
        world,
        &["app"],
        &[("app/main.tf", call), ("settings/size", "1")],
    )
    .await;
    let pull = planned_pull(world, "Grow", &[("settings/size", "2")]).await;

    modules.remove_reader(Role::Bot, Role::Author).await;
    std::fs::remove_dir_all(world.home(&format!(
        "planwire-data/mirrors/gitea/{}.git/caches",
        world.forge.repo
    )))
    .unwrap();
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &world.alerts()[0].text,
        &["app", "the submodule vendor cannot be fetched"],
    );
}

async fn an_outage_of_a_submodules_host_is_waited_out(world: &mut World) {
    world.forgives_errors = true;
    let host = other_host(world).await;
    add_git_credential(world, &host.url, Role::Author);
    let people = world.new_repository("people").await;
    let url = format!("{}/{}.git", host.url, people.forge.repo);
    world
        .stage_submodule("team/people", &url, &people.commit(&[]).await)
        .await;
    begin_with(
        world,
        &["team", "other"],
        &[("team/main.tf", &members(world))],
    )
    .await;

    host.set_down(true);
    land(
        world,
        "Other",
        &[("other/main.tf", &traced(world, "other"))],
        "success",
    )
    .await;
    world
        .stage_submodule(
            "team/people",
            &url,
            &people.commit(&[("ann.yaml", "")]).await,
        )
        .await;
    let pull = world.open_pull("Bump", &[]).await;
    until_logged(world, "the submodule team/people cannot be fetched").await;
    host.set_down(false);
    world.until_status(&pull.head, PLAN, "success").await;
    world.settle().await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_eq!(journal(world), ["other", "ann.yaml"]);
    assert!(world.alerts().is_empty());
}

async fn hooks_see_submodules(world: &mut World) {
    let scripts = world.new_repository("scripts").await;
    let script = format!(
        "git -C scripts log -1 --format=\"$1 %s\" >> {}",
        world.path("journal")
    );
    world
        .stage_submodule(
            "scripts",
            &scripts.url(),
            &scripts.commit(&[("hook", &script)]).await,
        )
        .await;
    world.setup.repo =
        "before = [{ run = 'sh scripts/hook before' }]\nafter = [{ run = 'sh scripts/hook after' }]".into();
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_has(
        &journal(world).join(", "),
        &[
            "before Change",
            "after Change",
            "before Change, app, after Change",
        ],
    );
}

async fn a_preview_reads_the_submodules_and_lfs_files_of_the_clone(world: &mut World) {
    let people = world.new_repository("people").await;
    let commit = people.commit(&[("ann.yaml", "")]).await;
    world.clone.track_with_lfs("*.zip").await;
    world
        .clone
        .commit("Start", &[("team/backend.tf", &backend(world, "team"))])
        .await;
    world
        .clone
        .run(&["checkout", "--quiet", "-b", "change"])
        .await;
    world
        .clone
        .stage_submodule("team/people", &people.url(), &commit)
        .await;
    let code = members(world) + "output \"code\" { value = file(\"code.zip\") }\n";
    world
        .clone
        .commit(
            "Add",
            &[
                ("team/main.tf", &code),
                ("team/code.zip", "the real bundle"),
            ],
        )
        .await;
    let preview = || {
        let mut command = bare(PLANWIRE, &world.clone.0);
        run(command
            .args(["preview", "--diff", "--engine"])
            .arg(testkit::tools::find("tofu")))
        .stdout
    };
    assert_has(
        &preview(),
        &[
            "the submodule team/people cannot be fetched",
            "git submodule update",
        ],
    );

    world
        .clone
        .run(&[
            "clone",
            "--quiet",
            people.clone.0.to_str().unwrap(),
            "team/people",
        ])
        .await;
    assert_has(&preview(), &["ann.yaml", "the real bundle"]);
}
