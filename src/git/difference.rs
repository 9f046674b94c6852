//! Works out which projects the difference between two commits affects, allowing for what could not
//! be fetched.

use anyhow::Result;

use super::contents::Contents;
use super::missing::{Kind, Missing, Needs, explain};
use crate::domain::project::{Project, ProjectKey};
use crate::projects::{Catalog, DiscoveryOptions, Impact, ManifestError, Trees};

pub struct Difference {
    pub trees: Result<Trees, ManifestError>,
    /// What could not be fetched of the later commit.
    pub missing: Vec<Missing>,
}

/// The projects that a `Difference` affects, and how far missing files bear on that.
pub struct Assessment {
    /// The affected projects. One that needs something missing has that as its problem.
    pub impact: Result<Impact, ManifestError>,
    /// Something missing that bears on the impact, and that another try may fetch.
    pub transient: Option<Missing>,
    /// Whether anything is missing, in which case a project may read more than could be seen.
    pub is_partial: bool,
}

impl Difference {
    pub async fn between(
        earlier: &Contents,
        later: &Contents,
        options: &DiscoveryOptions,
    ) -> Result<Self> {
        let (before, after) = tokio::try_join!(earlier.tree(options), later.tree(options))?;
        let changed = later.changed_since(earlier);
        // A pull that brings the repository back under the limit counts as adding every project.
        let trees = after.map(|after| Trees {
            before: before.unwrap_or_default(),
            after,
            changed,
        });
        Ok(Self {
            trees,
            missing: later.missing.clone(),
        })
    }

    /// Works out the affected projects. Those in `more` count as affected too. So does a project
    /// that needs a missing thing that has changed, as it may have changed in any way.
    pub fn impact(self, mut more: Vec<Project>) -> Assessment {
        self.assess(|trees, all, needs| {
            let has_changed = |missing: &Missing| {
                let settings = if missing.kind == Kind::LfsFile {
                    ".lfsconfig"
                } else {
                    ".gitmodules"
                };
                trees
                    .changed
                    .iter()
                    .any(|path| *path == missing.path || path == settings)
            };
            more.extend(
                all.into_iter()
                    .filter(|project| needs.of_project(&project.key).any(has_changed)),
            );
            trees.impact(more)
        })
    }

    /// Like `impact`, but gives the `chosen` projects of the later commit, whether they are
    /// affected or not.
    pub fn only(self, chosen: &[ProjectKey]) -> Assessment {
        self.assess(|trees, _, _| trees.only(chosen))
    }

    fn assess(
        self,
        choose: impl FnOnce(Trees, Vec<Project>, &Needs) -> Result<Impact, ManifestError>,
    ) -> Assessment {
        let Self { trees, missing } = self;
        let assessed = trees.and_then(|trees| {
            let (all, needs) = if missing.is_empty() {
                Default::default()
            } else {
                let catalog = Catalog::discover(&trees.after)?;
                (catalog.all(), Needs::of(&missing, &catalog))
            };
            Ok((choose(trees, all, &needs)?, needs))
        });
        let is_partial = !missing.is_empty();
        match assessed {
            Ok((mut impact, needs)) => {
                impact
                    .affected
                    .iter_mut()
                    .for_each(|project| needs.mark(project));
                let transient = impact
                    .affected
                    .iter()
                    .find_map(|project| needs.transient(&project.key))
                    .cloned();
                Assessment {
                    impact: Ok(impact),
                    transient,
                    is_partial,
                }
            }
            Err(error) => {
                let transient = missing
                    .iter()
                    .find(|missing| missing.error.is_transient)
                    .cloned();
                Assessment {
                    impact: Err(explain(error, &missing)),
                    transient,
                    is_partial,
                }
            }
        }
    }
}
