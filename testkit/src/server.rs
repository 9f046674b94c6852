//! Starts servers: in this process for the stand-ins, and as child processes for the real ones.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::tools;

const NOBODY: u32 = 65534;

/// Runs the server in `$@` until standard input closes, which it does however this process ends,
/// then cleans up.
const GUARDIAN: &str = r#"dir=$1; shift; "$@" </dev/null & server=$!; read -r _; kill -"$STOP" $server; wait; rm -rf "$dir""#;

/// Serves until the runtime ends. Returns the base URL.
pub async fn serve(router: axum::Router) -> String {
    let listener = bind().await;
    let url = format!("http://{}", listener.local_addr().unwrap());
    serve_on(listener, router);
    url
}

pub(crate) async fn bind() -> tokio::net::TcpListener {
    tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .unwrap()
}

pub(crate) fn serve_on(listener: tokio::net::TcpListener, router: axum::Router) {
    tokio::spawn(async {
        axum::serve(
            listener,
            router.layer(axum::extract::DefaultBodyLimit::disable()),
        )
        .await
    });
}

/// A free port for a program that cannot choose its own. It is below the range from which the
/// system hands out ports, so no connection or stand-in can take it in the meantime.
pub(crate) fn free_port(first: u16) -> u16 {
    let start = first + (std::process::id() % 2000) as u16;
    (start..start + 1000)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("a free port")
}

/// A real server in a folder of its own. Gitea and PostgreSQL refuse to run as root, so root runs
/// them as `nobody`.
pub(crate) struct Daemon {
    pub dir: PathBuf,
    bin: PathBuf,
    guardian: Option<Child>,
}

impl Daemon {
    /// `program` is one of the server's programs; the others are expected beside it.
    pub fn prepare(program: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix(&format!("planwire-{program}-"))
            .tempdir()
            .unwrap()
            .keep();
        let bin = tools::find(program)
            .canonicalize()
            .unwrap()
            .parent()
            .unwrap()
            .to_owned();
        if is_root() {
            chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self {
            dir,
            bin,
            guardian: None,
        }
    }

    pub fn user() -> String {
        let own =
            || String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
        if is_root() {
            "nobody".to_owned()
        } else {
            own().trim().to_owned()
        }
    }

    pub fn write(&self, name: &str, contents: &str) {
        std::fs::write(self.dir.join(name), contents).unwrap();
        if is_root() {
            chown(self.dir.join(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    pub fn run(&self, program: &str, args: &[&str]) {
        let output = self
            .command(&self.bin.join(program))
            .args(args)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{program} {args:?} failed: {output:?}"
        );
    }

    /// `stop` names the signal that ends it at once.
    pub fn start(&mut self, program: &str, args: &[&str], stop: &str) {
        let log = File::create(self.dir.join("log")).unwrap();
        let mut command = self.command(Path::new("sh"));
        command
            .args(["-c", GUARDIAN, "guardian"])
            .arg(&self.dir)
            .arg(self.bin.join(program))
            .args(args)
            .env("STOP", stop);
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        self.guardian = Some(command.spawn().unwrap());
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", &self.dir)
            .env("USER", Self::user())
            .env("LC_ALL", "C");
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        if is_root() {
            command
                .uid(NOBODY)
                .gid(NOBODY)
                .env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        command
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Some(mut guardian) = self.guardian.take() {
            // Waiting closes its standard input first.
            guardian.wait().unwrap();
        }
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
