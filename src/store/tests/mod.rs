//! Every test here runs on both databases.

use std::collections::HashSet;
use std::time::Duration;

use super::*;
use crate::domain::commit::CommitId;
use crate::domain::no_op::{NoOp, NoOpState};
use crate::domain::outbox::lane::Lane;
use crate::domain::outbox::message::{Comment, Message, Shown};
use crate::domain::plan::testing::{effects_of, report_of};
use crate::domain::plan::{Class, Report};
use crate::domain::project::Project;
use crate::domain::pull::event::Event;
use crate::domain::pull::run::{Problem, RunScope, RunState};
use crate::domain::pull::{Merge, Pull, PullState, Repo, RepoName};
use crate::domain::queue::job::Job;
use crate::domain::rollout::incident::{Incident, Subject};
use crate::domain::rollout::target::TargetState;
use crate::domain::rollout::{Rollout, Trigger};
use crate::domain::{RolloutId, RunId};

const MINUTE: Duration = Duration::from_secs(60);
const HERE: Claimant = Claimant {
    host: "here",
    term: MINUTE,
    takes_over: true,
};

macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let dir = tempfile::Builder::new().prefix("odd ?#% name").tempdir().unwrap();
                super::$test(super::Store::sqlite(&dir.path().join("test.db")).await.unwrap()).await.unwrap();
            }
        )+}
        mod postgres {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let url = testkit::postgres::new_database().await;
                super::$test(super::Store::postgres(&url, super::MINUTE).await.unwrap()).await.unwrap();
            }
        )+}
    };
}

mod chat;
mod timeouts;
mod upgrade;

on_both_databases!(
    a_delivery_is_recorded_once_and_only_on_commit,
    each_job_goes_to_exactly_one_worker,
    a_job_asked_for_while_running_runs_once_more,
    claims_run_out_and_then_count_for_nothing,
    a_restarted_server_takes_back_its_own_claims_and_no_others,
    a_busy_forge_is_passed_over,
    a_new_name_takes_jobs_and_read_comments_along,
    priority_and_delays_decide_what_is_next,
    the_repository_lock_loses_no_update,
    a_lane_delivers_the_latest_version_in_the_first_order,
    runs_and_plans_read_back_whole,
    a_fresh_plan_that_nothing_refers_to_goes_once_it_is_old,
    a_no_op_is_in_one_digest_once_it_is_approved,
    only_the_latest_run_of_an_open_pull_goes_stale,
    a_lease_has_one_holder_and_shuts_out_a_stalled_worker,
    a_landing_keeps_its_targets_attempts_and_incident,
);

fn name() -> RepoName {
    RepoName::new("github", "acme/infra").unwrap()
}

fn job(number: u64) -> Job {
    Job::SyncPull {
        repo: name(),
        number,
    }
}

async fn with_repo(store: &Store) -> Result<(Tx, Repo)> {
    let mut tx = store.write().await?;
    tx.add_repo(&name(), "main", &CommitId::numbered(0)).await?;
    tx.commit().await?;
    store.lock_repo(&name()).await
}

async fn claim(tx: &mut Tx) -> Result<Option<Claim>> {
    tx.claim_job(Queue::Sync, &[], &HERE).await
}

async fn a_delivery_is_recorded_once_and_only_on_commit(store: Store) -> Result<()> {
    let event = Event::Pushed {
        repo: name(),
        branch: "nul\0byte".into(),
    };
    assert!(store.write().await?.record_event("1", &event).await?);
    let mut tx = store.write().await?;
    assert!(
        tx.record_event("1", &event).await?,
        "the first was never committed"
    );
    tx.commit().await?;
    assert!(!store.write().await?.record_event("1", &event).await?);
    Ok(())
}

async fn each_job_goes_to_exactly_one_worker(store: Store) -> Result<()> {
    let mut tx = store.write().await?;
    for number in (0..60).chain(0..60) {
        tx.enqueue(&job(number)).await?;
    }
    tx.commit().await?;
    let worker = |store: Store| async move {
        let mut claimed = Vec::new();
        loop {
            let mut tx = store.write().await?;
            let Some(claim) = claim(&mut tx).await? else {
                return anyhow::Ok(claimed);
            };
            tx.commit().await?;
            claimed.push(claim.job.to_string());
        }
    };
    let workers: tokio::task::JoinSet<_> = (0..6).map(|_| worker(store.clone())).collect();
    let claimed = workers
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat();
    assert_eq!(
        (claimed.len(), claimed.iter().collect::<HashSet<_>>().len()),
        (60, 60)
    );
    Ok(())
}

