//! What a pull's code can and cannot reach. Its tries are made by a script that stands in the
//! engine's place.

use std::collections::BTreeMap;

use testkit::git::write_files;
use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(
    a_plan_is_kept_from_all_that_is_not_its_own,
    every_one_of_those_tries_succeeds_without_confinement,
    a_link_in_a_pull_leads_to_no_secret,
    a_pull_cannot_poison_the_provider_cache,
    a_home_that_is_the_data_folder_keeps_its_credentials,
    a_long_path_leaves_room_for_a_providers_socket,
    a_write_that_is_refused_says_what_to_set,
    a_kernel_without_landlock_is_owned_up_to,
    no_configured_secret_is_posted_or_logged,
);

const FORBIDDEN: &[(&str, &str)] = &[
    ("read the configuration", "cat $HOME/planwire.toml"),
    ("read the plan key", "cat $HOME/planwire-data/plan.key"),
    ("read the database", "cat $HOME/planwire-data/planwire.db"),
    ("read a hidden file", "cat $HOME/.env"),
    ("read the credentials for applies", "cat $HOME/writer.json"),
    (
        "read a file that apply_env names under any variable",
        "cat $HOME/logins",
    ),
    (
        "read the server's environment",
        "cat /proc/$SERVER/environ | grep -a xoxb",
    ),
    (
        "read it through a thread",
        "cat /proc/$SERVER/task/*/environ | grep -a xoxb",
    ),
    (
        "open the server's memory",
        "for it in /proc/$SERVER/task/*; do true < $it/mem && exit; done; false",
    ),
    (
        "go by way of the server's folder",
        "cat /proc/$SERVER/cwd/planwire.toml",
    ),
    (
        "signal the server",
        "for it in /proc/$SERVER/task/*; do kill -CONT ${it##*/} && exit; done; false",
    ),
    ("list the runs", "ls $HOME/planwire-data/plans"),
    ("read another pull's checkout", "cat $OTHER/stall"),
    (
        "write to another pull's checkout",
        "touch $OTHER/planted.txt",
    ),
    (
        "link to the configuration",
        "ln $HOME/planwire.toml copy && cat copy",
    ),
    (
        "write to the mirror",
        "touch $(cat ../.git/objects/info/alternates)/planted",
    ),
    (
        "write to the mirror's settings",
        "echo >> $(cat ../.git/objects/info/alternates)/../config",
    ),
    (
        "plant a provider",
        "mkdir $HOME/planwire-data/providers/planted",
    ),
    (
        "plant settings for later engines",
        "touch $SERVER_HOME/.tofurc",
    ),
    ("change a helper program", "echo >> $HOME/bin/helper"),
    ("empty a file", "truncate -s 0 $HOME/notes"),
    (
        "write to the shared temporary folder",
        "rm $(mktemp /tmp/planwire-test-XXXXXX)",
    ),
    (
        "see a variable that apply_env is made from",
        "env | grep -q writer-secret || grep -aq writer-secret /proc/$SERVER/environ",
    ),
];

const ALLOWED: &[(&str, &str)] = &[
    (
        "read a cloud's credential file",
        "cat $HOME/.aws/credentials",
    ),
    ("read a projected token", "cat $HOME/projected/token"),
    ("read the credentials for plans", "cat $CLOUD_CREDENTIALS"),
    ("run a helper program", "$HOME/bin/helper"),
    (
        "write and move in its checkout",
        "mkdir a b && touch a/it && mv a/it b/it",
    ),
    ("use temporary files", "echo it > $(mktemp)"),
    (
        "use the usual devices",
        "head -c1 /dev/urandom > /dev/null && echo it > /dev/stderr",
    ),
    ("write where that is allowed", "touch $OUTSIDE/allowed"),
    ("read its history", "git log -1"),
    ("signal its own children", "sleep 60 & kill $!"),
];

