//! Samples of every answer, notice and button.

use super::locks::{holders, locks, scheduled};
use super::{author, commit, every_kind_of_plan, pull, repo, report, rollouts, thread};
use crate::config::SlackDetail;
use crate::domain::actor::CommandSource;
use crate::domain::command::Verb;
use crate::domain::command::button::Action;
use crate::domain::command::refusal::Refusal;
use crate::domain::plan::Class;
use crate::domain::pull::comment::CommentKind;
use crate::domain::pull::comment::PullComment;
use crate::domain::pull::merge_blocker::MergeBlocker;
use crate::domain::rights::{Access, Privilege};
use crate::domain::summary::NextStep;
use crate::domain::{command, plan};
use crate::render::view::Notice;
use crate::render::view::NoticeKind;
use crate::render::{Template, view};

pub fn each<E>(visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>) -> Result<(), E> {
    for refusal in refusals().into_iter().chain(super::state::refusals()) {
        visit("slack", Template::Refusal(&refusal.into()))?;
    }
    for notice in notices() {
        visit("slack", Template::Notice(&notice))?;
    }
    for next in [
        NextStep::Fix,
        NextStep::Waive,
        NextStep::Wait,
        NextStep::Approve,
        NextStep::Apply,
        NextStep::Merge,
        NextStep::MergeApplied,
    ] {
        let locked_by_others = if next == NextStep::Merge {
            locks().drain(1..2).collect()
        } else {
            Vec::new()
        };
        let waits_for = locks().drain(..1).collect();
        let locks = locks().drain(2..3).collect();
        let view = view::Thread {
            next: Some(next),
            left_to_apply: names(),
            rollout: rollouts::all().pop().filter(|_| next == NextStep::Apply),
            locks,
            waits_for,
            locked_by_others,
            ..thread(pull(), Some(every_kind_of_plan()))
        };
        [
            ("slack", Template::Root(&view)),
            ("forge", Template::PullStatus(&view)),
            ("status", Template::HeadApply(&view)),
        ]
        .into_iter()
        .try_for_each(|(folder, page)| visit(folder, page))?;
    }
    for rollout in rollouts::all().iter().rev().skip(1).take(3) {
        visit("slack", Template::Request(rollout))?;
    }
    let project = view::Project::of(
        "db",
        Some(&report(Class::Changes, &[plan::Action::Add])),
        SlackDetail::Diff,
    );
    let shown = view::Shown {
        commit: commit().short().into(),
        run_url: None,
        projects: vec![project],
        clean: names(),
    };
    for (folder, overview) in [
        ("slack", overview()),
        ("forge", view::Overview { repos: Vec::new() }),
    ] {
        let help = view::Help {
            is_in_slack: folder == "slack",
        };
        [
            Template::Status(&overview),
            Template::Locks(&overview),
            Template::Help(&help),
            Template::Show(&shown),
        ]
        .into_iter()
        .try_for_each(|page| visit(folder, page))?;
    }
    each_of_slack_alone(visit)?;
    super::state::each(visit)?;
    visit(
        "forge",
        Template::ThreadReply(&view::ThreadReply {
            author: "author".into(),
            text: "Is `db` safe?".into(),
        }),
    )
}

