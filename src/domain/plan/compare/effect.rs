//! Compares what two plans do to one resource or output.

use std::collections::{BTreeMap, BTreeSet};

use super::Difference;
use crate::domain::plan::effects::{Details, Effect};
use crate::domain::plan::identity::is_id;
use crate::domain::plan::paths::{Unreviewed, Update, newly_set, unequal, unreviewed};
use crate::domain::plan::shape::{Path, Shape, spell};
use crate::domain::project::volatile::PathStep;

/// The reviewed and the fresh effect on the same resource, output or invocation.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub reviewed: &'a Effect,
    pub fresh: &'a Effect,
    /// The hash of a null.
    pub null: &'a str,
}

/// One way in which the fresh effect goes beyond the reviewed one.
pub(super) enum Finding<'a> {
    Whole(Difference),
    At(Part, Path<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Identity,
    Safeguards,
    Before,
    After,
}

impl<'a> Pair<'a> {
    pub fn findings(self) -> Vec<Finding<'a>> {
        let Self {
            reviewed, fresh, ..
        } = self;
        let is_spared =
            fresh.is_in_place() && self.details().is_some_and(|(old, _)| old.may_be_update);
        if reviewed.actions != fresh.actions && !is_spared {
            let address = fresh.address.clone();
            return vec![Finding::Whole(Difference::Action {
                address,
                reviewed: verbs(reviewed),
                action: verbs(fresh),
            })];
        }
        let mut found = match self.details().filter(|_| fresh.is_in_place()) {
            Some((old, new)) => self.changed_paths(old, new),
            None => self
                .old_object()
                .into_iter()
                .chain(self.new_values())
                .collect(),
        };
        found.extend(self.settings());
        found
    }

    /// Whether the fresh effect only finishes a creation or a replacement that a failed apply left
    /// half done.
    pub fn finishes(self) -> bool {
        let Self {
            reviewed, fresh, ..
        } = self;
        if fresh.deposed_from.is_some() {
            return reviewed.actions == ["create", "delete"]
                && fresh.actions == ["delete"]
                && self.old_object().is_empty();
        }
        let is_rest = (reviewed.actions == ["delete", "create"] && fresh.actions == ["create"])
            || (reviewed.actions.iter().any(|action| action == "create") && fresh.is_tainted);
        is_rest && self.new_values().is_empty() && self.settings().is_empty()
    }

    /// Returns the details of the reviewed and the fresh effect, or `None` if either was stored in
    /// format 1.
    fn details(self) -> Option<(&'a Details, &'a Details)> {
        self.reviewed
            .details
            .as_ref()
            .zip(self.fresh.details.as_ref())
    }

    fn changed_paths(self, old: &'a Details, new: &'a Details) -> Vec<Finding<'a>> {
        let reviewed = Update {
            before: Some(&old.before),
            after: Some(&self.reviewed.after),
        };
        let fresh = Update {
            before: Some(&new.before),
            after: Some(&self.fresh.after),
        };
        let finding = |Unreviewed { path, has_drifted }| {
            Finding::At(
                if has_drifted {
                    Part::Before
                } else {
                    Part::After
                },
                path,
            )
        };
        unreviewed(reviewed, fresh, self.null)
            .into_iter()
            .map(finding)
            .chain(self.newly_set(fresh.before))
            .collect()
    }

    fn newly_set(self, before: Option<&'a Shape>) -> Vec<Finding<'a>> {
        let Some((old, new)) = self.details() else {
            return Vec::new();
        };
        let is_new = |key: &str| new.configured.contains(key) && !old.configured.contains(key);
        let paths = newly_set(
            &self.reviewed.after,
            Update {
                before,
                after: Some(&self.fresh.after),
            },
            &is_new,
        );
        paths
            .into_iter()
            .map(|path| Finding::At(Part::After, path))
            .collect()
    }

    /// Returns the findings about the old object. What is to be destroyed has to be the same object
    /// as was reviewed, with the same safeguards. If the two plans have no id in common to go by,
    /// all of its values have to be the same.
    fn old_object(self) -> Vec<Finding<'a>> {
        let Some((old, new)) = self.details() else {
            let is_same = self.reviewed.format_1.before == self.fresh.format_1.before;
            return if is_same {
                Vec::new()
            } else {
                vec![Finding::At(Part::Before, Path::new())]
            };
        };
        let objects = old.object.as_ref().zip(new.object.as_ref());
        let shared = objects
            .map(|(old, new)| shared_keys(&old.identity, &new.identity))
            .unwrap_or_default();
        let Some((old, new)) = objects.filter(|_| shared.iter().any(|key| is_id(key))) else {
            return found_in(Part::Before, &old.before, &new.before);
        };
        // A newer provider may identify an object by more attributes, so only those that both plans
        // have are compared.
        let mut paths = unequal(&old.identity, &new.identity);
        paths.retain(
            |path| matches!(path.first(), Some(PathStep::Key(key)) if shared.contains(key)),
        );
        let mut found = Vec::from_iter(
            paths
                .into_iter()
                .map(|path| Finding::At(Part::Identity, path)),
        );
        found.extend(found_in(Part::Safeguards, &old.safeguards, &new.safeguards));
        found
    }

    fn new_values(self) -> Vec<Finding<'a>> {
        let mut found = found_in(Part::After, &self.reviewed.after, &self.fresh.after);
        found.extend(self.newly_set(None));
        found
    }

    /// Returns the findings about everything but values: where the object is moved or imported
    /// from, its provisioners and its provider.
    fn settings(self) -> Vec<Finding<'a>> {
        let Self {
            reviewed, fresh, ..
        } = self;
        let address = || fresh.address.clone();
        let mut found = Vec::new();
        // If another apply has already made the move, the fresh plan just has less to do.
        let has_origin = fresh
            .details
            .as_ref()
            .is_none_or(|details| details.has_origin);
        if has_origin && reviewed.origin != fresh.origin {
            found.push(Difference::Origin { address: address() });
        }
        let (has_other_provisioners, has_other_provider, attributes) = match self.details() {
            Some((old, new)) => (
                !unequal(&old.provisioners, &new.provisioners).is_empty(),
                old.provider != new.provider,
                other_provider_settings(old, new),
            ),
            None => (
                reviewed.format_1.provisioners != fresh.format_1.provisioners,
                reviewed.format_1.provider != fresh.format_1.provider,
                Vec::new(),
            ),
        };
        if has_other_provisioners {
            found.push(Difference::Provisioners { address: address() });
        }
        if has_other_provider || !attributes.is_empty() {
            found.push(Difference::Provider {
                address: address(),
                attributes,
            });
        }
        found.into_iter().map(Finding::Whole).collect()
    }
}

