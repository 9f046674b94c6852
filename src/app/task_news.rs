//! Wakes whatever in this process is waiting on a runner's task. What reaches another replica is
//! found by looking again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::domain::TaskId;

pub const LOOK_AGAIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct TaskNews(Mutex<HashMap<TaskId, watch::Sender<()>>>);

pub struct Listener(watch::Receiver<()>);

impl TaskNews {
    pub fn announce(&self, task: &TaskId) {
        if let Some(listeners) = self.0.lock().get(task) {
            listeners.send_replace(());
        }
    }

    /// Starts listening. Call it before reading the task, so that no change is missed.
    pub fn listen(&self, task: &TaskId) -> Listener {
        let mut all = self.0.lock();
        all.retain(|_, listeners| !listeners.is_closed());
        Listener(all.entry(task.clone()).or_default().subscribe())
    }
}

impl Listener {
    /// Waits until there is news of the task, or for `longest`.
    pub async fn changed(&mut self, longest: Duration) {
        let _ = tokio::time::timeout(longest, self.0.changed()).await;
    }
}
