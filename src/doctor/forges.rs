//! Checks each forge: its token, its repositories and its webhooks.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Finding, Report, webhooks};
use crate::config::{ForgeSettings, RepoSettings, Settings};
use crate::domain::pull::RepoName;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::domain::rights::Principal;
use crate::forge;
use crate::forge::Forge;
use crate::git::{Mirrors, lfs_version};
use crate::store::Store;
use crate::util::text::in_full;

/// How many of the repositories that a glob matches are checked. Each takes several calls.
const MAX_MATCHES_CHECKED: usize = 20;

/// Checks every forge, and returns the repositories in which all is well.
pub async fn check(
    settings: &Settings,
    store: Option<&Store>,
    folder: &Path,
    report: Report<'_>,
) -> Vec<RepoName> {
    let mirrors = Mirrors::new(folder.join("listings"));
    let mut usable = Vec::new();
    for config in &settings.forges {
        match check_forge(settings, config, &mirrors, report).await {
            Ok(names) => usable.extend(names),
            Err(error) => report(Finding::fault(&subject_of(config), in_full(&error))),
        }
        report(webhooks::check(settings, config, store).await);
    }
    if let Some(url) = &settings.public_url {
        report(webhooks::check_public_url(url).await);
    }
    usable
}

fn subject_of(config: &ForgeSettings) -> String {
    format!("forge {}", config.name)
}

/// Signs in to a forge and checks its repositories. Returns those in which all is well.
async fn check_forge(
    settings: &Settings,
    config: &ForgeSettings,
    mirrors: &Mirrors,
    report: Report<'_>,
) -> Result<Vec<RepoName>> {
    let client = forge::connect(config)?;
    let client: &dyn Forge = client.as_ref();
    let login = advised(
        client.own_login().await,
        "check that `url` is its web address, with no /api",
    )?;
    report(Finding::ok(
        &subject_of(config),
        format!("signed in to {} as {login}", config.url()),
    ));
    let mut usable = Vec::new();
    for name in repos_of(settings, config, client, report).await? {
        let Some(repo) = settings.repo(&name) else {
            continue;
        };
        let checked = check_repo(client, mirrors, &name, repo).await;
        let branch = checked.as_ref().ok().cloned();
        let said = |branch| {
            format!("its rights are in order, as far as the forge shows, and git can read {branch}")
        };
        let mut finding = Finding::of(&format!("repo {}", name.path), checked.map(said));
        finding.text = client.minted_secrets().redactor().redact(&finding.text);
        report(finding);
        let Some(branch) = branch else { continue };
        if repo.has_live_projects() {
            report(review(client, &name, &branch).await);
            for finding in optional_rights(client, &name, &branch, repo).await {
                report(finding);
            }
        }
        usable.push(name);
    }
    Ok(usable)
}

async fn repos_of(
    settings: &Settings,
    config: &ForgeSettings,
    client: &dyn Forge,
    report: Report<'_>,
) -> Result<Vec<RepoName>> {
    let mut names: Vec<RepoName> = settings
        .named_repos()
        .filter(|name| name.forge == config.name)
        .collect();
    let globs = settings
        .repos
        .iter()
        .filter(|repo| repo.forge == config.name)
        .map(|repo| &repo.name);
    let globs: Vec<_> = globs.filter(|glob| !glob.is_literal()).collect();
    let listed = if globs.is_empty() {
        Vec::new()
    } else {
        client.repositories().await?
    };
    for glob in globs {
        let subject = format!("repo {}", glob.as_str());
        let matches = listed.iter().filter(|it| glob.matches(&it.path));
        report(match matches.clone().count() {
            0 => Finding::fault(
                &subject,
                "it matches none that Planwire may write to; mend it, or give that access",
            ),
            count => Finding::ok(
                &subject,
                format!("it matches {count}, of which up to {MAX_MATCHES_CHECKED} are checked"),
            ),
        });
        let new: Vec<RepoName> = matches
            .filter(|name| !names.contains(name))
            .take(MAX_MATCHES_CHECKED)
            .cloned()
            .collect();
        names.extend(new);
    }
    Ok(names)
}

