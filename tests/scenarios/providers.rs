//! Each provider is installed once, from a mirror that has it zipped as a registry does, and no pull can alter it.

use testkit::git::{Git, write_files};
use testkit::tools;
use testkit::world::World;

use crate::confinement::is_fully_confined;
use crate::support::*;

on_github!(
    opentofu_shares_a_provider,
    terraform_shares_a_provider,
    a_lock_file_without_this_platforms_hash_gets_its_own_copy
);

const RANDOM: &str = "resource \"random_id\" \"it\" { byte_length = 1 }\n";
const INSTALLED: &str = "installed a provider for all runs";

/// After each plan, the engine says where its provider is, and tries to spoil it. Returns a lock file for `RANDOM`.
async fn prepare(world: &mut World, engine: &str, registry: &str) -> String {
    let (provider, mirror) = (tools::provider("random"), world.home(&format!("mirror/{registry}/hashicorp/random")));
    let (packer, platform) = (Git::init(world.home("packer").as_ref(), &[]).await, provider.parent().unwrap());
    std::fs::create_dir_all(&mirror).unwrap();
    std::fs::copy(&provider, packer.0.join("terraform-provider-random_v3.9.0")).unwrap();
    packer.run(&["-c", "core.compression=0", "add", "--all"]).await;
    let archive = format!("{mirror}/terraform-provider-random_3.9.0_{}.zip", platform.file_name().unwrap().display());
    packer.run(&["archive", "-1", "--output", &archive, &packer.run(&["write-tree"]).await]).await;
    let settings = format!("provider_installation {{\n  filesystem_mirror {{ path = {:?} }}\n}}", world.home("mirror"));
    write_files(world.home("").as_ref(), &[(".terraformrc", &settings), ("sample/main.tf", RANDOM)]);
    let engine = tools::find(engine);
    succeed(bare(&engine, world.home("sample").as_ref()).arg("init").env("HOME", world.home("")));

    let found = "$(realpath .terraform/providers/*/*/*/*/*/terraform-provider-*)";
    let look =
        format!("it={found}; echo $it >> {}; touch $it.spoiled 2> /dev/null && rm $it.spoiled", world.path("journal"));
    let spoil = format!("if [ $1 = plan ]; then {look} && echo $it >> {}; fi", world.path("writable"));
    record_commands(world, &format!("engine={engine:?}\n{spoil}"));
    std::fs::read_to_string(world.home("sample/.terraform.lock.hcl")).unwrap()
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
    let files = [("b/main.tf", RANDOM), ("c/main.tf", RANDOM), ("c/.terraform.lock.hcl", &lock)];
    land(world, "With and without", &files, "success").await;
    let used = journal(world);
    assert_eq!(Vec::from_iter(used.iter().map(|file| is_shared(file))), [false, true, true, true, true], "{used:#?}");
    assert_eq!((world.log().matches(INSTALLED).count(), left_in(world, "providers").len()), (1, 1));
    let writable = std::fs::read_to_string(world.path("writable")).unwrap();
    assert_eq!(is_shared(&writable), !is_fully_confined(world));
}

async fn a_lock_file_without_this_platforms_hash_gets_its_own_copy(world: &mut World) {
    let lock = prepare(world, "terraform", "registry.terraform.io").await;
    let elsewhere = "provider \"registry.terraform.io/hashicorp/random\" {\n  version = \"3.9.0\"\n}\n";
    begin_with(world, &["a", "b"], &[]).await;
    planned_pull(world, "Locked", &[("a/main.tf", RANDOM), ("a/.terraform.lock.hcl", &lock)]).await;
    land(world, "Other hashes", &[("b/main.tf", RANDOM), ("b/.terraform.lock.hcl", elsewhere)], "success").await;
    assert_eq!(Vec::from_iter(journal(world).iter().map(|file| is_shared(file))), [true, false, false]);
}
