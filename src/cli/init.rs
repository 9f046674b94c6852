//! `planwire init`, which writes a first `planwire.toml`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::terminal;
use crate::config::{ChannelId, ConfigTemplate, DEFAULT_FILE, ForgeKind, HttpUrl};
use crate::engine;
use crate::util::text::explain_serde;

#[derive(clap::Args)]
#[command(
    after_help = "It asks for what it needs and was not given. With --repo and --channel, it asks for no more."
)]
pub struct Args {
    /// The repository's web address, or its owner/name
    #[arg(long)]
    repo: Option<String>,
    /// github, gitlab or gitea [default: going by the address, or else github]
    #[arg(long, value_name = "KIND", value_parser = setting::<ForgeKind>)]
    forge: Option<ForgeKind>,
    /// The forge's web address [default: going by the repository's]
    #[arg(long, value_name = "URL", value_parser = setting::<HttpUrl>)]
    forge_url: Option<HttpUrl>,
    /// The id of the Slack channel for plans
    #[arg(long, value_name = "ID", value_parser = setting::<ChannelId>)]
    channel: Option<ChannelId>,
    /// The id of the one for alerts [default: the same]
    #[arg(long, value_name = "ID", value_parser = setting::<ChannelId>)]
    alerts_channel: Option<ChannelId>,
    /// tofu, terraform or a path [default: chosen by each project's files]
    #[arg(long, value_name = "BINARY")]
    engine: Option<String>,
    /// The variables that the engine inherits, as in 'AWS_*'
    #[arg(long, value_name = "GLOBS", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// The folders that the engine may write to, such as one with local state
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    writable: Vec<String>,
    /// Where people will reach the server
    #[arg(long, value_name = "URL", value_parser = setting::<HttpUrl>)]
    public_url: Option<HttpUrl>,
    /// For GovSlack, or a stand-in
    #[arg(long, value_name = "URL", env = "PLANWIRE_SLACK_API_URL", value_parser = setting::<HttpUrl>)]
    slack_api_url: Option<HttpUrl>,
    /// The file to write, or - for standard output
    #[arg(long, visible_alias = "config", value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let file = args.output.clone();
    let name = args.output.display().to_string();
    if name == "-" {
        return terminal::print(starter(args)?.toml()?.trim_end()).map(|()| ExitCode::SUCCESS);
    }
    ensure!(
        !file.exists(),
        "{name} is there already; edit it, or choose another file with --output"
    );
    let starter = starter(args)?;
    let text = starter.toml()?;
    File::create_new(&file)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {name}"))?;

