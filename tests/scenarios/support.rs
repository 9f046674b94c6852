//! Small projects whose applies leave a trace, and the checks that scenarios share.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::forge::{Kind, Status};
use testkit::gitea::Gitea;
use testkit::slack::Message;
use testkit::world::{Host, Pull, World};
use testkit::{tools, until};

pub const PLANWIRE: &str = env!("CARGO_BIN_EXE_planwire");
pub const PLAN: &str = "planwire/plan";
pub const APPLY: &str = "planwire/apply";

/// Runs each scenario in a world of its own, and then checks that no service had cause to complain.
macro_rules! scenarios {
    (#[$attribute:meta] $module:ident on $host:ident, $prepare:expr => $($scenario:ident),+ $(,)?) => {
        mod $module {$(
            #[tokio::test]
            #[$attribute]
            async fn $scenario() {
                let mut world = $crate::support::world_on(testkit::forge::Kind::$host).await;
                let prepare: fn(&mut testkit::setup::Setup) = $prepare;
                prepare(&mut world.setup);
                super::$scenario(&mut world).await;
                world.check_complaints().await;
            }
        )+}
    };
    ($module:ident on $host:ident, $prepare:expr => $($scenario:ident),+ $(,)?) => {
        scenarios!(#[cfg(test)] $module on $host, $prepare => $($scenario),+);
    };
    ($module:ident on $host:ident => $($scenario:ident),+ $(,)?) => {
        scenarios!($module on $host, |_| () => $($scenario),+);
    };
}

/// Repeats scenarios that the test command runs on another forge or in another way. The module's
/// name starts with `repeat_`, which is how `scripts/hunt repeats` finds them.
macro_rules! repeats {
    ($module:ident on $host:ident, $prepare:expr => $($scenario:ident),+ $(,)?) => {
        scenarios!(#[ignore = "a repeat; scripts/hunt runs it"] $module on $host, $prepare => $($scenario),+);
    };
    ($module:ident on $host:ident => $($scenario:ident),+ $(,)?) => {
        repeats!($module on $host, |_| () => $($scenario),+);
    };
}

/// For scenarios that make no call which others do not make on GitLab and Gitea too.
macro_rules! on_github_with_repeats {
    ($($scenario:ident),+ $(,)?) => {
        scenarios!(first_github on GitHub => $($scenario),+);
        repeats!(repeat_gitlab on GitLab => $($scenario),+);
        repeats!(repeat_gitea on Gitea => $($scenario),+);
    };
}

macro_rules! on_github {
    ($($scenario:ident),+ $(,)?) => { scenarios!(github on GitHub => $($scenario),+); };
}

macro_rules! on_gitlab {
    ($($scenario:ident),+ $(,)?) => { scenarios!(gitlab on GitLab => $($scenario),+); };
}

macro_rules! on_gitea {
    ($($scenario:ident),+ $(,)?) => { scenarios!(gitea on Gitea => $($scenario),+); };
}

macro_rules! on_each_stand_in {
    ($($scenario:ident),+ $(,)?) => {
        scenarios!(both_github on GitHub => $($scenario),+);
        scenarios!(both_gitlab on GitLab => $($scenario),+);
    };
}

macro_rules! on_each_forge {
    ($($scenario:ident),+ $(,)?) => {
        scenarios!(each_github on GitHub => $($scenario),+);
        scenarios!(each_gitlab on GitLab => $($scenario),+);
        scenarios!(each_gitea on Gitea => $($scenario),+);
    };
}

pub async fn world_on(kind: Kind) -> World {
    let host = match kind {
        Kind::GitHub => Host::GitHub,
        Kind::GitLab => Host::GitLab,
        Kind::Gitea => Host::Gitea(Gitea::shared().await),
    };
    World::new(PLANWIRE.as_ref(), host).await
}

/// The folder of someone else's recordings that a variable names. They are not in this repository.
pub fn recordings(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        report(&format!("skipped: {variable} is not set"));
    }
    folder
}

pub async fn until_logged(world: &World, words: &str) -> String {
    until(words, async || {
        world
            .log()
            .lines()
            .find(|line| line.contains(words))
            .map(str::to_owned)
    })
    .await
}

#[track_caller]
pub fn assert_has(text: &str, expected: &[&str]) {
    let mut rest = text;
    for piece in expected {
        rest = rest
            .split_once(piece)
            .unwrap_or_else(|| panic!("{piece:?} is missing or out of order in:\n{text}"))
            .1;
    }
}

/// A backend that outlives the checkout.
pub fn backend(world: &World, state: &str) -> String {
    format!(
        "terraform {{\n  backend \"local\" {{\n    path = \"{}\"\n  }}\n}}\n",
        world.path(&format!("state/{state}"))
    )
}

pub fn running(name: &str, command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n  provisioner \"local-exec\" {{\n    command = {command:?}\n  }}\n}}\n"
    )
}

