//! Works out how far an apply got before it failed, from what the engine printed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CUT;
use crate::domain::plan::{Action, Change};
use crate::util::redact::Redactor;

const CREATED: &str = ": Creation complete after ";
const MODIFIED: &str = ": Modifications complete after ";
const DESTROYED: &str = ": Destruction complete after ";
/// Marks an old object that `create_before_destroy` has set aside. The engine prints it as the
/// destruction begins, and leaves it out of the line that ends it.
const DEPOSED: &str = " (deposed ";

/// The addresses that a plan replaces. Each has its number of old objects, with those that earlier
/// applies left behind.
#[derive(Default, Serialize, Deserialize)]
pub struct Replacements(BTreeMap<String, usize>);

impl Replacements {
    pub fn among(changes: &[Change]) -> Self {
        let replaced = changes
            .iter()
            .filter(|change| change.action == Action::Replace);
        let mut old_objects =
            BTreeMap::from_iter(replaced.map(|change| (change.address.clone(), 1)));
        for (address, _) in changes
            .iter()
            .filter_map(|change| change.address.rsplit_once(DEPOSED))
        {
            old_objects
                .entry(address.to_owned())
                .and_modify(|count| *count += 1);
        }
        Self(old_objects)
    }
}

/// The addresses that a failed apply finished, and those that it destroyed and did not replace.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PartialApply {
    /// The addresses whose changes were finished. A replacement counts only once both its creation
    /// and its destruction are.
    pub completed: Vec<String>,
    /// Replacements whose old object is gone, and whose new one is not finished.
    pub unreplaced: Vec<String>,
}

/// What was printed about one address.
#[derive(Default)]
struct Tally {
    is_made: bool,
    destroyed: usize,
    deposed_begun: usize,
}

impl PartialApply {
    /// Reads from an apply's output how far it got. Pass `apply_output` unredacted, as an address
    /// is masked differently from other text.
    pub fn of(apply_output: &str, replacements: &Replacements, redactor: &Redactor) -> Self {
        let reported = |words| {
            // A slow destruction names its deposed object again every ten seconds.
            let lines = apply_output
                .lines()
                .filter(|line| !line.contains(": Still "));
            let addresses = lines
                .filter_map(move |line| Some(line.split_once(words)?.0))
                .filter(|it| is_address(it));
            addresses.map(|address| redactor.redact_address(address))
        };
        let mut tallies = BTreeMap::<String, Tally>::new();
        for address in reported(CREATED).chain(reported(MODIFIED)) {
            tallies.entry(address).or_default().is_made = true;
        }
        for address in reported(DESTROYED) {
            tallies.entry(address).or_default().destroyed += 1;
        }
        for address in reported(DEPOSED) {
            if let Some(tally) = tallies.get_mut(&address) {
                tally.deposed_begun += 1;
            }
        }

        let old_objects = BTreeMap::from_iter(
            replacements
                .0
                .iter()
                .map(|(it, old)| (redactor.redact_address(it), old)),
        );
        // Output that was cut off may have said that the new object was made.
        let is_whole = !apply_output.ends_with(CUT);
        let mut partial = Self::default();
        for (address, tally) in tallies {
            let Tally {
                is_made,
                destroyed,
                deposed_begun,
            } = tally;
            match old_objects.get(&address) {
                None => partial.completed.push(address),
                Some(&&old) if is_made && destroyed >= old => partial.completed.push(address),
                Some(_) if !is_made && destroyed > deposed_begun && is_whole => {
                    partial.unreplaced.push(address)
                }
                Some(_) => {}
            }
        }
        partial
    }
}

/// Whether the start of a line is a resource's address, and not a provisioner's output. A
/// provisioner can print anything, after `address (its kind): `.
fn is_address(text: &str) -> bool {
    !text.contains("): ")
        && !text
            .split('[')
            .next()
            .is_some_and(|name| name.contains(' '))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::redact::Secrets;

    const GONE: &str = "a.x: Destroying... [id=1]\na.x: Destruction complete after 0s\n";
    const MADE: &str = "a.x: Creating...\na.x: Creation complete after 2s [id=3]\n";
    const DEPOSED_GONE: &str = "a.x (deposed object 1f2e3d4c): Destroying... [id=1]
a.x (deposed object 1f2e3d4c): Still destroying... [id=1, 10s elapsed]
a.x: Destruction complete after 11s\n";

    /// Returns the completed and the unreplaced addresses.
    fn partial(planned: &[(&str, Action)], lines: &[&str], secret: &str) -> [String; 2] {
        let change = |&(address, action): &(&str, Action)| Change::new(address.to_owned(), action);
        let replacements = Replacements::among(&Vec::from_iter(planned.iter().map(change)));
        let mut secrets = Secrets::default();
        secrets.add(secret);
        let partial = PartialApply::of(&lines.concat(), &replacements, &secrets.redactor());
        [partial.completed.join(" "), partial.unreplaced.join(" ")]
    }

    #[test]
    fn a_replacement_is_finished_only_once_both_halves_are() {
        let others =
            "b.y: Modifications complete after 1s [id=2]\nc.z: Destruction complete after 0s\n";
        for (lines, expected) in [
            (&[GONE][..], ["", "a.x"]),
            (&[GONE, others, "a.x: Creating...\n"], ["b.y c.z", "a.x"]),
            (&[GONE, MADE], ["a.x", ""]),
            (&[MADE], ["", ""]),
            (&[MADE, DEPOSED_GONE], ["a.x", ""]),
            (&[GONE, CUT], ["", ""]),
        ] {
            assert_eq!(
                partial(&[("a.x", Action::Replace)], lines, ""),
                expected,
                "{lines:?}"
            );
        }
    }

    #[test]
    fn an_object_left_by_an_earlier_apply_is_not_taken_for_the_live_one() {
        let planned = [
            ("a.x (deposed 1f2e3d4c)", Action::Destroy),
            ("a.x", Action::Replace),
        ];
        for (lines, expected) in [
            (&[DEPOSED_GONE][..], ["", ""]),
            (&[DEPOSED_GONE, GONE], ["", "a.x"]),
            (&[MADE, DEPOSED_GONE], ["", ""]),
            (&[MADE, DEPOSED_GONE, DEPOSED_GONE], ["a.x", ""]),
        ] {
            assert_eq!(partial(&planned, lines, ""), expected, "{lines:?}");
        }
    }

    #[test]
    fn a_secret_is_masked_in_a_key_and_changes_nothing_in_a_name() {
        let planned = [
            ("db.postgres", Action::Replace),
            (r#"a.x["postgres"]"#, Action::Replace),
        ];
        let lines = [
            "db.postgres: Destruction complete after 0s\n",
            &GONE.replace("a.x", planned[1].0),
        ];
        assert_eq!(
            partial(&planned, &lines, "postgres"),
            ["", r#"a.x["(sensitive value)"] db.postgres"#]
        );
    }

    #[test]
    fn a_provisioner_finishes_nothing_by_saying_so() {
        for prefix in ["a.x (local-exec): ", "a.x[0] (remote-exec): "] {
            assert_eq!(
                partial(&[], &[prefix, "b.y: Creation complete after 0s\n"], ""),
                ["", ""]
            );
        }
    }
}
