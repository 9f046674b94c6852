//! Which runs share a checkout. The modules are about what is in one.

mod guards;
mod lfs;
mod modes;
mod submodules;

use testkit::world::World;

use crate::confinement::is_fully_confined;
use crate::support::*;

on_github!(
    each_apply_has_a_new_checkout,
    a_project_gets_at_no_other_plan_env_through_the_checkout
);

async fn each_apply_has_a_new_checkout(world: &mut World) {
    world.setup.parallelism = 1;
    let names = Vec::from_iter((0..18).map(|at| format!("app{at:02}")));
    begin_with(
        world,
        &Vec::from_iter(names.iter().map(String::as_str)),
        &[("shared", "reviewed\n")],
    )
    .await;
    let code = running(
        "it",
        &format!(
            "cat ../shared* >> {}; echo planted | tee ../shared ../shared2",
            world.path("journal")
        ),
    );
    let files = Vec::from_iter(
        names
            .iter()
            .map(|name| (format!("{name}/main.tf"), code.clone())),
    );
    land(world, "All", &borrowed(&files), "success").await;
    assert_eq!(journal(world), ["reviewed"; 18]);
}

/// Each plan leaves its role in the checkout, as a script that caches a token would, and looks for
/// those of others.
async fn a_project_gets_at_no_other_plan_env_through_the_checkout(world: &mut World) {
    world.setup.parallelism = 1;
    world.setup.repo =
        "plan_env = { 'dev/*' = { ROLE = 'dev' }, 'prod/*' = { ROLE = 'prod' } }".into();
    let look = "echo $ROLE >> ../../roles; echo $ROLE sees $(cat ../../roles ../../../../*/checkout/roles | sort -u)";
    wrap_engine(
        world,
        &format!(
            "if [ $1 = plan ]; then {look} >> {}; fi\nexec $engine \"$@\"",
            world.path("journal")
        ),
    );
    let names = ["dev/a", "prod/a", "dev/b", "prod/b"];
    begin_with(world, &names, &[]).await;
    let files = names.map(|name| (format!("{name}/main.tf"), running("it", "true")));
    planned_pull(world, "All", &borrowed(&files)).await;
    let mut seen = journal(world);
    seen.sort();
    if is_fully_confined(world) {
        assert_eq!(
            seen,
            [
                "dev sees dev",
                "dev sees dev",
                "prod sees prod",
                "prod sees prod"
            ]
        );
    }
    assert_eq!(left_in(world, "plans"), [""; 0]);
}
