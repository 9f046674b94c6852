//! Runs the server's hooks: those that prepare a checkout, and those that follow a plan or an apply.

use std::path::Path;

use anyhow::{Result, ensure};

use super::notify::Audience;
use super::scope::Scope;
use super::survey::{Surveyed, Untouched};
use crate::domain::RolloutId;
use crate::domain::occasion::Occasion;
use crate::domain::workflow::Hook;
use crate::engine::{HookCall, run_hooks};
use crate::git::Checkout;
use crate::projects::{ManifestError, manifest_names};
use crate::render::view::{Notice, NoticeKind};

/// The manifests that are in a checkout once the hooks have run, by path.
pub type Generated = Vec<(String, Vec<u8>)>;

const PLAN: &str = "plan";
const APPLY: &str = "apply";

/// An apply plans afresh, so it needs the hooks of a plan too.
pub async fn before(scope: Scope<'_>, fresh: &Untouched<'_>, occasion: &Occasion) -> Surveyed<Generated> {
    let commands: &[&str] = if occasion.is_apply { &[APPLY, PLAN] } else { &[PLAN] };
    let calls = calls(&scope.config.before, commands, occasion, None);
    if calls.is_empty() {
        return Ok(Ok(Generated::new()));
    }
    let wanted = manifest_names(scope.config.atlantis_file.as_deref()).into_iter().map(str::to_owned).collect();
    let ran = run_hooks(scope.hook_site(&fresh.checkout.root, fresh.folder), calls, wanted, fresh.cancel.clone()).await;
    ensure!(!fresh.cancel.is_cancelled(), "the run was cancelled");
    Ok(ran.map_err(ManifestError::Hook))
}

/// What is over cannot be failed by a hook, so people are only told. `name` tells that notice from others.
pub async fn after(
    scope: Scope<'_>,
    [checkout, folder]: [&Path; 2],
    occasion: &Occasion,
    has_errors: bool,
    (name, audience): (String, Audience),
) -> Result<()> {
    let calls = calls(&scope.config.after, &[if occasion.is_apply { APPLY } else { PLAN }], occasion, Some(has_errors));
    if calls.is_empty() {
        return Ok(());
    }
    let ran = run_hooks(scope.hook_site(checkout, folder), calls, Vec::new(), scope.app.stopping.clone()).await;
    let Err(detail) = ran else { return Ok(()) };
    ensure!(!scope.app.stopping.is_cancelled(), "the server is stopping");
    let (mut tx, repo) = scope.lock().await?;
    let notice = Notice::of(NoticeKind::HookFailed { error: detail }, &repo);
    tx.notify().announce(&format!("hook:{name}"), &audience, &notice).await?;
    tx.commit().await
}

pub async fn after_apply(scope: Scope<'_>, id: &RolloutId) -> Result<()> {
    let (repo, mut tx) = (scope.follow().await?, scope.read().await?);
    let (rollout, targets) = (tx.rollout(id).await?, tx.targets(id).await?);
    let pull = tx.pull_of(&rollout).await?;
    drop(tx);
    let reference = match pull.as_ref().filter(|tracked| tracked.pull.head == rollout.commit) {
        Some(tracked) => scope.forge.head_reference(tracked.pull.number),
        None => repo.branch_reference(),
    };
    let (mirror, folder) = (scope.mirror(), scope.app.data_dir.new_plan_folder()?);
    mirror.require(&rollout.commit, &reference).await?;
    let checkout = Checkout::create(&folder.checkout(), &mirror.objects, &rollout.commit).await?;
    checkout.complete(&rollout.commit, &scope.fetcher(&rollout.commit, pull.as_ref())).await?;
    let occasion = Occasion {
        asker: rollout.asked_by.as_ref().map(|actor| actor.login.clone()),
        is_apply: true,
        ..Occasion::of(scope.name, &repo.apply_branch, &rollout.commit, pull.clone())
    };
    let name = format!("{id}:{}", rollout.round);
    let audience = Audience { pulls: Vec::from_iter(pull), rollouts: vec![rollout], ..Audience::default() };
    let has_errors = targets.iter().any(|target| target.state.is_troubled());
    after(scope, [&checkout.root, folder.path()], &occasion, has_errors, (name, audience)).await
}

/// Those that are for one of `commands`. Each is told the first that it is for.
fn calls(hooks: &[Hook], commands: &[&str], occasion: &Occasion, has_errors: Option<bool>) -> Vec<HookCall> {
    let call = |(hook, number): (&Hook, usize)| {
        let (command, mut variables) = (commands.iter().find(|command| hook.is_for(command))?, occasion.variables());
        variables.insert("COMMAND_NAME".to_owned(), command.to_string());
        variables.extend(has_errors.map(|has_errors| ("COMMAND_HAS_ERRORS".to_owned(), has_errors.to_string())));
        Some(HookCall { name: hook.name(number), script: hook.script.clone(), variables })
    };
    hooks.iter().zip(1..).filter_map(call).collect()
}
