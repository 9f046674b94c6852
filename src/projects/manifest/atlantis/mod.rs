//! Reads `atlantis.yaml` as a manifest.

mod file;
mod patterns;

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::Value;
use serde_saphyr::Spanned;

use self::file::{Discovery, File, Foreign, LockMode, RepoLocks};
pub use self::patterns::Patterns;
use super::{Declared, Manifest, ManifestError};
use crate::domain::project::config::{ProjectConfig, ProjectRules, Requirement, Toggle, Toolchain};
use crate::domain::project::glob::Glob;
use crate::domain::project::{DEFAULT_WORKSPACE, Project, ProjectKey, version};
use crate::projects::tree::Tree;
use crate::projects::{file_kinds, path};

/// The size limit of an `atlantis.yaml`. It is large because these files are often generated, with
/// every path spelt out.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// A project as Atlantis has it: nothing about it is inferred, and its directory need not have any
/// code yet.
#[derive(Debug)]
pub struct Stated {
    pub project: Project,
    pub patterns: Patterns,
    pub group: i64,
}

struct Reader<'a> {
    tree: &'a Tree,
    manifest: Manifest,
    /// Each key that is not honoured, with its first line and what happens instead.
    unhonoured: BTreeMap<String, (u64, &'static str)>,
}

pub fn read(tree: &Tree, name: &str, bytes: &[u8]) -> Result<Manifest, ManifestError> {
    let manifest = Manifest::empty(name);
    let Some(mut file) = manifest.parse::<File>(bytes, MAX_FILE_BYTES)? else {
        return Ok(manifest);
    };
    if !(2..=3).contains(&file.version.value) {
        return Err(manifest.error(&file.version, "version: write 3".into()));
    }
    let mut reader = Reader {
        tree,
        manifest,
        unhonoured: BTreeMap::new(),
    };
    reader.read_top(&mut file);
    let names: BTreeSet<&str> = file
        .projects
        .iter()
        .flat_map(|it| &it.name)
        .map(|name| name.value.as_str())
        .collect();
    for project in &file.projects {
        for unknown in project
            .depends_on
            .iter()
            .filter(|name| !names.contains(name.value.as_str()))
        {
            reader.pass_over(
                &format!("depends_on: {}", unknown.value),
                unknown,
                "no project has that name",
            );
        }
        reader.read_project(project)?;
    }
    Ok(reader.finish())
}