fn found_in<'a>(part: Part, reviewed: &'a Shape, fresh: &'a Shape) -> Vec<Finding<'a>> {
    unequal(reviewed, fresh)
        .into_iter()
        .map(|path| Finding::At(part, path))
        .collect()
}

fn shared_keys<'a>(one: &'a Shape, other: &Shape) -> Vec<&'a str> {
    let (Shape::Map(one), Shape::Map(other)) = (one, other) else {
        return Vec::new();
    };
    one.keys()
        .filter(|key| other.contains_key(*key))
        .map(String::as_str)
        .collect()
}

fn other_provider_settings(old: &Details, new: &Details) -> Vec<String> {
    let unset = Shape::Map(BTreeMap::new());
    let mut names = BTreeSet::new();
    for (configuration, settings) in &new.provider_settings {
        // An object that is being deleted cannot belong to an alias that was added since the
        // review.
        let is_alias = configuration.contains('.');
        let Some(reviewed) = old
            .provider_settings
            .get(configuration)
            .or((!is_alias).then_some(&unset))
        else {
            continue;
        };
        for path in unequal(reviewed, settings) {
            if let Some(PathStep::Key(name)) = path.first() {
                names.insert((*name).to_owned());
            }
        }
    }
    names.into_iter().collect()
}

fn verbs(effect: &Effect) -> String {
    effect.actions.join(", then ")
}

impl Finding<'_> {
    pub fn not_reviewed(effect: &Effect) -> Self {
        Self::Whole(Difference::NotReviewed {
            address: effect.address.clone(),
            action: verbs(effect),
        })
    }

    /// Whether another reviewed plan of the same update clears this finding. `others` are the
    /// findings against that plan. Each of them has to be at a path that is neither at, above nor
    /// below this one's.
    pub fn is_answered_despite(&self, others: &[Finding]) -> bool {
        let Self::At(_, path) = self else {
            return false;
        };
        others.iter().all(|other| match other {
            Finding::At(_, it) => !it.starts_with(path) && !path.starts_with(it),
            Finding::Whole(_) => false,
        })
    }
}

/// Turns findings into differences. The findings at paths become one difference for each `Part`,
/// with the names of its attributes.
pub(super) fn describe(findings: Vec<Finding>, effect: &Effect) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut parts = BTreeMap::<Part, BTreeSet<String>>::new();
    for finding in findings {
        match finding {
            Finding::Whole(difference) => differences.push(difference),
            Finding::At(part, path) => {
                let has_schema = !effect.address.starts_with("output.");
                let name = spell(&path, &effect.names, has_schema);
                let name = Some(name).filter(|name| !name.is_empty());
                parts.entry(part).or_default().extend(name);
            }
        }
    }
    for (part, names) in parts {
        let address = effect.address.clone();
        let attributes = names.into_iter().collect();
        differences.push(match part {
            Part::Identity => Difference::Object {
                address,
                attributes,
            },
            Part::Safeguards => Difference::Safeguards {
                address,
                attributes,
            },
            Part::Before => Difference::Before {
                address,
                attributes,
            },
            Part::After => Difference::After {
                address,
                attributes,
            },
        });
    }
    differences
}
