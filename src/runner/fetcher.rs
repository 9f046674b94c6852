//! Fetches the submodules and LFS objects of one commit, with no more rights than the person who
//! added their URLs should have.
//!
//! A URL that the apply branch has is trusted. Any other gets the forge's token only if the pull's
//! author can read that repository, and never gets a `git_credential`.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::context::RepoRunner;
use crate::config::ForgeKind;
use crate::domain::commit::CommitId;
use crate::domain::pull::{Pull, RepoName, TrackedPull};
use crate::domain::remote::git_remote::GitRemote;
use crate::domain::remote::{RemoteError, RemoteResult};
use crate::domain::rights::Access;
use crate::git::{
    Cache, Contents, Download, FetchError, LfsServer, Location, Objects, Origin, Pointer, Sources,
    Submodule, usual_lfs_url,
};

pub struct Fetcher<'a> {
    repo: RepoRunner<'a>,
    commit: &'a CommitId,
    pull: Option<&'a Pull>,
    /// Which URLs are trusted. It is worked out on first use, as most repositories never need it.
    trust: OnceCell<Trust>,
}

enum Trust {
    /// Every URL is trusted, as the commit is on the apply branch.
    All,
    /// Only the URLs that the tip of the apply branch names are trusted.
    Only {
        submodules: HashSet<Location>,
        lfs_servers: HashSet<Location>,
    },
}

/// The ways to fetch from one place, in the order in which they are tried.
struct Routes {
    routes: Vec<Route>,
    /// The reason why a token was withheld from the routes, if one was.
    withheld: Option<String>,
}

struct Route {
    url: String,
    login: Login,
    /// Whether `url` is that of an LFS server.
    is_lfs: bool,
}

enum Login {
    Forge(RepoName),
    GitCredential(GitRemote),
    Anonymous,
}

impl<'a> RepoRunner<'a> {
    /// Returns a fetcher for the submodules and LFS objects of `commit`. `pull` is the pull for
    /// which the commit is read, whose author's rights count.
    pub(super) fn fetcher(
        self,
        commit: &'a CommitId,
        pull: Option<&'a TrackedPull>,
    ) -> Fetcher<'a> {
        Fetcher {
            repo: self,
            commit,
            pull: pull.map(|tracked| &tracked.pull),
            trust: OnceCell::new(),
        }
    }
}

#[async_trait]
impl Sources for Fetcher<'_> {
    async fn submodule(&self, submodule: &Submodule) -> Result<Objects, FetchError> {
        let location = self
            .origin()?
            .locate(&submodule.urls)
            .map_err(FetchError::permanent)?;
        let is_trusted = self.trusts(&location, false).await?;
        let Routes { routes, withheld } = self.routes(&location, is_trusted, None).await?;
        let mut caches = routes.iter().map(|route| self.cache(route));
        if let Some(cache) = caches.find(|cache| cache.has_commit(&submodule.commit)) {
            return Ok(cache.objects);
        }
        let mut errors = Vec::new();
        for route in &routes {
            let cache = self.cache(route);
            let fetched = async {
                cache
                    .fetch_commit(&self.download(route).await?, &submodule.commit)
                    .await
            };
            match fetched.await {
                Ok(()) => return Ok(cache.objects),
                Err(error) => errors.push(error),
            }
        }
        Err(self.summary(errors, withheld.as_deref()))
    }

    async fn lfs_objects(
        &self,
        server: &LfsServer,
        pointers: &[Pointer],
    ) -> Vec<Result<PathBuf, FetchError>> {
        let Routes { routes, withheld } = match self.lfs_routes(server).await {
            Ok(routes) => routes,
            Err(error) => return vec![Err(error); pointers.len()],
        };
        let caches = Vec::from_iter(routes.iter().map(|route| self.cache(route)));
        let cached = |pointer| {
            caches
                .iter()
                .find_map(|cache| cache.lfs_object(pointer))
                .ok_or_else(Vec::new)
        };
        let mut found: Vec<Result<PathBuf, Vec<FetchError>>> =
            pointers.iter().map(cached).collect();
        for (route, cache) in routes.iter().zip(&caches) {
            let lacking = Vec::from_iter((0..found.len()).filter(|&at| found[at].is_err()));
            if lacking.is_empty() {
                break;
            }
            let wanted = Vec::from_iter(lacking.iter().map(|&at| pointers[at].clone()));
            let outcomes = match self.download(route).await {
                Ok(download) => cache.fetch_lfs(&download, &wanted).await,
                Err(error) => vec![Err(error); wanted.len()],
            };
            for (at, outcome) in lacking.into_iter().zip(outcomes) {
                match (outcome, &mut found[at]) {
                    (Err(error), Err(errors)) => errors.push(error),
                    (outcome, slot) => *slot = outcome.map_err(|error| vec![error]),
                }
            }
        }
        found
            .into_iter()
            .map(|found| found.map_err(|errors| self.summary(errors, withheld.as_deref())))
            .collect()
    }
}

