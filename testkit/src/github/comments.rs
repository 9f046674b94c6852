//! Comments and reviews.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::api::{Answer, NOT_FOUND, Request};
use super::model::{Comment, Repo, now, stamp};
use super::shapes::{filled, links, node, user};

impl Repo {
    pub fn list_comments(&self, request: &Request, wanted: impl Fn(&Comment) -> bool) -> Answer {
        let is_recent = |comment: &Comment| {
            request
                .query
                .get("since")
                .is_none_or(|since| comment.updated_at >= *since)
        };
        let ids = self
            .comments
            .iter()
            .filter(|(_, comment)| wanted(comment) && is_recent(comment))
            .map(|(id, _)| *id);
        Ok((
            200,
            ids.map(|id| self.comment_json(&request.site_url, id))
                .collect(),
        ))
    }

    /// `fields` has its body, and for a comment on the code, its path.
    pub fn add_comment(&mut self, request: &Request, pull: usize, fields: &Value) -> Answer {
        let author = request.account.login.clone();
        let path = fields["path"].as_str().map(str::to_owned);
        let at = now();
        self.comments_made += 1;
        let saved = at.parse::<DateTime<Utc>>().unwrap()
            + TimeDelta::seconds(self.saves_comments_slowly.into());
        let updated_at = stamp(saved);
        let comment = Comment {
            pull,
            author,
            body: body_of(fields)?,
            path,
            created_at: at,
            updated_at,
            is_edited: false,
        };
        self.comments.insert(self.comments_made, comment);
        Ok((
            201,
            self.announce_comment(request, "created", self.comments_made),
        ))
    }

    pub fn change_comment(&mut self, request: &Request, id: u64) -> Answer {
        let comment = self.comments.get_mut(&id).ok_or(NOT_FOUND)?;
        match request.method {
            "DELETE" => {
                self.announce_comment(request, "deleted", id);
                self.comments
                    .remove(&id)
                    .map(|_| (204, Value::Null))
                    .ok_or(NOT_FOUND)
            }
            "PATCH" => {
                let body = body_of(&request.body)?;
                if body != comment.body {
                    comment.body = body;
                    comment.is_edited = true;
                    comment.updated_at = now().max(comment.updated_at.clone());
                }
                Ok((200, self.announce_comment(request, "edited", id)))
            }
            _ => Err(NOT_FOUND),
        }
    }

    pub fn add_review(&mut self, request: &Request, number: usize) -> Answer {
        let pull = &mut self.pulls[number - 1];
        let login = &request.account.login;
        let state = match request.body["event"].as_str() {
            Some("APPROVE") if *login != pull.author => "APPROVED",
            Some("REQUEST_CHANGES") if *login != pull.author => "CHANGES_REQUESTED",
            Some("COMMENT") => "COMMENTED",
            _ => return Err((422, "Unprocessable Entity")),
        };
        let id = number * 1000 + pull.reviews.len();
        let body = request.body["body"].as_str().unwrap_or_default();
        let commit = request.body["commit_id"].as_str();
        let review = json!({
            "author_association": "MEMBER", "_links": links("html pull_request"),
            "id": id, "user": user(login), "state": state, "body": body, "commit_id": commit.unwrap_or(&pull.head),
            "submitted_at": now(), "html_url": format!("{}/{}/pull/{number}#pullrequestreview-{id}", request.site_url, self.name),
        });
        let review = node(review, "pull_request_url");
        pull.reviews.push(review.clone());
        // Whoever has submitted a review no longer counts as a requested reviewer.
        pull.requested_reviewers
            .retain(|role| role.login() != login);
        for comment in request.body["comments"].as_array().into_iter().flatten() {
            self.add_comment(request, number, comment)?;
        }
        self.announce("pull_request_review", "submitted", number);
        Ok((200, review))
    }

    fn announce_comment(&mut self, request: &Request, action: &str, id: u64) -> Value {
        self.pulls[self.comments[&id].pull - 1].updated_at = now();
        let Comment { pull, path, .. } = &self.comments[&id];
        let comment = self.comment_json(&request.site_url, id);
        self.events.push(match path {
            Some(_) => (
                "pull_request_review_comment",
                json!({"action": action, "comment": comment, "pull_request": {"number": pull}}),
            ),
            None => (
                "issue_comment",
                json!({"action": action, "comment": comment, "issue": {"number": pull, "pull_request": {}}}),
            ),
        });
        comment
    }

    fn comment_json(&self, site_url: &str, id: u64) -> Value {
        let Comment {
            pull,
            author,
            body,
            path,
            created_at,
            updated_at,
            ..
        } = &self.comments[&id];
        let fields = json!({
            "id": id, "node_id": format!("IC_{id}"),
            "user": user(author), "body": body, "created_at": created_at, "updated_at": updated_at,
            "html_url": format!("{site_url}/{}/pull/{pull}#issuecomment-{id}", self.name),
        });
        let Some(path) = path else {
            return node(fields, "url issue_url");
        };
        let more = [
            ("path", json!(path)),
            (
                "commit_id original_commit_id",
                json!(self.pulls[pull - 1].head),
            ),
            ("diff_hunk", json!("")),
            ("pull_request_review_id", Value::Null),
            ("author_association", json!("MEMBER")),
            ("_links", links("self html pull_request")),
        ];
        node(filled(fields, &more), "url pull_request_url")
    }
}

fn body_of(fields: &Value) -> Result<String, (u16, &'static str)> {
    let body = fields["body"]
        .as_str()
        .filter(|body| (1..=65_536).contains(&body.chars().count()));
    body.map(str::to_owned)
        .ok_or((422, "Body is too long (maximum is 65536 characters)"))
}
