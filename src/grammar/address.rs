//! Reads `owner/repo`, `owner/repo#12`, `group/repo!12`, `forge:owner/repo` and URLs.

use crate::domain::command::{Address, RepoLocator};
use crate::domain::pull::{RepoName, pull_number};

pub const PULL_PAGES: [&str; 3] = ["/-/merge_requests/", "/pulls/", "/pull/"];

pub fn parse(word: &str) -> Option<Address> {
    if let Some(url) = url::Url::parse(word)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
    {
        let page = &url[..url::Position::AfterPath];
        let of_pull = PULL_PAGES.iter().find_map(|marker| {
            let (repo, rest) = page.rsplit_once(marker)?;
            Some((repo, Some(number(rest.split('/').next()?)?)))
        });
        let (repo, pull) = of_pull.unwrap_or((page, url.fragment().and_then(number)));
        return Some(Address {
            place: RepoLocator::Url(
                repo.trim_end_matches('/')
                    .trim_end_matches(".git")
                    .to_owned(),
            ),
            pull,
        });
    }
    let (name, pull) = match word.split_once(['#', '!']) {
        Some((name, digits)) => (name, Some(number(digits)?)),
        None => (word, None),
    };
    let (forge, path) = name
        .split_once(':')
        .map_or((None, name), |(forge, path)| (Some(forge.to_owned()), path));
    Some(Address {
        place: RepoLocator::Path {
            forge,
            path: RepoName::new("", path)?.path,
        },
        pull,
    })
}

fn number(digits: &str) -> Option<u64> {
    pull_number(digits.parse::<i64>().ok()?)
}
