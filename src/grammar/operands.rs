//! Reads the addresses and ids that the commands about a state take.

use super::words::Word;
use crate::domain::command::{ParseError, Verb};
use crate::domain::plan::address::ResourceAddress;
use crate::domain::plan::repair::Repair;

/// The words after a verb that are neither options nor the repository.
#[derive(Default)]
pub struct Operands {
    pub addresses: Vec<ResourceAddress>,
    /// The id of an object or of a lock, or the name of an output.
    pub id: Option<String>,
}

impl Operands {
    /// Takes `word` if it is what the verb needs next, and returns whether it did. `is_repo` is
    /// whether the word could be the command's repository instead.
    pub fn take(&mut self, verb: Verb, word: &str, is_repo: bool) -> Result<bool, ParseError> {
        let (most_addresses, takes_id) = match verb {
            Verb::Import => (1, true),
            Verb::StateRm => (usize::MAX, false),
            Verb::StateMv => (2, false),
            Verb::StateList | Verb::History => (1, false),
            Verb::StateUnlock | Verb::Output => (0, true),
            _ => (0, false),
        };
        if self.addresses.len() < most_addresses {
            return match ResourceAddress::parse(word) {
                Some(address) => {
                    self.addresses.push(address);
                    Ok(true)
                }
                // Such a word after `history` may be part of a sentence.
                None if is_repo || (verb == Verb::History && !word.contains('.')) => Ok(false),
                None => Err(ParseError::BadAddress {
                    word: word.to_owned(),
                }),
            };
        }
        // The id of an object can look like a repository, and always follows its address.
        if !takes_id || self.id.is_some() || (is_repo && verb != Verb::Import) {
            return Ok(false);
        }
        if word.is_empty() || word.starts_with('-') {
            return Err(ParseError::BadId {
                word: word.to_owned(),
            });
        }
        self.id = Some(word.to_owned());
        Ok(true)
    }

    /// Returns the repair that a verb asks for, once all of its operands are there.
    pub fn into_repair(self, verb: Verb) -> Result<Repair, ParseError> {
        match (verb, &self.addresses[..], self.id) {
            (Verb::Import, [address], Some(id)) => Ok(Repair::Import {
                address: address.clone(),
                id,
            }),
            (Verb::StateRm, [_, ..], _) => Ok(Repair::Remove {
                addresses: self.addresses,
            }),
            (Verb::StateMv, [from, to], _) => Ok(Repair::Move {
                from: from.clone(),
                to: to.clone(),
            }),
            (Verb::StateUnlock, _, id) => Ok(Repair::Unlock { id }),
            _ => Err(ParseError::MissingOperand { verb }),
        }
    }
}

/// Takes the second word of a `state` command out of `words`. Atlantis has the options before it,
/// as in `state -p app rm ADDRESS`.
pub fn state_verb(words: &mut Vec<Word>) -> Result<Verb, ParseError> {
    let wants_value = |word: &Word| {
        word.option()
            .is_some_and(|it| !it.contains('=') && it != "verbose")
    };
    for at in 0..words.len() {
        let verb = match words[at].text.to_lowercase().as_str() {
            _ if at > 0 && wants_value(&words[at - 1]) => continue,
            "rm" | "remove" => Verb::StateRm,
            "mv" | "move" => Verb::StateMv,
            "list" | "ls" => Verb::StateList,
            "unlock" => Verb::StateUnlock,
            _ => continue,
        };
        words.remove(at);
        return Ok(verb);
    }
    Err(ParseError::UnknownStateCommand)
}
