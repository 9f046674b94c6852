//! Resolves the URLs in `.gitmodules` and `.lfsconfig`. A pull can write those files, so git never
//! gets a URL as it is written.

use url::Url;

use crate::domain::pull::RepoName;

/// Where a submodule or an LFS server is, once its URL has been checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// The URL to fetch from. It is HTTP or HTTPS, and has no credentials.
    pub url: Url,
    /// The repository that the URL names, if that is on the same forge.
    pub repo: Option<RepoName>,
}

/// The forge of the repository that is being checked out.
pub struct Origin<'a> {
    pub repo: &'a RepoName,
    pub forge_url: Url,
    /// Whether a repository's path can be longer than `owner/name`.
    pub has_subgroups: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "its URL is not that of a repository on a server; write it for HTTPS or SSH, or as ../name.git"
)]
pub struct UnsupportedUrl;

impl Origin<'_> {
    /// Resolves a submodule's location. `urls` are those of its parents, outermost first, and then
    /// its own. With none, it returns the location of the repository itself.
    pub fn locate(&self, urls: &[String]) -> Result<Location, UnsupportedUrl> {
        let own = self.on_forge(self.repo.clone());
        urls.iter()
            .try_fold(own, |parent, written| self.resolve(&parent, written))
    }

    /// Resolves the `lfs.url` of a `.lfsconfig`. Returns the repository on the forge whose LFS
    /// server it names, or else that server itself.
    pub fn locate_lfs(&self, written: &str) -> Result<Location, UnsupportedUrl> {
        let (url, is_ssh) = web_url(written.trim_end_matches('/'))?;
        let path = url.path().trim_end_matches("/info/lfs");
        Ok(match self.repo_at(&url, path, is_ssh) {
            Some(repo) => self.on_forge(repo),
            None => Location { url, repo: None },
        })
    }

    pub fn on_forge(&self, repo: RepoName) -> Location {
        let mut url = self.forge_url.clone();
        url.set_path(&format!("{}/{}.git", self.forge_path(), repo.path));
        Location {
            url,
            repo: Some(repo),
        }
    }

    fn resolve(&self, parent: &Location, written: &str) -> Result<Location, UnsupportedUrl> {
        let (url, is_ssh) = if written.starts_with("./") || written.starts_with("../") {
            // Git takes the parent's URL for a directory.
            web_url(&format!(
                "{}/{written}",
                parent.url.as_str().trim_end_matches('/')
            ))?
        } else {
            web_url(written)?
        };
        Ok(match self.repo_at(&url, url.path(), is_ssh) {
            Some(repo) => self.on_forge(repo),
            None => Location { url, repo: None },
        })
    }

    fn repo_at(&self, url: &Url, path: &str, is_ssh: bool) -> Option<RepoName> {
        let is_same_server =
            url.host() == self.forge_url.host() && (is_ssh || url.port() == self.forge_url.port());
        // A forge that is served below a path has no such path over SSH.
        let path = if is_ssh {
            path
        } else {
            path.strip_prefix(self.forge_path())?
        };
        let path = path.strip_prefix('/')?.trim_end_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let is_repo = is_same_server && (self.has_subgroups || path.split('/').count() == 2);
        RepoName::new(&self.repo.forge, path).filter(|_| is_repo)
    }

    fn forge_path(&self) -> &str {
        self.forge_url.path().trim_end_matches('/')
    }
}

impl Location {
    /// Where git-lfs looks when `.lfsconfig` names no server.
    pub fn usual_lfs_url(&self) -> String {
        usual_lfs_url(self.url.as_str())
    }
}

pub fn usual_lfs_url(repository: &str) -> String {
    let repository = repository.trim_end_matches('/');
    format!(
        "{}.git/info/lfs",
        repository.strip_suffix(".git").unwrap_or(repository)
    )
}

