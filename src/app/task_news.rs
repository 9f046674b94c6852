//! Wakes whatever in this process is waiting on a runner's task. What reaches another replica is
//! found by looking again.

use std::time::Duration;

use tokio::sync::broadcast;

use crate::domain::TaskId;

const LOOK_AGAIN: Duration = Duration::from_secs(1);
const BACKLOG: usize = 256;

pub struct TaskNews(broadcast::Sender<TaskId>);

pub struct Listener(broadcast::Receiver<TaskId>);

impl Default for TaskNews {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl TaskNews {
    pub fn announce(&self, task: &TaskId) {
        // An error means that nothing is waiting.
        let _ = self.0.send(task.clone());
    }

    /// Starts listening. Call it before reading the task, so that no change is missed.
    pub fn listen(&self) -> Listener {
        Listener(self.0.subscribe())
    }
}

impl Listener {
    /// Waits until the task may have changed.
    pub async fn changed(&mut self, task: &TaskId) {
        let news = async { while self.0.recv().await.is_ok_and(|other| other != *task) {} };
        let _ = tokio::time::timeout(LOOK_AGAIN, news).await;
    }
}