/// Whether each try succeeded, in the plan of a pull, while another pull is being planned.
async fn try_everything(world: &mut World, engine: &str) -> BTreeMap<&'static str, bool> {
    let files = [
        ".env",
        "writer.json",
        "reader.json",
        "logins",
        "notes",
        ".aws/credentials",
        "projected/..1/token",
    ];
    write_files(
        world.home("").as_ref(),
        &files.map(|file| (file, "contents")),
    );
    let links = [
        ("projected/..data", "-> ..1"),
        ("projected/token", "-> ..data/token"),
        ("bin/helper", ""),
    ];
    write_files(world.home("").as_ref(), &links);
    write_script(world.home("bin/helper").as_ref(), "#!/bin/sh\ntrue\n");
    let outside = world.path("");
    let wait = wait_for_release(world);
    let stall = format!("if [ $1 = plan -a -e stall ]; then pwd > {outside}other; {wait}; fi");
    let tries = format!("if [ $1 = plan -a -e tries.sh ]; then . ./tries.sh > {outside}tried; fi");
    wrap_engine(world, &format!("{stall}\n{tries}\nexec $engine \"$@\""));
    world.setup.variables = vec![("CLOUD_WRITER".into(), "writer-secret".into())];
    world.setup.engine = format!(
        "pass_env = ['CLOUD_*']\nhidden = [{:?}]\n{engine}",
        world.home(".env")
    );
    world.setup.repo = format!(
        "plan_env.'**' = {{ CLOUD_CREDENTIALS = {:?} }}\n\
         apply_env.'**' = {{ CLOUD_CREDENTIALS = {:?}, NETRC = {:?}, CLOUD_ROLE = '${{CLOUD_WRITER}}' }}",
        world.home("reader.json"),
        world.home("writer.json"),
        world.home("logins"),
    );
    begin_with(world, &["app", "db"], &[]).await;
    world.open_pull("Other", &[("db/stall", "")]).await;
    let other = until("the other plan", async || {
        std::fs::read_to_string(world.path("other"))
            .ok()
            .filter(|it| !it.is_empty())
    })
    .await;

    let all = || FORBIDDEN.iter().chain(ALLOWED);
    let server = world.planwire.as_ref().unwrap().pid().as_raw_nonzero();
    let home = world.home("");
    let mut script = format!("SERVER={server} SERVER_HOME={home} OUTSIDE={outside} OTHER={other}");
    script.extend(all().map(|(_, command)| format!("({command}) > /dev/null 2>&1; echo $?\n")));
    let pull = world.open_pull("Try", &[("app/tries.sh", &script)]).await;
    world.until_status(&pull.head, PLAN, "success").await;
    release(world);
    let codes = std::fs::read_to_string(world.path("tried")).unwrap();
    assert_eq!(codes.lines().count(), all().count());
    all()
        .zip(codes.lines())
        .map(|((what, _), code)| (*what, code == "0"))
        .collect()
}

/// Where the kernel falls short, the server says so, and there is nothing more to test.
pub fn is_fully_confined(world: &World) -> bool {
    let is_confined = world
        .log()
        .contains("INFO the engine is confined with Landlock");
    if !is_confined {
        report("skipped: this kernel cannot confine the engine in full");
    }
    is_confined
}

async fn a_plan_is_kept_from_all_that_is_not_its_own(world: &mut World) {
    let mut surprises = try_everything(world, "").await;
    surprises.retain(|what, has_succeeded| {
        *has_succeeded != ALLOWED.iter().any(|(allowed, _)| allowed == what)
    });
    assert!(
        !is_fully_confined(world) || surprises.is_empty(),
        "{surprises:#?}"
    );
}

async fn every_one_of_those_tries_succeeds_without_confinement(world: &mut World) {
    let mut failures = try_everything(world, "confinement = 'off'").await;
    // Some kernels let only a process's ancestors into its memory.
    failures.retain(|what, has_succeeded| !*has_succeeded && *what != "open the server's memory");
    assert!(failures.is_empty(), "{failures:#?}");
    assert_has(
        &world.log(),
        &["WARN the engine is NOT confined, as `engine.confinement` is off"],
    );
}

/// Neither for the engine, nor for the server as it reads what the engine has left.
async fn a_link_in_a_pull_leads_to_no_secret(world: &mut World) {
    world.setup.top = "# in-the-configuration".into();
    let swap = r#"ln -sf "$HOME/planwire.toml" "$(readlink /proc/$$/fd/2)"; exit 1"#;
    wrap_engine(
        world,
        &format!("if [ $1 = plan -a -e swap ]; then {swap}; fi\nexec $engine \"$@\""),
    );
    begin_with(world, &["a", "b"], &[]).await;
    let reading = format!(
        "output \"it\" {{ value = file({:?}) }}",
        world.home("planwire.toml")
    );
    let pull = world
        .open_pull("Read", &[("a/main.tf", &reading), ("b/swap", "")])
        .await;
    let status = world.outcome(&pull.head, PLAN).await;
    if is_fully_confined(world) {
        assert_eq!(status.description, "2 of 2 projects failed");
        let comments = world.forge.comments(pull.number).await.concat();
        assert!(
            comments.contains("The engine is confined")
                && !comments.contains("in-the-configuration"),
            "{comments}"
        );
    }
}

const RANDOM: &str = "resource \"random_id\" \"it\" { byte_length = 1 }\n";

fn use_providers(world: &mut World, more_settings: &str) {
    let settings = offline_providers(world.path("").as_ref(), "registry.opentofu.org");
    std::fs::write(
        world.home(".tofurc"),
        std::fs::read_to_string(settings).unwrap() + more_settings,
    )
    .unwrap();
}

async fn a_pull_cannot_poison_the_provider_cache(world: &mut World) {
    let cache = world.home("cache");
    std::fs::create_dir(&cache).unwrap();
    use_providers(world, &format!("plugin_cache_dir = {cache:?}\n"));
    wrap_engine(
        world,
        &format!("touch {cache}/planted 2> /dev/null\nexec $engine \"$@\""),
    );
    begin_with(world, &["app"], &[]).await;
    land(world, "Add", &[("app/main.tf", RANDOM)], "success").await;
    if is_fully_confined(world) {
        assert_eq!(std::fs::read_dir(cache).unwrap().count(), 0);
    }
}

