//! The configuration that Planwire is started with.

use std::path::{Path, PathBuf};

use crate::forge::{Forge, Role, WEBHOOK_SECRET};
use crate::server::free_port;
use crate::slack::{self, Member, Slack};
use crate::tools;

pub const ON_CALL: &str = "S0ONCALL";

/// How Planwire is started. The strings are lines of TOML to add to each part of its configuration.
pub struct Setup {
    pub binary: PathBuf,
    /// `None` leaves the choice to Planwire.
    pub engine_binary: Option<PathBuf>,
    pub parallelism: usize,
    pub writable: Vec<PathBuf>,
    /// 0 for any.
    port: u16,
    pub database_url: Option<String>,
    pub poll_interval: &'static str,
    pub direct_push_grace: &'static str,
    pub replan_delay: &'static str,
    pub repo_name: String,
    /// `None` leaves Planwire with polling alone.
    pub webhook_secret: Option<&'static str>,
    /// The keys of the `[[forge]]` with which Planwire signs in.
    pub credentials: String,
    /// `None` leaves Planwire deaf to Slack.
    pub transport: Option<Transport>,
    /// The `[[user]]` tables.
    pub links: Vec<(Member, Role)>,
    pub top: String,
    pub forge: String,
    pub engine: String,
    pub repo: String,
    pub limits: String,
    pub runner_url: Option<String>,
    /// The `[[runner]]` tables.
    pub runners: String,
    /// The `[oidc]` table.
    pub oidc: String,
    /// Further tables, such as `[[notify]]` and `[[api_token]]`.
    pub tables: String,
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Http,
    Socket,
}

impl Setup {
    pub(crate) fn new(binary: &Path, repo: &str, outside: PathBuf) -> Self {
        Self {
            binary: binary.to_owned(),
            engine_binary: Some(tools::find("tofu")),
            parallelism: 2,
            writable: vec![outside],
            port: 0,
            database_url: None,
            poll_interval: "1h",
            direct_push_grace: "1h",
            replan_delay: "0s",
            repo_name: repo.to_owned(),
            webhook_secret: Some(WEBHOOK_SECRET),
            credentials: r#"token = "${FORGE_TOKEN}""#.to_owned(),
            transport: None,
            links: vec![(Member::Author, Role::Author)],
            top: String::new(),
            forge: String::new(),
            engine: String::new(),
            repo: String::new(),
            limits: String::new(),
            runner_url: None,
            runners: String::new(),
            oidc: String::new(),
            tables: String::new(),
            variables: Vec::new(),
        }
    }

    /// A poll has to end before the next begins, even on a busy machine, or Planwire never falls
    /// quiet.
    pub fn poll_only(&mut self) {
        self.webhook_secret = None;
        self.poll_interval = "1500ms";
    }

    /// Planwire hears from Slack, and everyone there but the namesake has an account on the forge.
    pub fn listen(&mut self, transport: Transport) {
        self.transport = Some(transport);
        self.links.extend([
            (Member::Reviewer, Role::Reviewer),
            (Member::Stranger, Role::Stranger),
        ]);
        self.links
            .extend([Member::Guest, Member::Outsider].map(|member| (member, Role::Reviewer)));
    }

    /// Links to runs then open on this machine.
    pub fn link_to_runs(&mut self) {
        self.port = free_port(27000);
        self.top += &format!("\npublic_url = 'http://127.0.0.1:{}'", self.port);
    }

    pub(crate) fn configuration(&self, forge: &Forge, slack: &Slack) -> String {
        let Setup {
            port,
            poll_interval,
            direct_push_grace,
            replan_delay,
            credentials,
            top,
            engine,
            repo,
            parallelism,
            writable,
            limits,
            runners,
            oidc,
            tables,
            ..
        } = self;
        let database = self
            .database_url
            .as_ref()
            .map(|url| format!("database_url = {url:?}"))
            .unwrap_or_default();
        let binary = self
            .engine_binary
            .as_ref()
            .map(|binary| format!("binary = {binary:?}"))
            .unwrap_or_default();
        let runner_url = self.runner_url.as_ref();
        let runner_url = runner_url
            .map(|url| format!("runner_url = {url:?}"))
            .unwrap_or_default();
        let kind = forge.kind.name();
        let url = &forge.url;
        let name = &self.repo_name;
        let api_url = slack.api_url();
        let secret = self
            .webhook_secret
            .map(|secret| format!("webhook_secret = {secret:?}"))
            .unwrap_or_default();
        // The tests also run where the kernel cannot confine.
        let confinement = if engine.contains("confinement") {
            ""
        } else {
            "confinement = 'auto'"
        };
        let channel = slack::CHANNEL;
        let alerts = slack::ALERTS;
        let inbound = match self.transport {
            Some(Transport::Http) => format!("signing_secret = {:?}", slack::SIGNING_SECRET),
            Some(Transport::Socket) => format!("app_token = {:?}", slack::APP_TOKEN),
            None => String::new(),
        };
        let user = |(member, role): &(Member, Role)| {
            format!(
                "[[user]]\nslack = {:?}\nlogins = {{ {kind} = {:?} }}\n",
                member.id(),
                role.login()
            )
        };
        let users = self.links.iter().map(user).collect::<String>();
        let more_of_forge = &self.forge;
        format!(
            r#"listen = "127.0.0.1:{port}"
poll_interval = "{poll_interval}"
direct_push_grace = "{direct_push_grace}"
replan_delay = "{replan_delay}"
{database}
{runner_url}
{top}

[slack]
bot_token = "${{SLACK_BOT_TOKEN}}"
api_url = "{api_url}"
channel = "{channel}"
alerts_channel = "{alerts}"
{inbound}

[engine]
parallelism = {parallelism}
writable = {writable:?}
{binary}
{confinement}
{engine}

[limits]
{limits}

[[forge]]
name = "{kind}"
kind = "{kind}"
url = "{url}"
{credentials}
{secret}
{more_of_forge}

{oidc}
{runners}
{tables}
{users}
[[repo]]
forge = "{kind}"
name = "{name}"
alerts_mention = "{ON_CALL}"
{repo}
"#
        )
    }
}