/// Checks one repository, and returns its apply branch.
async fn check_repo(
    client: &dyn Forge,
    mirrors: &Mirrors,
    name: &RepoName,
    config: &RepoSettings,
) -> Result<String> {
    let details = advised(
        client.repository(name).await,
        "check its name, and give the bot write access to it",
    )?;
    ensure!(
        details.path.eq_ignore_ascii_case(&name.path),
        "it is now called {}; use that name",
        details.path
    );
    let lacking = client
        .lacking_rights(name, config.required_permissions())
        .await?;
    ensure!(
        lacking.is_empty(),
        "Planwire lacks {}; the manual's page on this forge says how to grant that",
        lacking.join(", and ")
    );
    client.open_pulls(name).await?;
    let branch = config
        .apply_branch
        .clone()
        .or(details.default_branch)
        .context("it is empty; push a first commit")?;
    let mirror = mirrors.of(name, Box::new(|| client.git_remote(name)));
    let branches = mirror.list_branches(&branch).await;
    let has_branch = branches
        .context("git cannot read it")?
        .iter()
        .any(|(name, _)| *name == branch);
    ensure!(
        has_branch,
        "it has no branch {branch}; push that, or set `apply_branch`"
    );
    for principal in config.principals() {
        if let Principal::Team { org, name } = principal {
            let advice = "check its name, and let the bot see its members";
            ensure!(
                client.sees_team(org, name).await?,
                "there is no team {principal} that Planwire can see; {advice}"
            );
        }
    }
    if config.required_permissions().merges {
        let allowed = client.merge_methods(name, &branch).await?;
        ensure!(
            !allowed.is_empty(),
            "it allows no merge, squash or rebase into {branch}; allow one of those"
        );
        if let Some(method) = config
            .merge_method
            .filter(|method| !allowed.contains(method))
        {
            bail!(
                "it does not allow the `merge_method` \"{method}\"; leave that key out, or use \"{}\"",
                allowed[0]
            );
        }
    }
    if let Err(lacking) = lfs_version().await {
        ensure!(
            !mirror.has_lfs_files(&branch).await?,
            "it has LFS files, and {lacking}"
        );
    }
    Ok(branch)
}

async fn optional_rights(
    client: &dyn Forge,
    name: &RepoName,
    branch: &str,
    config: &RepoSettings,
) -> Vec<Finding> {
    let warning = |text| Finding::warning(&format!("rights {}", name.path), text);
    match client
        .lacking_optional_rights(name, branch, config.required_permissions())
        .await
    {
        Ok(lacking) => lacking
            .into_iter()
            .map(|right| warning(format!("Planwire lacks {right}")))
            .collect(),
        Err(error) => vec![warning(format!(
            "cannot tell whether Planwire has all that it may need: {error}"
        ))],
    }
}

async fn review(client: &dyn Forge, name: &RepoName, branch: &str) -> Finding {
    let subject = format!("review {}", name.path);
    match client.requires_approval(name, branch).await {
        Ok(true) => Finding::ok(&subject, format!("a merge into {branch} needs an approval")),
        Ok(false) => Finding::warning(
            &subject,
            format!(
                "{branch} asks for no approval, so one writer can merge a destroy and have it applied; require one on the forge, or list projects in `confirm_destroys`"
            ),
        ),
        Err(error) => Finding::warning(
            &subject,
            format!("cannot tell whether {branch} asks for an approval: {error}"),
        ),
    }
}

/// Adds advice to an error, since a forge answers a slip in a name as it does for what has gone.
fn advised<T>(answer: RemoteResult<T>, advice: &str) -> Result<T> {
    match answer {
        Err(RemoteError::NotFound(said)) => bail!("it is not found; {advice} ({said})"),
        answer => Ok(answer?),
    }
}
