//! How far an apply got before it failed, by what the engine printed.

use std::collections::BTreeSet;

use super::output::CUT;

const CREATED: &str = ": Creation complete after ";
const MODIFIED: &str = ": Modifications complete after ";
const DESTROYED: &str = ": Destruction complete after ";
/// Follows the address of the old object, once `create_before_destroy` has made the new one.
const DEPOSED: &str = " (deposed object ";

#[derive(Debug, PartialEq, Eq)]
pub struct Extent {
    /// A replacement counts only once both of its halves do.
    pub completed: Vec<String>,
    /// Replacements whose old object is gone, and whose new one is not finished.
    pub unreplaced: Vec<String>,
}

impl Extent {
    /// `replacements` are the addresses that the plan was to replace.
    pub fn of(apply_output: &str, replacements: &BTreeSet<String>) -> Self {
        let reported = |words| BTreeSet::from_iter(apply_output.lines().filter_map(|it| Some(it.split_once(words)?.0)));
        let [created, modified, destroyed] = [CREATED, MODIFIED, DESTROYED].map(reported);
        let cleared = BTreeSet::from_iter(destroyed.iter().map(|it| it.rsplit_once(DEPOSED).map_or(*it, |it| it.0)));
        let is_whole = |it: &&str| !replacements.contains(*it) || (created.contains(it) && cleared.contains(it));
        // What was cut off may have said that it was made.
        let is_unreplaced =
            |it: &&str| replacements.contains(*it) && !created.contains(it) && !apply_output.ends_with(CUT);
        Self {
            completed: (&(&created | &modified) | &cleared).into_iter().filter(is_whole).map(str::to_owned).collect(),
            unreplaced: destroyed.iter().copied().filter(is_unreplaced).map(str::to_owned).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_is_finished_only_once_both_halves_are() {
        let gone = "a.x: Destroying... [id=1]\na.x: Destruction complete after 0s\n";
        let made = "a.x: Creating...\na.x: Creation complete after 2s [id=3]\n";
        let old_one_gone = "a.x (deposed object 1f2e3d4c): Destruction complete after 0s\n";
        let others = "b.y: Modifications complete after 1s [id=2]\nc.z: Destruction complete after 0s\n";
        for (lines, completed, unreplaced) in [
            (&[gone][..], "", "a.x"),
            (&[gone, others, "a.x: Creating...\n"], "b.y c.z", "a.x"),
            (&[gone, made], "a.x", ""),
            (&[made], "", ""),
            (&[made, old_one_gone], "a.x", ""),
            (&[old_one_gone], "", ""),
            (&[gone, CUT], "", ""),
        ] {
            let extent = Extent::of(&lines.concat(), &["a.x".to_owned()].into());
            assert_eq!([extent.completed.join(" "), extent.unreplaced.join(" ")], [completed, unreplaced], "{lines:?}");
        }
    }
}