/// A resource that adds its name to the journal when it is created.
pub fn traced(world: &World, name: &str) -> String {
    running(name, &format!("echo {name} >> {}", world.path("journal")))
}

/// A resource whose creation writes its name to the journal, and then waits for `release`.
pub fn slow(world: &World, name: &str) -> String {
    let journal = world.path("journal");
    let home = world.path("");
    running(
        name,
        &format!(
            "echo $PPID > {home}engine.pid; echo {name} >> {journal}; {}",
            wait_for_release(world)
        ),
    )
}

/// Also gives up once the world is gone, so that a failed test leaves nothing running.
pub fn wait_for_release(world: &World) -> String {
    format!(
        "while [ -d {} ] && [ ! -e {} ]; do sleep 0.05; done",
        world.path(""),
        world.path("released")
    )
}

pub fn release(world: &World) {
    std::fs::write(world.path("released"), "").unwrap();
}

/// Makes `plan` wait for `release` in a directory that has a file called `stall`. It says so in the
/// journal.
pub fn use_stalling_engine(world: &mut World) {
    let tofu = tools::find("tofu");
    let journal = world.path("journal");
    let wait = wait_for_release(world);
    let stall = format!(
        "trap 'echo interrupted >> {journal}; exit 1' INT; echo stalled >> {journal}; {wait}"
    );
    let script = format!(
        "#!/bin/sh\nif [ \"$1\" = plan ] && [ -e stall ]; then {stall}; fi\nexec {tofu:?} \"$@\"\n"
    );
    use_as_engine(world, &script);
}

/// Puts a bash script in the engine's place. `$engine` is the real one.
pub fn wrap_engine(world: &mut World, script: &str) {
    let script = format!(
        "#!/usr/bin/env bash\nengine={:?}\n{script}\n",
        tools::find("tofu")
    );
    use_as_engine(world, &script);
}

fn use_as_engine(world: &mut World, script: &str) {
    let file = PathBuf::from(world.path("engine"));
    write_script(&file, script);
    world.setup.engine_binary = Some(file);
}

/// A number from the environment, with which `scripts/hunt` makes a scenario longer.
pub fn setting(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |number| number.parse().unwrap())
}

/// All that is in `data_dir`, except the repository itself: git's objects, and the code in the
/// checkouts that wait for an apply.
pub fn stored_in_data_dir(world: &World) -> String {
    let checkouts = world.home("planwire-data/checkouts");
    let is_repository = |entry: &walkdir::DirEntry| {
        let is_code = entry
            .path()
            .extension()
            .is_some_and(|it| it == "tf" || it == "tfvars");
        entry.file_name() == "objects" || (is_code && entry.path().starts_with(&checkouts))
    };
    let files = walkdir::WalkDir::new(world.home("planwire-data")).into_iter();
    let files = files.filter_entry(|entry| !is_repository(entry)).flatten();
    let stored = files.filter_map(|file| std::fs::read(file.path()).ok());
    stored
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .collect()
}

/// Prints past the test harness, which would hide it.
pub fn report(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}

pub async fn until_rows(world: &World, rows: &str, wanted: i64) {
    until(&format!("{wanted} of {rows}"), async || {
        (world.count(rows).await == wanted).then_some(())
    })
    .await;
}

/// Waits for at least `wanted` rows. Each new row starts the timeout again, so a stall fails the
/// scenario and a slow machine does not.
pub async fn until_there_are(world: &World, wanted: i64, rows: &str) {
    let mut found = 0;
    while found < wanted {
        let before = found;
        let what = format!("more than {found} of {rows}");
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        found = until(&what, async || {
            Some(world.count(rows).await).filter(|now| *now > before)
        })
        .await;
    }
}

