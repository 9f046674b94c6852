//! Stages: the order in which one change goes through environments, as from dev to prod.

use super::target::Target;
use crate::domain::project::glob::Glob;
use crate::domain::project::{Project, ProjectKey};

#[derive(Debug, Default)]
pub struct Stages(pub Vec<StageRule>);

#[derive(Debug)]
pub struct StageRule {
    pub name: String,
    pub projects: Vec<Glob>,
    /// Its changes wait for a person to promote them.
    pub confirm: bool,
}

/// A target, and where it stands among the stages.
#[derive(Clone, Copy)]
pub struct Staged<'a> {
    pub target: &'a Target,
    stage: Option<usize>,
    /// The stage with which it goes: its own, or that of an earlier project of its rollout that
    /// depends on it.
    pub turn: usize,
}

impl Stages {
    /// Returns the stage with the longest pattern that matches.
    fn number_of(&self, project: &ProjectKey) -> Option<usize> {
        let globs = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(at, stage)| stage.projects.iter().map(move |glob| (at, glob)));
        let matching = globs.filter(|(_, glob)| glob.matches_project(project));
        matching
            .max_by_key(|(_, glob)| glob.as_str().len())
            .map(|(at, _)| at)
    }

    /// Returns the name of the project's stage, if that waits for a person.
    pub fn to_confirm(&self, project: &ProjectKey) -> Option<&str> {
        Some(&self.0[self.number_of(project)?])
            .filter(|stage| stage.confirm)
            .map(|stage| stage.name.as_str())
    }

    /// Returns whether `first` is of an earlier stage than `then`, and does not depend on it.
    fn is_before(&self, first: &Project, then: &Project) -> bool {
        let stages = self.number_of(&first.key).zip(self.number_of(&then.key));
        stages.is_some_and(|(earlier, later)| earlier < later)
            && !first.upstream.contains(&then.key)
    }

    /// Returns whether every change that the target carries has been through the earlier stages.
    pub fn has_reached(&self, target: &Target, live: &[Target]) -> bool {
        let is_carried = |other: &&Target| {
            let is_owed_earlier =
                other.cause.is_owed() && other.rollout_number < target.rollout_number;
            other.project_id == target.project_id && is_owed_earlier && !other.state.is_resolved()
        };
        let rollouts: Vec<_> = live
            .iter()
            .filter(is_carried)
            .chain([target])
            .map(|it| &it.rollout)
            .collect();
        let mut unfinished = live
            .iter()
            .filter(|other| rollouts.contains(&&other.rollout) && !other.state.is_resolved());
        !unfinished.any(|other| self.is_before(&other.project, &target.project))
    }

    /// Returns whether `then` has to wait for `first`, in one rollout.
    pub fn must_follow(&self, then: &Project, first: &Project) -> bool {
        then.upstream.contains(&first.key) || self.is_before(first, then)
    }

    pub fn place<'a>(&self, targets: &'a [Target]) -> Vec<Staged<'a>> {
        let stages: Vec<Option<usize>> = targets
            .iter()
            .map(|target| self.number_of(&target.project.key))
            .collect();
        let staged: Vec<(&Target, usize)> = targets
            .iter()
            .zip(&stages)
            .filter_map(|(it, at)| Some((it, (*at)?)))
            .collect();
        let place = |(target, stage): (&'a Target, &Option<usize>)| {
            let needs_it = |other: &Target| {
                other.rollout == target.rollout
                    && other.project.upstream.contains(&target.project.key)
            };
            let of_dependents = staged
                .iter()
                .filter(|(other, _)| needs_it(other))
                .map(|(_, stage)| *stage);
            Staged {
                target,
                stage: *stage,
                turn: of_dependents.chain(*stage).min().unwrap_or(usize::MAX),
            }
        };
        targets.iter().zip(&stages).map(place).collect()
    }
}

impl Staged<'_> {
    /// Returns whether this must succeed before `other` starts, if both carry the same change.
    pub fn precedes(self, other: Self) -> bool {
        let Some((own, others)) = self.stage.zip(other.stage) else {
            return false;
        };
        // One that goes early for a dependent's sake still does not start after a failure.
        let is_first = self.turn < other.turn || (own < others && self.target.state.is_troubled());
        is_first
            && !self
                .target
                .project
                .upstream
                .contains(&other.target.project.key)
    }

    pub fn goes_with(self, other: Self) -> bool {
        (self.stage, self.turn) == (other.stage, other.turn)
    }
}

#[cfg(test)]
impl Stages {
    /// Makes the stages `dev/**` and then `prod/**`, for tests.
    pub fn sample() -> Self {
        let stage = |name: &str| StageRule {
            name: name.into(),
            projects: vec![format!("{name}/**").try_into().unwrap()],
            confirm: false,
        };
        Self(vec![stage("dev"), stage("prod")])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_is_reached_once_every_change_that_it_would_get_has_passed_the_earlier_ones() {
        let prod = Target::sample(2, "prod/a", &[]);
        let owed = Target::sample(1, "prod/a", &[]);
        let has_reached = |others: &[Target]| Stages::sample().has_reached(&prod, others);
        assert!(
            has_reached(&[Target::sample(1, "dev/a", &[])])
                && has_reached(std::slice::from_ref(&owed))
        );
        assert!(
            !has_reached(&[Target::sample(2, "dev/a", &[])])
                && !has_reached(&[Target::sample(1, "dev/a", &[]), owed])
        );
    }

    #[test]
    fn the_longest_pattern_decides_a_projects_stage() {
        let stage = |glob: &str, confirm| StageRule {
            name: glob.into(),
            projects: vec![glob.to_owned().try_into().unwrap()],
            confirm,
        };
        let stages = Stages(vec![
            stage("dev/**", false),
            stage("**", true),
            stage("prod/**", true),
        ]);
        let of = |dir| stages.to_confirm(&ProjectKey::in_default_workspace(dir));
        assert_eq!(
            [of("dev/app"), of("shared"), of("prod/app")],
            [None, Some("**"), Some("prod/**")]
        );
    }
}
