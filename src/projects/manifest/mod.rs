//! Reads the manifest, in which a repository describes its projects: `planwire.yaml`, or else
//! `atlantis.yaml`.

pub mod atlantis;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::Spanned;

use self::atlantis::Stated;
use super::file_kinds::{MANIFEST_FILES, manifest_names};
use super::path;
use super::tree::Tree;
use super::yaml::read_yaml;
use crate::domain::project::ProjectKey;
use crate::domain::project::config::{ProjectConfig, Toolchain};
use crate::domain::project::glob::Glob;
use crate::domain::project::workflow::Workflow;
use crate::domain::pull::MergeMethod;
use crate::domain::pull::run::Problem;
use crate::projects::yaml::or_default;

const MAX_FILE_BYTES: usize = 1 << 20;

/// Why a repository's projects cannot be worked out.
#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("{file}:{line}: {message}")]
    Mistake {
        file: String,
        line: u64,
        message: String,
    },
    #[error("{0}")]
    Hook(String),
    /// Terragrunt could not generate a stack.
    #[error("{0}")]
    Stack(String),
    #[error("the repository has over {} MiB of code and settings", Tree::MAX_BYTES >> 20)]
    TooLarge,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip)]
    pub file: String,
    #[cfg_attr(test, schemars(with = "Option<u32>", range(min = 1, max = 1)))]
    version: Option<Spanned<u32>>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<Declared>>"))]
    pub projects: Vec<Declared>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<Glob>>"))]
    pub ignore: Vec<Glob>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<BTreeMap<String, Workflow>>"))]
    pub workflows: BTreeMap<String, Workflow>,
    pub merge_method: Option<MergeMethod>,
    /// There are no projects but those that it declares.
    #[serde(skip)]
    pub is_complete: bool,
    /// For the projects that it does not declare.
    #[serde(skip)]
    pub shared: ProjectConfig,
    #[serde(skip)]
    pub unhonoured: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Declared {
    #[cfg_attr(test, schemars(with = "String"))]
    pub dir: Spanned<String>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub name: Option<Spanned<String>>,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub workspace: Option<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub depends_on: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub var_files: Vec<Spanned<String>>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub backend_config: Vec<Spanned<String>>,
    pub workflow: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub volatile: Vec<Spanned<String>>,
    #[serde(skip)]
    pub stated: Option<Stated>,
}

impl Manifest {
    /// Reads the tree's manifest. An absent or empty file declares nothing.
    pub fn read(tree: &Tree) -> Result<Self, ManifestError> {
        let names = manifest_names(tree.options.atlantis_file.as_deref());
        let mut present = names
            .into_iter()
            .filter_map(|file| Some((file, tree.contents(file)?)));
        let mut manifest = match (present.next(), present.next()) {
            (None, _) => return Ok(Self::default()),
            (Some((file, bytes)), _) if !MANIFEST_FILES.contains(&file) => {
                atlantis::read(tree, file, bytes)?
            }
            (Some((file, _)), Some((other, _))) if MANIFEST_FILES.contains(&other) => {
                return Err(Self::empty(file)
                    .error_at(1, format!("there is also a {other}; keep only one of them")));
            }
            (Some((file, bytes)), _) => Self::read_own(file, bytes)?,
        };
        for (name, workflow) in &mut manifest.workflows {
            for stage in workflow.take_foreign_stages() {
                let note = format!(
                    "{}: the stage `{stage}` of the workflow `{name}` is never run",
                    manifest.file
                );
                manifest.unhonoured.push(note);
            }
        }
        Ok(manifest)
    }

    fn read_own(file: &str, bytes: &[u8]) -> Result<Self, ManifestError> {
        let manifest = Self {
            file: file.to_owned(),
            ..Self::empty(file)
                .parse(bytes, MAX_FILE_BYTES)?
                .unwrap_or_default()
        };
        match &manifest.version {
            Some(version) if version.value != 1 => {
                Err(manifest.error(version, "version: the only version is 1".into()))
            }
            _ => Ok(manifest),
        }
    }

    pub fn empty(file: &str) -> Self {
        Self {
            file: file.to_owned(),
            ..Self::default()
        }
    }

    pub fn parse<T: DeserializeOwned>(
        &self,
        bytes: &[u8],
        largest: usize,
    ) -> Result<Option<T>, ManifestError> {
        if bytes.len() > largest {
            return Err(self.error_at(1, format!("the file is over {} MiB", largest >> 20)));
        }
        read_yaml(bytes).map_err(|(line, message)| self.error_at(line, message))
    }

    /// Returns the directories of the declared projects. Discovery adds no other project in these.
    pub fn declared_dirs(&self) -> BTreeSet<String> {
        let dir = |declared: &Declared| match &declared.stated {
            Some(stated) => Some(stated.project.key.dir.clone()),
            None => path::join(".", declared.dir.value.trim()),
        };
        self.projects.iter().filter_map(dir).collect()
    }

    pub fn is_atlantis(&self) -> bool {
        !self.file.is_empty() && !MANIFEST_FILES.contains(&self.file.as_str())
    }

    /// Returns the file in which to tell people to declare something. That is the one in use, as a
    /// new `planwire.yaml` would take the place of Atlantis's file.
    pub fn file_to_edit(&self) -> &str {
        if self.file.is_empty() {
            MANIFEST_FILES[0]
        } else {
            &self.file
        }
    }

    pub fn ignores(&self, key: &ProjectKey) -> bool {
        self.ignore.iter().any(|glob| glob.matches_project(key))
    }

    /// Returns the toolchain of a project that names this workflow, with the manifest's own
    /// definition of the workflow if it has one.
    pub fn tools(&self, workflow: Option<&str>) -> Toolchain {
        let workflow = workflow.filter(|name| !name.is_empty());
        let mut own_workflow = workflow.and_then(|name| self.workflows.get(name)).cloned();
        own_workflow
            .iter_mut()
            .for_each(|own| drop(own.take_foreign_stages()));
        Toolchain {
            workflow: workflow.map(str::to_owned),
            own_workflow,
            ..Toolchain::default()
        }
    }

    pub fn error<T>(&self, at: &Spanned<T>, message: String) -> ManifestError {
        self.error_at(at.referenced.line(), message)
    }

    fn error_at(&self, line: u64, message: String) -> ManifestError {
        ManifestError::Mistake {
            file: self.file.clone(),
            line,
            message,
        }
    }
}

impl Declared {
    /// Makes the entry for a project of an `atlantis.yaml`.
    pub fn stated(
        stated: Stated,
        dir: &Spanned<String>,
        name: &Option<Spanned<String>>,
        depends_on: &[Spanned<String>],
    ) -> Self {
        Self {
            dir: dir.clone(),
            name: name.clone(),
            workspace: None,
            depends_on: depends_on.to_vec(),
            var_files: Vec::new(),
            backend_config: Vec::new(),
            workflow: None,
            volatile: Vec::new(),
            stated: Some(stated),
        }
    }
}

impl From<ManifestError> for Problem {
    fn from(error: ManifestError) -> Self {
        match error {
            ManifestError::Mistake { .. } => Self::Configuration {
                message: error.to_string(),
            },
            ManifestError::Hook(message) => Self::Hook { message },
            ManifestError::Stack(message) => Self::Configuration { message },
            ManifestError::TooLarge => Self::TooLarge {
                message: error.to_string(),
            },
        }
    }
}
