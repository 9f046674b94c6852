//! Reads a file in HCL's own syntax or in its JSON one, into the same tree.

mod json;
mod normalize;
pub mod references;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use hcl::{Attribute, Block, BlockLabel, Body, Expression};

/// The most entries that discovery leaves in one map. hcl-rs takes quadratic time to build a map,
/// so a larger one is read as a `merge` of maps of this size.
const MAX_MAP_SIZE: usize = 128;

/// As much of a file as can be read.
#[derive(Debug, Default)]
pub struct Parsed {
    pub body: Body,
    pub error: Option<SyntaxError>,
}

#[derive(Clone, Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
    /// The text of the top-level blocks and attributes that are missing from the body.
    pub lost: String,
}

/// Parses a whole file. Returns `None` if it has a syntax error, which is left for the engine to
/// report. Maps stay whole, however large.
pub fn parse(file: &str, text: &str) -> Option<Body> {
    let Parsed { body, error } = parse_with(file, text, usize::MAX);
    error.is_none().then_some(body)
}

/// Parses as much of a file as it can, for discovery. It takes linear time, and a block that does
/// not parse takes no other with it.
pub fn parse_leniently(file: &str, text: &str) -> Parsed {
    parse_with(file, text, MAX_MAP_SIZE)
}

fn parse_with(file: &str, text: &str, largest_map: usize) -> Parsed {
    let text = text.trim_start_matches('\u{feff}');
    if file.ends_with(".json") {
        return json::parse(file, text, largest_map);
    }
    let mut structures = Vec::new();
    let mut error = None;
    let mut lines_before = 0;
    for statement in normalize::statements(text, largest_map) {
        match hcl::parse(&statement) {
            Ok(body) => structures.extend(body),
            Err(cause) => {
                error
                    .get_or_insert_with(|| SyntaxError::new(&cause, lines_before))
                    .lost += &statement
            }
        }
        lines_before += statement.matches('\n').count();
    }
    Parsed {
        body: structures.into(),
        error,
    }
}

impl SyntaxError {
    /// Converts the parser's error. It leaves out the line's text, which may hold a secret.
    fn new(cause: &hcl::Error, lines_before: usize) -> Self {
        let (line, message) = match cause {
            hcl::Error::Parse(error) => (error.location().line(), error.message()),
            _ => (1, "invalid syntax"),
        };
        Self {
            line: lines_before + line,
            message: message.to_owned(),
            lost: String::new(),
        }
    }
}

pub fn blocks<'a>(body: &'a Body, kind: &'a str) -> impl Iterator<Item = &'a Block> {
    body.blocks()
        .filter(move |block| block.identifier() == kind)
}

/// Returns the block's first label, or `""` if it has none.
pub fn label(block: &Block) -> &str {
    block.labels().first().map_or("", BlockLabel::as_str)
}

pub fn attribute<'a>(body: &'a Body, key: &str) -> Option<&'a Expression> {
    body.attributes()
        .find(|attribute| attribute.key() == key)
        .map(Attribute::expr)
}

/// Returns each piece of text in double quotes. It is for files that do not parse.
pub fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .flat_map(|line| line.split('"').skip(1).step_by(2))
}

/// The files that do not parse, each with its error.
pub type Unreadable = BTreeMap<String, SyntaxError>;
