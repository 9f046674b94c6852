//! Checks the approvals of the teams that a ruleset requires to review certain files.

use serde::Deserialize;

use super::GitHub;
use crate::domain::project::glob::matches_across_slashes;
use crate::domain::pull::{Pull, RepoName};
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::forge::api::{Api, encoded};
use crate::forge::rest::Dialect;

/// The most files that GitHub lists for a pull.
const MAX_FILES_LISTED: usize = 3_000;

#[derive(Deserialize)]
pub struct RequiredReviewer {
    file_patterns: Vec<String>,
    minimum_approvals: usize,
    reviewer: Reviewer,
}

#[derive(Deserialize)]
struct Reviewer {
    id: u64,
}

#[derive(Deserialize)]
struct Team {
    id: u64,
    slug: String,
}

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
}

/// Lists the teams whose approvals the pull lacks, each as `org/team`. It fails as `NotFound` if
/// Planwire cannot see one of the required teams.
pub async fn unmet(
    api: &Api,
    repo: &RepoName,
    pull: &Pull,
    mut required: Vec<RequiredReviewer>,
    approvers: &[String],
) -> RemoteResult<Vec<String>> {
    if required.is_empty() {
        return Ok(Vec::new());
    }
    let files: Vec<File> = api
        .list(&format!("/repos/{}/pulls/{}/files", repo.path, pull.number))
        .await?;
    if files.len() < MAX_FILES_LISTED {
        let paths = files
            .iter()
            .flat_map(|file| file.previous_filename.iter().chain([&file.filename]));
        required.retain(|it| {
            paths.clone().any(|path| {
                it.file_patterns
                    .iter()
                    .any(|pattern| may_match(pattern, path))
            })
        });
    }

    let org = repo.path.split('/').next().unwrap_or_default();
    let teams: Vec<Team> = if required.is_empty() {
        Vec::new()
    } else {
        api.list(&format!("/orgs/{}/teams", encoded(org))).await?
    };
    let mut unmet = Vec::new();
    for RequiredReviewer {
        reviewer,
        minimum_approvals,
        ..
    } in required
    {
        let team = teams.iter().find(|team| team.id == reviewer.id);
        let team = team.ok_or_else(|| {
            RemoteError::NotFound(format!("Planwire cannot see the team {}", reviewer.id))
        })?;
        let mut approvals = 0;
        for login in approvers {
            approvals += usize::from(GitHub::is_in_team(api, org, &team.slug, login).await?);
        }
        if approvals < minimum_approvals {
            unmet.push(format!("{org}/{}", team.slug));
        }
    }
    Ok(unmet)
}

/// Whether GitHub might take `pattern` to match `path`. GitHub describes these patterns both as
/// `fnmatch` and as those of `.gitignore`, so this is true if either would match. A pattern that
/// starts with `!` exempts nothing here.
fn may_match(pattern: &str, path: &str) -> bool {
    if pattern.contains(['[', '{', '\\']) {
        return true;
    }
    let is_rooted = pattern.starts_with('/');
    let pattern = pattern
        .trim_matches('/')
        .replace("**/", "*")
        .replace("**", "*");
    let start = if is_rooted { "/" } else { "*/" };
    let whole = format!("{start}{pattern}/*").to_lowercase();
    matches_across_slashes(&whole, &format!("/{path}/").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_wherever_github_might_take_it_to() {
        let path = "envs/prod/db/main.tf";
        for pattern in [
            "*",
            "**",
            "**/*",
            "*.tf",
            "envs/",
            "/envs",
            "prod/**",
            "envs/**/db/*",
            "**/envs/**",
            "[e]nvs",
        ] {
            assert!(may_match(pattern, path), "{pattern}");
        }
        for pattern in [
            "*.md",
            "/prod",
            "rod/**",
            "envs/dev/**",
            "!envs/**",
            "main.t",
        ] {
            assert!(!may_match(pattern, path), "{pattern}");
        }
    }
}
