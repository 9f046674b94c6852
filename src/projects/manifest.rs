//! `planwire.yaml`: what a repository says about its projects.

use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::syntax;
use super::tree::Tree;
use crate::domain::glob::Glob;
use crate::domain::run::Problem;
use crate::domain::text;

pub const FILE_NAMES: [&str; 2] = ["planwire.yaml", "planwire.yml"];
const LARGEST: usize = 1 << 20;

/// Why a repository's projects cannot be worked out.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{file}:{line}: {message}")]
    Mistake { file: &'static str, line: u64, message: String },
    #[error("the repository has over {} MiB of code and settings", Tree::LARGEST >> 20)]
    TooLarge,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip)]
    file: &'static str,
    version: Option<Spanned<u32>>,
    #[serde(default, deserialize_with = "list")]
    pub projects: Vec<Declared>,
    #[serde(default, deserialize_with = "list")]
    pub ignore: Vec<Glob>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declared {
    pub dir: Spanned<String>,
    pub name: Option<Spanned<String>>,
    pub workspace: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "list")]
    pub depends_on: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "list")]
    pub var_files: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "list")]
    pub backend_config: Vec<Spanned<String>>,
}

impl Manifest {
    /// An absent or empty file declares nothing.
    pub fn read(tree: &Tree) -> Result<Self, ManifestError> {
        let mut present = FILE_NAMES.into_iter().filter_map(|file| Some((file, tree.contents(file)?)));
        let Some((file, bytes)) = present.next() else { return Ok(Self::default()) };
        let error = |line, message| ManifestError::Mistake { file, line, message };
        if let Some((other, _)) = present.next() {
            return Err(error(1, format!("there is also a {other}; keep only one of them")));
        }
        if bytes.len() > LARGEST {
            return Err(error(1, format!("the file is over {} MiB", LARGEST >> 20)));
        }
        let text = text::decode(bytes).map_err(|not_text| error(1, not_text.to_string()))?;
        let manifest = syntax::yaml::<Option<Self>>(&text).map_err(|yaml| {
            let line = yaml.location().map_or(1, |location| location.line());
            error(line, text::look_alike_in(&text, line as usize).map_or_else(|| explain(&yaml), str::to_owned))
        })?;
        let manifest = Self { file, ..manifest.unwrap_or_default() };
        match &manifest.version {
            Some(version) if version.value != 1 => {
                Err(manifest.error(version, "version: the only version is 1".into()))
            }
            _ => Ok(manifest),
        }
    }

    pub fn error<T>(&self, at: &Spanned<T>, message: String) -> ManifestError {
        ManifestError::Mistake { file: self.file, line: at.referenced.line(), message }
    }
}

/// A key with nothing under it, as when its items are commented out, is an empty list.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn explain(error: &serde_saphyr::Error) -> String {
    let message = error.without_snippet().to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    if ["budget breached", "recursion limit", "alias replay"].iter().any(|words| message.contains(words)) {
        "the file is nested over 64 deep, or has over 250,000 values once its aliases are written out".to_owned()
    } else if message.contains("expected sequence") {
        "a list is expected here; write it as [a, b], or with one `- item` a line".to_owned()
    } else if message.contains("expected mapping") {
        "keys and values are expected here; a project is written as `- dir: path`".to_owned()
    } else {
        text::explain_serde(message)
    }
}

impl From<ManifestError> for Problem {
    fn from(error: ManifestError) -> Self {
        match error {
            ManifestError::Mistake { .. } => Self::Configuration { message: error.to_string() },
            ManifestError::TooLarge => Self::TooLarge { message: error.to_string() },
        }
    }
}
