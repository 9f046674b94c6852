//! Takes the values of `-var` out of what was typed, whether or not that is a valid command.

use std::sync::LazyLock;

use regex::Regex;

use super::plain_text;
use super::words::{folded, split};
use crate::domain::command::ParseError;
use crate::util::redact::MASK;

static VAR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)["'`]?[\p{Pd}−]+var(?:[\s=]|$)"#).expect("the pattern is valid")
});

/// Returns the text with the value of each `-var` masked, or `None` if it has no `-var`. A stray
/// word after one may be the rest of its value, so that is masked too.
pub fn without_values(text: &str) -> Option<String> {
    let text = folded(&plain_text(text, |_| None));
    let (before, rest) = text.split_at(first_var(&text)?);
    let Ok(words) = split(rest) else {
        return Some(format!("{before}-var {MASK}"));
    };
    let mut kept = Vec::new();
    let mut last_option = None;
    for word in &words {
        let is_option = word.without_dashes() != word.text;
        let (name, value) = word.without_dashes().split_once('=').unzip();
        let is_var = |name: &str| name.eq_ignore_ascii_case("var");
        kept.push(match (last_option.take(), value) {
            (Some(option), _) if is_var(option) => masked_assignment(&word.text),
            (_, Some(value)) if is_option && name.is_some_and(is_var) => {
                format!("-var={}", masked_assignment(value))
            }
            (_, None) if is_option => {
                last_option = Some(word.without_dashes());
                word.text.clone()
            }
            (None, _) if !is_option => MASK.to_owned(),
            _ => word.text.clone(),
        });
    }
    Some(format!("{before}{}", kept.join(" ")))
}

/// Masks the word that a parse error quotes, if that may hold the value of a `-var` in `text`.
pub fn masked_mistake(mut mistake: ParseError, text: &str) -> ParseError {
    let Some(from_var) = first_var(text).map(|at| &text[at..]) else {
        return mistake;
    };
    if let ParseError::UnknownOption { word, .. }
    | ParseError::StrayWord { word, .. }
    | ParseError::ForbiddenArgument { word } = &mut mistake
    {
        match word.split_once('=') {
            Some((name, _)) => *word = format!("{name}={MASK}"),
            None if !word.starts_with('-') && from_var.contains(&**word) => *word = MASK.to_owned(),
            None => {}
        }
    }
    mistake
}

fn first_var(text: &str) -> Option<usize> {
    let starts_word = |at: &usize| !text[..*at].ends_with(char::is_alphanumeric);
    VAR.find_iter(text)
        .map(|found| found.start())
        .find(starts_word)
}

fn masked_assignment(assignment: &str) -> String {
    assignment
        .split_once('=')
        .map_or(MASK.to_owned(), |(name, _)| format!("{name}={MASK}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grammar::read_slash;

    #[test]
    fn no_value_is_left_in_the_text_or_in_its_mistake() {
        let cases = [
            (
                "plan -p a -- -var pw=secret -target a.b -destroy",
                "plan -p a -- -var pw=# -target a.b -destroy",
            ),
            ("plan —var=“pw=top secret” -p a", "plan -var=pw=# -p a"),
            ("plan -- '-var=pw=[\"a\", \"secret\"]'", "plan -- -var=pw=#"),
            ("plan -- -var pw=top secret", "plan -- -var pw=# #"),
            ("plan -var pw = secret", "plan -var # # #"),
            ("plan -var 'pw=secret", "plan -var #"),
            ("apply --VAR=pw=secret", "apply -var=pw=#"),
        ];
        for (typed, expected) in cases {
            assert_eq!(without_values(typed).unwrap().replace(MASK, "#"), expected);
            assert!(
                !format!("{:?}", read_slash(typed).err()).contains("secret"),
                "{typed}"
            );
        }
        assert_eq!(without_values("plan -p my-var -- -var-file=a"), None);
    }
}
