//! The projects of a large merge pass checkouts on, and none is the wiser. The modules are about what is in a checkout.

mod guards;
mod lfs;
mod modes;
mod submodules;

use std::collections::BTreeSet;

use testkit::forge::Role;
use testkit::until;
use testkit::world::{Pull, World};

use crate::confinement::is_fully_confined;
use crate::support::*;

on_github!(
    a_checkout_is_passed_on_clean_and_only_with_the_same_credentials,
    a_checkout_that_was_altered_is_not_passed_on,
    what_an_apply_leaves_running_cannot_follow_its_checkout,
    checkouts_are_passed_on_before_and_after_a_crash,
    an_open_pulls_checkout_is_passed_on_with_its_head_merged_in,
    each_apply_of_a_small_merge_has_a_new_checkout,
    so_has_each_where_a_hook_runs_first,
    so_has_each_without_confinement,
    a_project_that_a_later_merge_has_reached_gets_no_checkout_of_the_earlier_one,
);

/// A change to this many projects in each of `dev` and `prod`, whose applies run `then` in the checkout's root.
async fn pull_running(world: &mut World, count: usize, then: &str) -> Pull {
    world.setup.repo += "\napply_env = { \"dev/*\" = { ROLE = \"dev\" }, \"prod/*\" = { ROLE = \"prod\" } }";
    let names = Vec::from_iter(["dev", "prod"].iter().flat_map(|it| (0..count).map(move |at| format!("{it}/{at:02}"))));
    begin_with(world, &Vec::from_iter(names.iter().map(String::as_str)), &[("shared", "reviewed")]).await;
    let look = format!("echo \"$ROLE|$(stat -c %z shared)|$(cat shared*)\" >> {}", world.path("journal"));
    let code = running("it", &format!("cd ../..; {look}; {then}"));
    let files = Vec::from_iter(names.iter().map(|name| (format!("{name}/main.tf"), code.clone())));
    planned_pull(world, "All", &borrowed(&files)).await
}

/// What each apply found at first: its role, when git wrote the file `shared`, and what the files there said.
async fn found_by(world: &World, applies: usize) -> Vec<[String; 3]> {
    until_there_are(world, applies as i64, "targets WHERE state LIKE '%\"applied\"%'").await;
    world.settle().await;
    until("the checkouts to go", async || left_in(world, "applies").is_empty().then_some(())).await;
    let found = journal(world).into_iter().map(|line| Vec::from_iter(line.split('|').map(str::to_owned)));
    let found = Vec::from_iter(found.map(|fields| <[String; 3]>::try_from(fields).unwrap()));
    assert_eq!(found.len(), applies);
    assert!(found.iter().all(|[.., text]| text == "reviewed"), "{found:#?}");
    found
}

async fn merge_running(world: &mut World, count: usize, then: &str) -> Vec<[String; 3]> {
    let pull = pull_running(world, count, then).await;
    let commit = world.merge(&pull, "merge").await;
    let found = found_by(world, 2 * count).await;
    expect(world, &commit, APPLY, "success").await;
    found
}

/// Two that were made in the same tick of the clock count as one.
fn checkouts<'a>(found: impl IntoIterator<Item = &'a [String; 3]>) -> BTreeSet<&'a str> {
    found.into_iter().map(|[_, written, _]| written.as_str()).collect()
}

async fn a_checkout_is_passed_on_clean_and_only_with_the_same_credentials(world: &mut World) {
    world.setup.parallelism = 1;
    let found = merge_running(world, 9, "echo planted > shared.more").await;
    let [dev, prod] = ["dev", "prod"].map(|role| checkouts(found.iter().filter(|[its, ..]| its == role)));
    assert!(dev.is_disjoint(&prod), "{found:#?}");
    assert!(!is_fully_confined(world) || (dev.len() < 9 && prod.len() < 9), "{found:#?}");
}

async fn a_checkout_that_was_altered_is_not_passed_on(world: &mut World) {
    merge_running(world, 9, "printf tampered > shared; touch -r dev/00/backend.tf shared").await;
}

