//! Parses a command of the form `VERB [ADDRESS] [OPTIONS] [-- ARGS]`.

use std::iter::Peekable;
use std::time::Duration;
use std::vec::IntoIter;

use strum::VariantArray;

use super::operands::{Operands, state_verb};
use super::words::{Word, split};
use super::{address, masking};
use crate::domain::command::selector::Selector;
use crate::domain::command::{
    Address, ApplyOptions, Command, ParseError, RepoAction, RepoCommand, Verb,
};
use crate::domain::pull::AutoMerge;
use crate::util::text;
use crate::util::text::nearest;

/// The engine's arguments that `plan` passes on. Others could read files or write state.
const ENGINE_ARGS: [&str; 4] = ["target", "replace", "var", DESTROY];
/// The most characters that a command may have. Slack itself cuts a message at about this length.
const MAX_CHARS: usize = 4_000;
const DESTROY: &str = "destroy";
const SELECTORS: [&str; 6] = ["p", "project", "d", "dir", "w", "workspace"];

type Words = Peekable<IntoIter<Word>>;

/// What follows the verb. `options_of` says which options a verb takes.
#[derive(Default)]
struct Arguments {
    address: Option<Address>,
    selector: Selector,
    engine_args: Vec<String>,
    reason: Option<String>,
    duration: Option<Duration>,
    force: bool,
    remaining: bool,
    plan: Option<String>,
    policy: Option<String>,
    /// The one word after `link`.
    word: Option<String>,
    operands: Operands,
    auto_merge: AutoMerge,
}

pub fn parse(text: &str) -> Result<Command, ParseError> {
    read(text).map_err(|mistake| masking::masked_mistake(mistake, text))
}

fn read(text: &str) -> Result<Command, ParseError> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let named = match first.eq_ignore_ascii_case("state") {
        true => None,
        false => Some(verb(first)?),
    };
    if named == Some(Verb::Help) {
        return Ok(Command::Help);
    }
    if text.chars().nth(MAX_CHARS).is_some() {
        return Err(ParseError::TooLong { most: MAX_CHARS });
    }
    let mut words = split(rest)?;
    let verb = named.map_or_else(|| state_verb(&mut words), Ok)?;
    let mut given = Arguments::default();
    let mut words = words.into_iter().peekable();
    while let Some(word) = words.next() {
        let Some(option) = word.option() else {
            read_bare_word(verb, &mut given, word.text)?;
            continue;
        };
        let (name, _) = name_and_value(option);
        match name.as_str() {
            "h" | "help" => return Ok(Command::Help),
            // Atlantis has this option, to add its log to the answer. It is accepted and ignored.
            "verbose" => {}
            "" if verb == Verb::Plan => {
                while let Some(word) = words.next() {
                    given.engine_args.push(engine_arg(&word, &mut words)?);
                }
            }
            name if verb == Verb::Plan && ENGINE_ARGS.contains(&name) => {
                given.engine_args.push(engine_arg(&word, &mut words)?);
            }
            name if options_of(verb).contains(&name) => {
                read_option(verb, &mut given, &word, &mut words)?;
            }
            _ => return Err(unknown_option(verb, &word, &name)),
        }
    }
    command(verb, given)
}

