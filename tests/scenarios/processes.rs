//! Whatever a run starts ends with it.

use std::path::Path;

use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(
    what_a_plan_or_an_apply_detaches_ends_with_it,
    the_children_of_a_hook_end_at_the_time_limit,
    a_tunnel_that_a_hook_opens_lasts_for_its_run,
    what_a_plan_has_detached_ends_with_the_server,
    what_an_apply_needs_survives_a_restart_with_it,
);

/// A command that starts a process in a session of its own, with no parent. That writes its id to
/// the file `name`.
fn detach(world: &World, name: &str) -> String {
    let file = world.path(name);
    let script = world.path("daemon");
    let wait = format!("while [ -d {} ]; do sleep 0.1; done", world.path(""));
    write_script(
        script.as_ref(),
        &format!("#!/bin/sh\ntrap '' INT TERM HUP\necho $$ > $1.new; mv $1.new $1\n{wait}\n"),
    );
    format!(
        "rm -f {file}; (setsid {script} {file} >/dev/null 2>&1 &); until [ -e {file} ]; do sleep 0.02; done"
    )
}

/// A command that writes to the journal whether that process is running.
fn look_for(world: &World, name: &str) -> String {
    let file = world.path(name);
    let journal = world.path("journal");
    format!("if [ -d /proc/$(cat {file}) ]; then echo running; else echo gone; fi >> {journal}")
}

fn is_running(world: &World, name: &str) -> bool {
    Path::new("/proc")
        .join(std::fs::read_to_string(world.path(name)).unwrap().trim())
        .exists()
}

async fn until_gone(world: &World, name: &str) {
    until(&format!("the end of {name}"), async || {
        (!is_running(world, name)).then_some(())
    })
    .await;
}

async fn what_a_plan_or_an_apply_detaches_ends_with_it(world: &mut World) {
    let of_plan = detach(world, "of_plan");
    wrap_engine(
        world,
        &format!("if [ $1 = plan ]; then {of_plan}; fi\nexec $engine \"$@\""),
    );
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(
        world,
        "Add",
        &[("app/main.tf", &running("it", &detach(world, "of_apply")))],
    )
    .await;
    assert!(!is_running(world, "of_plan"));

    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    assert!(!is_running(world, "of_apply"));
    until_gone(world, "of_plan").await;
}

async fn the_children_of_a_hook_end_at_the_time_limit(world: &mut World) {
    world.setup.limits = "plan_time = '3s'".into();
    let hook = format!(
        "if [ -e stall ]; then {}; {}; fi",
        detach(world, "child"),
        wait_for_release(world)
    );
    world.setup.repo = format!("before = [{{ run = {hook:?} }}]");
    begin_with(world, &["app"], &[]).await;
    let pull = world.open_pull("Stall", &[("stall", "")]).await;
    expect(world, &pull.head, PLAN, "failure").await;
    until_gone(world, "child").await;
}

async fn a_tunnel_that_a_hook_opens_lasts_for_its_run(world: &mut World) {
    world.setup.repo = format!(
        "before = [{{ run = {:?}, commands = 'apply' }}]",
        detach(world, "tunnel")
    );
    begin_with(world, &["app"], &[]).await;
    land(
        world,
        "Add",
        &[("app/main.tf", &running("it", &look_for(world, "tunnel")))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["running"]);
    until_gone(world, "tunnel").await;
}

async fn what_a_plan_has_detached_ends_with_the_server(world: &mut World) {
    let stall = format!(
        "echo stalled >> {}; {}",
        world.path("journal"),
        wait_for_release(world)
    );
    let [of_init, of_plan] = ["of_init", "of_plan"].map(|name| detach(world, name));
    let script = format!(
        "case $1 in init) {of_init};; plan) trap exit INT; {of_plan}; {stall};; esac\nexec $engine \"$@\""
    );
    wrap_engine(world, &script);
    begin_with(world, &["app"], &[]).await;
    world.open_pull("Add", &[("app/main.tf", "")]).await;
    until_journal_is(world, &["stalled"]).await;
    assert!(is_running(world, "of_init") && is_running(world, "of_plan"));
    world.planwire = None;
    until_gone(world, "of_init").await;
    until_gone(world, "of_plan").await;
}

async fn what_an_apply_needs_survives_a_restart_with_it(world: &mut World) {
    world.setup.repo = format!(
        "before = [{{ run = {:?}, commands = 'apply' }}]",
        detach(world, "tunnel")
    );
    begin_with(world, &["app"], &[]).await;
    let look = look_for(world, "tunnel");
    let code = running(
        "it",
        &format!("{look}; {}; {look}", wait_for_release(world)),
    );
    let pull = planned_pull(world, "Add", &[("app/main.tf", &code)]).await;
    let commit = world.merge(&pull, "merge").await;
    until_journal_is(world, &["running"]).await;
    world.start().await;
    release(world);
    expect(world, &commit, APPLY, "success").await;
    assert_eq!(journal(world), ["running", "running"]);
    until_gone(world, "tunnel").await;
}