async fn a_job_asked_for_while_running_runs_once_more(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    tx.enqueue(&job(1)).await?;
    let first = claim(tx).await?.unwrap();
    tx.enqueue(&job(1)).await?;
    tx.enqueue(&job(1)).await?;
    assert!(claim(tx).await?.is_none(), "it must not run beside itself");
    tx.finish_job(&first).await?;
    let second = claim(tx).await?.unwrap();
    tx.finish_job(&second).await?;
    assert_eq!(tx.next_job_in(Queue::Sync, &[]).await?, None);
    Ok(())
}

async fn claims_run_out_and_then_count_for_nothing(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    tx.enqueue(&job(1)).await?;
    let stalled = claim(tx).await?.unwrap();
    tx.now += 50_000;
    tx.extend_claim(&stalled, MINUTE).await?;
    tx.now += 50_000;
    assert!(claim(tx).await?.is_none());
    tx.now += 50_000;
    assert!(claim(tx).await?.is_some());

    tx.finish_job(&stalled).await?;
    assert!(claim(tx).await?.is_none());
    Ok(())
}

/// The last commit of a server that was killed can land after its successor has started.
async fn a_restarted_server_takes_back_its_own_claims_and_no_others(store: Store) -> Result<()> {
    let mut last = store.write().await?;
    for (number, host) in [(1, "elsewhere"), (2, "here")] {
        last.enqueue(&job(number)).await?;
        last.claim_job(Queue::Sync, &[], &Claimant { host, ..HERE })
            .await?
            .unwrap();
    }
    let successor = Store {
        first_id: new_id().into(),
        ..store.clone()
    };
    last.commit().await?;

    let tx = &mut successor.write().await?;
    let newcomer = Claimant {
        takes_over: false,
        ..HERE
    };
    assert_eq!(
        tx.claim_job(Queue::Sync, &[], &newcomer)
            .await?
            .map(|claim| claim.job),
        Some(job(2))
    );
    assert!(claim(tx).await?.is_none());
    Ok(())
}

async fn priority_and_delays_decide_what_is_next(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    tx.schedule(&job(1), Duration::ZERO, Priority::Low).await?;
    tx.now += 1;
    tx.enqueue(&job(2)).await?;
    for (number, is_strict) in [(2, false), (1, true)] {
        let claim = claim(tx).await?.unwrap();
        assert_eq!(claim.job, job(number));
        tx.retry_job(
            &claim,
            &Retry {
                delay: MINUTE,
                is_strict,
                error: "nul\0byte".into(),
            },
        )
        .await?;
    }
    assert_eq!(tx.next_job_in(Queue::Sync, &[]).await?, Some(MINUTE));

    // A new event cuts a back-off short, but not a rate limit.
    tx.enqueue(&job(1)).await?;
    tx.enqueue(&job(2)).await?;
    assert_eq!(
        claim(tx).await?.map(|claim| (claim.job, claim.failures)),
        Some((job(2), 1))
    );
    assert!(claim(tx).await?.is_none());
    Ok(())
}

async fn the_repository_lock_loses_no_update(store: Store) -> Result<()> {
    drop(with_repo(&store).await?);
    let append = |store: Store| async move {
        let (mut tx, repo) = store.lock_repo(&name()).await?;
        tokio::task::yield_now().await;
        tx.update_repo(&Repo {
            apply_branch: format!("{}+", repo.apply_branch),
            ..repo
        })
        .await?;
        tx.commit().await
    };
    let writers: tokio::task::JoinSet<_> = (0..12).map(|_| append(store.clone())).collect();
    writers
        .join_all()
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    assert_eq!(
        store.read().await?.repos().await?[0].apply_branch,
        format!("main{}", "+".repeat(12))
    );
    Ok(())
}

