//! The claims of a token. They are strings, as that is all that some clouds can match.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::subject;
use crate::domain::project::Project;
use crate::domain::pull::RepoName;
use crate::domain::pull::run_context::RunContext;
use crate::domain::rollout::gate::ApplyVerdict;
use crate::domain::{Timestamp, later};

/// How long before its making a token is valid, for a cloud whose clock is behind.
const CLOCK_SKEW_SECONDS: i64 = 60;
const AWS_TAGS: &str = "https://aws.amazon.com/tags";
const MAX_AWS_TAG: usize = 256;

/// What a token says about a run, whenever it is signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    repo: String,
    project: String,
    pub has_short_subject: bool,
    pub has_aws_tags: bool,
    /// What only an apply's token has.
    pub review: Option<Review>,
}

/// The grounds of an apply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pull: Option<u64>,
    commit: String,
    approvers: Vec<String>,
    /// The gate's verdict, and how many resources the plan destroys or replaces. `None` for a plan
    /// that is given the apply's role before it has been compared.
    checked: Option<(ApplyVerdict, usize)>,
}

impl Review {
    pub fn pending(run: &RunContext) -> Self {
        let pull = run.pull.as_ref();
        Self {
            pull: pull.map(|tracked| tracked.pull.number),
            commit: match pull.filter(|tracked| tracked.pull.is_open()) {
                Some(open) => open.pull.head.to_string(),
                None => run.commit.to_string(),
            },
            approvers: pull.map(|it| it.approvers.clone()).unwrap_or_default(),
            checked: None,
        }
    }

    pub fn passed(run: &RunContext, verdict: ApplyVerdict, destroys: usize) -> Self {
        Self {
            checked: Some((verdict, destroys)),
            ..Self::pending(run)
        }
    }
}

impl Claims {
    /// Returns the claims of a plan's token.
    pub fn of(forge_url: &str, repo: &RepoName, project: &Project) -> Self {
        Self {
            repo: subject::repo(forge_url, &repo.path),
            project: subject::project(project),
            has_short_subject: false,
            has_aws_tags: false,
            review: None,
        }
    }

    /// Returns the one of two things that goes with the token's phase.
    pub fn choose<T>(&self, for_plan: T, for_apply: T) -> T {
        match self.review {
            Some(_) => for_apply,
            None => for_plan,
        }
    }

    fn phase(&self) -> &'static str {
        self.choose("plan", "apply")
    }

    pub fn subject(&self) -> String {
        let project = format!("repo:{}:project:{}", self.repo, self.project);
        let project = match self.has_short_subject {
            true => subject::shortened(&project),
            false => project,
        };
        format!("{project}:phase:{}", self.phase())
    }

    /// Returns the payload of a token that is signed at `now`, but for its `iss`, `aud` and `jti`.
    pub fn payload(&self, now: Timestamp, lifetime: Duration) -> Value {
        let mut payload = json!({
            "sub": self.subject(),
            "iat": now / 1000,
            "nbf": now / 1000 - CLOCK_SKEW_SECONDS,
            "exp": later(now, lifetime) / 1000,
            "repo": self.repo,
            "project": self.project,
            "phase": self.phase(),
        });
        let Some(review) = &self.review else {
            return payload;
        };
        payload["pull"] = json!(review.pull.map_or("none".into(), |it| it.to_string()));
        payload["commit"] = json!(review.commit);
        payload["approvers"] = json!(review.approvers);
        (payload["verdict"], payload["destroys"]) = match review.checked {
            Some((verdict, destroys)) => (json!(verdict), json!(destroys.to_string())),
            None => (json!("pending"), json!("unknown")),
        };
        if self.has_aws_tags {
            payload[AWS_TAGS] = json!({"principal_tags": {
                "pull": [payload["pull"]],
                "commit": [payload["commit"]],
                "verdict": [payload["verdict"]],
                "destroys": [payload["destroys"]],
                "approvers": [as_aws_tag(&review.approvers)],
            }});
        }
        payload
    }
}

/// Joins as many logins as fit in a tag. It leaves out those that AWS would refuse, such as a bot's
/// with its brackets.
fn as_aws_tag(logins: &[String]) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.-@".contains(c);
    let mut tag = String::new();
    for login in logins.iter().filter(|it| it.chars().all(is_allowed)) {
        if tag.len() + login.len() <= MAX_AWS_TAG {
            tag += &format!("{login} ");
        }
    }
    tag.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims() -> Claims {
        let repo = RepoName::new("github", "acme/infra").unwrap();
        Claims::of("https://github.com", &repo, &Project::named("app", &[]))
    }

    #[test]
    fn a_short_subject_is_the_hash_that_the_manual_gives() {
        assert_eq!(
            claims().subject(),
            "repo:github.com/acme/infra:project:app:phase:plan"
        );
        let short = Claims {
            has_short_subject: true,
            ..claims()
        };
        assert_eq!(
            short.subject(),
            "95c3f6303be57c1f645f38f0af73c114:phase:plan"
        );
    }

    #[test]
    fn aws_gets_the_review_as_tags_that_it_takes() {
        let review = Review {
            pull: Some(12),
            commit: "abc".into(),
            approvers: vec!["ana".into(), "planwire[bot]".into(), "bo".into()],
            checked: Some((ApplyVerdict::Same, 2)),
        };
        let claims = Claims {
            has_aws_tags: true,
            review: Some(review),
            ..claims()
        };
        assert_eq!(
            claims.payload(0, Duration::ZERO)[AWS_TAGS]["principal_tags"],
            json!({
                "pull": ["12"], "commit": ["abc"], "verdict": ["same"], "destroys": ["2"],
                "approvers": ["ana bo"],
            })
        );
    }
}