    let flag = if name == DEFAULT_FILE {
        String::new()
    } else {
        format!(" --config {name}")
    };
    let [bot_token, app_token, forge_token] = ConfigTemplate::SECRETS;
    let kind = starter.forge.name();
    terminal::print(&format!(
        "
Wrote {name}. Next:

1. At https://api.slack.com/apps, create an app from what `planwire manifest{flag}` prints, and install it.
   Type `/invite @planwire` in each channel.
2. Set these variables, or the same with _FILE to the files that hold them:
     {bot_token:22}the app's Bot User OAuth Token (xoxb-…)
     {app_token:22}an App-Level Token with the scope connections:write (xapp-…)
     {forge_token:22}a token with write access to {}; see docs/guides/{kind}.md
3. Run `planwire doctor{flag} --plan`, and then `planwire serve{flag}`.",
        starter.repo
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn starter(mut args: Args) -> Result<ConfigTemplate> {
    let asks_all = args.repo.is_none() || args.channel.is_none();
    let given = match args.repo.take() {
        Some(repo) => repo,
        None => require("--repo", "The repository's web address, or its owner/name")?,
    };
    let (url, repo) = split_address(&given, args.forge_url.take())?;
    let usual_kind = |url: &HttpUrl| {
        ForgeKind::ALL
            .into_iter()
            .find(|kind| kind.usual_url() == Some(url.as_str()))
    };
    let forge = match args.forge.or(url.as_ref().and_then(usual_kind)) {
        Some(kind) => kind,
        None if url.is_some() => require("--forge", "The kind of forge: github, gitlab or gitea")?,
        None if asks_all => {
            ask("The kind of forge: github, gitlab or gitea [github]")?.unwrap_or(ForgeKind::Github)
        }
        None => ForgeKind::Github,
    };
    let forge_url = match url.or(forge.usual_url().and_then(|url| setting(url).ok())) {
        Some(url) => url,
        None => require("--forge-url", "The forge's web address")?,
    };
    let channel = match args.channel.take() {
        Some(channel) => channel,
        None => require(
            "--channel",
            "The id of the Slack channel for plans, from the bottom of its details",
        )?,
    };
    if asks_all {
        ask_for_the_rest(&mut args)?;
    }
    let Args {
        alerts_channel,
        engine,
        pass_env,
        writable,
        public_url,
        slack_api_url,
        ..
    } = args;
    let absolute = |path: &String| Ok(std::path::absolute(path)?.to_string_lossy().into_owned());
    let writable = writable.iter().map(absolute).collect::<Result<_>>()?;
    Ok(ConfigTemplate {
        forge,
        forge_url,
        repo,
        channel,
        alerts_channel,
        engine,
        pass_env,
        writable,
        public_url,
        slack_api_url,
    })
}

fn ask_for_the_rest(args: &mut Args) -> Result<()> {
    if args.alerts_channel.is_none() {
        args.alerts_channel = ask("The id of the channel for alerts [the same]")?;
    }
    for (list, question) in [
        (
            &mut args.pass_env,
            "The variables that the engine needs, as in AWS_* [none]",
        ),
        (
            &mut args.writable,
            "If states are local files, the folder that holds them [none]",
        ),
    ] {
        if list.is_empty() {
            let answer: String = ask(question)?.unwrap_or_default();
            list.extend(
                answer
                    .split(',')
                    .map(str::trim)
                    .filter(|item| !item.is_empty())
                    .map(str::to_owned),
            );
        }
    }
    if args.engine.is_none() && engine::installed().len() > 1 {
        args.engine = ask("The engine: tofu or terraform [as each project's files say]")?;
    }
    Ok(())
}

/// Splits a repository's address into that of its forge, if known, and its path there.
fn split_address(given: &str, forge_url: Option<HttpUrl>) -> Result<(Option<HttpUrl>, String)> {
    let given = given.trim().trim_end_matches('/').trim_end_matches(".git");
    if !given.contains("://") {
        return Ok((forge_url, given.to_owned()));
    }
    let address = setting::<HttpUrl>(given).map_err(|why| anyhow!("the repository: {why}"))?;
    let origin = || setting(&url::Url::parse(given).ok()?.origin().ascii_serialization()).ok();
    let forge_url = forge_url
        .or_else(origin)
        .context("the repository's address has no host")?;
    let path = address.as_str().strip_prefix(&format!("{forge_url}/"));
    let path = path
        .with_context(|| format!("{address} is not a repository on {forge_url}"))?
        .to_owned();
    Ok((Some(forge_url), path))
}

/// Reads a flag or an answer as the same value would be read from the file.
fn setting<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.into()).map_err(|error| explain_serde(&error.to_string()))
}

fn require<T: DeserializeOwned>(flag: &str, question: &str) -> Result<T> {
    match ask(question)? {
        Some(answer) => Ok(answer),
        None => bail!("that has no default; answer it, or pass {flag}"),
    }
}

/// Asks until the answer will do. `None` for an empty one, and at the end of the input.
fn ask<T: DeserializeOwned>(question: &str) -> Result<Option<T>> {
    loop {
        eprint!("{question}: ");
        let mut line = String::new();
        if std::io::stdin()
            .read_line(&mut line)
            .context("cannot read the answer")?
            == 0
        {
            eprintln!();
        }
        match Some(line.trim())
            .filter(|answer| !answer.is_empty())
            .map(setting)
            .transpose()
        {
            Ok(answer) => return Ok(answer),
            Err(advice) => eprintln!("  {advice}"),
        }
    }
}