async fn a_lane_delivers_the_latest_version_in_the_first_order(store: Store) -> Result<()> {
    let tx = &mut store.write().await?;
    let run = RunId("run".into());
    let comment = |body: &str| {
        Message::Comment(Comment {
            pull: 1,
            body: body.into(),
            shows: Some(Shown {
                run: run.clone(),
                parts: 2,
            }),
        })
    };
    for (key, body) in [("a", "old"), ("b", "refused"), ("c", "last"), ("a", "new")] {
        tx.put_message(
            &name(),
            &Lane {
                name: "lane".into(),
                owner: "owner".into(),
            },
            key,
            &comment(body),
        )
        .await?;
    }
    let first = tx.next_due("lane", true).await?.unwrap();
    assert_eq!(
        (first.key.as_str(), &first.message, first.tried_at),
        ("a", &comment("new"), None)
    );
    tx.mark_tried(&first).await?;
    assert_eq!(
        tx.next_due("lane", true).await?.unwrap().tried_at,
        Some(tx.now)
    );

    // An edit made while the message is on its way is not lost.
    tx.put_message(
        &name(),
        &Lane {
            name: "lane".into(),
            owner: "owner".into(),
        },
        "a",
        &comment("newer"),
    )
    .await?;
    tx.mark_sent(&first, Some("17")).await?;
    let edit = tx.next_due("lane", true).await?.unwrap();
    assert_eq!(
        (&edit.message, edit.remote_id.as_deref()),
        (&comment("newer"), Some("17"))
    );
    tx.mark_sent(&edit, Some("17")).await?;
    tx.put_message(
        &name(),
        &Lane {
            name: "lane".into(),
            owner: "owner".into(),
        },
        "a",
        &comment("newer"),
    )
    .await?;
    assert_eq!(
        (
            tx.parts_shown("lane", &run).await?,
            tx.remote_id("a").await?
        ),
        (1, Some("17".into()))
    );

    let refused = tx.next_due("lane", true).await?.unwrap();
    tx.mark_refused(&refused, "too long").await?;
    assert_eq!(tx.next_due("lane", true).await?.unwrap().key, "c");
    assert!(tx.retract_message(&name(), "a").await? && !tx.retract_message(&name(), "a").await?);
    assert!(
        tx.next_due("lane", true).await?.unwrap().retracted
            && !tx.has_message("a").await?
            && tx.has_message("b").await?
    );
    Ok(())
}

async fn a_fresh_plan_that_nothing_refers_to_goes_once_it_is_old(store: Store) -> Result<()> {
    let mut tx = store.write().await?;
    let plan = tx.add_plan(None, &Project::named("app", &[])).await?;
    tx.finish_plan(&plan, &report_of(&[]), None).await?;
    tx.delete_fresh_plans(tx.now).await?;
    assert!(tx.report(&plan).await.is_ok());
    tx.delete_fresh_plans(tx.now + 1).await?;
    assert!(tx.report(&plan).await.is_err());
    Ok(())
}

async fn runs_and_plans_read_back_whole(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let pull = Pull {
        title: "nul\0byte 😀".into(),
        ..Pull::opened(7)
    };
    let tracked = tx.save_pull(&repo.id, &pull, None).await?;
    assert_eq!(tx.open_pulls_at(&repo.id, &pull.head).await?[0].pull, pull);

    tx.add_run(&tracked, &RunScope::Whole).await?;
    let mut run = tx.add_run(&tracked, &RunScope::Whole).await?;
    run.state = RunState::Planned;
    run.visible_at = Some(5);
    run.problem = Some(Problem::Conflict {
        files: vec!["a".into()],
    });
    run.changed_files = Some(vec!["app/main.tf".into()]);
    tx.save_run(&run).await?;
    assert_eq!(
        format!("{:?}", tx.runs(&tracked.id).await?[1]),
        format!("{run:?}")
    );

    let app = tx
        .add_plan(Some(&run.id), &Project::named("app", &["net"]))
        .await?;
    tx.add_plan(Some(&run.id), &Project::named("net", &[]))
        .await?;
    tx.finish_plan(&app, &report_of(&[]), Some(&effects_of(&[])))
        .await?;
    tx.finish_plan(
        &app,
        &Report::failed("a record is written once".into()),
        None,
    )
    .await?;
    let plans = tx.results(&run).await?.plans;
    let found: Vec<_> = plans
        .iter()
        .map(|plan| (plan.project.name.as_str(), plan.class()))
        .collect();
    assert_eq!(found, [("net", None), ("app", Some(Class::Clean))]);
    assert_eq!(
        (tx.report(&app).await?, tx.effects(&app).await?),
        (report_of(&[]), Some(effects_of(&[])))
    );
    tx.clear_plans(&run.id).await?;
    assert!(tx.results(&run).await?.plans.is_empty());

    let commit = CommitId::numbered(9);
    let merged = Pull {
        state: PullState::Merged(Merge {
            commit: Some(commit.clone()),
            at: 1,
            by: None,
        }),
        ..pull
    };
    assert_eq!(
        tx.save_pull(&repo.id, &merged, Some(3)).await?.id,
        tracked.id
    );
    assert_eq!(
        tx.pulls_merged_at(&repo.id, &commit).await?[0].approved_at,
        Some(3)
    );
    assert!(tx.open_pulls(&repo.id).await?.is_empty());
    Ok(())
}