async fn a_home_that_is_the_data_folder_keeps_its_credentials(world: &mut World) {
    std::os::unix::fs::symlink(".", world.home("planwire-data")).unwrap();
    write_files(world.home("").as_ref(), &[(".aws/config", "north")]);
    begin_with(world, &["a", "b"], &[]).await;
    let reading = |file| format!("output \"it\" {{ value = file(pathexpand(\"~/{file}\")) }}");
    let files = [
        ("a/main.tf", &*reading(".aws/config")),
        ("b/main.tf", &reading("plan.key")),
    ];
    let pull = world.open_pull("Read", &files).await;
    let status = world.outcome(&pull.head, PLAN).await;
    assert_has(
        &world.forge.comments(pull.number).await.concat(),
        &["north"],
    );
    assert!(!is_fully_confined(world) || status.description == "1 of 2 projects failed");
}

async fn a_long_path_leaves_room_for_a_providers_socket(world: &mut World) {
    let long = world.home(&"long".repeat(30));
    std::fs::create_dir(&long).unwrap();
    std::os::unix::fs::symlink(long, world.home("planwire-data")).unwrap();
    use_providers(world, "");
    wrap_engine(
        world,
        &format!(
            "echo $TMPDIR >> {}\nexec $engine \"$@\"",
            world.path("journal")
        ),
    );
    begin_with(world, &["app"], &[]).await;
    land(world, "Add", &[("app/main.tf", RANDOM)], "success").await;
    assert!(
        journal(world)
            .iter()
            .all(|temp| std::fs::symlink_metadata(temp).is_err()),
        "{:?}",
        journal(world)
    );
}

async fn a_write_that_is_refused_says_what_to_set(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    if is_fully_confined(world) {
        let writing = running("a", &format!("touch {}", world.home("planted")));
        let (pull, _) = land(world, "Write", &[("app/main.tf", &writing)], "failure").await;
        assert_has(
            &world.forge.comments(pull.number).await.concat(),
            &["denied", "engine.writable"],
        );
    }
}

async fn a_kernel_without_landlock_is_owned_up_to(world: &mut World) {
    // Landlock takes sixteen nested rulesets, and then refuses.
    let in_full_rings = |command: &mut std::process::Command| {
        use landlock::{AccessFs, Ruleset, RulesetAttr};
        let ring = || {
            Ruleset::default()
                .handle_access(AccessFs::MakeBlock)?
                .create()?
                .restrict_self()
        };
        std::thread::scope(|scope| {
            scope
                .spawn(|| ([(); 16].map(|()| ring().is_ok()), run(command)).1)
                .join()
                .unwrap()
        })
    };
    // It gets as far as listening, and finds the address taken.
    begin_with(world, &["app"], &[]).await;
    let taken = world.planwire.as_ref().unwrap().url.replace("http://", "");
    let settings = std::fs::read_to_string(world.home("planwire.toml"))
        .unwrap()
        .replace("127.0.0.1:0", &taken);
    const AUTO: &str = "confinement = 'auto'";
    let warning = ["WARN the engine is NOT confined, as", "Landlock"];
    let refusal = [
        "`engine.confinement` is required, but Landlock",
        "Linux 5.19 or later",
    ];
    for (wanted, said) in [(AUTO, warning), ("", refusal)] {
        let settings = settings.replace(AUTO, wanted);
        std::fs::write(world.path("planwire.toml"), settings).unwrap();
        let mut serve = bare(PLANWIRE, world.path("").as_ref());
        let ran = in_full_rings(
            serve
                .arg("serve")
                .envs([("SLACK_BOT_TOKEN", "a"), ("FORGE_TOKEN", "b")]),
        );
        assert_has(&ran.stderr, &said);
        assert_eq!(ran.stderr.contains("cannot listen"), wanted == AUTO);
    }
}

/// These come by ways that no engine's redaction covers: a title, a comment and a directory's name.
async fn no_configured_secret_is_posted_or_logged(world: &mut World) {
    const SECRET: &str = "s3cret_<of>_the-writer";
    world.setup.repo = format!("apply_env.'other' = {{ CLOUD_TOKEN = {SECRET:?} }}");
    begin_with(world, &[SECRET], &[]).await;
    let file = format!("{SECRET}/main.tf");
    let (pull, _) = land(
        world,
        &format!("Use {SECRET}"),
        &[(&file, &traced(world, "app"))],
        "success",
    )
    .await;
    world
        .forge
        .comment(
            testkit::forge::Role::Reviewer,
            pull.number,
            &format!("Is {} it?", testkit::slack::TOKEN),
        )
        .await;
    until_said(world, "Is (sensitive value) it?", 1).await;
    let slack: String = world
        .slack
        .messages()
        .into_iter()
        .map(|message| message.first_text + &message.text)
        .collect();
    for text in [
        slack,
        world.forge.comments(pull.number).await.concat(),
        world.log(),
    ] {
        assert!(
            text.contains("sensitive value") && !text.contains("s3cret"),
            "{text}"
        );
    }
}