/// Returns the pull and the landed commit, with its apply under way in the project `app`.
pub async fn start_slow_apply(world: &World) -> (Pull, String) {
    let pull = planned_pull(world, "Slow", &[("app/main.tf", &slow(world, "slow"))]).await;
    let commit = world.merge(&pull, "merge").await;
    until_journal_is(world, &["slow"]).await;
    (pull, commit)
}

/// The names of what is in one of the folders of `data_dir`.
pub fn left_in(world: &World, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(world.home(&format!("planwire-data/{folder}"))).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

pub fn write_script(file: &Path, script: &str) {
    std::fs::write(file, script).unwrap();
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn journal(world: &World) -> Vec<String> {
    std::fs::read_to_string(world.path("journal"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

pub async fn until_journal_is(world: &World, expected: &[&str]) {
    until(&format!("the journal to be {expected:?}"), async || {
        (journal(world) == expected).then_some(())
    })
    .await;
}

/// Starts with these projects, each empty but for its backend.
pub async fn begin_with(world: &mut World, projects: &[&str], more_files: &[(&str, &str)]) {
    let backends: Vec<_> = projects
        .iter()
        .map(|name| (format!("{name}/backend.tf"), backend(world, name)))
        .collect();
    let mut files = borrowed(&backends);
    files.extend_from_slice(more_files);
    world.begin(&files).await;
}

pub async fn expect(world: &World, commit: &str, context: &str, state: &str) -> Status {
    let status = world.outcome(commit, context).await;
    assert_eq!(status.state, state, "{context}: {}", status.description);
    status
}

pub async fn planned_pull(world: &World, title: &str, files: &[(&str, &str)]) -> Pull {
    let pull = world.open_pull(title, files).await;
    expect(world, &pull.head, PLAN, "success").await;
    pull
}

/// Opens a pull, waits for its plan, merges it, and expects its apply to end in `apply_state`.
/// Returns it with the commit that landed.
pub async fn land(
    world: &World,
    title: &str,
    files: &[(&str, &str)],
    apply_state: &str,
) -> (Pull, String) {
    let pull = planned_pull(world, title, files).await;
    let commit = world.merge(&pull, "squash").await;
    expect(world, &commit, APPLY, apply_state).await;
    (pull, commit)
}

/// Commits on the clone's own `main`, and pushes that.
pub async fn commit_to_main(world: &World, message: &str, files: &[(&str, &str)]) -> String {
    let commit = world.clone.commit(message, files).await;
    let push = ["push", "--quiet", "origin", "main"];
    world.clone.run(&push).await;
    commit
}

/// Returns the state that a status has now, without waiting for any.
pub async fn latest_state(world: &World, commit: &str, context: &str) -> String {
    let mut statuses = world.forge.statuses(commit, context).await;
    statuses.pop().unwrap().state
}

pub fn last_reply(world: &World, pull: &Pull) -> String {
    world.thread(pull).pop().expect("a thread").text
}

/// Forges count whole seconds, so what must be seen as later has to happen in a later one.
pub async fn next_second() {
    let second = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let start = second();
    until("the next second", async || (second() > start).then_some(())).await;
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command with no environment but `PATH`, so with no token either.
pub fn bare(program: impl AsRef<Path>, dir: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .current_dir(dir)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("CHECKPOINT_DISABLE", "1");
    command
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Runs another command of Planwire's, as and where the server is run. The stand-ins go on
/// answering meanwhile.
pub async fn beside(world: &World, args: &[&str]) -> Ran {
    let mut command = bare(PLANWIRE, world.home("").as_ref());
    command
        .args(args)
        .env("HOME", world.home(""))
        .envs(world.variables());
    tokio::task::spawn_blocking(move || run(&mut command))
        .await
        .unwrap()
}

/// The status and text of one of the running server's routes.
pub async fn get(world: &World, path: &str) -> (u16, String) {
    let url = format!("{}{path}", world.planwire.as_ref().unwrap().url);
    let response = testkit::forge::http().get(url).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub fn succeed(command: &mut Command) -> String {
    let ran = run(command);
    assert_eq!(ran.status, 0, "{command:?}: {}{}", ran.stdout, ran.stderr);
    ran.stdout
}

/// Makes a provider mirror, and returns the engine configuration that uses it and nothing else.
pub fn offline_providers(root: &Path, registry: &str) -> PathBuf {
    let platform = tools::provider("local")
        .parent()
        .unwrap()
        .file_name()
        .unwrap()
        .to_owned();
    // A bump needs two versions, and one binary serves as both.
    for (name, version) in [("local", "2.9.0"), ("random", "3.8.0"), ("random", "3.9.0")] {
        let dir = root
            .join(format!("mirror/{registry}/hashicorp/{name}/{version}"))
            .join(&platform);
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::copy(
            tools::provider(name),
            dir.join(format!("terraform-provider-{name}_v{version}")),
        )
        .unwrap();
    }
    let config = format!(
        "provider_installation {{\n  filesystem_mirror {{\n    path = {:?}\n  }}\n}}\n",
        root.join("mirror")
    );
    std::fs::write(root.join("cli.tfrc"), config).unwrap();
    root.join("cli.tfrc")
}

/// Files that a scenario has put together, as the harness takes them.
pub fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files
        .iter()
        .map(|(path, text)| (path.as_str(), text.as_str()))
        .collect()
}

/// Waits until `times` replies in threads have `part` in them, and for Planwire to fall quiet.
/// Returns the reply that made up the number.
pub async fn until_said(world: &World, part: &str, times: usize) -> Message {
    let said = || {
        world
            .slack
            .messages()
            .into_iter()
            .filter(|it| it.thread_ts.is_some() && it.text.contains(part))
            .nth(times - 1)
    };
    until(part, async || said()).await;
    world.settle().await;
    said().unwrap()
}

/// Has each engine command written down, for `commands_run`. `then` is more bash to run first.
pub fn record_commands(world: &mut World, then: &str) {
    wrap_engine(
        world,
        &format!(
            "echo ${{PWD##*/}} $1 >> {}\n{then}\nexec $engine \"$@\"",
            world.path("commands")
        ),
    );
}

/// The engine commands since the last call, as in `app: init plan, db: plan`, without the server's
/// own installing of providers.
pub fn commands_run(world: &World) -> String {
    let listed = std::fs::read_to_string(world.path("commands")).unwrap_or_default();
    std::fs::write(world.path("commands"), "").unwrap();
    let mut by_dir = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (dir, verb) in listed
        .lines()
        .filter(|line| !line.starts_with("run-"))
        .filter_map(|line| line.split_once(' '))
    {
        by_dir.entry(dir).or_default().push(verb);
    }
    Vec::from_iter(
        by_dir
            .iter()
            .map(|(dir, verbs)| format!("{dir}: {}", verbs.join(" "))),
    )
    .join(", ")
}

/// The lock file that `init` writes for this code, under the engine's settings in `settings`.
pub async fn lock_file_for(code: &str, engine: &str, settings: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.tf"), code).unwrap();
    let mut init = bare(tools::find(engine), folder.path());
    init.arg("init").env("TF_CLI_CONFIG_FILE", settings);
    tokio::task::spawn_blocking(move || succeed(&mut init))
        .await
        .unwrap();
    std::fs::read_to_string(folder.path().join(".terraform.lock.hcl")).unwrap()
}

/// All that has been said on a pull, once Planwire has fallen quiet.
pub async fn said_on(world: &World, pull: &Pull) -> String {
    world.settle().await;
    world.forge.comments(pull.number).await.join("\n")
}

/// Gives the server Conftest, and a policy against any resource called `forbidden`. Returns the
/// policy's folder.
pub fn write_policy(world: &mut World) -> String {
    let rules = r#"package main

deny contains message if {
  some change in input.resource_changes
  change.name == "forbidden"
  "create" in change.change.actions
  message := sprintf("%s is not allowed", [change.address])
}
"#;
    std::fs::create_dir_all(world.home("policy")).unwrap();
    std::fs::write(world.home("policy/names.rego"), rules).unwrap();
    world.setup.engine += &format!("\nconftest = {:?}", tools::find("conftest"));
    world.home("policy")
}

/// How many times Planwire has said that its database is behind.
pub fn losses_told(world: &World) -> usize {
    world
        .alerts()
        .iter()
        .filter(|alert| alert.text.contains("Locks and freezes may have been lost"))
        .count()
}
