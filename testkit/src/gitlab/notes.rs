//! Notes, and the quick actions in them.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::api::{Answer, FORBIDDEN, NOT_FOUND, Request};
use super::model::{Site, stamp};

const QUICK_ACTIONS: [&str; 6] = ["merge", "approve", "close", "label", "assign", "rebase"];

#[derive(Default)]
pub struct Note {
    iid: usize,
    author: &'static str,
    body: String,
    is_system: bool,
    is_internal: bool,
    /// Set for a note on the code.
    path: Option<String>,
    created_at: DateTime<Utc>,
    updated_at: DateTime<Utc>,
}

impl Site {
    pub fn answer_on_notes(&mut self, request: &Request, iid: usize, path: &[&str]) -> Answer {
        let id = path.first().map(|id| {
            id.parse()
                .ok()
                .filter(|id| self.notes.get(id).is_some_and(|note| note.iid == iid))
        });
        match (
            request.method,
            id.map(|id| id.ok_or(NOT_FOUND)).transpose()?,
        ) {
            ("GET", None) => {
                let ids = self
                    .notes
                    .iter()
                    .filter(|(_, note)| note.iid == iid)
                    .map(|(id, _)| *id);
                let mut notes: Vec<Value> = ids.map(|id| self.note_json(id)).collect();
                if request.get("sort") != Some("asc") {
                    notes.reverse();
                }
                Ok((200, notes.into()))
            }
            ("POST", None) => {
                let body = self.body_of(request)?;
                let is_internal = request.get("internal") == Some("true");
                let path = request.get("position[new_path]").map(str::to_owned);
                let id = self.add_note(Note {
                    iid,
                    author: request.login,
                    body,
                    is_internal,
                    path,
                    ..Note::default()
                });
                Ok((201, self.announce_note(id, "create")))
            }
            (_, Some(id)) if self.notes[&id].author != request.login => Err(FORBIDDEN),
            ("PUT", Some(id)) => {
                let body = self.body_of(request)?;
                self.notes
                    .entry(id)
                    .and_modify(|note| (note.body, note.updated_at) = (body, Utc::now()));
                self.touch(iid);
                Ok((200, self.announce_note(id, "update")))
            }
            // No webhook tells of this.
            ("DELETE", Some(id)) => self
                .notes
                .remove(&id)
                .map(|_| (204, Value::Null))
                .ok_or(NOT_FOUND),
            _ => Err(NOT_FOUND),
        }
    }

    pub fn add_system_note(&mut self, iid: usize, author: &'static str, words: &str) {
        self.add_note(Note {
            iid,
            author,
            body: words.to_owned(),
            is_system: true,
            ..Note::default()
        });
    }

    fn add_note(&mut self, note: Note) -> u64 {
        self.touch(note.iid);
        self.notes_made += 1;
        let created_at = Utc::now();
        self.notes.insert(
            self.notes_made,
            Note {
                created_at,
                updated_at: created_at + TimeDelta::milliseconds(3),
                ..note
            },
        );
        self.notes_made
    }

    /// GitLab does this at most once in a minute.
    fn touch(&mut self, iid: usize) {
        let updated_at = &mut self.requests[iid - 1].updated_at;
        if Utc::now() - *updated_at > TimeDelta::minutes(1) {
            *updated_at = Utc::now();
        }
    }

    /// GitLab would not run a quick action inside a fence, but it is a complaint there too, as text
    /// can close one.
    fn body_of(&self, request: &Request) -> Result<String, (u16, &'static str)> {
        let body = request
            .get("body")
            .filter(|body| (1..=1_000_000).contains(&body.chars().count()));
        let body = body
            .ok_or((400, "400 Bad request - Note is invalid"))?
            .replace('\r', "");
        let command = |line: &str| {
            line.strip_prefix('/')
                .and_then(|rest| rest.split(' ').next())
                .map(str::to_lowercase)
        };
        for action in body
            .lines()
            .filter_map(command)
            .filter(|word| QUICK_ACTIONS.contains(&word.as_str()))
        {
            self.traffic
                .complain(format!("{} ran the quick action /{action}", request.login));
        }
        Ok(body)
    }

    fn announce_note(&mut self, id: u64, action: &str) -> Value {
        let Note {
            iid,
            body,
            is_internal,
            ..
        } = &self.notes[&id];
        let details = json!({
            "id": id, "note": body, "noteable_type": "MergeRequest", "system": false, "internal": is_internal,
            "action": action,
        });
        let event = if *is_internal {
            "Confidential Note Hook"
        } else {
            "Note Hook"
        };
        self.announce(
            event,
            json!({"object_kind": "note", "object_attributes": details, "merge_request": {"iid": iid}}),
        );
        self.note_json(id)
    }

    fn note_json(&self, id: u64) -> Value {
        let note = &self.notes[&id];
        let mut fields = json!({
            "id": id, "author": self.user(note.author), "body": note.body, "system": note.is_system,
            "internal": note.is_internal, "created_at": stamp(note.created_at), "updated_at": stamp(note.updated_at),
        });
        if let Some(path) = &note.path {
            fields["position"] = json!({"new_path": path});
        }
        fields
    }
}
