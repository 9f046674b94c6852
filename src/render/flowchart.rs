//! The order of projects as a Mermaid flowchart, which all three forges draw.

use crate::domain::project::{Project, nearest_upstream};

/// Returns the Mermaid text for the order of these projects. An arrow leads to what is applied
/// later.
pub fn flowchart(projects: &[&Project]) -> String {
    let mut lines = vec!["flowchart LR".to_owned()];
    lines.extend(
        projects
            .iter()
            .enumerate()
            .map(|(at, project)| format!("  p{at}[\"{}\"]", label(&project.name))),
    );
    let upstream = nearest_upstream(projects);
    for (at, before) in upstream.iter().enumerate() {
        lines.extend(before.iter().map(|before| format!("  p{before} --> p{at}")));
    }
    lines.join("\n")
}

/// Escapes a project's name for a node. Any character that Mermaid, or the Markdown around it,
/// could take for more than text is written as an entity.
fn label(name: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/-.".contains(c);
    name.chars()
        .map(|c| {
            if is_plain(c) {
                c.to_string()
            } else {
                format!("#{};", u32::from(c))
            }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_direct_steps_are_drawn_and_a_name_stays_text() {
        let odd = "a\"]\n```@b";
        let projects = [
            Project::named("net", &[]),
            Project::named("db", &["net", "unlisted"]),
            Project::named(odd, &["net", "db"]),
        ];
        let expected = "flowchart LR\n  p0[\"net\"]\n  p1[\"db\"]\n  p2[\"a#34;#93;#10;#96;#96;#96;#64;b\"]\n  p0 --> p1\n  p1 --> p2";
        assert_eq!(flowchart(&projects.each_ref()), expected);
    }
}
