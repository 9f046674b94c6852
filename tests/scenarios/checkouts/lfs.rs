//! An LFS file is applied as its contents, and never as its pointer.

use testkit::forge::Role;
use testkit::world::World;

use crate::support::*;

on_gitea!(
    an_lfs_file_is_applied_as_its_contents_and_a_change_to_it_is_planned,
    the_lfs_files_of_a_submodule_are_fetched,
    without_git_lfs_only_the_projects_that_need_it_fail_and_doctor_says_so,
    an_object_that_the_server_lacks_fails_its_project_alone,
    the_objects_of_a_pull_from_a_fork_are_found,
);

/// A resource that adds the file's contents to the journal, whenever they change.
pub fn deploying(world: &World, file: &str) -> String {
    let journal = world.path("journal");
    format!(
        r#"resource "terraform_data" "function" {{
  triggers_replace = filesha256("{file}")
  provisioner "local-exec" {{ command = "cat {file} >> {journal}" }}
}}
"#
    )
}

async fn an_lfs_file_is_applied_as_its_contents_and_a_change_to_it_is_planned(world: &mut World) {
    world.put_git_lfs_on_path();
    world.clone.track_with_lfs("*.zip").await;
    begin_with(world, &["fn", "other"], &[]).await;
    let code = deploying(world, "../build/bundle.zip");
    land(
        world,
        "Add",
        &[("fn/main.tf", &code), ("build/bundle.zip", "first\n")],
        "success",
    )
    .await;
    assert_has(
        &world.clone.run(&["show", "HEAD:build/bundle.zip"]).await,
        &["oid sha256:"],
    );
    land(
        world,
        "Change",
        &[("build/bundle.zip", "second\n")],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["first", "second"]);
    assert_eq!(world.count("plans WHERE dir <> 'fn'").await, 0);
}

async fn the_lfs_files_of_a_submodule_are_fetched(world: &mut World) {
    world.put_git_lfs_on_path();
    let assets = world.new_repository("assets").await;
    assets.clone.track_with_lfs("*.zip").await;
    let commit = assets
        .commit(&[("bundle.zip", "from the submodule\n")])
        .await;
    begin_with(world, &["fn"], &[]).await;
    world
        .stage_submodule("fn/assets", &assets.url(), &commit)
        .await;
    land(
        world,
        "Add",
        &[("fn/main.tf", &deploying(world, "assets/bundle.zip"))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["from the submodule"]);
}

async fn without_git_lfs_only_the_projects_that_need_it_fail_and_doctor_says_so(world: &mut World) {
    world.take_git_lfs_off_path();
    world.clone.track_with_lfs("*.zip").await;
    begin_with(world, &["fn", "other"], &[]).await;
    assert_eq!(
        beside(world, &["doctor"]).await.status,
        0,
        "there is no LFS file yet"
    );

    let code = deploying(world, "bundle.zip");
    let files = [
        ("fn/main.tf", &*code),
        ("fn/bundle.zip", "real\n"),
        ("other/main.tf", &traced(world, "other")),
    ];
    let pull = world.open_pull("Add", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    let cause = [
        "the LFS file fn/bundle.zip cannot be fetched",
        "git-lfs is not installed",
    ];
    assert_has(&said_on(world, &pull).await, &cause);

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_eq!(journal(world), ["other"]);
    assert_has(
        &beside(world, &["doctor"]).await.stdout,
        &["FAULT", "it has LFS files, and git-lfs is not installed"],
    );
}

async fn an_object_that_the_server_lacks_fails_its_project_alone(world: &mut World) {
    world.put_git_lfs_on_path();
    world.clone.track_with_lfs("*.zip").await;
    begin_with(world, &["fn", "lost"], &[]).await;
    world
        .clone
        .run(&["config", "lfs.allowIncompletePush", "true"])
        .await;
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 5\n",
        "1".repeat(64)
    );
    let code = deploying(world, "bundle.zip");
    let files = [
        ("fn/main.tf", &*code),
        ("fn/bundle.zip", "real\n"),
        ("lost/main.tf", &code),
        ("lost/bundle.zip", &pointer),
    ];
    let pull = world.open_pull("Add", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["the LFS file lost/bundle.zip cannot be fetched", "404"],
    );

    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_eq!(journal(world), ["real"]);
}

async fn the_objects_of_a_pull_from_a_fork_are_found(world: &mut World) {
    world.put_git_lfs_on_path();
    world.clone.track_with_lfs("*.zip").await;
    begin_with(world, &["fn"], &[]).await;
    world.make_public().await;
    let fork = world
        .forge
        .call(
            Role::Stranger,
            reqwest::Method::POST,
            "forks",
            serde_json::json!({}),
        )
        .await;
    let url = world
        .forge
        .clone_url(Role::Stranger, fork["full_name"].as_str().unwrap());
    let head = world
        .clone
        .commit(
            "Add",
            &[
                ("fn/main.tf", &deploying(world, "a.zip")),
                ("fn/a.zip", "forked\n"),
            ],
        )
        .await;
    world
        .clone
        .run(&["push", "--quiet", &url, "HEAD:refs/heads/add"])
        .await;
    let number = world
        .forge
        .open_pull(Role::Stranger, "Add", "stranger:add", "main")
        .await;
    // A command counts for a fork's head only if Planwire had seen that head by then.
    world.until_status(&head, PLAN, "pending").await;
    world
        .forge
        .comment(Role::Author, number, "planwire plan")
        .await;
    world.until_status(&head, PLAN, "success").await;
    world.settle().await;
    expect(
        world,
        &world.forge.merge(number, "merge").await,
        APPLY,
        "success",
    )
    .await;
    assert_eq!(journal(world), ["forked"]);
}