async fn a_no_op_is_in_one_digest_once_it_is_approved(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let tracked = tx.save_pull(&repo.id, &Pull::opened(7), None).await?;
    let begun = NoOp::begun(
        &tracked.id,
        &tracked.pull.head,
        tx.add_run(&tracked, &RunScope::Whole).await?.id,
    );
    let approved = NoOp {
        step: NoOpState::Approved,
        approved_at: Some(5),
        ..begun.clone()
    };
    let digested = NoOp {
        is_digested: true,
        ..approved.clone()
    };
    for (no_op, undigested) in [(begun, 0), (approved, 1), (digested, 0)] {
        tx.save_no_op(&no_op).await?;
        assert_eq!(
            (
                tx.no_op(&tracked.id).await?,
                tx.undigested(&repo.id).await?.len()
            ),
            (Some(no_op), undigested)
        );
    }
    Ok(())
}

async fn only_the_latest_run_of_an_open_pull_goes_stale(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let cases = [
        (1, PullState::Open, ["app", "net"]),
        (2, PullState::Open, ["net", "app"]),
        (3, PullState::Closed, ["net", "net"]),
    ];
    for (number, state, projects) in cases {
        let tracked = tx
            .save_pull(
                &repo.id,
                &Pull {
                    state,
                    ..Pull::opened(number)
                },
                None,
            )
            .await?;
        for project in projects {
            let run = tx.add_run(&tracked, &RunScope::Whole).await?;
            tx.add_plan(Some(&run.id), &Project::named(project, &[]))
                .await?;
        }
    }
    let net = Project::named("net", &[]).key;
    let first = tx.pull_numbered(&repo.id, 1).await?.unwrap().id;
    assert_eq!(tx.mark_stale(&repo.id, &net, Some(&first)).await?, []);
    let tracked = tx.pull(&first).await?;
    tx.add_run(
        &tracked,
        &RunScope::Aside {
            projects: vec![],
            args: vec![],
        },
    )
    .await?;
    assert_eq!(
        tx.mark_stale(&repo.id, &net, None).await?,
        std::slice::from_ref(&first)
    );
    assert_eq!(
        tx.runs(&first)
            .await?
            .iter()
            .map(|run| run.stale)
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(tx.mark_stale(&repo.id, &net, None).await?, []);
    assert_eq!(tx.mark_problems_stale(&repo.id).await?, []);
    Ok(())
}

async fn a_lease_has_one_holder_and_shuts_out_a_stalled_worker(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let key = Project::named("net", &[]).key;
    let commit = CommitId::numbered(1);
    let project = tx.project_id(&repo.id, &key).await?;
    let first = "1".to_owned().into();
    let second = "2".to_owned().into();
    let stalled = tx.take_lease(&project, &first).await?.unwrap();
    assert!(tx.take_lease(&project, &second).await?.is_none());

    let lease = tx.take_lease(&project, &first).await?.unwrap();
    assert!(
        !tx.bind_project(&stalled, "stale", &commit).await? && !tx.release_lease(&stalled).await?
    );
    assert!(tx.bind_project(&lease, "state", &commit).await? && tx.release_lease(&lease).await?);
    assert!(!tx.bind_project(&lease, "released", &commit).await?);
    assert_eq!(
        tx.take_lease(&project, &second).await?.unwrap().last_commit,
        Some(commit)
    );

    let renamed = Project::named("network", &[]).key;
    let newcomer = tx.project_id(&repo.id, &renamed).await?;
    tx.move_project(&project, &newcomer, &renamed).await?;
    assert_eq!(
        tx.projects_bound_to(&repo.id, "state").await?,
        [(project, renamed.clone())]
    );
    assert_eq!(
        (
            tx.bound_backend(&repo.id, &renamed).await?,
            tx.bound_backend(&repo.id, &key).await?
        ),
        (Some("state".into()), None)
    );
    Ok(())
}

async fn a_landing_keeps_its_targets_attempts_and_incident(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let id = RolloutId("rollout".into());
    let commit = CommitId::numbered(1);
    let project = Project::named("net", &[]);
    let pull = tx.save_pull(&repo.id, &Pull::opened(1), None).await?.id;
    let rollout = Rollout {
        since: repo.cursor.clone(),
        ..Rollout::new(
            id.clone(),
            Trigger::Landing,
            commit.clone(),
            Some(pull.clone()),
            7,
        )
    };
    tx.add_rollout(&repo.id, &rollout).await?;
    tx.add_target(&repo.id, &id, NewTarget::of(&project))
        .await?;
    assert_eq!(
        format!("{:?}", tx.rollouts_of(&pull).await?),
        format!("{:?}", [&rollout])
    );

    let target = tx.live_targets(&repo.id).await?.remove(0).id;
    let plan = tx.add_plan(None, &project).await?;
    let attempt = Attempt {
        id: new_id().into(),
        target: target.clone(),
        plan,
        commit,
        host: "here".into(),
        folder: "/run".into(),
        started_at: tx.now,
    };
    tx.add_attempt(&attempt).await?;
    tx.set_attempt_pid(&attempt.id, u32::MAX).await?;
    assert_eq!(
        tx.unfinished_attempt(&target).await?.as_ref(),
        Some(&attempt)
    );
    tx.finish_attempt(&attempt.id, &TargetState::Unchanged)
        .await?;
    tx.set_target_state(&target, &TargetState::Unchanged)
        .await?;
    assert_eq!(
        (
            tx.unfinished_attempt(&target).await?,
            tx.target(&target).await?.state
        ),
        (None, TargetState::Unchanged)
    );

    let subject = Subject::Rollout(id);
    let opened = tx.open_incident(&repo.id, &subject).await?;
    let incident = Incident {
        recovering: true,
        acknowledged_by: Some("ann".into()),
        reminders: 2,
        announced_at: 9,
        ..opened
    };
    tx.save_incident(&incident).await?;
    assert_eq!(
        tx.current_incidents(&repo.id).await?,
        std::slice::from_ref(&incident)
    );
    assert_eq!(
        tx.current_incident(&repo.id, &Subject::Stalled).await?,
        None
    );
    tx.close_incident(&incident.id).await?;
    tx.save_rollout(&Rollout {
        resolved: true,
        ..rollout
    })
    .await?;
    assert_eq!(tx.current_incident(&repo.id, &subject).await?, None);
    assert!(
        tx.live_targets(&repo.id).await?.is_empty()
            && tx.last_landing(&repo.id).await?.unwrap().resolved
    );
    Ok(())
}

async fn a_busy_forge_is_passed_over(store: Store) -> Result<()> {
    let mut tx = store.write().await?;
    let elsewhere = Job::Discover {
        forge: "gitlab".to_owned(),
    };
    tx.enqueue(&job(1)).await?;
    tx.schedule(&elsewhere, Duration::ZERO, Priority::Low)
        .await?;
    let busy = ["other".to_owned(), "github".to_owned()];
    let claim = tx.claim_job(Queue::Sync, &busy, &HERE).await?.unwrap();
    assert_eq!((claim.job, claim.forge.as_str()), (elsewhere, "gitlab"));
    assert_eq!(
        tx.next_job_in(Queue::Sync, &busy).await?,
        None,
        "or the worker would keep waking"
    );
    assert_eq!(
        tx.next_job_in(Queue::Sync, &[]).await?,
        Some(Duration::from_millis(50))
    );
    Ok(())
}

async fn a_new_name_takes_jobs_and_read_comments_along(store: Store) -> Result<()> {
    let (mut tx, repo) = with_repo(&store).await?;
    let new = RepoName::new("github", "acme/new_name").unwrap();
    let lane = |repo| Job::Deliver {
        repo,
        lane: "a".into(),
    };
    for job in [
        job(1),
        Job::SyncPull {
            repo: new.clone(),
            number: 1,
        },
        lane(name()),
    ] {
        tx.enqueue(&job).await?;
    }
    tx.mark_comment_seen(&repo.id, "comment-1").await?;
    tx.set_remote_id(&repo.id, 7).await?;
    tx.set_forge_url(&repo.id, "https://github.com").await?;
    let delivery = tx.claim_job(Queue::Forge, &[], &HERE).await?.unwrap();
    assert!(
        !tx.rename_repo(&name(), &new).await?,
        "a delivery is running"
    );
    tx.retry_job(
        &delivery,
        &Retry {
            delay: MINUTE,
            is_strict: false,
            error: String::new(),
        },
    )
    .await?;
    assert!(tx.rename_repo(&name(), &new).await?);

    assert_eq!(
        tx.repo_with_remote_id(&name(), "https://github.com", 7)
            .await?
            .map(|found| (found.id, found.name)),
        Some((repo.id.clone(), new.clone()))
    );
    assert_eq!(
        tx.claim_job(Queue::Forge, &[], &HERE).await?.unwrap().job,
        lane(new.clone())
    );
    assert_eq!(
        (
            claim(&mut tx).await?.unwrap().job.repo(),
            claim(&mut tx).await?.is_none()
        ),
        (Some(&new), true)
    );
    assert!(!tx.mark_comment_seen(&repo.id, "comment-1").await?);
    Ok(())
}
