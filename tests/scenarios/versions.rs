//! Choosing and fetching versions of an engine. Each version is a script that says so, and then
//! runs the real engine.

use std::io::Write;

use sha2::{Digest, Sha256};
use testkit::tools;
use testkit::world::World;

use crate::support::*;

on_github!(
    each_project_gets_the_version_that_it_asks_for,
    a_missing_version_is_fetched_if_its_checksum_is_right
);

fn engine_of(world: &World, version: &str) -> String {
    let journal = world.path("journal");
    let tofu = tools::find("tofu");
    format!(
        "#!/bin/sh\n[ \"$1\" != plan ] || echo ${{PWD##*/}} {version} >> {journal}\nexec {tofu:?} \"$@\"\n"
    )
}

async fn each_project_gets_the_version_that_it_asks_for(world: &mut World) {
    for (folder, name, version) in [
        ("bin", "tofu1.7.2", "1.7.2"),
        ("tenv/OpenTofu/1.8.5", "tofu", "1.8.5"),
    ] {
        std::fs::create_dir_all(world.path(folder)).unwrap();
        write_script(
            world.path(&format!("{folder}/{name}")).as_ref(),
            &engine_of(world, version),
        );
    }
    let path = format!("{}:{}", world.path("bin"), std::env::var("PATH").unwrap());
    world.setup.variables.extend([
        ("PATH".into(), path),
        ("TENV_ROOT".into(), world.path("tenv")),
    ]);
    let file =
        "version: 3\nprojects:\n- {dir: a, terraform_version: v1.7.2}\n- {dir: b}\n- {dir: c}";
    begin_with(world, &["a", "b", "c"], &[("atlantis.yaml", file)]).await;
    let missing = "terraform {\n  required_version = \"~> 1.5.0\"\n}";
    let files = [
        ("a/main.tf", "# New"),
        ("b/main.tf", "# New"),
        ("b/.opentofu-version", "1.8.5\n"),
        ("c/main.tf", missing),
    ];
    let pull = world.open_pull("Versions", &files).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &[
            "`required_version` asks for tofu",
            "the server has 1.7.2, 1.8.5, 1.11",
        ],
    );
    let mut used = journal(world);
    used.sort();
    assert_eq!(used, ["a 1.7.2", "b 1.8.5"]);
}

/// Serves these versions as OpenTofu's releases are laid out. Those that are not `true` have the
/// wrong checksum.
async fn mirror(world: &World, versions: [(&str, bool); 2]) -> String {
    let mut router = axum::Router::new();
    for (version, is_sound) in versions {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        archive
            .start_file("tofu", zip::write::SimpleFileOptions::default())
            .unwrap();
        archive
            .write_all(engine_of(world, version).as_bytes())
            .unwrap();
        let archive = archive.finish().unwrap().into_inner();
        let platform = tools::provider("local")
            .parent()
            .unwrap()
            .file_name()
            .unwrap()
            .to_owned();
        let name = format!("tofu_{version}_{}.zip", platform.display());
        let sums = format!(
            "{}  {name}\n",
            hex::encode(Sha256::digest(if is_sound {
                &archive[..]
            } else {
                b"other"
            }))
        );
        router = router.route(&format!("/v{version}/{name}"), axum::routing::get(archive));
        router = router.route(
            &format!("/v{version}/tofu_{version}_SHA256SUMS"),
            axum::routing::get(sums),
        );
    }
    testkit::serve(router).await
}

async fn a_missing_version_is_fetched_if_its_checksum_is_right(world: &mut World) {
    let url = mirror(world, [("1.6.1", true), ("1.6.2", false)]).await;
    world.setup.engine =
        format!("download = true\nopentofu_releases = {url:?}\nterraform_releases = {url:?}");
    begin_with(world, &["a", "b"], &[]).await;
    let files = [("a/main.tf", "# New"), ("b/main.tf", "# New")];
    let pins = [
        ("a/.opentofu-version", "1.6.1"),
        ("b/.opentofu-version", "1.6.2"),
    ];
    let pull = world.open_pull("Pins", &[files, pins].concat()).await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["tofu_1.6.2_", "has the checksum"],
    );
    assert_eq!(
        (journal(world), left_in(world, "engines")),
        (vec!["a 1.6.1".to_owned()], vec!["tofu1.6.1".to_owned()])
    );
}
