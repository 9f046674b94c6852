//! What a repository says about its projects, in `planwire.yaml` or else in `atlantis.yaml`.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::atlantis::{self, Stated};
use super::syntax;
use super::tree::Tree;
use crate::domain::glob::Glob;
use crate::domain::run::Problem;
use crate::domain::text;
use crate::domain::wishes::{Tools, Wishes};
use crate::domain::workflow::Workflow;

const FILE_NAMES: [&str; 2] = ["planwire.yaml", "planwire.yml"];
const LARGEST: usize = 1 << 20;

/// Why a repository's projects cannot be worked out.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{file}:{line}: {message}")]
    Mistake { file: String, line: u64, message: String },
    #[error("{0}")]
    Hook(String),
    #[error("the repository has over {} MiB of code and settings", Tree::LARGEST >> 20)]
    TooLarge,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip)]
    pub file: String,
    version: Option<Spanned<u32>>,
    #[serde(default, deserialize_with = "or_default")]
    pub projects: Vec<Declared>,
    #[serde(default, deserialize_with = "or_default")]
    pub ignore: Vec<Glob>,
    #[serde(default, deserialize_with = "or_default")]
    pub workflows: BTreeMap<String, Workflow>,
    /// There are no projects but those that it declares.
    #[serde(skip)]
    pub is_complete: bool,
    /// For the projects that it does not declare.
    #[serde(skip)]
    pub shared: Wishes,
    #[serde(skip)]
    pub unhonoured: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declared {
    pub dir: Spanned<String>,
    pub name: Option<Spanned<String>>,
    pub workspace: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub depends_on: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub var_files: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub backend_config: Vec<Spanned<String>>,
    pub workflow: Option<String>,
    #[serde(skip)]
    pub stated: Option<Stated>,
}

/// Whether a file has one of the usual names of a manifest.
pub fn is_manifest(file: &str) -> bool {
    FILE_NAMES.contains(&file) || atlantis::FILE_NAMES.contains(&file)
}

/// The names that a manifest is looked for under. `atlantis_file` takes the place of Atlantis's usual ones.
pub fn file_names(atlantis_file: Option<&str>) -> Vec<&str> {
    [&FILE_NAMES[..], atlantis_file.as_ref().map_or(&atlantis::FILE_NAMES[..], std::slice::from_ref)].concat()
}

impl Manifest {
    /// An absent or empty file declares nothing.
    pub fn read(tree: &Tree) -> Result<Self, ManifestError> {
        let names = file_names(tree.outlook.atlantis_file.as_deref());
        let mut present = names.into_iter().filter_map(|file| Some((file, tree.contents(file)?)));
        let mut manifest = match (present.next(), present.next()) {
            (None, _) => return Ok(Self::default()),
            (Some((file, bytes)), _) if !FILE_NAMES.contains(&file) => atlantis::read(tree, file, bytes)?,
            (Some((file, _)), Some((other, _))) if FILE_NAMES.contains(&other) => {
                return Err(Self::empty(file).error_at(1, format!("there is also a {other}; keep only one of them")));
            }
            (Some((file, bytes)), _) => Self::read_own(file, bytes)?,
        };
        for (name, workflow) in &mut manifest.workflows {
            for stage in workflow.take_foreign_stages() {
                let note = format!("{}: the stage `{stage}` of the workflow `{name}` is never run", manifest.file);
                manifest.unhonoured.push(note);
            }
        }
        Ok(manifest)
    }

    fn read_own(file: &str, bytes: &[u8]) -> Result<Self, ManifestError> {
        let manifest = Self { file: file.to_owned(), ..Self::empty(file).parse(bytes, LARGEST)?.unwrap_or_default() };
        match &manifest.version {
            Some(version) if version.value != 1 => {
                Err(manifest.error(version, "version: the only version is 1".into()))
            }
            _ => Ok(manifest),
        }
    }

    pub fn empty(file: &str) -> Self {
        Self { file: file.to_owned(), ..Self::default() }
    }

    pub fn parse<T: DeserializeOwned>(&self, bytes: &[u8], largest: usize) -> Result<Option<T>, ManifestError> {
        if bytes.len() > largest {
            return Err(self.error_at(1, format!("the file is over {} MiB", largest >> 20)));
        }
        read_yaml(bytes).map_err(|(line, message)| self.error_at(line, message))
    }

    /// For a project that names this workflow.
    pub fn tools(&self, workflow: Option<&str>) -> Tools {
        let workflow = workflow.filter(|name| !name.is_empty());
        let mut own_workflow = workflow.and_then(|name| self.workflows.get(name)).cloned();
        own_workflow.iter_mut().for_each(|own| drop(own.take_foreign_stages()));
        Tools { workflow: workflow.map(str::to_owned), own_workflow, ..Tools::default() }
    }

    pub fn error<T>(&self, at: &Spanned<T>, message: String) -> ManifestError {
        self.error_at(at.referenced.line(), message)
    }

    fn error_at(&self, line: u64, message: String) -> ManifestError {
        ManifestError::Mistake { file: self.file.clone(), line, message }
    }
}

impl Declared {
    pub fn stated(
        stated: Stated,
        dir: &Spanned<String>,
        name: &Option<Spanned<String>>,
        depends_on: &[Spanned<String>],
    ) -> Self {
        let (workspace, var_files, backend_config, workflow) = Default::default();
        let (dir, name, depends_on) = (dir.clone(), name.clone(), depends_on.to_vec());
        Self { dir, name, workspace, depends_on, var_files, backend_config, workflow, stated: Some(stated) }
    }
}

/// `None` for an empty file. The error is a line, and what is wrong there.
pub fn read_yaml<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<T>, (u64, String)> {
    let text = text::decode(bytes).map_err(|not_text| (1, not_text.to_string()))?;
    syntax::yaml(&text).map_err(|yaml| {
        let line = yaml.location().map_or(1, |location| location.line());
        (line, text::look_alike_in(&text, line as usize).map_or_else(|| explain(&yaml), str::to_owned))
    })
}

/// A key with nothing under it, as when its items are commented out, is as good as absent.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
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
            ManifestError::Hook(message) => Self::Hook { message },
            ManifestError::TooLarge => Self::TooLarge { message: error.to_string() },
        }
    }
}
