//! Copies people's comments from a pull to its Slack thread, and their replies back to the pull.

use std::time::Duration;

use anyhow::Result;

use super::Notifier;
use crate::domain::later;
use crate::domain::outbox::lane::Lane;
use crate::domain::pull::TrackedPull;
use crate::domain::pull::comment::PullComment;
use crate::render::{Template, view};

/// The age from which a comment is copied only if it is among the last `OLD_ONES_SHOWN`. So a
/// thread that starts on an old pull gets only the end of its conversation.
const OLD: Duration = Duration::from_secs(24 * 3600);
const OLD_ONES_SHOWN: usize = 5;

impl Notifier<'_> {
    /// Makes the pull's thread show these comments and no others. It does nothing if the pull has
    /// no thread, as a comment is no reason to start one.
    pub async fn comments(
        &mut self,
        tracked: &TrackedPull,
        comments: &[PullComment],
    ) -> Result<()> {
        if !self.has_thread(tracked).await? {
            return Ok(());
        }
        let prefix = format!("{}:remark:", tracked.id);
        let mut gone = self.tx.keys_in(&Lane::slack(&tracked.id)).await?;
        gone.retain(|key| key.starts_with(&prefix));
        for (at, comment) in comments.iter().enumerate() {
            let key = format!("{prefix}{}", comment.id);
            let comment = &comment.as_told_before(&comments[at + 1..]);
            let view = view::Remark::of(comment, &tracked.pull.url);
            let is_history = at + OLD_ONES_SHOWN < comments.len()
                && later(comment.written_at, OLD) < self.tx.now;
            if is_history && !gone.contains(&key) {
                continue;
            }
            self.put_in_thread(
                &tracked.id,
                &key,
                self.renderer().slack_single(Template::Remark(&view)),
                Vec::new(),
            )
            .await?;
            gone.retain(|other| *other != key);
        }
        for key in gone {
            self.tx.retract_message(&self.repo.name, &key).await?;
        }
        Ok(())
    }

    /// Copies the Slack reply with timestamp `ts` to the pull. `said` is its author's login and its
    /// text. With `None`, the copy is taken off the pull.
    pub async fn thread_reply(
        &mut self,
        tracked: &TrackedPull,
        ts: &str,
        said: Option<(String, String)>,
    ) -> Result<()> {
        let comments = said.map(|(author, text)| {
            self.renderer()
                .comments(Template::ThreadReply(&view::ThreadReply { author, text }))
        });
        self.put_comments(
            tracked,
            &format!("{}:reply:{ts}", tracked.id),
            comments.unwrap_or_default(),
            None,
        )
        .await
    }
}
