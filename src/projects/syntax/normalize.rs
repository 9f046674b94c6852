//! Rewrites HCL that the engines accept into HCL of the same meaning that hcl-rs accepts, and reads
//! in linear time.
//!
//! | The engines accept | It becomes |
//! |---|---|
//! | A key that is repeated in a map | The last entry alone |
//! | A line break anywhere between brackets | A space |
//! | CRLF and comments between any two words | LF, or a space |
//! | An empty heredoc | `""` |
//! | A heredoc with a line that only starts with its delimiter | One with a longer delimiter |
//! | A very large map | A `merge` of small ones |

use std::collections::HashSet;
use std::ops::Range;

const DELIMITER_SUFFIX: &str = "_OF_HEREDOC";

/// The kind of construct that the normalizer is inside.
enum Context<'a> {
    /// The file or a block. After an `=`, a brace opens a map and not a block.
    Body {
        is_in_value: bool,
    },
    Map(Map),
    /// Brackets, parentheses, a `for` in braces or an interpolation, in all of which a line break
    /// means nothing.
    Brackets,
    Quotes,
    Heredoc(Heredoc<'a>),
}

/// A map that is being read. Its positions are offsets in the output.
struct Map {
    start: usize,
    entries: Vec<Entry>,
    is_in_entry: bool,
}

struct Entry {
    start: usize,
    key_end: Option<usize>,
}

struct Heredoc<'a> {
    delimiter: &'a str,
    /// Where the opening delimiter ends in the output.
    opening_end: usize,
    needs_longer_delimiter: bool,
}

struct Normalizer<'a> {
    rest: &'a str,
    largest_map: usize,
    /// The constructs that are open, from the outermost. The first is the file's own body, which is
    /// never taken off.
    contexts: Vec<Context<'a>>,
    /// The statement so far.
    output: String,
    /// Changes to the output that are only known after it is written.
    edits: Vec<(Range<usize>, String)>,
    /// The number of line breaks that were taken out. They go back in at the next one that stays,
    /// so that line numbers stay right.
    owed_lines: usize,
    statements: Vec<String>,
}

/// Normalizes a file, and splits it into its top-level blocks, attributes and empty lines. Together
/// they have as many lines as the file.
pub fn statements(text: &str, largest_map: usize) -> Vec<String> {
    let mut normalizer = Normalizer {
        rest: text,
        largest_map,
        contexts: vec![Context::Body { is_in_value: false }],
        output: String::new(),
        edits: Vec::new(),
        owed_lines: 0,
        statements: Vec::new(),
    };
    while let Some(next) = normalizer.rest.chars().next() {
        match normalizer.contexts.last() {
            Some(Context::Quotes) => normalizer.in_quotes(next),
            Some(Context::Heredoc(_)) => normalizer.in_heredoc(next),
            _ => normalizer.in_code(next),
        }
    }
    normalizer.end_statement();
    normalizer.statements
}

impl<'a> Normalizer<'a> {
    fn skip(&mut self, bytes: usize) -> &'a str {
        let (skipped, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        skipped
    }

    fn copy(&mut self, bytes: usize) {
        let text = self.skip(bytes);
        self.output.push_str(text);
    }

    fn in_code(&mut self, next: char) {
        if next == '#' || self.rest.starts_with("//") {
            self.skip(self.rest.find('\n').unwrap_or(self.rest.len()));
        } else if self.rest.starts_with("/*") {
            self.block_comment();
        } else if self.rest.starts_with("\r\n") {
            self.skip(1);
        } else if next == '\n' {
            self.line_break();
        } else if next == ' ' || next == '\t' {
            self.copy(1);
        } else {
            self.track_position(next);
            self.token(next);
        }
    }

    fn block_comment(&mut self) {
        match self.rest[2..].find("*/") {
            Some(length) => {
                self.owed_lines += self.skip(length + 4).matches('\n').count();
                self.output.push(' ');
            }
            // The comment is never closed. It is copied, for the parser to refuse.
            None => self.copy(self.rest.len()),
        }
    }

    fn line_break(&mut self) {
        self.skip(1);
        self.owed_lines += 1;
        match self.contexts.last_mut() {
            Some(Context::Body { is_in_value }) => *is_in_value = false,
            Some(Context::Map(map)) => map.is_in_entry = false,
            _ => return self.output.push(' '),
        }
        self.output.extend(std::iter::repeat_n(
            '\n',
            std::mem::take(&mut self.owed_lines),
        ));
        if self.contexts.len() == 1 {
            self.end_statement();
        }
    }

    /// Notes where a value starts in a body, and where entries and their keys lie in a map.
    fn track_position(&mut self, next: char) {
        let at = self.output.len();
        let is_assignment = matches!(next, '=' | ':') && !self.rest[1..].starts_with(next);
        match self.contexts.last_mut() {
            Some(Context::Body { is_in_value }) => *is_in_value |= is_assignment,
            Some(Context::Map(map))
                if map.entries.is_empty() && starts_with_word(self.rest, "for") =>
            {
                self.contexts.pop();
                self.contexts.push(Context::Brackets);
            }
            Some(Context::Map(map)) => match (next, map.entries.last_mut()) {
                (',' | '}', _) => map.is_in_entry = false,
                _ if !map.is_in_entry => {
                    map.is_in_entry = true;
                    map.entries.push(Entry {
                        start: at,
                        key_end: None,
                    });
                }
                (_, Some(entry)) if is_assignment => entry.key_end = entry.key_end.or(Some(at)),
                _ => {}
            },
            _ => {}
        }
    }

