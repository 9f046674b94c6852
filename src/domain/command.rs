//! What a person asks of Planwire, whichever way it came in.

use std::time::Duration;

use serde::Serialize;

use super::selector::Selector;

pub const DEFAULT_NAME: &str = "planwire";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub address: Option<Address>,
    pub selector: Selector,
    /// For the engine, each as `-name` or `-name=value`.
    pub args: Vec<String>,
    pub reason: Option<String>,
    pub duration: Option<Duration>,
    pub force: bool,
    /// `apply` is also for the later layers, as long as their plans only create.
    pub remaining: bool,
    /// The stamp of the held plans that `apply` confirms.
    pub plan: Option<String>,
    /// The account that `link` names, or the code that it hands in.
    pub word: Option<String>,
    /// The one policy that `waive` is for.
    pub policy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Verb {
    Plan,
    Apply,
    Promote,
    Refresh,
    Lock,
    Unlock,
    Locks,
    Status,
    Show,
    Cancel,
    Resolve,
    Acknowledge,
    Waive,
    Link,
    Unlink,
    Help,
}

/// A repository or a pull, as someone wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub place: Place,
    pub pull: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Path {
        forge: Option<String>,
        path: String,
    },
    /// The repository's own URL.
    Url(String),
}

/// Why some text that was meant as a command is not one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Mistake {
    UnknownVerb {
        word: String,
        nearest: Option<Verb>,
    },
    /// Atlantis has it, and Planwire does not.
    ForeignVerb {
        word: String,
    },
    TooLong {
        most: usize,
    },
    UnknownOption {
        word: String,
        verb: Verb,
        nearest: Option<String>,
    },
    MissingValue {
        option: String,
    },
    StrayWord {
        word: String,
        verb: Verb,
    },
    BadDuration {
        word: String,
    },
    ForbiddenArgument {
        word: String,
    },
    OpenQuote,
    MissingReason,
    ReasonEndsInPull {
        word: String,
    },
    /// More text follows it, which may be a second command.
    NotAlone,
}

impl Command {
    pub fn bare(verb: Verb) -> Self {
        Self {
            verb,
            address: None,
            selector: Selector::default(),
            args: Vec::new(),
            reason: None,
            duration: None,
            force: false,
            remaining: false,
            plan: None,
            word: None,
            policy: None,
        }
    }
}

impl Verb {
    pub const ALL: [Self; 16] = [
        Self::Plan,
        Self::Apply,
        Self::Promote,
        Self::Refresh,
        Self::Lock,
        Self::Unlock,
        Self::Locks,
        Self::Status,
        Self::Show,
        Self::Cancel,
        Self::Resolve,
        Self::Acknowledge,
        Self::Waive,
        Self::Link,
        Self::Unlink,
        Self::Help,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Promote => "promote",
            Self::Refresh => "refresh",
            Self::Lock => "lock",
            Self::Unlock => "unlock",
            Self::Locks => "locks",
            Self::Status => "status",
            Self::Show => "show",
            Self::Cancel => "cancel",
            Self::Resolve => "resolve",
            Self::Acknowledge => "acknowledge",
            Self::Waive => "waive",
            Self::Link => "link",
            Self::Unlink => "unlink",
            Self::Help => "help",
        }
    }

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Locks | Self::Status | Self::Show | Self::Help)
    }

    /// Whether it is about a repository or a pull, rather than about the asker.
    pub fn takes_address(self) -> bool {
        !matches!(self, Self::Link | Self::Unlink | Self::Help)
    }
}

impl From<Verb> for &str {
    fn from(verb: Verb) -> Self {
        verb.word()
    }
}
