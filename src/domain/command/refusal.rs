//! Every reason for which a command is not carried out. `templates/reply/refusal.hbs` words them.

use serde::Serialize;

use super::{ParseError, Verb};
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::rights::{Access, Privilege};
use crate::domain::rollout::holder::Holder;

/// A reason for not carrying out a command. Lists of strings are the names of projects, unless they
/// say otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[error("the command was refused")]
pub enum Refusal {
    Mistake {
        mistake: ParseError,
    },
    TooOld,
    Edited,
    TooMany {
        most: usize,
    },
    /// Planwire could not find out what it needs to know.
    Fault {
        error: String,
    },

    Outsider,
    NotLinked,
    /// The `[[api_token]]` does not allow the verb, or has been removed since.
    TokenNotAllowed {
        verb: Verb,
    },
    /// The asker cannot read the repository, or it is not configured. The answer is the same for
    /// both, so that a name gives nothing away.
    UnknownRepo {
        given: String,
        nearest: Option<String>,
    },
    NoAccess {
        login: String,
        repo: String,
        need: Access,
    },
    NotAllowed {
        login: String,
        privilege: Privilege,
        pattern: String,
        allowed: Vec<String>,
    },

    NoAddress {
        verb: Verb,
    },
    AmbiguousRepo {
        choices: Vec<String>,
    },
    /// A comment names another repository. An answer on a pull is public, so it must not tell of
    /// one.
    OtherRepo,
    UnknownPull {
        number: u64,
    },
    UnknownProject {
        option: &'static str,
        given: String,
        nearest: Option<String>,
        choices: Vec<String>,
    },
    NoProjects,
    BadManifest {
        error: String,
    },
    OutOfDate,
    PullEnded,
    NotLandedYet,

    /// The head of a fork arrived after the command was sent, so the asker cannot have seen it.
    HeadIsNew,
    StillPlanning,
    NoPlan,
    PlanFailed {
        projects: Vec<String>,
    },

    MergeApplies {
        verb: Verb,
        apply_on_merge: bool,
    },
    Stacked {
        base_branch: String,
        /// It is in one of GitHub's stacks, and will come to the bottom by itself.
        is_in_stack: bool,
    },
    NothingToApply,
    AlreadyApplying,
    UpstreamFirst {
        projects: Vec<String>,
    },
    NeedsApprovals {
        have: usize,
        need: usize,
    },
    ApprovedBeforePlan,
    BeyondApproval {
        projects: Vec<String>,
    },
    ChangesRequested {
        logins: Vec<String>,
    },
    Unmergeable {
        obstacle: MergeBlocker,
    },
    Paused {
        projects: Vec<String>,
    },
    Overtaken {
        projects: Vec<String>,
    },
    NeedsSecondPerson {
        login: String,
        projects: Vec<String>,
        /// They are on `allow_emergency`, and gave no reason.
        may_act_alone: bool,
        stamp: String,
    },
    BranchMoved,
    Rewritten,
    NothingToRetry,
    AwaitsPromotion,
    NothingToPromote,
    RemainingIsOff,
    RemainingNeedsPlan,
    /// The projects are in shadow mode. With none, the whole repository is.
    Shadow {
        projects: Vec<String>,
    },

    PolicyFailed {
        projects: Vec<String>,
    },
    NothingToWaive,
    NotOwner {
        login: String,
        policy: String,
        owners: Vec<String>,
    },
    OwnPull {
        policy: String,
    },

    Locked {
        holder: Holder,
    },
    NotYours {
        holder: Holder,
    },
    NotLocked,
    NotFrozen,

    /// `allow_commands` keeps the verb to these users and teams, which may be none.
    CommandNotAllowed {
        verb: Verb,
        allowed: Vec<String>,
    },
    /// The command is about one project, and these are what it could mean.
    ChooseOne {
        verb: Verb,
        choices: Vec<String>,
    },
    ApplyAllDisabled,
    AutoMergeNeedsPull,
    /// Its answer would be public in a comment.
    OnlyInSlack {
        verb: Verb,
    },
    UnreadableState {
        project: String,
        error: String,
    },
    NotInState {
        project: String,
        given: String,
    },
    /// The lock on the state may be that of an engine which Planwire has started.
    EngineMayBeRunning {
        projects: Vec<String>,
    },
    NoOrphans,

    NothingToShow,
    NothingToCancel,
    NothingToResolve,
    /// The outcome was unknown, but the server that has the engine is back.
    StillApplying {
        projects: Vec<String>,
    },
    NothingToAcknowledge,

    LinkNeedsLogin {
        forges: Vec<String>,
    },
    LinkFromSlack,
    /// The code for linking an account is unknown, expired, used, or made for another account.
    BadCode,
    LinkIsFixed,
    NothingToUnlink,
}