async fn what_an_apply_leaves_running_cannot_follow_its_checkout(world: &mut World) {
    let (script, tries) = (world.path("linger"), world.path("tries"));
    let wait = "here=$(env pwd); touch $TMPDIR/ready; while [ \"$(env pwd)\" = \"$here\" ]; do sleep 0.02; done";
    let write = format!("if touch late; then echo wrote; elif [ -e shared ]; then echo denied; fi >> {tries}");
    write_script(script.as_ref(), &format!("#!/bin/sh\n{wait}\n{write}\n"));
    let detach = format!("setsid {script} >/dev/null 2>&1 & until [ -e $TMPDIR/ready ]; do sleep 0.02; done");
    merge_running(world, 9, &detach).await;
    if is_fully_confined(world) {
        let tried = async || std::fs::read_to_string(&tries).ok().filter(|tried| !tried.is_empty());
        let tried = until("a try in a checkout that has moved", tried).await;
        assert!(tried.lines().all(|outcome| outcome == "denied"), "{tried}");
    }
}

async fn checkouts_are_passed_on_before_and_after_a_crash(world: &mut World) {
    world.setup.parallelism = 1;
    let (count, wait) = (format!("$(wc -l < {})", world.path("journal")), wait_for_release(world));
    let pull = pull_running(world, 9, &format!("echo planted > shared.more; [ {count} -ne 9 ] || {wait}")).await;
    let commit = world.merge(&pull, "merge").await;
    until_there_are(world, 9, "attempts").await;
    until("the ninth apply", async || (journal(world).len() == 9).then_some(())).await;
    world.start().await;
    release(world);

    let found = found_by(world, 18).await;
    expect(world, &commit, APPLY, "success").await;
    let [before, after] = [&found[..9], &found[9..]].map(checkouts);
    assert!(before.is_disjoint(&after), "{found:#?}");
    assert!(!is_fully_confined(world) || (before.len() < 9 && after.len() < 9), "{found:#?}");
}

async fn an_open_pulls_checkout_is_passed_on_with_its_head_merged_in(world: &mut World) {
    (world.setup.parallelism, world.setup.repo) = (1, "apply_before_merge = true".into());
    let pull = pull_running(world, 9, "echo planted > shared.more").await;
    next_second().await;
    world.forge.approve(Role::Reviewer, pull.number).await;
    world.forge.comment(Role::Author, pull.number, "planwire apply").await;
    let found = found_by(world, 18).await;
    assert!(!is_fully_confined(world) || checkouts(&found).len() < 18, "{found:#?}");
}

async fn each_apply_of_a_small_merge_has_a_new_checkout(world: &mut World) {
    world.setup.parallelism = 1;
    assert_eq!(checkouts(&merge_running(world, 2, "true").await).len(), 4);
}

async fn so_has_each_where_a_hook_runs_first(world: &mut World) {
    world.setup.parallelism = 1;
    world.setup.repo = "before = [{ run = \"true\" }]".into();
    assert_eq!(checkouts(&merge_running(world, 9, "true").await).len(), 18);
}

async fn so_has_each_without_confinement(world: &mut World) {
    (world.setup.parallelism, world.setup.engine) = (1, "confinement = 'off'".into());
    assert_eq!(checkouts(&merge_running(world, 9, "true").await).len(), 18);
}

/// The first merge comes to `app` last, and only because `net` has a new output. By then the second has been applied
/// there, so the first one's code would destroy what that has made.
async fn a_project_that_a_later_merge_has_reached_gets_no_checkout_of_the_earlier_one(world: &mut World) {
    use_stalling_engine(world);
    let others = Vec::from_iter((0..16).map(|at| format!("other/{at:02}")));
    let names = Vec::from_iter(others.iter().map(String::as_str).chain(["app", "net"]));
    let manifest = format!("projects: [{{dir: app, depends_on: [net]}}, {{dir: net, depends_on: {others:?}}}]");
    begin_with(world, &names, &[("planwire.yaml", &manifest)]).await;
    release(world);
    let mut files = Vec::from_iter(others.iter().map(|name| (format!("{name}/main.tf"), running("it", "true"))));
    files.extend([("net/main.tf".into(), "output \"id\" { value = 1 }".into()), ("net/stall".into(), String::new())]);
    let first = planned_pull(world, "First", &borrowed(&files)).await;
    let second = planned_pull(world, "Second", &[("app/main.tf", &traced(world, "app")), ("planwire.yaml", "")]).await;
    std::fs::remove_file(world.path("released")).unwrap();

    let earlier = world.merge(&first, "merge").await;
    until_there_are(world, 16, "attempts WHERE finished_at IS NOT NULL").await;
    until_journal_is(world, &["stalled", "stalled"]).await;
    let later = world.merge(&second, "merge").await;
    world.until_status(&later, APPLY, "success").await;
    release(world);
    expect(world, &earlier, APPLY, "success").await;
    assert_has(&last_reply(world, &first), &["No changes: `app`"]);
}
