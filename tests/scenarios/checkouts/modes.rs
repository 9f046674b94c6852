//! Files have git's modes whatever the server's umask, and the server's own stay private.

use std::os::unix::fs::PermissionsExt;

use testkit::world::World;

use crate::support::*;

on_github!(
    a_strict_umask_reaches_no_checkout_and_no_engine,
    a_loose_umask_exposes_nothing_in_an_open_data_dir
);

/// Returns the modes that an apply finds: of a file, a script and a folder from git, and of a file
/// that it writes.
async fn modes_under(world: &mut World, umask: &str) -> Vec<String> {
    write_script(
        world.path("serve").as_ref(),
        &format!("#!/bin/sh\numask {umask}\nexec {PLANWIRE} \"$@\"\n"),
    );
    world.setup.binary = world.path("serve").into();
    std::fs::create_dir_all(world.clone.0.join("app/src")).unwrap();
    write_script(&world.clone.0.join("app/src/run"), "");
    begin_with(world, &["app"], &[("app/src/handler.py", "pass")]).await;
    let look = format!(
        "touch new; stat -c %a src/handler.py src/run src new >> {}",
        world.path("journal")
    );
    land(
        world,
        "Add",
        &[("app/main.tf", &running("look", &look))],
        "success",
    )
    .await;
    journal(world)
}

async fn a_strict_umask_reaches_no_checkout_and_no_engine(world: &mut World) {
    assert_eq!(
        modes_under(world, "077").await,
        ["644", "755", "755", "644"]
    );
}

async fn a_loose_umask_exposes_nothing_in_an_open_data_dir(world: &mut World) {
    std::fs::create_dir(world.home("planwire-data")).unwrap();
    assert_eq!(
        modes_under(world, "000").await,
        ["644", "755", "755", "644"]
    );
    for name in [
        "planwire.db",
        "planwire.db-wal",
        "plan.key",
        "plans",
        "applies",
        "mirrors",
    ] {
        let mode = std::fs::metadata(world.home(&format!("planwire-data/{name}")))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}
