//! What a person asks of Planwire, whichever way it came in.

pub mod approvals;
pub mod button;
pub mod refusal;
pub mod request;
pub mod selector;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use self::selector::Selector;
use super::plan::address::ResourceAddress;
use super::plan::repair::Repair;
use super::pull::AutoMerge;
use super::rights::Access;

pub const DEFAULT_NAME: &str = "planwire";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Help,
    Link {
        /// In Slack, the account to link. In a comment, the code that Slack gave.
        word: Option<String>,
    },
    Unlink,
    Repo(RepoCommand),
}

/// A command about a repository or one of its pulls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepoCommand {
    /// `None` if the place where the command was given says what it is about.
    pub address: Option<Address>,
    pub selector: Selector,
    pub action: RepoAction,
}

/// A verb, with the options that it takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepoAction {
    Plan {
        /// Arguments for the engine, each as `-name` or `-name=value`.
        args: Vec<String>,
    },
    Apply(ApplyOptions),
    Promote,
    Refresh,
    Lock {
        reason: Option<String>,
        duration: Option<Duration>,
    },
    Unlock {
        force: bool,
    },
    Locks,
    Status,
    Show,
    Cancel,
    Resolve {
        reason: String,
    },
    Acknowledge,
    Waive {
        /// `None` for every policy that the asker owns.
        policy: Option<String>,
        reason: Option<String>,
    },
    /// Destroys what deleted projects have left, or with no stamp, plans that again.
    Destroy(ApplyOptions),
    Keep,
    Repair(Repair),
    StateList {
        address: Option<ResourceAddress>,
    },
    Output {
        name: Option<String>,
    },
    History {
        address: Option<ResourceAddress>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    /// The stamp of the held plans to confirm.
    pub plan: Option<String>,
    /// Apply the later layers too, as long as their plans only create.
    pub remaining: bool,
    /// Why one person confirms alone what takes two.
    pub reason: Option<String>,
    pub auto_merge: AutoMerge,
}

/// The verbs that `allow_commands` keeps to some people, in the groups that Atlantis has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum VerbGroup {
    Plan,
    Apply,
    Unlock,
    Waive,
    Cancel,
    Import,
    State,
}

/// The first word of a command, or its first two.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    Destroy,
    Keep,
    Import,
    #[serde(rename = "state rm")]
    #[strum(serialize = "state rm")]
    StateRm,
    #[serde(rename = "state mv")]
    #[strum(serialize = "state mv")]
    StateMv,
    #[serde(rename = "state unlock")]
    #[strum(serialize = "state unlock")]
    StateUnlock,
    #[serde(rename = "state list")]
    #[strum(serialize = "state list")]
    StateList,
    Output,
    History,
    Link,
    Unlink,
    Help,
}

/// A repository or a pull, as someone wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub place: RepoLocator,
    pub pull: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepoLocator {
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
pub enum ParseError {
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
    BadAddress {
        word: String,
    },
    /// An address or an id is missing.
    MissingOperand {
        verb: Verb,
    },
    /// `state` has no second word that Planwire knows.
    UnknownStateCommand,
    BadId {
        word: String,
    },
    BadMergeMethod {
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
    pub fn verb(&self) -> Verb {
        match self {
            Self::Help => Verb::Help,
            Self::Link { .. } => Verb::Link,
            Self::Unlink => Verb::Unlink,
            Self::Repo(command) => command.action.verb(),
        }
    }

    /// Returns the arguments that the command passes to the engine.
    #[cfg(any(test, feature = "fuzz"))]
    pub fn engine_args(&self) -> &[String] {
        match self {
            Self::Repo(RepoCommand {
                action: RepoAction::Plan { args },
                ..
            }) => args,
            Self::Help | Self::Link { .. } | Self::Unlink | Self::Repo(_) => &[],
        }
    }
}

impl RepoAction {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Plan { .. } => Verb::Plan,
            Self::Apply(_) => Verb::Apply,
            Self::Promote => Verb::Promote,
            Self::Refresh => Verb::Refresh,
            Self::Lock { .. } => Verb::Lock,
            Self::Unlock { .. } => Verb::Unlock,
            Self::Locks => Verb::Locks,
            Self::Status => Verb::Status,
            Self::Show => Verb::Show,
            Self::Cancel => Verb::Cancel,
            Self::Resolve { .. } => Verb::Resolve,
            Self::Acknowledge => Verb::Acknowledge,
            Self::Waive { .. } => Verb::Waive,
            Self::Destroy(_) => Verb::Destroy,
            Self::Keep => Verb::Keep,
            Self::Repair(Repair::Import { .. }) => Verb::Import,
            Self::Repair(Repair::Remove { .. }) => Verb::StateRm,
            Self::Repair(Repair::Move { .. }) => Verb::StateMv,
            Self::Repair(Repair::Unlock { .. }) => Verb::StateUnlock,
            Self::StateList { .. } => Verb::StateList,
            Self::Output { .. } => Verb::Output,
            Self::History { .. } => Verb::History,
        }
    }
}

impl Verb {
    pub fn word(self) -> &'static str {
        self.into()
    }

    /// Returns whether it changes nothing, and so does no harm if it is late or was not meant.
    pub fn only_reads(self) -> bool {
        match self {
            Self::Locks
            | Self::Status
            | Self::Show
            | Self::Help
            | Self::StateList
            | Self::Output
            | Self::History => true,
            Self::Plan
            | Self::Apply
            | Self::Promote
            | Self::Refresh
            | Self::Lock
            | Self::Unlock
            | Self::Cancel
            | Self::Resolve
            | Self::Acknowledge
            | Self::Waive
            | Self::Destroy
            | Self::Keep
            | Self::Import
            | Self::StateRm
            | Self::StateMv
            | Self::StateUnlock
            | Self::Link
            | Self::Unlink => false,
        }
    }

    /// Returns the access to the repository that it takes.
    pub fn access(self) -> Access {
        match self {
            // A state has more in it than the repository does.
            Self::StateList | Self::Output => Access::Write,
            // A waiver takes a place among the policy's owners, who need not be writers.
            Self::Waive => Access::Read,
            _ if self.only_reads() => Access::Read,
            _ => Access::Write,
        }
    }

    pub fn group(self) -> Option<VerbGroup> {
        match self {
            Self::Plan => Some(VerbGroup::Plan),
            Self::Apply
            | Self::Promote
            | Self::Refresh
            | Self::Resolve
            | Self::Destroy
            | Self::Keep => Some(VerbGroup::Apply),
            Self::Unlock => Some(VerbGroup::Unlock),
            Self::Waive => Some(VerbGroup::Waive),
            Self::Cancel => Some(VerbGroup::Cancel),
            Self::Import => Some(VerbGroup::Import),
            Self::StateRm | Self::StateMv | Self::StateUnlock | Self::StateList | Self::Output => {
                Some(VerbGroup::State)
            }
            Self::Lock
            | Self::Locks
            | Self::Status
            | Self::Show
            | Self::Acknowledge
            | Self::History
            | Self::Link
            | Self::Unlink
            | Self::Help => None,
        }
    }

    /// Returns whether it is about a repository or a pull, rather than about the asker.
    pub fn takes_address(self) -> bool {
        !matches!(self, Self::Link | Self::Unlink | Self::Help)
    }
}
