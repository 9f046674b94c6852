//! Which projects a command means.

use super::refusal::Refusal;
use crate::domain::project::Project;
use crate::domain::project::glob::Glob;
use crate::util::text::nearest;

/// The `-p`, `-d` and `-w` of a command. A project is selected if it has one of the names or one of
/// the directories, and one of the workspaces.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    pub names: Vec<String>,
    pub dirs: Vec<String>,
    pub workspaces: Vec<String>,
}

type Field = fn(&Project) -> &str;

impl Selector {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Keeps the items that are selected. An empty selector takes everything. A pattern that takes
    /// nothing is refused, as it is most likely a slip.
    pub fn select<T>(
        &self,
        mut items: Vec<T>,
        project: impl Fn(&T) -> &Project,
    ) -> Result<Vec<T>, Refusal> {
        let criteria: [(&str, &[String], Field); 3] = [
            ("-p", &self.names, |project| &project.name),
            ("-d", &self.dirs, |project| &project.key.dir),
            ("-w", &self.workspaces, workspace_of),
        ];
        let mut taken = [const { Vec::new() }; 3];
        for ((option, patterns, field), taken) in criteria.into_iter().zip(&mut taken) {
            let mut values: Vec<&str> = items.iter().map(|item| field(project(item))).collect();
            values.sort_unstable();
            values.dedup();
            for pattern in patterns {
                let found = matching(pattern, &values);
                if found.is_empty() {
                    return Err(Refusal::UnknownProject {
                        option,
                        given: pattern.clone(),
                        nearest: nearest(pattern, values.iter().copied()).map(str::to_owned),
                        choices: values.into_iter().map(str::to_owned).collect(),
                    });
                }
                taken.extend(found);
            }
        }
        let [names, dirs, workspaces] = taken;
        items.retain(|item| {
            let project = project(item);
            let is_named = (names.is_empty() && dirs.is_empty())
                || names.contains(&project.name)
                || dirs.contains(&project.key.dir);
            let is_in_workspace =
                workspaces.is_empty() || workspaces.iter().any(|it| it == workspace_of(project));
            is_named && is_in_workspace
        });
        if items.is_empty() && !self.is_empty() {
            Err(Refusal::NoProjects)
        } else {
            Ok(items)
        }
    }
}

/// Returns the name by which `-w` selects a project.
fn workspace_of(project: &Project) -> &str {
    let configured = project.config.workspace.as_deref();
    configured.unwrap_or(&project.key.workspace)
}

/// Returns the values that a pattern matches. A value that has a glob's characters in it can still
/// be named as it is.
fn matching(pattern: &str, values: &[&str]) -> Vec<String> {
    let glob = Glob::try_from(pattern.to_owned())
        .ok()
        .filter(|_| !values.contains(&pattern));
    let matches =
        |value: &&&str| **value == pattern || glob.as_ref().is_some_and(|glob| glob.matches(value));
    values
        .iter()
        .filter(matches)
        .map(ToString::to_string)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::project::ProjectKey;

    fn select(names: &[&str], dirs: &[&str], workspaces: &[&str]) -> Result<Vec<String>, Refusal> {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        let project = |(name, dir, workspace): (&str, &str, &str)| {
            Project::new(
                name.into(),
                ProjectKey {
                    dir: dir.into(),
                    workspace: workspace.into(),
                },
                Vec::new(),
            )
        };
        let projects = [
            ("network", "prod/net", "default"),
            ("blue", "app", "blue"),
            ("green", "app", "green"),
            ("a[1]", "a", "x"),
        ];
        let selector = Selector {
            names: owned(names),
            dirs: owned(dirs),
            workspaces: owned(workspaces),
        };
        let selected = selector.select(projects.map(project).into(), |project| project)?;
        Ok(selected.into_iter().map(|project| project.name).collect())
    }

    #[test]
    fn names_and_directories_add_up_and_workspaces_narrow() {
        assert_eq!(select(&[], &[], &[]).unwrap().len(), 4);
        assert_eq!(
            select(&["gr*"], &["./prod/**"], &[]).unwrap(),
            ["network", "green"]
        );
        assert_eq!(select(&[], &["app/"], &["blue"]).unwrap(), ["blue"]);
        assert_eq!(select(&["a[1]"], &[], &[]).unwrap(), ["a[1]"]);
        assert_eq!(
            select(&["network"], &[], &["blue"]),
            Err(Refusal::NoProjects)
        );
    }

    #[test]
    fn one_slip_refuses_the_whole_selection() {
        let Err(Refusal::UnknownProject { nearest, .. }) = select(&["blue", "netwrok"], &[], &[])
        else {
            panic!()
        };
        assert_eq!(nearest.as_deref(), Some("network"));
        assert!(select(&["["], &[], &[]).is_err());
    }
}
