//! What a pull cannot do by writing `.gitmodules`, `.lfsconfig` or `.gitattributes`.

use testkit::forge::Role;
use testkit::git::Git;
use testkit::world::World;

use super::lfs::deploying;
use super::submodules::{add_git_credential, members, other_host};
use crate::confinement::is_fully_confined;
use crate::support::*;

on_gitea!(
    a_pull_cannot_show_its_author_a_repository_that_they_cannot_read,
    a_submodule_of_the_apply_branch_can_be_bumped_by_anyone,
    a_pull_cannot_send_a_token_to_another_host,
    a_pull_cannot_reach_a_local_path_or_run_a_command,
    a_pull_cannot_read_the_lfs_objects_of_another_repository,
);

const SECRET: &str = "secret-salary.yaml";

/// Opens a pull that has to fail, and returns what is said on it.
async fn refused(world: &World, title: &str, files: &[(&str, &str)]) -> String {
    let pull = world.open_pull(title, files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    let said = said_on(world, &pull).await;
    assert!(!said.contains(SECRET), "{said}");
    said
}

async fn a_pull_cannot_show_its_author_a_repository_that_they_cannot_read(world: &mut World) {
    add_git_credential(world, &world.forge.url.clone(), Role::Reviewer);
    let private = world.new_repository_of(Role::Reviewer, "private").await;
    let commit = private.commit(&[(SECRET, "")]).await;
    let own = world.new_repository("own").await;
    own.commit(&[]).await;
    begin_with(world, &["team"], &[("team/main.tf", &members(world))]).await;

    // Someone who can read it goes first, which fills the cache.
    world
        .stage_submodule("team/people", &private.url(), &commit)
        .await;
    let head = world.push("main", "allowed", "Allowed", &[]).await;
    let number = world
        .forge
        .open_pull(Role::Reviewer, "Allowed", "allowed", "main")
        .await;
    expect(world, &head, PLAN, "success").await;
    assert_has(&world.forge.comments(number).await.join("\n"), &[SECRET]);

    let denial = "the forge does not show that author can read";
    world
        .stage_submodule("team/people", &private.url(), &commit)
        .await;
    assert_has(&refused(world, "Directly", &[]).await, &[denial]);

    world
        .stage_submodule("team/people", &own.url(), &commit)
        .await;
    assert_has(&refused(world, "By its id", &[]).await, &["has no commit"]);

    own.clone
        .stage_submodule("people", &private.relative_url(), &commit)
        .await;
    world
        .stage_submodule("team/people", &own.url(), &own.commit(&[]).await)
        .await;
    assert_has(
        &refused(world, "Nested", &[]).await,
        &["team/people/people", denial],
    );

    // Anyone who can push can write the base of a stacked pull.
    let stacked = world
        .open_pull_into("allowed", "Stacked", &[("team/more.tf", "")])
        .await;
    expect(world, &stacked.head, PLAN, "failure").await;
    assert_has(&said_on(world, &stacked).await, &[denial]);

    if is_fully_confined(world) {
        let caches = world.home(&format!(
            "planwire-data/mirrors/gitea/{}.git/caches",
            world.forge.repo
        ));
        assert!(std::fs::read_dir(&caches).unwrap().next().is_some());
        let look = running(
            "look",
            &format!(
                "cat {caches}/*/HEAD >> {0}; echo looked >> {0}",
                world.path("journal")
            ),
        );
        land(
            world,
            "From the engine",
            &[("team/look.tf", &look)],
            "success",
        )
        .await;
        assert_eq!(journal(world), ["looked"]);
    }
}

async fn a_submodule_of_the_apply_branch_can_be_bumped_by_anyone(world: &mut World) {
    let private = world.new_repository_of(Role::Reviewer, "private").await;
    world
        .stage_submodule("team/people", &private.url(), &private.commit(&[]).await)
        .await;
    begin_with(world, &["team"], &[("team/main.tf", &members(world))]).await;
    world
        .stage_submodule(
            "team/people",
            &private.relative_url(),
            &private.commit(&[("ann.yaml", "")]).await,
        )
        .await;
    land(world, "Bump", &[], "success").await;
    assert_eq!(journal(world), ["ann.yaml"]);

    private.remove_reader(Role::Bot, Role::Reviewer).await;
    world
        .stage_submodule(
            "team/people",
            &private.url(),
            &private.commit(&[(SECRET, "")]).await,
        )
        .await;
    assert_has(
        &refused(world, "Again", &[]).await,
        &["Planwire cannot read", &private.forge.repo],
    );
}

async fn a_pull_cannot_send_a_token_to_another_host(world: &mut World) {
    world.put_git_lfs_on_path();
    let host = other_host(world).await;
    add_git_credential(world, &host.url, Role::Reviewer);
    let token = world.forge.token(Role::Reviewer);
    std::fs::write(
        world.home(".netrc"),
        format!("default login reviewer password {token}\n"),
    )
    .unwrap();
    let private = world.new_repository_of(Role::Reviewer, "private").await;
    let commit = private.commit(&[(SECRET, "")]).await;
    world.clone.track_with_lfs("*.zip").await;
    let files = [
        ("team/main.tf", &*members(world)),
        ("fn/bundle.zip", "real\n"),
    ];
    begin_with(world, &["team", "fn"], &files).await;

    let url = format!("{}/{}.git", host.url, private.forge.repo);
    world.stage_submodule("team/people", &url, &commit).await;
    assert_has(
        &refused(world, "Submodule", &[]).await,
        &["no `git_credential` is used"],
    );

    world
        .stage_submodule("team/people", &url.replace("https:", "http:"), &commit)
        .await;
    assert_has(&refused(world, "Plain", &[]).await, &["has to be HTTPS"]);

    world
        .clone
        .run(&[
            "config",
            "lfs.url",
            &format!(
                "{}/info/lfs",
                world.forge.clone_url(Role::Author, &world.forge.repo)
            ),
        ])
        .await;
    let settings = format!(
        "[lfs]\nurl = {}/{}.git/info/lfs\n",
        host.url, world.forge.repo
    );
    assert_has(
        &refused(world, "LFS", &[(".lfsconfig", &settings)]).await,
        &["the LFS file fn/bundle.zip"],
    );

    let heard = host.heard();
    assert_has(&heard, &["/info/refs", "/objects/batch"]);
    assert!(!heard.to_lowercase().contains("authorization:"), "{heard}");
}

async fn a_pull_cannot_reach_a_local_path_or_run_a_command(world: &mut World) {
    let ran = world.path("ran");
    let own_settings =
        format!("[filter \"tool\"]\nsmudge = touch {ran}\n[protocol]\nallow = always\n");
    std::fs::write(world.home(".gitconfig"), own_settings).unwrap();
    let local = Git::init(world.path("local").as_ref(), &[]).await;
    let commit = local.commit("Local", &[(SECRET, "")]).await;
    begin_with(world, &["team"], &[("team/main.tf", &members(world))]).await;

    let urls = [
        world.path("local"),
        format!("file://{}", world.path("local")),
        format!("ext::touch {ran}"),
    ];
    for (number, url) in urls.iter().enumerate() {
        world.stage_submodule("team/people", url, &commit).await;
        assert_has(
            &refused(world, &format!("Try {number}"), &[]).await,
            &["not that of a repository on a server"],
        );
    }

    let people = world.new_repository("people").await;
    let commit = people
        .commit(&[("ann.yaml", ""), (".gitattributes", "* filter=tool")])
        .await;
    world
        .stage_submodule("team/people", &people.url(), &commit)
        .await;
    land(
        world,
        "A filter",
        &[(".gitattributes", "* filter=tool")],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["ann.yaml"]);
    assert!(!std::fs::exists(ran).unwrap());
}

async fn a_pull_cannot_read_the_lfs_objects_of_another_repository(world: &mut World) {
    world.put_git_lfs_on_path();
    let private = world.new_repository_of(Role::Reviewer, "private").await;
    private.clone.track_with_lfs("*.zip").await;
    let commit = private.commit(&[("bundle.zip", SECRET)]).await;
    let pointer = private.clone.run(&["show", "HEAD:bundle.zip"]).await + "\n";
    let attributes = (".gitattributes", "*.zip filter=lfs -text");
    begin_with(world, &["fn"], &[attributes]).await;

    // Someone who can read it goes first, which fills the cache.
    world
        .stage_submodule("fn/assets", &private.url(), &commit)
        .await;
    let head = world.push("main", "allowed", "Allowed", &[]).await;
    world
        .forge
        .open_pull(Role::Reviewer, "Allowed", "allowed", "main")
        .await;
    expect(world, &head, PLAN, "success").await;

    let code = deploying(world, "bundle.zip");
    let files = [("fn/main.tf", &*code), ("fn/bundle.zip", &pointer)];
    assert_has(
        &refused(world, "By its id", &files).await,
        &["the LFS file fn/bundle.zip cannot be fetched"],
    );
    for (title, url, cause) in [
        (
            "By its server",
            format!("{}/info/lfs", private.url()),
            "does not show that author can read",
        ),
        (
            "By its folder",
            format!("file://{}", private.clone.0.display()),
            ".lfsconfig names no server",
        ),
    ] {
        let settings = format!("[lfs]\nurl = {url}\n");
        assert_has(
            &refused(
                world,
                title,
                &[files[0], files[1], (".lfsconfig", &settings)],
            )
            .await,
            &[cause],
        );
    }
}