fn each_of_slack_alone<E>(
    visit: &mut impl FnMut(&'static str, Template) -> Result<(), E>,
) -> Result<(), E> {
    use Action::*;
    let question = view::Question::of_plans(every_kind_of_plan().plans.iter());
    for action in [
        Apply,
        Confirm,
        ConfirmRemaining,
        Promote,
        Plan,
        Replan,
        Show,
        Lock,
        Unlock,
        Cancel,
        Retry,
        Recheck,
        Acknowledge,
        Waive,
        Refresh,
        Destroy,
        Keep,
        ConfirmRepair,
    ] {
        for page in Template::of_button(action, &question) {
            visit("slack", page)?;
        }
    }
    use CommentKind::*;
    for kind in [
        Comment,
        OnCode,
        Review,
        Approval,
        ChangesRequested,
        Dismissed,
    ] {
        let path = (kind == OnCode).then(|| "db/main.tf".into());
        let comment = PullComment {
            kind,
            id: Default::default(),
            author: "reviewer".into(),
            body: "Looks **good**".into(),
            url: Default::default(),
            path,
            written_at: Default::default(),
            is_edited: Default::default(),
        };
        visit(
            "slack",
            Template::Remark(&view::Remark::of(&comment, &pull().url)),
        )?;
    }
    let reviewed = [report(Class::Changes, &[plan::Action::Destroy])];
    let entries = rollouts::all()
        .drain(4..6)
        .map(|rollout| view::BacklogEntry::of(rollout, &reviewed))
        .collect();
    let backlog = view::Backlog {
        repo: "acme/infra".into(),
        stamp: "0a1b2c3d".into(),
        lifted_by: author(),
        entries,
    };
    let code = view::LinkCode {
        login: "author".into(),
        forge: "github".into(),
        code: "0a1b2c3d".into(),
        minutes: 10,
    };
    [
        Template::Backlog(&backlog),
        Template::LinkCode(&code),
        Template::TooLong {},
        Template::Busy {},
        Template::Unaddressed { verb: "apply" },
    ]
    .into_iter()
    .try_for_each(|page| visit("slack", page))
}

fn names() -> view::Names {
    ["app", "db"].map(str::to_owned).into_iter().collect()
}

fn overview() -> view::Overview {
    let repo = |locks, wanted, rollouts: Vec<view::Rollout>| view::RepoOverview {
        repo: "acme/infra".into(),
        branch: "main".into(),
        commit: commit().short().into(),
        is_rewritten: !rollouts.is_empty(),
        open_pulls: 2,
        state_locked: rollouts
            .iter()
            .flat_map(view::Rollout::behind_state_locks)
            .collect(),
        incidents: rollouts.len(),
        undelivered: [(3, "is_archived", false), (1, "msg_too_long", true)]
            .into_iter()
            .take(rollouts.len())
            .map(|(count, error, is_refused)| view::Undelivered {
                count,
                error: error.into(),
                is_refused,
            })
            .collect(),
        locks,
        wanted,
        rollouts,
    };
    let busy = repo(
        locks(),
        locks().drain(2..3).collect(),
        rollouts::all().drain(1..4).collect(),
    );
    view::Overview {
        repos: vec![busy, repo(Vec::new(), Vec::new(), Vec::new())],
    }
}

fn notices() -> Vec<Notice> {
    use NoticeKind::*;
    let detail = || "(detail)".to_owned();
    let held = || locks().drain(..3).collect();
    let mention = || Some("<!subteam^S0123456789>".to_owned());
    let confirmation = |with_remaining| view::Confirmation {
        pull: Some(12),
        destroyed: names(),
        with_remaining,
    };
    let kinds = [
        Planning { args: detail() },
        PlanningBranch { args: detail() },
        Applying {
            with_remaining: false,
        },
        Refreshing,
        Confirmed(confirmation(true)),
        Promoted { stage: detail() },
        Retrying {
            with_remaining: false,
        },
        Rechecking,
        Cancelled {
            still_applying: names(),
        },
        Acknowledged,
        ConfirmedFirst {
            with_remaining: false,
        },
        ConfirmedAlone {
            confirmation: confirmation(false),
            reason: detail(),
        },
        DataLost {
            alerts_mention: mention(),
        },
        Locked {
            locks: held(),
            still_applying: names(),
        },
        Unlocked {
            locks: held(),
            still_locked: names(),
        },
        ForceUnlocked { locks: held() },
        Expired { locks: held() },
        Waiting { locks: held() },
        Granted,
        BacklogConfirmed {
            with_remaining: false,
        },
        Resolved { reason: detail() },
        TipConfirmed { reason: detail() },
        Reminder {
            pull: Some(12),
            alerts_mention: mention(),
        },
        Merged,
        Enqueued,
        NotMerged { error: detail() },
        Linked {
            slack_name: detail(),
        },
        Unlinked,
        Waived {
            policies: names(),
            reason: detail(),
        },
        HookFailed { error: detail() },
        NoOpApproved { commit: detail() },
        NoOpToMerge { commit: detail() },
        NoOpWithdrawn { commit: detail() },
        NoOpNotWithdrawn { error: detail() },
        NoOpDismissed { commit: detail() },
        NoOpOverdue {
            commit: detail(),
            unpassed_checks: names(),
        },
        NoOpStuck { error: detail() },
        Frozen {
            locks: view::Lock::grouped([&scheduled()]),
        },
        Expired {
            locks: view::Lock::grouped([&scheduled()]),
        },
        ForceUnlocked {
            locks: view::Lock::grouped([&scheduled()]),
        },
        Repairing {
            verb: "state rm".into(),
        },
        RepairConfirmed {
            verb: "state rm".into(),
            forgotten: names(),
        },
        Kept,
    ];
    let notice = |kind| Notice {
        by: Some(author()),
        way: Some(if matches!(kind, Planning { .. }) {
            CommandSource::Comment
        } else {
            CommandSource::Button
        }),
        projects: names(),
        ..Notice::of(kind, &repo())
    };
    kinds.into_iter().map(notice).collect()
}

fn refusals() -> Vec<Refusal> {
    use Refusal::*;
    let text = |text: &str| text.to_owned();
    let list = || vec!["app".to_owned(), "db".to_owned()];
    let login = || text("author");
    let verb = Verb::Lock;
    let holder = || holders().remove(0);
    let mistakes = [
        command::ParseError::UnknownVerb {
            word: text("aply"),
            nearest: Some(Verb::Apply),
        },
        command::ParseError::UnknownVerb {
            word: text("deploy"),
            nearest: None,
        },
        command::ParseError::UnknownOption {
            word: text("--resaon"),
            verb,
            nearest: Some(text("--reason")),
        },
        command::ParseError::MissingValue { option: text("-p") },
        command::ParseError::StrayWord {
            word: text("network"),
            verb,
        },
        command::ParseError::BadDuration { word: text("ever") },
        command::ParseError::ForbiddenArgument {
            word: text("-var-file"),
        },
        command::ParseError::TooLong { most: 4_000 },
        command::ParseError::ForeignVerb {
            word: text("version"),
        },
        command::ParseError::OpenQuote,
        command::ParseError::MissingReason,
        command::ParseError::ReasonEndsInPull {
            word: text("acme/infra#14"),
        },
        command::ParseError::NotAlone,
    ];
    let checks = MergeBlocker::Checks {
        names: vec![text("ci/test")],
    };
    let obstacles = [
        MergeBlocker::Draft,
        MergeBlocker::Conflict,
        MergeBlocker::Behind,
        MergeBlocker::Reviews,
        checks,
        MergeBlocker::Teams {
            names: vec![text("acme/network")],
        },
        MergeBlocker::Conversations,
        MergeBlocker::Unjudged {
            names: vec![text("workflows")],
        },
        MergeBlocker::Rule,
        MergeBlocker::Undecided,
    ];
    let of_people = [
        Outsider,
        NotLinked,
        NoAccess {
            login: login(),
            repo: text("acme/infra"),
            need: Access::Write,
        },
        NotAllowed {
            login: login(),
            privilege: Privilege::Apply,
            pattern: text("prod/**"),
            allowed: vec![text("acme/platform")],
        },
        NotAllowed {
            login: login(),
            privilege: Privilege::ForceUnlock,
            pattern: text("**"),
            allowed: Vec::new(),
        },
        LinkNeedsLogin {
            forges: vec![text("github")],
        },
        LinkNeedsLogin {
            forges: vec![text("github"), text("gitea")],
        },
    ];
    let of_subjects = [
        Fault {
            error: text("cannot reach the forge"),
        },
        UnknownRepo {
            given: text("acme/infar"),
            nearest: Some(text("acme/infra")),
        },
        NoAddress { verb },
        AmbiguousRepo {
            choices: vec![text("github:acme/infra"), text("gitea:acme/infra")],
        },
        UnknownPull { number: 99 },
        UnknownProject {
            option: "-p",
            given: text("ap"),
            nearest: Some(text("app")),
            choices: list(),
        },
        UnknownProject {
            option: "-d",
            given: text("x"),
            nearest: None,
            choices: ('a'..='j').map(String::from).collect(),
        },
        BadManifest {
            error: text("planwire.yaml:3: unknown key"),
        },
        MergeApplies {
            verb: Verb::Apply,
            apply_on_merge: true,
        },
        MergeApplies {
            verb: Verb::Apply,
            apply_on_merge: false,
        },
        MergeApplies {
            verb: Verb::Refresh,
            apply_on_merge: true,
        },
        Stacked {
            base_branch: text("parent"),
            is_in_stack: false,
        },
        Stacked {
            base_branch: text("parent"),
            is_in_stack: true,
        },
        NeedsApprovals { have: 1, need: 2 },
        ChangesRequested {
            logins: vec![text("reviewer")],
        },
        PlanFailed { projects: list() },
        UpstreamFirst { projects: list() },
        BeyondApproval { projects: list() },
        Paused { projects: list() },
        Overtaken { projects: list() },
        Locked { holder: holder() },
        NotYours { holder: holder() },
        Shadow { projects: list() },
        PolicyFailed { projects: list() },
        NotOwner {
            login: login(),
            policy: text("tags"),
            owners: vec![text("acme/security")],
        },
        OwnPull {
            policy: text("tags"),
        },
        NeedsSecondPerson {
            login: login(),
            projects: list(),
            may_act_alone: true,
            stamp: text("1a2b3c4d"),
        },
        NothingToWaive,
        Edited,
        TooMany { most: 60 },
        StillApplying { projects: list() },
    ];
    let bare = [
        [
            TooOld,
            OtherRepo,
            NoProjects,
            OutOfDate,
            PullEnded,
            NotLandedYet,
            HeadIsNew,
            StillPlanning,
        ],
        [
            NoPlan,
            NothingToApply,
            AlreadyApplying,
            ApprovedBeforePlan,
            BranchMoved,
            Rewritten,
            NothingToRetry,
            NotLocked,
        ],
        [
            NotFrozen,
            NothingToShow,
            NothingToCancel,
            NothingToResolve,
            NothingToAcknowledge,
            LinkFromSlack,
            BadCode,
            LinkIsFixed,
        ],
    ];
    let of_layers = [
        AwaitsPromotion,
        NothingToPromote,
        RemainingIsOff,
        RemainingNeedsPlan,
    ];
    let wrapped = mistakes
        .map(|mistake| Mistake { mistake })
        .into_iter()
        .chain(obstacles.map(|obstacle| Unmergeable { obstacle }));
    wrapped
        .chain(of_people)
        .chain(of_subjects)
        .chain(bare.concat())
        .chain(of_layers)
        .chain([NothingToUnlink])
        .collect()
}
