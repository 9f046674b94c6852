//! Submodules and Git LFS files, for scenarios on Gitea.

use reqwest::Method;
use serde_json::{Value, json};

use crate::forge::{Forge, Role};
use crate::git::Git;
use crate::world::World;
use crate::{gitea, tools};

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
        gitea::create_repo(&forge, owner, &name).await;
        let bot = format!("collaborators/{}", Role::Bot.login());
        forge
            .call(owner, Method::PUT, &bot, json!({"permission": "read"}))
            .await;
        let origin = forge.clone_url(owner, &forge.repo);
        let clone = Git::init_with_origin(&self.clone.0.with_file_name(&name), &origin).await;
        Repository { forge, clone }
    }

    /// Adds or bumps a submodule in the next commit: that of `begin`, or of the next pull into
    /// `main`.
    pub async fn stage_submodule(&self, path: &str, url: &str, commit: &str) {
        if self
            .clone
            .succeeds(&["fetch", "--quiet", "origin", "main"])
            .await
        {
            self.clone
                .run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
                .await;
        }
        self.clone.stage_submodule(path, url, commit).await;
    }

    /// For the server's next start. None of the other tools comes with it.
    pub fn put_git_lfs_on_path(&mut self) {
        self.link_as_git_lfs("git-lfs", "git-lfs-bin");
    }

    /// Hides any that this machine has, behind one that does not run.
    pub fn take_git_lfs_off_path(&mut self) {
        self.link_as_git_lfs("false", "no-git-lfs-bin");
    }

    /// Links `program` into `folder` as `git-lfs`, and puts that folder first on the server's `PATH`.
    fn link_as_git_lfs(&mut self, program: &str, folder: &str) {
        let folder = self.path(folder);
        std::fs::create_dir_all(&folder).unwrap();
        std::os::unix::fs::symlink(tools::find(program), format!("{folder}/git-lfs")).unwrap();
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
