//! GitHub's three ways of merging, done with real git.

use super::model::{Merge, Repo, now};
use crate::git::Git;

impl Repo {
    /// Returns false on a conflict.
    pub async fn merge(&mut self, number: usize, method: &str, by: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let pull = &self.pulls[number - 1];
        let work = Git(folder.path().to_owned());
        work.run(&["clone", "--quiet", "--shared", "--branch", &pull.base, self.git.0.to_str().unwrap(), "."]).await;
        let onto = work.run(&["rev-parse", "HEAD"]).await;

        let (merged, squashed) = (format!("Merge pull request #{number}"), format!("{} (#{number})", pull.title));
        let steps: &[&[&str]] = match method {
            "squash" => &[&["merge", "--squash", &pull.head], &["commit", "--allow-empty", "--message", &squashed]],
            // GitHub makes new commits even where it could fast-forward.
            "rebase" => &[&["-c", "user.name=GitHub", "rebase", "--force-rebase", &onto, &pull.head]],
            _ => &[&["merge", "--no-ff", "--message", &merged, &pull.head]],
        };
        for step in steps {
            if !work.output(step).await.status.success() {
                return false;
            }
        }
        work.run(&["push", "--quiet", "origin", &format!("HEAD:refs/heads/{}", pull.base)]).await;
        let commit = work.run(&["rev-parse", "HEAD"]).await;

        let pull = &mut self.pulls[number - 1];
        (pull.is_closed, pull.merge) = (true, Some(Merge { commit, onto, at: now(), by: by.to_owned() }));
        self.notice_pushes().await;
        self.announce("pull_request", "closed", number);
        true
    }
}
