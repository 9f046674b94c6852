//! A repository's labels, and those of its pulls.

use serde_json::{Value, json};

use super::api::{Answer, NOT_FOUND, Request};
use super::model::Repo;
use super::shapes::{filled, node};

impl Repo {
    pub fn create_label(&mut self, asked: &Value) -> Answer {
        let is_color = asked["color"]
            .as_str()
            .is_some_and(|color| color.len() == 6 && hex::decode(color).is_ok());
        if !is_color
            || self
                .labels
                .iter()
                .any(|label| label["name"] == asked["name"])
        {
            return Err((422, "Validation Failed"));
        }
        let more = [
            ("id", json!(self.labels.len() + 1)),
            ("default", json!(false)),
            ("description archived_at archived_by", Value::Null),
        ];
        self.labels.push(node(filled(asked.clone(), &more), "url"));
        Ok((201, self.labels[self.labels.len() - 1].clone()))
    }

    /// The real GitHub makes a label that is missing, if the token may.
    pub fn answer_on_labels(&mut self, request: &Request, number: usize, path: &[&str]) -> Answer {
        let own = &mut self.pulls[number - 1].labels;
        let action = match (request.method, path) {
            ("GET", []) => return Ok((200, own.clone().into())),
            ("POST", []) => {
                for name in request.body["labels"]
                    .as_array()
                    .ok_or((422, "Validation Failed"))?
                {
                    let known = self
                        .labels
                        .iter()
                        .find(|label| label["name"] == *name)
                        .ok_or((422, "Validation Failed"))?;
                    own.extend((!own.contains(known)).then(|| known.clone()));
                }
                "labeled"
            }
            ("DELETE", [name]) => {
                own.remove(
                    own.iter()
                        .position(|label| label["name"] == *name)
                        .ok_or(NOT_FOUND)?,
                );
                "unlabeled"
            }
            _ => return Err(NOT_FOUND),
        };
        self.announce("pull_request", action, number);
        Ok((200, self.pulls[number - 1].labels.clone().into()))
    }
}