impl Fetcher<'_> {
    async fn lfs_routes(&self, server: &LfsServer) -> Result<Routes, FetchError> {
        let origin = self.origin()?;
        let location = match (&server.url, &server.submodule) {
            (Some(url), _) => origin.locate_lfs(url),
            (None, Some(submodule)) => origin.locate(&submodule.urls),
            (None, None) => origin.locate(&[]),
        };
        let location = location
            .map_err(|_| FetchError::permanent(".lfsconfig names no server; write an HTTPS URL"))?;
        let is_server = server.url.is_some() && location.repo.is_none();
        let url = if is_server {
            location.url.to_string()
        } else {
            location.usual_lfs_url()
        };
        let is_trusted = self.trusts(&location, server.url.is_some()).await?;
        let mut routes = self.routes(&location, is_trusted, Some(url)).await?;

        // Until a pull from a fork is merged, the objects that it adds may be in the fork alone.
        let fork = self
            .pull
            .filter(|pull| pull.is_fork && location.repo.as_ref() == Some(self.repo.name));
        if let Some(fork) =
            fork.and_then(|pull| RepoName::new(&self.repo.name.forge, &pull.head_repo))
        {
            let fork = origin.on_forge(fork);
            routes.routes.extend(
                self.routes(&fork, false, Some(fork.usual_lfs_url()))
                    .await?
                    .routes,
            );
        }
        Ok(routes)
    }

    async fn routes(
        &self,
        location: &Location,
        is_trusted: bool,
        lfs: Option<String>,
    ) -> Result<Routes, FetchError> {
        let is_lfs = lfs.is_some();
        let url = lfs.unwrap_or_else(|| location.url.to_string());
        let mut logins = Vec::new();
        let mut withheld = None;
        match &location.repo {
            Some(repo) if is_trusted || self.author_can_read(repo).await? => {
                logins.push(Login::Forge(repo.clone()))
            }
            Some(repo) => {
                let author = self.pull.map_or("whoever added it", |pull| &pull.author);
                withheld = Some(format!(
                    "the forge does not show that {author} can read {}",
                    repo.path
                ));
            }
            None => {}
        }
        match self.git_credential(&url) {
            Some(credential) if is_trusted => logins.push(Login::GitCredential(credential)),
            Some(_) if withheld.is_none() && logins.is_empty() => {
                withheld = Some(format!(
                    "no `git_credential` is used for {url} until the apply branch has that URL"
                ));
            }
            _ => {}
        }
        if location.repo.is_some() || url.starts_with("https:") {
            logins.push(Login::Anonymous);
        }
        if logins.is_empty() {
            let cause = withheld
                .unwrap_or_else(|| format!("{url} is on another server, so it has to be HTTPS"));
            return Err(FetchError::permanent(cause));
        }
        let routes = logins
            .into_iter()
            .map(|login| Route {
                url: url.clone(),
                login,
                is_lfs,
            })
            .collect();
        Ok(Routes { routes, withheld })
    }

    /// Returns the `git_credential` for a URL. As in git, the one with the longest URL that fits
    /// wins.
    fn git_credential(&self, url: &str) -> Option<GitRemote> {
        let url = url.to_ascii_lowercase();
        let forms = [
            format!("{url}/"),
            format!("{}/", url.trim_end_matches(".git")),
        ];
        let remotes = self
            .repo
            .runner
            .settings
            .engine
            .git_credentials
            .iter()
            .map(|credential| credential.remote());
        let fits = |remote: &GitRemote| {
            forms
                .iter()
                .any(|form| form.starts_with(&remote.url.to_ascii_lowercase()))
        };
        remotes.filter(fits).max_by_key(|remote| remote.url.len())
    }

    async fn author_can_read(&self, repo: &RepoName) -> Result<bool> {
        let Some(pull) = self.pull else {
            return Ok(false);
        };
        let Some(repo) = self.current_name(repo).await? else {
            return Ok(false);
        };
        Ok(unless_refused(
            self.repo
                .forge
                .has_access(&repo, &pull.author, Access::Read)
                .await,
        )? == Some(true))
    }

    /// Returns the name that a repository has today, or `None` if the forge refuses to say. A forge
    /// redirects from a former name, and a token is not sent on through a redirect.
    async fn current_name(&self, repo: &RepoName) -> Result<Option<RepoName>> {
        let details = unless_refused(self.repo.forge.repository(repo).await)?;
        Ok(details.and_then(|details| RepoName::new(&repo.forge, &details.path)))
    }

    async fn download(&self, route: &Route) -> Result<Download, FetchError> {
        match &route.login {
            Login::Anonymous => Ok(Download::Anonymous(route.url.clone())),
            Login::GitCredential(GitRemote {
                username, token, ..
            }) => {
                let remote = GitRemote {
                    url: route.url.clone(),
                    username: username.clone(),
                    token: token.clone(),
                };
                Ok(Download::Authorized(remote))
            }
            Login::Forge(repo) => {
                let unreadable = || {
                    FetchError::permanent(format!(
                        "Planwire cannot read {}; give its account or App access",
                        repo.path
                    ))
                };
                let repo = self.current_name(repo).await?.ok_or_else(unreadable)?;
                let mut remote = unless_refused(self.repo.forge.git_remote(&repo).await)?
                    .ok_or_else(unreadable)?;
                if route.is_lfs {
                    remote.url = usual_lfs_url(&remote.url);
                }
                Ok(Download::Authorized(remote))
            }
        }
    }

    /// Returns the cache for a route. Each way to log in has its own, so that what was fetched with
    /// a token is never found without it.
    fn cache(&self, route: &Route) -> Cache {
        let login = match route.login {
            Login::Forge(_) => "forge",
            Login::GitCredential(_) => "git_credential",
            Login::Anonymous => "anonymous",
        };
        self.repo
            .runner
            .mirrors
            .cache(self.repo.name, &format!("{login} {}", route.url))
    }

    /// Makes one error out of those of all the routes. A transient error comes first. Otherwise the
    /// first route's error is the cause, as that route was meant to work. If a token was withheld,
    /// a permanent error says that instead.
    fn summary(&self, errors: Vec<FetchError>, withheld: Option<&str>) -> FetchError {
        let error = errors
            .iter()
            .find(|error| error.is_transient)
            .or(errors.first());
        let is_transient = error.is_some_and(|error| error.is_transient);
        let said = error.map_or("", |error| &error.cause);
        let cause = match withheld {
            Some(withheld) if !is_transient => format!("{withheld}, and it is not public"),
            _ => self.repo.server.describe(&anyhow::anyhow!("{said}")),
        };
        FetchError {
            cause,
            is_transient,
        }
    }

    async fn trusts(&self, location: &Location, is_from_lfsconfig: bool) -> Result<bool> {
        if location.repo.as_ref() == Some(self.repo.name) {
            return Ok(true);
        }
        Ok(
            match self.trust.get_or_try_init(|| self.read_trust()).await? {
                Trust::All => true,
                Trust::Only { lfs_servers, .. } if is_from_lfsconfig => {
                    lfs_servers.contains(location)
                }
                Trust::Only { submodules, .. } => submodules.contains(location),
            },
        )
    }

    async fn read_trust(&self) -> Result<Trust> {
        let repo = self.repo.server.repo(self.repo.name).await?;
        let mirror = self.repo.mirror();
        let objects = &mirror.objects;
        if objects.has(&repo.cursor).await? && objects.contains(&repo.cursor, self.commit).await? {
            return Ok(Trust::All);
        }
        let tip = mirror.fetch_branch(&repo.apply_branch).await?;
        if objects.contains(&tip, self.commit).await? {
            return Ok(Trust::All);
        }
        let of_tip = Fetcher {
            repo: self.repo,
            commit: &tip,
            pull: None,
            trust: OnceCell::from(Trust::All),
        };
        let contents = Contents::read(objects, &tip, &of_tip).await?;
        let origin = self.origin()?;
        Ok(Trust::Only {
            submodules: contents
                .submodules
                .iter()
                .filter_map(|it| origin.locate(&it.urls).ok())
                .collect(),
            lfs_servers: contents
                .lfs_urls()
                .filter_map(|url| origin.locate_lfs(url).ok())
                .collect(),
        })
    }

    fn origin(&self) -> Result<Origin<'_>> {
        let repo = self.repo.name;
        let forge = self
            .repo
            .runner
            .settings
            .forge(&repo.forge)
            .context("the forge is not configured")?;
        Ok(Origin {
            repo,
            forge_url: forge.url().parse()?,
            has_subgroups: forge.kind == ForgeKind::Gitlab,
        })
    }
}

/// Turns a forge's refusal into `None`. A forge that is rate limited or unavailable has given no
/// answer, which stays an error.
fn unless_refused<T>(answer: RemoteResult<T>) -> Result<Option<T>> {
    match answer {
        Ok(answer) => Ok(Some(answer)),
        Err(error @ (RemoteError::RateLimited(_) | RemoteError::Unavailable(_))) => {
            Err(error.into())
        }
        Err(
            RemoteError::NotFound(_)
            | RemoteError::Denied(_)
            | RemoteError::Invalid(_)
            | RemoteError::Declined(_),
        ) => Ok(None),
    }
}
