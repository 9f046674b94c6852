//! Cuts long text into parts that are each well formed: a code block or fold that a cut falls in is
//! closed before it, and opened again after it.
//!
//! Only lines that start with a fence or a `<details>` tag count. Escaping keeps outside text from
//! making such lines.

use std::fmt;

const FENCE: &str = "```";
const FOLD: &str = "<details>";

/// One part of a text. `Display` adds the lines that reopen and close any block that was cut.
#[derive(Debug)]
pub struct Part<'a> {
    /// This part's slice of the text. The slices of all parts join to the original.
    pub text: &'a str,
    before: Open<'a>,
    after: Open<'a>,
}

/// The fold and the code block that are open at some point, each as the line that opened it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Open<'a> {
    fold: Option<&'a str>,
    fence: Option<&'a str>,
}

/// Splits a text into parts that are each at most `limit` bytes long, as displayed. The limit must
/// be 128 or more.
pub fn split(text: &str, limit: usize) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut open = Open::default();
    while start < text.len() {
        let starts_a_line = start == 0 || text[..start].ends_with('\n');
        let (length, after) = next_cut(&text[start..], starts_a_line, open, limit);
        parts.push(Part {
            text: &text[start..start + length],
            before: open,
            after,
        });
        start += length;
        open = after;
    }
    parts
}

/// Returns how many bytes of `rest` the next part takes, and what is open where it ends.
fn next_cut<'a>(
    rest: &'a str,
    starts_a_line: bool,
    before: Open<'a>,
    limit: usize,
) -> (usize, Open<'a>) {
    let room = limit - before.opening().len();
    let mut taken = 0;
    let mut open = before;
    let mut between_lines = None;
    let mut between_paragraphs = None;
    for line in rest.split_inclusive('\n') {
        let next = if taken > 0 || starts_a_line {
            open.after(line.trim_end(), limit / 8)
        } else {
            open
        };
        if taken + line.len() + next.closing().len() > room {
            let cut = between_paragraphs
                .filter(|(at, _)| *at > room / 2)
                .or(between_lines);
            return cut.unwrap_or_else(|| {
                match room.saturating_sub(taken + open.closing().len()) {
                    // The line does not fit even with a part to itself.
                    space if space >= 16 && line.len() > space => {
                        (taken + cut_in_line(line, space), open)
                    }
                    _ if taken > 0 => (taken, open),
                    _ => (line.len().min(FENCE.len() - 1), open),
                }
            });
        }
        let is_opening = next.depth() > open.depth();
        taken += line.len();
        open = next;
        if line.trim().is_empty() && open == Open::default() {
            between_paragraphs = Some((taken, open));
        }
        // A cut right after an opening would leave an empty block behind.
        if !is_opening && !line.trim().is_empty() {
            between_lines = Some((taken, open));
        }
    }
    (taken, open)
}

/// Returns where to cut a line so that it fits in `space` bytes: after a space if there is one in
/// the second half, and never inside a character or an entity.
fn cut_in_line(line: &str, space: usize) -> usize {
    let fits = &line[..line.floor_char_boundary(space)];
    let after_space = fits
        .rfind(' ')
        .map(|at| at + 1)
        .filter(|&at| at > space / 2);
    let before_entity = fits
        .rfind('&')
        .filter(|&at| at > 0 && fits.len() - at < 8 && !fits[at..].contains(';'));
    after_space.or(before_entity).unwrap_or(fits.len())
}

impl<'a> Open<'a> {
    /// Returns what is open after `line`. An opening line over `longest` bytes is kept in its
    /// barest form, so that repeating it leaves room for content.
    fn after(self, line: &'a str, longest: usize) -> Self {
        let repeated = |bare| Some(if line.len() <= longest { line } else { bare });
        match self.fence {
            Some(_) if line == FENCE => Self {
                fence: None,
                ..self
            },
            Some(_) => self,
            None if line
                .strip_prefix(FENCE)
                .is_some_and(|language| !language.contains('`')) =>
            {
                Self {
                    fence: repeated(FENCE),
                    ..self
                }
            }
            None if line.starts_with("<details") && !line.ends_with("</details>") => Self {
                fold: repeated(FOLD),
                ..self
            },
            None if line == "</details>" => Self { fold: None, ..self },
            None => self,
        }
    }

    fn depth(self) -> usize {
        self.fold.iter().chain(&self.fence).count()
    }

    fn opening(self) -> String {
        self.fold
            .map(|line| format!("{line}\n\n"))
            .into_iter()
            .chain(self.fence.map(|line| format!("{line}\n")))
            .collect()
    }

    fn closing(self) -> &'static str {
        match (self.fence, self.fold) {
            (Some(_), Some(_)) => "\n```\n\n</details>",
            (Some(_), None) => "\n```",
            (None, Some(_)) => "\n\n</details>",
            (None, None) => "",
        }
    }
}

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.strip_suffix('\n').unwrap_or(self.text);
        write!(f, "{}{text}{}", self.before.opening(), self.after.closing())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Paragraphs, code blocks and folds, as the templates write them.
    fn document() -> impl Strategy<Value = String> {
        let lines = || {
            prop::collection::vec("([a-z é😀]|&amp;){0,120}", 0..12)
                .prop_map(|lines| lines.join("\n"))
        };
        let block = prop_oneof![
            lines(),
            lines().prop_map(|lines| format!("```\n{lines}\n```")),
            (lines(), "[a-z]{0,40}").prop_map(|(lines, name)| format!(
                "<details><summary>{name}</summary>\n\n```diff\n{lines}\n```\n\n</details>"
            )),
        ];
        prop::collection::vec(block, 0..6).prop_map(|blocks| blocks.join("\n\n"))
    }

    proptest! {
        #[test]
        fn any_text_rejoins_and_every_part_fits(
            text in prop_oneof![document(), "(```|<details>|</details>|\n|&|😀|[a-z ]{0,150}){0,30}"],
            limit in 128..700_usize,
        ) {
            let parts = split(&text, limit);
            prop_assert_eq!(parts.iter().map(|part| part.text).collect::<String>(), text.as_str());
            for part in parts {
                prop_assert!(!part.text.is_empty() && part.to_string().len() <= limit, "{part}");
            }
        }

        #[test]
        fn every_part_of_a_document_is_well_formed(text in document(), limit in 300..900_usize) {
            for part in split(&text, limit).iter().map(Part::to_string) {
                let lines = |start: &str| part.lines().filter(|line| line.starts_with(start)).count();
                prop_assert_eq!(lines(FENCE) % 2, 0, "{}", part);
                prop_assert_eq!(lines(FOLD), lines("</details>"), "{}", part);
                prop_assert_eq!(part.matches('&').count(), part.matches("&amp;").count(), "{}", part);
            }
        }
    }

    #[test]
    fn a_fold_goes_on_under_its_own_heading() {
        let text = format!(
            "<details><summary>db</summary>\n\n```diff\n{}```\n\n</details>",
            "+ line\n".repeat(40)
        );
        let parts: Vec<String> = split(&text, 256).iter().map(Part::to_string).collect();
        assert_eq!(parts.len(), 2);
        for part in parts {
            assert!(
                part.starts_with("<details><summary>db</summary>\n\n```diff\n+ line"),
                "{part}"
            );
            assert!(part.ends_with("+ line\n```\n\n</details>"), "{part}");
        }
    }
}
