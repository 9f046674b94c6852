//! What `scripts/try` runs: the real Planwire beside a real Gitea, and the Slack stand-in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use testkit::forge::Role;
use testkit::gitea::{self, Gitea};
use testkit::setup::Transport;
use testkit::slack::{self, Member, Slack};
use testkit::world::{Host, Pull, World};
use tokio::signal::unix::{SignalKind, signal};

const EXAMPLE: [(&str, &str); 5] = [
    ("planwire.yaml", include_str!("../../example/planwire.yaml")),
    (
        "network/main.tf",
        include_str!("../../example/network/main.tf"),
    ),
    (
        "database/main.tf",
        include_str!("../../example/database/main.tf"),
    ),
    ("app/main.tf", include_str!("../../example/app/main.tf")),
    (
        "modules/service/main.tf",
        include_str!("../../example/modules/service/main.tf"),
    ),
];

const API_TOKEN: &str = "token-for-trying-planwire";

const FAILING_REPLICA: &str = r#"resource "terraform_data" "replica" {
  provisioner "local-exec" {
    command = "test -e @QUOTA@ || { echo 'quota exceeded for replicas' >&2; exit 1; }"
  }
}
"#;

#[derive(Parser)]
#[command(name = "scripts/try")]
struct Args {
    /// Keep everything running afterwards, until Ctrl-C
    #[arg(long)]
    stay: bool,
    #[arg(long, env = "PLANWIRE_BINARY", hide = true)]
    binary: PathBuf,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Either signal drops the tour, and with it everything that was started.
    tokio::select! {
        toured = tour(&args) => return toured.map(|()| ExitCode::SUCCESS),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(if args.stay {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn tour(args: &Args) -> Result<()> {
    step("Starting Gitea, the Slack stand-in and `planwire serve`, all on loopback");
    let mut world = World::new(
        &args.binary.canonicalize()?,
        Host::Gitea(Gitea::start().await),
    )
    .await;
    world.setup.poll_interval = "10s";
    world.setup.direct_push_grace = "15s";
    world.setup.listen(Transport::Socket);
    world.open_console(&world.balancer.url.clone()).await;
    world.setup.tables =
        format!("[[api_token]]\nname = 'try'\ntoken = '{API_TOKEN}'\nlogins.gitea = 'reviewer'");
    world
        .setup
        .links
        .retain(|(member, _)| *member != Member::Stranger);
    world.setup.repo = "apply_before_merge = true\nmirror = \"both\"".into();
    world.slack.subscribe_to_messages();
    let files = EXAMPLE.map(|(path, text)| (path, text.replace("@STATE@", &world.path("state"))));
    world
        .begin(&files.each_ref().map(|(path, text)| (*path, text.as_str())))
        .await;
    for project in ["network", "database", "app"] {
        apply_by_hand(&world.clone.0.join(project), &world.path("seed")).await?;
    }

    let printer = Printer {
        slack: world.slack.clone(),
        shown: Mutex::default(),
    };
    tokio::select! {
        told = story(&world, &printer, args.stay) => told,
        () = printer.follow() => Ok(()),
    }
}

async fn story(world: &World, printer: &Printer, stay: bool) -> Result<()> {
    let edited = |path: &str, from: &str, to: &str| {
        std::fs::read_to_string(world.clone.0.join(path)).map(|text| text.replace(from, to))
    };

    step("Opening a pull that changes network and app. Between them, database reads the network");
    let network = edited("network/main.tf", r#"["a"]"#, r#"["a", "b"]"#)?;
    let app = edited("app/main.tf", "web:1.0", "web:1.1")?;
    let files = [("network/main.tf", network.as_str()), ("app/main.tf", &app)];
    let pull = world.open_pull("Grow into a second zone", &files).await;
    plan_and_merge(world, printer, &pull, "success").await?;

    step("Opening a pull whose plan is fine, and whose apply will fail");
    let app = edited("app/main.tf", "web:1.1", "web:1.2")?;
    let replica = FAILING_REPLICA.replace("@QUOTA@", &world.path("quota"));
    let pull = world
        .open_pull(
            "Add a read replica",
            &[("database/replica.tf", &replica), ("app/main.tf", &app)],
        )
        .await;
    let commit = plan_and_merge(world, printer, &pull, "failure").await?;
    let alert = world
        .alerts()
        .pop()
        .context("the failure raised no alert")?;

    step("Raising the quota, and clicking Retry on the alert");
    std::fs::write(world.path("quota"), "")?;
    let click = world
        .slack
        .click(Member::Reviewer, &alert, "Retry")
        .context("the alert has no Retry button")?;
    ensure!(
        world.slack.deliver(&click).await,
        "the click was not acknowledged"
    );
    world
        .until_status(&commit, "planwire/apply", "success")
        .await;
    world.settle().await;
    printer.catch_up();
    world.check_complaints().await;

    if !stay {
        step("Done. Stopping everything; run `scripts/try --stay` to keep it up and play");
        return Ok(());
    }
    step("Opening a pull for you to play with");
    let network = edited("network/main.tf", r#"["a", "b"]"#, r#"["b", "c"]"#)?;
    let pull = world
        .open_pull("Leave the first zone", &[("network/main.tf", &network)])
        .await;
    world.outcome(&pull.head, "planwire/plan").await;
    printer.catch_up();

    step("Everything stays up until Ctrl-C");
    let forge = &world.forge;
    println!(
        "  Slack    {}  (type commands and click buttons here)",
        world.slack.url
    );
    println!(
        "  Gitea    {}/{}  (sign in as author, reviewer or stranger, password {})",
        forge.url,
        forge.repo,
        gitea::PASSWORD
    );
    let server = &world.balancer.url;
    println!("  Console  {server}/console  (sign in with Gitea)");
    println!("  API      curl -H 'Authorization: Bearer {API_TOKEN}' {server}/api/v1/projects");
    println!(
        "  Clone    git clone {}",
        forge.clone_url(Role::Author, &forge.repo)
    );
    println!("  Log      {}", world.home("planwire.log"));
    println!(
        "  To try   click Apply on the open pull; approve it on Gitea as reviewer, and click again"
    );
    println!("           follow a Details link, to the page of that run");
    println!("           as stranger, who is not linked yet: /planwire link stranger");
    std::future::pending().await
}

async fn plan_and_merge(
    world: &World,
    printer: &Printer,
    pull: &Pull,
    expected: &str,
) -> Result<String> {
    let report = async |commit: &str, context: &str, expected: &str| {
        let status = world.outcome(commit, context).await;
        printer.catch_up();
        println!(
            "\n  Gitea status {context}: {} ({})",
            status.state, status.description
        );
        ensure!(
            status.state == expected,
            "expected {expected}; Planwire's log:\n{}",
            world.log()
        );
        Ok(())
    };
    report(&pull.head, "planwire/plan", "success").await?;
    step("Approving and merging it");
    world.forge.approve(Role::Reviewer, pull.number).await;
    let commit = world.merge(pull, "squash").await;
    report(&commit, "planwire/apply", expected)
        .await
        .map(|()| commit)
}

/// Planwire never applies history, so the example's first state is made as a team's would have
/// been.
async fn apply_by_hand(dir: &Path, data_dir: &str) -> Result<()> {
    for args in [["init", "-reconfigure"], ["apply", "-auto-approve"]] {
        let mut tofu = tokio::process::Command::new(testkit::tools::find("tofu"));
        let output = tofu
            .args(args)
            .current_dir(dir)
            .env_clear()
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_DATA_DIR", data_dir)
            .output()
            .await?;
        ensure!(
            output.status.success(),
            "tofu {args:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    Ok(())
}

fn step(text: &str) {
    println!("\n▶ {text}");
}

/// Prints each Slack message when it is posted, and again when it is edited.
struct Printer {
    slack: Slack,
    shown: Mutex<HashMap<String, String>>,
}

impl Printer {
    async fn follow(&self) {
        loop {
            self.catch_up();
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
    }

    fn catch_up(&self) {
        let mut shown = self.shown.lock().unwrap();
        for message in self.slack.messages() {
            let edited = match shown.insert(message.ts.clone(), message.text.clone()) {
                Some(before) if before == message.text => continue,
                Some(_) => ", edited",
                None => "",
            };
            let channel = if message.channel == slack::ALERTS {
                "#alerts"
            } else {
                "#plans"
            };
            let (indent, place) = if message.thread_ts.is_some() {
                ("      ", " thread")
            } else {
                ("  ", "")
            };
            println!("\n{indent}╭ Slack {channel}{place}{edited}");
            as_slack_shows_it(&message.text)
                .lines()
                .for_each(|line| println!("{indent}│ {line}"));
            let buttons: Vec<String> = message
                .button_labels()
                .iter()
                .map(|label| format!("[{label}]"))
                .collect();
            if !buttons.is_empty() {
                println!("{indent}│ {}", buttons.join(" "));
            }
        }
    }
}

fn as_slack_shows_it(mrkdwn: &str) -> String {
    let with_names = mrkdwn
        .replace("<@U0AUTHOR>", "@author")
        .replace("<@U0REVIEWER>", "@reviewer")
        .replace("<!subteam^S0ONCALL>", "@on-call");
    let without_target = |(index, piece): (usize, &str)| match piece.split_once('|') {
        Some((_, label)) if index > 0 => label.replacen('>', "", 1),
        _ => piece.to_owned(),
    };
    let text: String = with_names
        .split('<')
        .enumerate()
        .map(without_target)
        .collect();
    text.replace("```\n", "")
        .replace(['*', '`'], "")
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}