fn command(verb: Verb, mut given: Arguments) -> Result<Command, ParseError> {
    let reason = given.reason;
    let action = match verb {
        Verb::Help => return Ok(Command::Help),
        Verb::Link => return Ok(Command::Link { word: given.word }),
        Verb::Unlink => return Ok(Command::Unlink),
        Verb::Plan => RepoAction::Plan {
            args: given.engine_args,
        },
        Verb::Apply | Verb::Destroy => {
            let options = ApplyOptions {
                plan: given.plan,
                remaining: given.remaining,
                reason,
                auto_merge: given.auto_merge,
            };
            match verb {
                Verb::Destroy => RepoAction::Destroy(options),
                _ => RepoAction::Apply(options),
            }
        }
        Verb::Keep => RepoAction::Keep,
        Verb::Import | Verb::StateRm | Verb::StateMv | Verb::StateUnlock => {
            RepoAction::Repair(given.operands.into_repair(verb)?)
        }
        Verb::StateList => RepoAction::StateList {
            address: given.operands.addresses.pop(),
        },
        Verb::Output => RepoAction::Output {
            name: given.operands.id,
        },
        Verb::History => RepoAction::History {
            address: given.operands.addresses.pop(),
        },
        Verb::Promote => RepoAction::Promote,
        Verb::Refresh => RepoAction::Refresh,
        Verb::Lock => RepoAction::Lock {
            reason,
            duration: given.duration,
        },
        Verb::Unlock => RepoAction::Unlock { force: given.force },
        Verb::Locks => RepoAction::Locks,
        Verb::Status => RepoAction::Status,
        Verb::Show => RepoAction::Show,
        Verb::Cancel => RepoAction::Cancel,
        Verb::Resolve => RepoAction::Resolve {
            reason: reason.ok_or(ParseError::MissingReason)?,
        },
        Verb::Acknowledge => RepoAction::Acknowledge,
        Verb::Waive => RepoAction::Waive {
            policy: given.policy,
            reason,
        },
    };
    Ok(Command::Repo(RepoCommand {
        address: given.address,
        selector: given.selector,
        action,
    }))
}

fn verb(word: &str) -> Result<Verb, ParseError> {
    let named = |name: &str| name.parse::<Verb>().ok();
    match word.trim_matches(['`', '*', '_']).to_lowercase().as_str() {
        "" | "-h" | "--help" | "—help" => Ok(Verb::Help),
        "approve_policies" => Ok(Verb::Waive),
        "force-unlock" => Ok(Verb::StateUnlock),
        "outputs" => Ok(Verb::Output),
        name @ "version" => Err(ParseError::ForeignVerb {
            word: name.to_owned(),
        }),
        "ack" => Ok(Verb::Acknowledge),
        "replan" | "re-plan" | "recheck" => Ok(Verb::Plan),
        // On an open pull `apply` is no retry, so it is only suggested.
        "retry" => Err(ParseError::UnknownVerb {
            word: word.to_owned(),
            nearest: Some(Verb::Apply),
        }),
        name => {
            // `apply?` is a question, whereas `status?` does no harm.
            let asked =
                named(name.trim_end_matches(['?', '.', '!'])).filter(|verb| verb.only_reads());
            let unknown = || ParseError::UnknownVerb {
                word: word.to_owned(),
                nearest: nearest(name, Verb::VARIANTS.iter().map(|verb| verb.word()))
                    .and_then(named),
            };
            named(name).or(asked).ok_or_else(unknown)
        }
    }
}

fn options_of(verb: Verb) -> Vec<&'static str> {
    let own: &[&str] = match verb {
        Verb::Link
        | Verb::Unlink
        | Verb::Help
        | Verb::Status
        | Verb::Locks
        | Verb::Acknowledge
        | Verb::Promote => {
            return Vec::new();
        }
        Verb::Apply => &[
            "plan",
            "remaining",
            "reason",
            "auto-merge-disabled",
            "auto-merge-method",
        ],
        Verb::Destroy => &["plan", "reason"],
        Verb::Lock => &["reason", "for"],
        Verb::Unlock => &["force"],
        Verb::Resolve => &["reason"],
        Verb::Waive => &["policy", "policy-set", "reason"],
        Verb::Plan
        | Verb::Refresh
        | Verb::Show
        | Verb::Cancel
        | Verb::Keep
        | Verb::Import
        | Verb::StateRm
        | Verb::StateMv
        | Verb::StateUnlock
        | Verb::StateList
        | Verb::Output
        | Verb::History => &[],
    };
    [&SELECTORS, own].concat()
}

fn read_bare_word(verb: Verb, given: &mut Arguments, word: String) -> Result<(), ParseError> {
    let address = address::parse(&word).filter(|_| verb.takes_address() && given.address.is_none());
    if given.operands.take(verb, &word, address.is_some())? {
        return Ok(());
    }
    match address {
        Some(address) => given.address = Some(address),
        None if verb == Verb::Link && given.word.is_none() => given.word = Some(word),
        None => return Err(ParseError::StrayWord { word, verb }),
    }
    Ok(())
}