impl Reader<'_> {
    fn read_top(&mut self, file: &mut File) {
        self.pass_over_all([
            (
                "delete_source_branch_on_merge",
                &file.delete_source_branch_on_merge,
                "have the forge delete branches",
            ),
            (
                "allowed_regexp_prefixes",
                &file.allowed_regexp_prefixes,
                "`-p` takes globs",
            ),
            (
                "silence_pr_comments",
                &file.silence_pr_comments,
                "a plan is reviewed in its comment",
            ),
            (
                "emoji_reaction",
                &file.emoji_reaction,
                "a command is answered in words",
            ),
            ("policies", &file.policies, "policies are set on the server"),
        ]);
        if let Some(aborts) = file
            .abort_on_execution_order_fail
            .as_ref()
            .filter(|aborts| !aborts.value)
        {
            self.pass_over(
                "abort_on_execution_order_fail",
                aborts,
                "later groups always wait for a failed apply",
            );
        }
        for (name, workflow) in std::mem::take(&mut file.workflows) {
            self.manifest
                .workflows
                .insert(name, workflow.unwrap_or_default());
        }
        let rules = ProjectRules {
            locks_on_plan: self.lock_toggle(&file.repo_locks),
            is_merged_by_hand: file.automerge.map(|is_on| !is_on).into(),
            ..ProjectRules::default()
        };
        let [plans_alone, applies_alone] =
            [file.parallel_plan, file.parallel_apply].map(|flag| flag == Some(false));
        self.manifest.shared = ProjectConfig {
            rules,
            plans_alone,
            applies_alone,
            ..ProjectConfig::default()
        };
        self.manifest.ignore = std::mem::take(&mut file.autodiscover.ignore_paths);
        self.manifest.is_complete = match file.autodiscover.mode {
            Some(Discovery::Enabled) => false,
            Some(Discovery::Disabled) => true,
            Some(Discovery::Auto) | None => !file.projects.is_empty(),
        };
    }

    fn read_project(&mut self, written: &file::Project) -> Result<(), ManifestError> {
        self.pass_over_all([
            (
                "import_requirements",
                &written.import_requirements,
                "use `import` blocks, which are planned",
            ),
            (
                "delete_source_branch_on_merge",
                &written.delete_source_branch_on_merge,
                "have the forge delete branches",
            ),
            (
                "custom_policy_check",
                &written.custom_policy_check,
                "policies are checked with Conftest",
            ),
            (
                "silence_pr_comments",
                &written.silence_pr_comments,
                "a plan is reviewed in its comment",
            ),
        ]);
        if let Some(key) = &written.policy_check {
            self.pass_over(
                "policy_check",
                key,
                "the server says which projects a policy is for",
            );
        }
        let config = self.project_config(written)?;
        let workspace = self.workspace(written)?;
        let dirs = self.dirs(written)?;
        if !self.is_for_this_branch(written)? {
            return Ok(());
        }
        for dir in dirs {
            let patterns = match &written.autoplan.when_modified {
                Some(all) => {
                    Patterns::written(&dir, all.iter().map(|pattern| pattern.value.as_str()))
                        .map_err(|at| {
                            self.manifest.error(
                                &all[at],
                                format!("when_modified: `{}` is not a pattern", all[at].value),
                            )
                        })?
                }
                None => Patterns::usual(&dir),
            };
            let variables = Some(format!("env/{workspace}.tfvars"))
                .filter(|it| self.tree.is_file(&path::child(&dir, it)));
            let key = ProjectKey {
                dir,
                workspace: workspace.to_owned(),
            };
            let name = written
                .name
                .as_ref()
                .map(|name| name.value.trim())
                .filter(|name| !name.is_empty());
            let name = name.map_or_else(|| key.to_string(), str::to_owned);
            let project = Project {
                config: config.clone(),
                ..Project::new(name, key, Vec::from_iter(variables))
            };
            let stated = Stated {
                project,
                patterns,
                group: written.execution_order_group.unwrap_or(0),
            };
            self.manifest.projects.push(Declared::stated(
                stated,
                &written.dir,
                &written.name,
                &written.depends_on,
            ));
        }
        Ok(())
    }

    fn project_config(&mut self, written: &file::Project) -> Result<ProjectConfig, ManifestError> {
        let version = written
            .terraform_version
            .as_ref()
            .filter(|version| !version.value.is_empty());
        if let Some(bad) = version.filter(|version| version::parse(&version.value).is_none()) {
            return Err(self.manifest.error(
                bad,
                "terraform_version: write one version, such as v1.9.8".into(),
            ));
        }
        if let Some(locking) = written
            .repo_locking
            .as_ref()
            .filter(|locking| !locking.value)
        {
            self.pass_over("repo_locking", locking, "an apply always takes a lock");
        }
        let own_lock = self.lock_toggle(&written.repo_locks);
        let shared = &self.manifest.shared;
        let requires = |list: &Option<Vec<Requirement>>, what| {
            list.as_ref().map(|list| list.contains(&what)).into()
        };
        let rules = ProjectRules {
            apply_needs_approval: requires(&written.apply_requirements, Requirement::Approved),
            plan_needs_approval: requires(&written.plan_requirements, Requirement::Approved),
            plan_needs_mergeable: requires(&written.plan_requirements, Requirement::Mergeable),
            locks_on_plan: match (own_lock, &written.repo_locking) {
                (Toggle::AsOnServer, None) => shared.rules.locks_on_plan,
                (Toggle::AsOnServer, Some(locking)) => Some(locking.value).into(),
                (own, _) => own,
            },
            ..shared.rules
        };
        let tools = Toolchain {
            distribution: written.terraform_distribution,
            version: version.map(|version| version.value.clone()),
            ..self.manifest.tools(written.workflow.as_deref())
        };
        Ok(ProjectConfig {
            tools,
            rules,
            waits_to_be_asked: written.autoplan.enabled == Some(false),
            ..shared.clone()
        })
    }

    fn lock_toggle(&mut self, locks: &Option<RepoLocks>) -> Toggle {
        let mode = locks.as_ref().and_then(|locks| locks.mode.as_ref());
        if let Some(disabled) = mode.filter(|mode| mode.value == LockMode::Disabled) {
            self.pass_over(
                "repo_locks.mode: disabled",
                disabled,
                "an apply always takes a lock",
            );
        }
        mode.map(|mode| mode.value == LockMode::OnPlan).into()
    }

    fn workspace<'w>(&self, written: &'w file::Project) -> Result<&'w str, ManifestError> {
        let Some(name) = written
            .workspace
            .as_ref()
            .filter(|name| !name.value.is_empty())
        else {
            return Ok(DEFAULT_WORKSPACE);
        };
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "/\\$".contains(c);
        if name.value.contains(is_odd)
            || name.value.contains("..")
            || name.value.starts_with(['-', '~'])
        {
            return Err(self.manifest.error(
                name,
                "workspace: use letters, digits, `-`, `_` and `.`".into(),
            ));
        }
        Ok(&name.value)
    }

    /// Returns the directories that a project's `dir` names. A glob stands for each directory with
    /// code that it matches.
    fn dirs(&self, written: &file::Project) -> Result<Vec<String>, ManifestError> {
        let mistake = |message: &str| {
            self.manifest.error(
                &written.dir,
                format!("dir: `{}` {message}", written.dir.value),
            )
        };
        if written.dir.value.trim().contains(char::is_control) {
            return Err(self.manifest.error(
                &written.dir,
                "dir: it has a control character; remove that".into(),
            ));
        }
        let dir = path::join(".", written.dir.value.trim().trim_start_matches('/'));
        let dir = dir.filter(|dir| self.tree.resolve(".", dir).path.is_some());
        let dir =
            dir.ok_or_else(|| mistake("is outside the repository; use a relative path within it"))?;
        if !dir.contains(['*', '?', '[']) || self.tree.is_dir(&dir) {
            return Ok(vec![dir]);
        }
        if written.name.is_some() {
            return Err(mistake("is a glob, so it cannot have a `name`"));
        }
        let glob = Glob::try_from(dir).map_err(|_| mistake("is not a glob"))?;
        let code = self
            .tree
            .paths()
            .filter(|file| file_kinds::is_configuration(file) || file_kinds::is_unit_file(file));
        let dirs: BTreeSet<&str> = code.map(path::parent).collect();
        Ok(dirs
            .into_iter()
            .filter(|dir| glob.matches(dir))
            .map(str::to_owned)
            .collect())
    }

    fn is_for_this_branch(&self, written: &file::Project) -> Result<bool, ManifestError> {
        let Some(branch) = written
            .branch
            .as_ref()
            .filter(|branch| !branch.value.is_empty())
        else {
            return Ok(true);
        };
        let pattern = branch
            .value
            .strip_prefix('/')
            .and_then(|rest| Regex::new(rest.strip_suffix('/')?).ok());
        let advice = "branch: write a regular expression between slashes, such as /main/";
        let pattern = pattern.ok_or_else(|| self.manifest.error(branch, advice.into()))?;
        Ok(self
            .tree
            .options
            .branch
            .as_ref()
            .is_none_or(|base| pattern.is_match(base)))
    }

    /// Records each of these keys that is set as not honoured. A value that turns a key off asks
    /// for nothing, so it gets no note.
    fn pass_over_all<const N: usize>(&mut self, keys: [(&str, &Foreign, &'static str); N]) {
        let is_off = |value: &Value| {
            *value == false || *value == "" || value.as_array().is_some_and(Vec::is_empty)
        };
        for (key, written, instead) in keys {
            written
                .iter()
                .filter(|it| !is_off(&it.value))
                .for_each(|it| self.pass_over(key, it, instead));
        }
    }

    fn pass_over<T>(&mut self, key: &str, at: &Spanned<T>, instead: &'static str) {
        self.unhonoured
            .entry(key.to_owned())
            .or_insert((at.referenced.line(), instead));
    }

    fn finish(self) -> Manifest {
        let Self {
            mut manifest,
            unhonoured,
            ..
        } = self;
        let mut unhonoured = Vec::from_iter(unhonoured);
        unhonoured.sort_by_key(|(_, (line, _))| *line);
        for (key, (line, instead)) in unhonoured {
            manifest.unhonoured.push(format!(
                "{}:{line}: `{key}` is not honoured; {instead}",
                manifest.file
            ));
        }
        let names: BTreeSet<String> = manifest
            .projects
            .iter()
            .flat_map(|it| &it.name)
            .map(|it| it.value.clone())
            .collect();
        manifest
            .projects
            .iter_mut()
            .for_each(|it| it.depends_on.retain(|name| names.contains(&name.value)));
        set_apart(
            manifest
                .projects
                .iter_mut()
                .filter_map(|it| Some(&mut it.stated.as_mut()?.project))
                .collect(),
        );
        manifest
    }
}

/// Gives distinct keys to projects that share a directory and a workspace, as they can if their
/// workflows give each its own state. The key's workspace becomes `WORKSPACE/NAME`, so that it
/// still starts with the workspace, which is all that the server's globs see.
fn set_apart(projects: Vec<&mut Project>) {
    let mut counts = BTreeMap::<ProjectKey, usize>::new();
    projects
        .iter()
        .for_each(|project| *counts.entry(project.key.clone()).or_default() += 1);
    for project in projects {
        if counts[&project.key] > 1 && project.name != project.key.to_string() {
            let with_name = format!("{}/{}", project.key.workspace, project.name);
            project.config.workspace =
                Some(std::mem::replace(&mut project.key.workspace, with_name));
        }
    }
}
