//! Submodules and Git LFS files, for scenarios on Gitea.

use reqwest::Method;
use serde_json::{Value, json};

use crate::forge::{Forge, Role, http};
use crate::git::Git;
use crate::tools;
use crate::world::World;

/// A private repository beside the one that Planwire follows.
pub struct Repository {
    pub forge: Forge,
    pub clone: Git,
}

impl Repository {
    /// Commits on `main`, with whatever is staged, and pushes. Returns the commit.
    pub async fn commit(&self, files: &[(&str, &str)]) -> String {
        let commit = self.clone.commit("Change", files).await;
        self.clone.run(&["push", "--quiet", "origin", "main"]).await;
        commit
    }

    pub fn url(&self) -> String {
        format!("{}/{}.git", self.forge.url, self.forge.repo)
    }

    /// From any other repository of the forge.
    pub fn relative_url(&self) -> String {
        format!("../../{}.git", self.forge.repo)
    }

    pub async fn remove_reader(&self, role: Role, owner: Role) {
        self.forge
            .call(
                owner,
                Method::DELETE,
                &format!("collaborators/{}", role.login()),
                Value::Null,
            )
            .await;
    }
}

impl World {
    /// One of the author's, which Planwire can read.
    pub async fn new_repository(&self, name: &str) -> Repository {
        self.new_repository_of(Role::Author, name).await
    }

    /// Only its owner and Planwire can read it.
    pub async fn new_repository_of(&self, owner: Role, name: &str) -> Repository {
        let name = format!("{}-{name}", self.forge.repo.rsplit('/').next().unwrap());
        let forge = Forge {
            repo: format!("{}/{name}", owner.login()),
            ..self.forge.clone()
        };
        let create = http()
            .post(format!("{}/user/repos", forge.api))
            .bearer_auth(forge.token(owner));
        let fields = json!({"name": name, "private": true, "default_branch": "main"});
        create
            .json(&fields)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
        let bot = format!("collaborators/{}", Role::Bot.login());
        forge
            .call(owner, Method::PUT, &bot, json!({"permission": "read"}))
            .await;
        let clone = Git::init(&self.clone.0.with_file_name(&name), &[]).await;
        clone
            .run(&[
                "remote",
                "add",
                "origin",
                &forge.clone_url(owner, &forge.repo),
            ])
            .await;
        Repository { forge, clone }
    }

    /// Adds or bumps a submodule in the next commit: that of `begin`, or of the next pull into
    /// `main`.
    pub async fn stage_submodule(&self, path: &str, url: &str, commit: &str) {
        if self
            .clone
            .output(&["fetch", "--quiet", "origin", "main"])
            .await
            .status
            .success()
        {
            self.clone
                .run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
                .await;
        }
        self.clone.stage_submodule(path, url, commit).await;
    }

    /// For the server's next start. None of the other tools comes with it.
    pub fn put_git_lfs_on_path(&mut self) {
        let link = self.path("git-lfs-bin/git-lfs");
        std::fs::create_dir_all(self.path("git-lfs-bin")).unwrap();
        std::os::unix::fs::symlink(tools::find("git-lfs"), link).unwrap();
        self.put_on_path(&self.path("git-lfs-bin"));
    }

    /// Hides any that this machine has, behind one that does not run.
    pub fn take_git_lfs_off_path(&mut self) {
        let link = self.path("no-git-lfs-bin/git-lfs");
        std::fs::create_dir_all(self.path("no-git-lfs-bin")).unwrap();
        std::os::unix::fs::symlink(tools::find("false"), link).unwrap();
        self.put_on_path(&self.path("no-git-lfs-bin"));
    }

    fn put_on_path(&mut self, folder: &str) {
        let given = self
            .setup
            .variables
            .iter()
            .rfind(|(name, _)| name == "PATH");
        let rest = given.map_or_else(|| std::env::var("PATH").unwrap(), |(_, path)| path.clone());
        self.setup
            .variables
            .push(("PATH".to_owned(), format!("{folder}:{rest}")));
    }
}

impl Git {
    /// It fetches nothing, so the URL and the commit can be anything.
    pub async fn stage_submodule(&self, path: &str, url: &str, commit: &str) {
        for (key, value) in [("path", path), ("url", url)] {
            self.run(&[
                "config",
                "--file",
                ".gitmodules",
                "--",
                &format!("submodule.{path}.{key}"),
                value,
            ])
            .await;
        }
        std::fs::create_dir_all(self.0.join(path)).unwrap();
        self.run(&[
            "update-index",
            "--add",
            "--cacheinfo",
            &format!("160000,{commit},{path}"),
        ])
        .await;
    }

    /// From the next commit on, a file that matches is committed as a pointer, and a push uploads
    /// its contents.
    pub async fn track_with_lfs(&self, pattern: &str) {
        self.run(&["lfs", "install", "--local", "--skip-smudge"])
            .await;
        self.run(&["lfs", "track", pattern]).await;
    }
}