fn read_option(
    verb: Verb,
    given: &mut Arguments,
    option: &Word,
    words: &mut Words,
) -> Result<(), ParseError> {
    let (name, attached) = name_and_value(option.without_dashes());
    let name = name.as_str();
    let switch = match name {
        "force" => Some(&mut given.force),
        "remaining" => Some(&mut given.remaining),
        "auto-merge-disabled" => Some(&mut given.auto_merge.is_disabled),
        _ => None,
    };
    if let Some(switch) = switch {
        *switch = true;
        let refused = |value: &str| ParseError::StrayWord {
            word: value.to_owned(),
            verb,
        };
        return attached.map_or(Ok(()), |value| Err(refused(value)));
    }
    let is_quoted = if attached.is_some() {
        option.has_quotes
    } else {
        words.peek().is_some_and(|word| word.has_quotes)
    };
    let mut value = value_of(&spelled(name), attached, words)?;
    match name {
        "p" | "project" => given.selector.names.push(value),
        "d" | "dir" => given.selector.dirs.push(value),
        "w" | "workspace" => given.selector.workspaces.push(value),
        "policy" | "policy-set" => given.policy = Some(value),
        "plan" => given.plan = Some(value.to_lowercase()),
        "auto-merge-method" => {
            let method = serde_json::from_value(value.to_lowercase().into());
            given.auto_merge.method =
                Some(method.map_err(|_| ParseError::BadMergeMethod { word: value })?);
        }
        _ => {
            // A reason or a time needs no quotes: it runs to the next option. A lone dash is part
            // of the sentence.
            let is_more = |word: &Word| match name {
                _ if is_quoted => false,
                "for" => word.option().is_none() && address::parse(&word.text).is_none(),
                _ => word.option().is_none_or(str::is_empty),
            };
            while let Some(word) = words.next_if(is_more) {
                value.extend([" ", &word.text]);
            }
            // A pull as the last word is ambiguous: it could end the sentence, or be the command's
            // address.
            let last = value.rsplit(' ').next().unwrap_or_default();
            if !is_quoted
                && given.address.is_none()
                && address::parse(last).is_some_and(|address| address.pull.is_some())
            {
                return Err(ParseError::ReasonEndsInPull {
                    word: last.to_owned(),
                });
            }
            match name {
                "for" => given.duration = Some(duration(value)?),
                _ => given.reason = Some(value),
            }
        }
    }
    Ok(())
}

fn duration(word: String) -> Result<Duration, ParseError> {
    text::duration(&word.to_lowercase())
        .filter(|time| !time.is_zero())
        .ok_or(ParseError::BadDuration { word })
}

fn engine_arg(word: &Word, words: &mut Words) -> Result<String, ParseError> {
    match name_and_value(word.without_dashes()) {
        (name, None) if name == DESTROY => Ok(format!("-{name}")),
        (name, attached) if name != DESTROY && ENGINE_ARGS.contains(&name.as_str()) => Ok(format!(
            "-{name}={}",
            value_of(&format!("-{name}"), attached, words)?
        )),
        _ => Err(ParseError::ForbiddenArgument {
            word: word.text.clone(),
        }),
    }
}

fn value_of(option: &str, attached: Option<&str>, words: &mut Words) -> Result<String, ParseError> {
    let next = || {
        words
            .next_if(|word| word.option().is_none())
            .map(|word| word.text)
    };
    let value = attached
        .map(str::to_owned)
        .or_else(next)
        .filter(|value| !value.trim().is_empty());
    value.ok_or_else(|| ParseError::MissingValue {
        option: option.to_owned(),
    })
}

fn name_and_value(option: &str) -> (String, Option<&str>) {
    let (name, value) = option
        .split_once('=')
        .map_or((option, None), |(name, value)| (name, Some(value)));
    (name.to_lowercase(), value)
}

fn unknown_option(verb: Verb, word: &Word, name: &str) -> ParseError {
    let long_options = options_of(verb)
        .into_iter()
        .filter(|option| option.len() > 1);
    ParseError::UnknownOption {
        word: word.text.clone(),
        verb,
        nearest: nearest(name, long_options).map(spelled),
    }
}

fn spelled(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}
