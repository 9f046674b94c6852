//! Cuts an engine's diff down to what a message has room for.

/// Returns the diff without the resources for whose address `is_left_out` holds.
pub(super) fn without_resources(diff: &str, is_left_out: impl Fn(&str) -> bool) -> String {
    let mut kept = String::new();
    let mut is_keeping = true;
    for line in diff.split_inclusive('\n') {
        if let Some(heading) = heading_in(line) {
            is_keeping = address_in(heading).is_none_or(|address| !is_left_out(address));
        } else if line.starts_with(char::is_alphabetic) {
            // All that belongs to a resource is indented, or starts with a sign.
            is_keeping = true;
        }
        if is_keeping {
            kept.push_str(line);
        }
    }
    kept
}

/// Cuts a diff into the lines of each resource, with its heading, and those between resources.
pub(super) fn by_resource(diff: &str) -> Vec<(Option<&str>, &str)> {
    let mut pieces = Vec::new();
    let (mut heading, mut start, mut end) = (None, 0, 0);
    for line in diff.split_inclusive('\n') {
        let next = heading_in(line);
        if next.is_some() || (heading.is_some() && line.starts_with(char::is_alphabetic)) {
            pieces.push((heading, diff[start..end].trim_matches('\n')));
            heading = next.map(str::trim_end);
            start = end + next.map_or(0, |_| line.len());
        }
        end += line.len();
    }
    pieces.push((heading, diff[start..].trim_matches('\n')));
    pieces.retain(|(heading, text)| heading.is_some() || !text.trim().is_empty());
    pieces
}

/// Returns the comment that opens a resource, as in `# a.x will be created`.
fn heading_in(line: &str) -> Option<&str> {
    let comment = line.strip_prefix("  # ").or(line.strip_prefix(" # "))?;
    (!comment.starts_with('(')).then_some(comment)
}

fn address_in(heading: &str) -> Option<&str> {
    [
        " is tainted, ",
        " will be ",
        " must be ",
        " will no longer ",
        " has moved to ",
    ]
    .iter()
    .find_map(|verb| heading.rsplit_once(verb))
    .map(|(address, _)| address)
}

/// Returns the whole lines at the start of `text` that fit in `most` bytes.
pub(super) fn start_of(text: &str, most: usize) -> &str {
    if text.len() <= most {
        return text;
    }
    let fits = &text[..text.floor_char_boundary(most)];
    fits.rsplit_once('\n').map_or(fits, |(lines, _)| lines)
}

/// Returns the most that each of `sizes` can have, so that together they stay within `budget`. What
/// the small ones leave goes to the large ones.
pub(super) fn fair_share(sizes: impl Iterator<Item = usize>, budget: usize) -> usize {
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_unstable();
    let mut left = budget;
    for (at, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - at);
        if *size > share {
            return share;
        }
        left -= size;
    }
    budget
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_is_left_out_whole_and_the_totals_stay() {
        let resource = |address: &str| {
            format!("  # {address} must be replaced\n  # (because)\n-/+ resource {{\n\n    }}\n\n")
        };
        let diff = resource("a.x[\"will be \"]") + &resource("a.y") + "Plan: 2 to add.";
        assert_eq!(
            without_resources(&diff, |address| address == "a.y"),
            resource("a.x[\"will be \"]") + "Plan: 2 to add."
        );
    }

    #[test]
    fn every_kind_of_heading_starts_a_resource() {
        let others = "  # a.y is tainted, so must be replaced\n # a.z will no longer be managed\n  # a.n is new to us\n";
        let diff = format!("  # a.x will be created\n{others}");
        assert_eq!(
            without_resources(&diff, |address| !["a.y", "a.z"].contains(&address)),
            others
        );
    }

    #[test]
    fn a_large_project_gets_what_the_small_ones_leave() {
        assert_eq!(fair_share([10, 500, 900].into_iter(), 100), 45);
        assert_eq!(fair_share([10, 20].into_iter(), 100), 100);
    }
}
