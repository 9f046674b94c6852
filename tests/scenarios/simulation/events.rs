//! What can happen in a history, and how often.

use fastrand::Rng;

use super::engines::Ending;
use super::outside::PROJECTS;

/// A `which` is any number. It picks one of the things that there are at the time.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    Open {
        projects: [usize; 2],
    },
    Push {
        which: usize,
        project: usize,
        reverts: bool,
    },
    Approve {
        which: usize,
    },
    Merge {
        which: usize,
    },
    PushDirectly {
        project: usize,
    },
    Drift {
        project: usize,
    },
    EndApply {
        which: usize,
        ending: Ending,
    },
    /// Until the next `Restart`, or until they are back.
    LoseWebhooks,
    RestoreWebhooks,
    /// The server stays down until the next `Restart`. Engines run on.
    Crash,
    /// The server polls as it starts.
    Restart,
    Lock {
        project: usize,
    },
    UnlockAll,
    /// Presses **Apply**, **Retry** or **Recheck** on some message, which may be out of date.
    Press {
        which: usize,
    },
    /// Resumes a project whose engine has died.
    Resolve {
        which: usize,
    },
}

impl Event {
    pub fn random(random: &mut Rng, is_server_down: bool) -> Self {
        // Otherwise most of a history could pass with no server.
        if is_server_down && random.usize(0..4) == 0 {
            return Self::Restart;
        }
        let which = random.usize(..);
        let project = random.usize(0..PROJECTS.len());
        let other = random.usize(0..PROJECTS.len());
        let reverts = random.bool();
        let end = |ending| Self::EndApply { which, ending };
        match random.usize(0..100) {
            0..17 => Self::Open {
                projects: [project, other],
            },
            17..21 => Self::Push {
                which,
                project,
                reverts,
            },
            21..27 => Self::Approve { which },
            27..45 => Self::Merge { which },
            45..47 => Self::PushDirectly { project },
            47..49 => Self::Drift { project },
            49..65 => end(Ending::Applies),
            65..70 => end(Ending::Fails),
            70..72 => end(Ending::Dies),
            72..74 => Self::LoseWebhooks,
            74..77 => Self::RestoreWebhooks,
            77 => Self::Crash,
            78..84 => Self::Restart,
            84..86 => Self::Lock { project },
            86..89 => Self::UnlockAll,
            89..97 => Self::Press { which },
            _ => Self::Resolve { which },
        }
    }
}

pub fn pick<T>(items: impl IntoIterator<Item = T>, which: usize) -> Option<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    (!items.is_empty()).then(|| items.swap_remove(which % items.len()))
}
