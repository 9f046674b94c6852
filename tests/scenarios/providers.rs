//! Each provider is installed once, from a mirror that has it zipped as a registry does, and no
//! pull can alter it.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};
use testkit::git::Git;
use testkit::tools;
use testkit::world::World;

use crate::confinement::is_fully_confined;
use crate::support::*;

on_github!(
    a_unit_and_its_dependency_install_from_a_lock_file_of_another_platform,
    opentofu_shares_a_provider,
    terraform_shares_a_provider,
    a_lock_file_without_this_platforms_hash_gets_its_own_copy
);

const RANDOM: &str = "resource \"random_id\" \"it\" { byte_length = 1 }\n";
const INSTALLED: &str = "installed a provider for all runs";

/// After each plan, the engine says where its provider is, and tries to spoil it. Returns a lock
/// file for `RANDOM`.
async fn prepare(world: &mut World, engine: &str, registry: &str) -> String {
    let provider = tools::provider("random");
    let mirror = world.home(&format!("mirror/{registry}/hashicorp/random"));
    let packer = Git::init(world.home("packer").as_ref(), &[]).await;
    let platform = provider.parent().unwrap();
    std::fs::create_dir_all(&mirror).unwrap();
    std::fs::copy(&provider, packer.0.join("terraform-provider-random_v3.9.0")).unwrap();
    packer
        .run(&["-c", "core.compression=0", "add", "--all"])
        .await;
    let archive = format!(
        "{mirror}/terraform-provider-random_3.9.0_{}.zip",
        platform.file_name().unwrap().display()
    );
    packer
        .run(&[
            "archive",
            "-1",
            "--output",
            &archive,
            &packer.run(&["write-tree"]).await,
        ])
        .await;
    let settings = format!(
        "provider_installation {{\n  filesystem_mirror {{ path = {:?} }}\n}}",
        world.home("mirror")
    );
    std::fs::write(world.home(".terraformrc"), settings).unwrap();

    let found = "$(realpath .terraform/providers/*/*/*/*/*/terraform-provider-*)";
    let look = format!(
        "it={found}; echo $it >> {}; touch $it.spoiled 2> /dev/null && rm $it.spoiled",
        world.path("journal")
    );
    let spoil = format!(
        "if [ $1 = plan ]; then {look} && echo $it >> {}; fi",
        world.path("writable")
    );
    record_commands(world, &format!("engine={:?}\n{spoil}", tools::find(engine)));
    lock_file_for(RANDOM, engine, &world.home(".terraformrc")).await
}

fn is_shared(file: &str) -> bool {
    file.contains("planwire-data/providers/")
}

async fn opentofu_shares_a_provider(world: &mut World) {
    shares_a_provider(world, "tofu", "registry.opentofu.org").await;
}

async fn terraform_shares_a_provider(world: &mut World) {
    shares_a_provider(world, "terraform", "registry.terraform.io").await;
}

async fn shares_a_provider(world: &mut World, engine: &str, registry: &str) {
    let lock = prepare(world, engine, registry).await;
    begin_with(world, &["a", "b", "c"], &[]).await;
    planned_pull(world, "With no lock file", &[("a/main.tf", RANDOM)]).await;
    until_logged(world, INSTALLED).await;

    world.restart_and_settle().await;
    let files = [
        ("b/main.tf", RANDOM),
        ("c/main.tf", RANDOM),
        ("c/.terraform.lock.hcl", &lock),
    ];
    land(world, "With and without", &files, "success").await;
    let used = journal(world);
    assert_eq!(
        Vec::from_iter(used.iter().map(|file| is_shared(file))),
        [false, true, true, true, true],
        "{used:#?}"
    );
    assert_eq!(
        (
            world.log().matches(INSTALLED).count(),
            left_in(world, "providers").len()
        ),
        (1, 1)
    );
    let writable = std::fs::read_to_string(world.path("writable")).unwrap();
    assert_eq!(is_shared(&writable), !is_fully_confined(world));

    std::fs::set_permissions(&used[1], std::fs::Permissions::from_mode(0o644)).unwrap();
    planned_pull(
        world,
        "After its mode was changed",
        &[("c/more.tf", "# More")],
    )
    .await;
    assert_eq!(
        (
            world.log().matches(INSTALLED).count(),
            left_in(world, "providers").len()
        ),
        (2, 1)
    );
}

async fn a_lock_file_without_this_platforms_hash_gets_its_own_copy(world: &mut World) {
    let lock = prepare(world, "terraform", "registry.terraform.io").await;
    let elsewhere =
        "provider \"registry.terraform.io/hashicorp/random\" {\n  version = \"3.9.0\"\n}\n";
    begin_with(world, &["a", "b"], &[]).await;
    planned_pull(
        world,
        "Locked",
        &[("a/main.tf", RANDOM), ("a/.terraform.lock.hcl", &lock)],
    )
    .await;
    land(
        world,
        "Other hashes",
        &[("b/main.tf", RANDOM), ("b/.terraform.lock.hcl", elsewhere)],
        "success",
    )
    .await;
    assert_eq!(
        Vec::from_iter(journal(world).iter().map(|file| is_shared(file))),
        [true, false, false]
    );
}

/// Such a file has only the archive's hash for this platform, and the two share a cache.
async fn a_unit_and_its_dependency_install_from_a_lock_file_of_another_platform(world: &mut World) {
    let lock = prepare(world, "terraform", "registry.terraform.io").await;
    let archive = std::fs::read_dir(world.home("mirror/registry.terraform.io/hashicorp/random"))
        .unwrap()
        .next();
    let digest = hex::encode(Sha256::digest(
        std::fs::read(archive.unwrap().unwrap().path()).unwrap(),
    ));
    let hash = lock
        .split('"')
        .find(|word| word.starts_with("h1:"))
        .unwrap();
    let foreign = lock.replace(hash, &format!("zh:{digest}"));
    let output = "output \"id\" { value = \"it\" }";
    world.setup.engine = format!("terragrunt = {:?}", tools::find("terragrunt"));
    let units = [
        ("net/terragrunt.hcl", ""),
        ("net/.terraform.lock.hcl", &foreign),
        (
            "app/terragrunt.hcl",
            "dependency \"net\" { config_path = \"../net\" }",
        ),
        ("app/.terraform.lock.hcl", &foreign),
    ];
    begin_with(world, &["net", "app"], &units).await;
    land(
        world,
        "Upstream",
        &[("net/main.tf", RANDOM), ("net/outputs.tf", output)],
        "success",
    )
    .await;
    planned_pull(world, "Downstream", &[("app/main.tf", RANDOM)]).await;
}