/// Parses a git URL into an HTTP or HTTPS one with no credentials. The flag says whether it was
/// written for SSH or for git's own protocol, and so has been turned into HTTPS.
fn web_url(written: &str) -> Result<(Url, bool), UnsupportedUrl> {
    if written.contains(|c: char| c.is_control() || "\\?#".contains(c)) {
        return Err(UnsupportedUrl);
    }
    let parse = |text: &str| Url::parse(text).map_err(|_| UnsupportedUrl);
    let mut url = match written.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => parse(written)?,
        // As in `git@host:path`. Two colons name a helper program.
        Some((host, path))
            if !host.contains('/') && !host.starts_with('-') && !path.starts_with(':') =>
        {
            parse(&format!("ssh://{host}/{}", path.trim_start_matches('/')))?
        }
        _ => return Err(UnsupportedUrl),
    };
    match url.scheme() {
        "http" | "https" => {
            url.set_username("")
                .and(url.set_password(None))
                .map_err(|()| UnsupportedUrl)?;
            Ok((url, false))
        }
        "ssh" | "git+ssh" | "ssh+git" | "git" => {
            let host = url
                .host_str()
                .filter(|host| !host.is_empty())
                .ok_or(UnsupportedUrl)?;
            Ok((parse(&format!("https://{host}{}", url.path()))?, true))
        }
        _ => Err(UnsupportedUrl),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The path of a repository on the forge, or else a URL.
    fn described(location: Result<Location, UnsupportedUrl>) -> String {
        match location {
            Ok(Location {
                repo: Some(repo), ..
            }) => repo.path,
            Ok(Location { url, .. }) => url.into(),
            Err(UnsupportedUrl) => "refused".into(),
        }
    }

    fn locate(forge_url: &str, urls: &[&str]) -> String {
        let repo = RepoName::new("forge", "acme/infra").unwrap();
        let origin = Origin {
            repo: &repo,
            forge_url: forge_url.parse().unwrap(),
            has_subgroups: false,
        };
        described(origin.locate(&Vec::from_iter(urls.iter().map(|url| url.to_string()))))
    }

    #[test]
    fn each_way_to_name_a_repository_of_the_forge_is_recognised() {
        for url in [
            "../modules.git",
            "../../acme/modules",
            "https://forge.example/Acme/modules.git/",
            "https://someone:word@FORGE.example:443/acme/modules",
            "http://forge.example/acme/modules.git",
            "git@forge.example:acme/modules.git",
            "ssh://gitea@forge.example:2222/acme/modules.git",
        ] {
            assert_eq!(
                locate("https://forge.example", &[url]),
                "acme/modules",
                "{url}"
            );
        }
        for url in [
            "../modules",
            "https://forge.example/git/acme/modules",
            "git@forge.example:acme/modules",
        ] {
            assert_eq!(
                locate("https://forge.example/git", &[url]),
                "acme/modules",
                "{url}"
            );
        }
    }

    #[test]
    fn nothing_else_is_taken_for_the_forge() {
        for (url, expected) in [
            (
                "https://forge.example:8443/acme/a",
                "https://forge.example:8443/acme/a",
            ),
            (
                "https://forge.example@other.example/acme/a",
                "https://other.example/acme/a",
            ),
            (
                "https://forge.example.other.example/acme/a",
                "https://forge.example.other.example/acme/a",
            ),
            (
                "https://forge.example/acme/a/issues",
                "https://forge.example/acme/a/issues",
            ),
            ("../../../../etc", "https://forge.example/etc"),
            (
                "git@other.example:acme/a.git",
                "https://other.example/acme/a.git",
            ),
        ] {
            assert_eq!(locate("https://forge.example", &[url]), expected);
        }
        assert_eq!(
            locate("https://forge.example", &["git@other.example:x/a", "../b"]),
            "https://other.example/x/b"
        );
    }

    #[test]
    fn no_url_names_a_local_path_or_a_program() {
        let urls = [
            "",
            "/srv/a.git",
            "a/b.git",
            "~/a",
            "file:///srv/a",
            "ext::sh -c id",
            "-oProxyCommand=id:a",
        ];
        for url in urls.into_iter().chain([
            "fd::3",
            "ftp://a/b",
            "ssh:///a",
            "https://a/b\nc",
            "https://a\\@b/c",
        ]) {
            assert_eq!(locate("https://forge.example", &[url]), "refused", "{url}");
        }
    }

    #[test]
    fn an_lfs_server_of_the_forge_stands_for_its_repository() {
        let repo = RepoName::new("forge", "acme/infra").unwrap();
        let origin = Origin {
            repo: &repo,
            forge_url: "https://forge.example".parse().unwrap(),
            has_subgroups: true,
        };
        assert_eq!(
            described(origin.locate_lfs("https://forge.example/acme/a/b.git/info/lfs")),
            "acme/a/b"
        );
        assert_eq!(
            described(origin.locate_lfs("https://lfs.example/api/acme/")),
            "https://lfs.example/api/acme"
        );
        assert_eq!(described(origin.locate_lfs("file:///srv/lfs")), "refused");
    }
}
