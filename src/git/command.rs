//! Runs one git command, with settings that keep it from asking questions or running a repository's
//! code.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Output, Stdio};

use anyhow::{Context, Result, anyhow};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::domain::commit::CommitId;
use crate::domain::remote::git_remote::{GitRemote, git_settings_env};

const SETTINGS: &[(&str, &str)] = &[
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("commit.gpgSign", "false"),
    ("log.showSignature", "false"),
    ("credential.helper", ""),
    ("gc.autoDetach", "false"),
    ("maintenance.auto", "false"),
    // The token is sent as a header, which must not follow a redirect to another host.
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("user.name", "Planwire"),
    ("user.email", "planwire@localhost"),
];

/// Variables that would point git at another repository.
const REDIRECTIONS: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

/// A builder for one git command.
pub struct Git {
    command: Command,
    verb: &'static str,
    settings: Vec<(String, String)>,
    input: Vec<u8>,
}

pub async fn version() -> Result<String> {
    Git::new(Path::new("."), "version").text().await
}

/// Returns git settings for the certificate authorities in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
/// Other clients read those variables, but git does not.
fn authorities() -> impl Iterator<Item = (String, String)> {
    [
        ("http.sslCAInfo", "SSL_CERT_FILE"),
        ("http.sslCAPath", "SSL_CERT_DIR"),
    ]
    .into_iter()
    .filter_map(|(key, name)| {
        // Git takes one path, and runs in another directory.
        let path = std::env::split_paths(&std::env::var_os(name)?).find(|path| path.exists())?;
        Some((
            key.to_owned(),
            std::path::absolute(path).ok()?.to_str()?.to_owned(),
        ))
    })
}

impl Git {
    pub fn new(dir: &Path, verb: &'static str) -> Self {
        let mut command = Command::new("git");
        command.current_dir(dir).arg(verb).kill_on_drop(true);
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LFS_SKIP_SMUDGE", "1"),
            ("LC_ALL", "C"),
        ]);
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        let settings = SETTINGS
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        Self {
            command,
            verb,
            settings,
            input: Vec::new(),
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Has git send the remote's token to its URL and those below it, and nowhere else.
    pub fn authorized(mut self, remote: &GitRemote) -> Self {
        self.settings.push(remote.authorization());
        self.settings.extend(authorities());
        self
    }

    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Ignores this machine's git settings. They can name filters and merge drivers, which a
    /// repository's `.gitattributes` would run.
    pub fn isolated(mut self) -> Self {
        self.command.env_remove("GIT_CONFIG_PARAMETERS");
        self.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Hides everything on this machine that git could log in with, such as `~/.netrc`. That makes
    /// a redirect safe to follow.
    pub fn anonymous(mut self) -> Self {
        for name in [
            "GIT_ASKPASS",
            "SSH_ASKPASS",
            "GIT_SSL_CERT",
            "GIT_SSL_KEY",
            "NETRC",
            "XDG_CONFIG_HOME",
        ] {
            self.command.env_remove(name);
        }
        self.settings.extend(authorities());
        self.isolated()
            .env("HOME", "/nonexistent")
            .setting("http.followRedirects", "initial")
    }

    pub fn input(mut self, input: Vec<u8>) -> Self {
        self.input = input;
        self
    }

    pub async fn output(mut self) -> Result<Output> {
        self.command.envs(git_settings_env(self.settings));
        self.command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = self
            .command
            .spawn()
            .context("cannot run git; is it installed and on PATH?")?;
        let mut stdin = child.stdin.take().context("git has no input")?;
        // Written while the output is read, or both pipes could fill. If git stops reading, its
        // status says why.
        let (_, output) = tokio::join!(
            async move { stdin.write_all(&self.input).await },
            child.wait_with_output()
        );
        Ok(output?)
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let verb = self.verb;
        let output = self.output().await?;
        if !output.status.success() {
            return Err(failure(verb, &output));
        }
        Ok(output.stdout)
    }

    pub async fn run(self) -> Result<()> {
        self.bytes().await.map(drop)
    }

    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?)
            .trim_end_matches('\n')
            .to_owned())
    }

    /// Runs the command, and parses its output as a commit id.
    pub async fn commit(self) -> Result<CommitId> {
        Ok(self.text().await?.try_into()?)
    }

    /// Runs a command that was given `-z`, and splits its output at each NUL.
    pub async fn records(self) -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&self.bytes().await?)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// Runs a command that answers a question by its exit status: 0 for yes, and 1 for no.
    pub async fn answer(self) -> Result<bool> {
        let verb = self.verb;
        let output = self.output().await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(failure(verb, &output)),
        }
    }
}

fn failure(verb: &str, output: &Output) -> anyhow::Error {
    let errors = String::from_utf8_lossy(&output.stderr);
    anyhow!("git {verb} failed: {}", errors.trim())
}
