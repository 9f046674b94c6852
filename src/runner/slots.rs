//! Limits how many engines run at a time. Each needs a slot, and slots are handed out in the order
//! that `domain::queue::fair_queue` chooses.

use std::num::NonZeroUsize;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::domain::queue::fair_queue::{Waiter, next};

pub struct Slots {
    most: NonZeroUsize,
    line: Mutex<WaitList>,
    moved: Notify,
}

#[derive(Default)]
struct WaitList {
    tickets: u64,
    waiting: Vec<(u64, Waiter)>,
    /// The tickets that have a slot, each with its owner.
    running: Vec<(u64, String)>,
}

/// A slot, or a place in the line for one. Dropping it gives that up.
pub struct Slot<'a> {
    slots: &'a Slots,
    ticket: u64,
}

impl Slots {
    pub fn new(most: NonZeroUsize) -> Self {
        Self {
            most,
            line: Mutex::default(),
            moved: Notify::new(),
        }
    }

    pub fn capacity(&self) -> NonZeroUsize {
        self.most
    }

    /// Joins the line for a slot, and returns at once. Wait with `Slot::until_granted`.
    pub fn join(&self, turn: Waiter) -> Slot<'_> {
        let mut line = self.line.lock();
        line.tickets += 1;
        let ticket = line.tickets;
        line.waiting.push((ticket, turn));
        self.hand_out(&mut line);
        Slot {
            slots: self,
            ticket,
        }
    }

    fn hand_out(&self, line: &mut WaitList) {
        while line.running.len() < self.most.get() {
            let owners: Vec<String> = line
                .running
                .iter()
                .map(|(_, owner)| owner.clone())
                .collect();
            let Some(at) = next(line.waiting.iter().map(|(_, turn)| turn), &owners) else {
                return;
            };
            let (ticket, turn) = line.waiting.remove(at);
            line.running.push((ticket, turn.owner));
            self.moved.notify_waiters();
        }
    }
}

impl Slot<'_> {
    pub fn is_granted(&self) -> bool {
        self.slots
            .line
            .lock()
            .running
            .iter()
            .any(|(ticket, _)| *ticket == self.ticket)
    }

    pub async fn until_granted(&self) {
        loop {
            let moved = self.slots.moved.notified();
            if self.is_granted() {
                return;
            }
            moved.await;
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut line = self.slots.line.lock();
        line.waiting.retain(|(ticket, _)| *ticket != self.ticket);
        line.running.retain(|(ticket, _)| *ticket != self.ticket);
        self.slots.hand_out(&mut line);
    }
}
