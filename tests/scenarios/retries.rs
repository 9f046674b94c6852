//! Plans that fail for a passing cause.

use testkit::world::World;

use crate::support::*;

on_github!(a_plan_and_an_init_are_tried_again_and_an_apply_is_not,);

async fn a_plan_and_an_init_are_tried_again_and_an_apply_is_not(world: &mut World) {
    let faults = world.path("fails");
    let script = format!(
        r#"if rm "{faults}-$1" 2>/dev/null; then echo 'Error: ThrottlingException: Rate exceeded' >&2; exit 1; fi
exec "$engine" "$@""#
    );
    wrap_engine(world, &script);
    begin_with(world, &["app"], &[]).await;
    let fail_once = |command: &str| std::fs::write(format!("{faults}-{command}"), "").unwrap();

    fail_once("init");
    let pull = planned_pull(world, "Add", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_has(
        &world.thread(&pull)[1].text,
        &["Tried more than once", "`app`"],
    );
    fail_once("plan");
    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert_has(
        &last_reply(world, &pull),
        &["1 added", "made again after a passing failure"],
    );
    assert_eq!(world.alerts().len(), 0);

    fail_once("apply");
    land(
        world,
        "More",
        &[("app/more.tf", &traced(world, "more"))],
        "failure",
    )
    .await;
    assert_eq!(journal(world), ["app"]);
}
