//! Works out from a call's path which installation of the App must supply its token.

/// What a call is about, which decides the installation that it goes through.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TokenScope {
    Repo(String),
    Org(String),
    /// One installation, with its id and the account that it is on.
    Installation(u64, String),
    /// Any installation will do.
    Anywhere,
}

impl TokenScope {
    pub fn of(path: &str) -> Self {
        match path.split(['/', '?']).collect::<Vec<_>>()[..] {
            ["", "repos", owner, name, ..] => Self::Repo(format!("{owner}/{name}")),
            ["", "orgs", org, ..] => Self::Org(org.to_ascii_lowercase()),
            ["", "installations", id, owner] => id
                .parse()
                .map_or(Self::Anywhere, |id| Self::Installation(id, owner.into())),
            _ => Self::Anywhere,
        }
    }

    pub fn owner(&self) -> &str {
        match self {
            Self::Repo(path) | Self::Org(path) | Self::Installation(_, path) => {
                path.split('/').next().unwrap_or_default()
            }
            Self::Anywhere => "",
        }
    }
}
