//! Git, as a person or a forge runs it, untouched by this machine's own settings.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::LazyLock;

use tokio::process::Command;

#[derive(Clone, Default)]
pub struct Git(pub PathBuf);

impl Git {
    pub async fn init(dir: &Path, flags: &[&str]) -> Self {
        std::fs::create_dir_all(dir).unwrap();
        let git = Self(dir.to_owned());
        git.run(&[&["init", "--quiet", "--initial-branch=main"], flags].concat())
            .await;
        git
    }

    /// Makes an empty repository whose `origin` is `url`.
    pub(crate) async fn init_with_origin(dir: &Path, url: &str) -> Self {
        let git = Self::init(dir, &[]).await;
        git.run(&["remote", "add", "origin", url]).await;
        git
    }

    pub fn command(&self, args: &[&str]) -> Command {
        // A bare name with a changed `PATH` would be started by `fork`, which copies the page
        // tables of this large process and makes a scenario a fifth slower.
        static GIT: LazyLock<PathBuf> =
            LazyLock::new(|| which::which("git").expect("git is installed"));
        let mut command = Command::new(&*GIT);
        command
            .current_dir(&self.0)
            .args([
                "-c",
                "user.name=author",
                "-c",
                "user.email=author@example.com",
                "-c",
                "maintenance.auto=false",
            ])
            .args(args);
        command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        // For git-lfs.
        let path = format!(
            "{}:{}",
            std::env::var("PATH").unwrap(),
            crate::tools::installed().join("bin").display()
        );
        command.env("PATH", path);
        command
    }

    pub async fn output(&self, args: &[&str]) -> Output {
        self.command(args).output().await.unwrap()
    }

    pub(crate) async fn succeeds(&self, args: &[&str]) -> bool {
        self.output(args).await.status.success()
    }

    pub async fn run(&self, args: &[&str]) -> String {
        let output = self.output(args).await;
        assert!(
            output.status.success(),
            "git {args:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub async fn resolve(&self, name: &str) -> Option<String> {
        let output = self
            .output(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])
            .await;
        output
            .status
            .success()
            .then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
    }

    /// Writes the files, or deletes those whose contents are `DELETED`, and commits everything.
    pub async fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        write_files(&self.0, files);
        self.run(&["add", "--all"]).await;
        self.run(&["commit", "--quiet", "--allow-empty", "--message", message])
            .await;
        self.run(&["rev-parse", "HEAD"]).await
    }
}

pub const DELETED: &str = "(deleted)";

/// Contents that start with `-> ` make a symbolic link.
pub fn write_files(root: &Path, files: &[(&str, &str)]) {
    for (path, contents) in files {
        let file = root.join(path);
        if *contents == DELETED {
            std::fs::remove_file(file).unwrap();
        } else {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            match contents.strip_prefix("-> ") {
                Some(target) => std::os::unix::fs::symlink(target, file).unwrap(),
                None => std::fs::write(file, contents).unwrap(),
            }
        }
    }
}