    fn token(&mut self, next: char) {
        if self.rest.starts_with("::") || self.rest.starts_with("==") {
            return self.copy(2);
        }
        if let Some((opening, delimiter)) = heredoc_opening(self.rest) {
            return self.open_heredoc(opening, delimiter);
        }
        let start = self.output.len();
        self.copy(next.len_utf8());
        match (next, self.contexts.last()) {
            ('"', _) => self.contexts.push(Context::Quotes),
            ('(' | '[', _) => self.contexts.push(Context::Brackets),
            ('{', Some(Context::Body { is_in_value: false })) => {
                self.contexts.push(Context::Body { is_in_value: false })
            }
            ('{', _) => self.contexts.push(Context::Map(Map {
                start,
                entries: Vec::new(),
                is_in_entry: false,
            })),
            (')' | ']' | '}', _) if self.contexts.len() > 1 => {
                if let Some(Context::Map(map)) = self.contexts.pop() {
                    self.drop_repeated_keys(&map);
                    self.split_if_large(&map);
                }
            }
            _ => {}
        }
    }

    fn drop_repeated_keys(&mut self, map: &Map) {
        let mut later_keys = HashSet::new();
        let mut end = self.output.len();
        for entry in map.entries.iter().rev() {
            let key = entry
                .key_end
                .map(|key_end| self.output[entry.start..key_end].trim_end());
            if key.is_some_and(|key| !later_keys.insert(key)) {
                let line_breaks = self.output[entry.start..end].matches('\n').collect();
                self.edits.push((entry.start..end, line_breaks));
            }
            end = entry.start;
        }
    }

    fn split_if_large(&mut self, map: &Map) {
        if map.entries.len() <= self.largest_map {
            return;
        }
        self.insert(map.start, " merge(");
        for entry in map.entries.iter().step_by(self.largest_map).skip(1) {
            self.insert(entry.start, "}, {");
        }
        self.output.push(')');
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.edits.push((at..at, text.to_owned()));
    }

    fn in_quotes(&mut self, next: char) {
        match next {
            '\\' if self.rest[1..].starts_with(['\\', '"']) => self.copy(2),
            '"' => {
                self.copy(1);
                self.contexts.pop();
            }
            // The quotes were left open, which is a mistake of this line alone.
            '\n' => drop(self.contexts.pop()),
            _ => self.in_template(next),
        }
    }

    fn in_template(&mut self, next: char) {
        if self.rest.starts_with("$${") || self.rest.starts_with("%%{") {
            self.copy(3);
        } else if self.rest.starts_with("${") || self.rest.starts_with("%{") {
            self.copy(2);
            self.contexts.push(Context::Brackets);
        } else {
            self.copy(next.len_utf8());
        }
    }

    /// Starts a heredoc, or writes `""` for an empty one. `opening` is as in `<<-EOT`, and the end
    /// of the line follows it.
    fn open_heredoc(&mut self, opening: &str, delimiter: &'a str) {
        let after_opening = self.rest.split_once('\n').map_or("", |(_, after)| after);
        let line = first_line(after_opening);
        if line.trim() == delimiter {
            self.rest = &after_opening[line.len()..];
            self.owed_lines += 1;
            return self.output.push_str("\"\"");
        }
        self.copy(opening.len());
        let heredoc = Heredoc {
            delimiter,
            opening_end: self.output.len(),
            needs_longer_delimiter: false,
        };
        self.contexts.push(Context::Heredoc(heredoc));
    }

    fn in_heredoc(&mut self, next: char) {
        self.in_template(next);
        let (Some(Context::Heredoc(heredoc)), '\n') = (self.contexts.last_mut(), next) else {
            return;
        };
        let line = first_line(self.rest);
        if line.trim() != heredoc.delimiter {
            heredoc.needs_longer_delimiter |=
                starts_with_word(line.trim_start(), heredoc.delimiter);
            return;
        }
        let renamed_at = heredoc
            .needs_longer_delimiter
            .then_some(heredoc.opening_end);
        self.contexts.pop();
        self.copy(line.trim_end().len());
        if let Some(opening_end) = renamed_at {
            self.insert(opening_end, DELIMITER_SUFFIX);
            self.output.push_str(DELIMITER_SUFFIX);
        }
    }

    fn end_statement(&mut self) {
        self.edits
            .sort_by_key(|(range, _)| (range.start, range.end));
        let mut statement = String::with_capacity(self.output.len());
        let mut copied_to = 0;
        for (range, replacement) in self.edits.drain(..) {
            // An edit within an entry that was dropped goes with it.
            if range.start >= copied_to {
                statement += &self.output[copied_to..range.start];
                statement += &replacement;
                copied_to = range.end;
            }
        }
        statement += &self.output[copied_to..];
        self.statements.push(statement);
        self.output.clear();
    }
}

/// Returns the whole opening, such as `<<-EOT`, and its delimiter, if `text` starts a heredoc.
fn heredoc_opening(text: &str) -> Option<(&str, &str)> {
    let after_marker = text
        .strip_prefix("<<-")
        .or_else(|| text.strip_prefix("<<"))?;
    let after_delimiter = after_marker.trim_start_matches(is_in_identifier);
    let delimiter = &after_marker[..after_marker.len() - after_delimiter.len()];
    let ends_line = after_delimiter.starts_with('\n') || after_delimiter.starts_with("\r\n");
    let opening = &text[..text.len() - after_delimiter.len()];
    (ends_line && !delimiter.is_empty()).then_some((opening, delimiter))
}

fn first_line(text: &str) -> &str {
    text.split_once('\n').map_or(text, |(line, _)| line)
}

fn starts_with_word(text: &str, word: &str) -> bool {
    text.strip_prefix(word)
        .is_some_and(|rest| !rest.starts_with(is_in_identifier))
}

fn is_in_identifier(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}
