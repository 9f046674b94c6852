use super::*;
use crate::domain::project::{Project, in_layers};

const BACKEND: &str = "terraform {\n  backend \"s3\" {}\n}";

/// Contents that start with `-> ` make a symbolic link.
fn tree(files: &[(&str, &str)]) -> Tree {
    let entry = |text: &str| text.strip_prefix("-> ").map_or(Entry::File(text.into()), |to| Entry::Link(to.into()));
    let wanted = files.iter().filter(|(path, text)| Tree::wants(path, text.starts_with("-> ")));
    wanted.map(|(path, text)| (path.to_string(), entry(text))).collect()
}

fn call(source: &str) -> String {
    format!("module \"m\" {{\n  source = \"{source}\"\n}}")
}

fn listed(projects: Vec<Project>) -> String {
    let layered = in_layers(projects, |project| project);
    layered.iter().map(|(layer, project)| format!("{layer}:{}", project.name)).collect::<Vec<_>>().join(" ")
}

fn monorepo() -> Catalog {
    let files = [
        ("app/main.tf", call("../lib/service")),
        ("app/common.tf", "-> ../shared/common.tf".into()),
        ("app/.terraform/modules/copy/main.tf", String::new()),
        ("broken/main.tf", format!("{}\nresource {{{{", call("../lib/queue"))),
        ("json/main.tf.json", r#"{"module": [{"m": {"source": "../lib/gone"}}]}"#.into()),
        ("lib/service/main.tf", call("../queue/")),
        ("lib/queue/main.tf", String::new()),
        ("lib/service/policy.tf", r#"locals { a = file("${path.module}/../../policies/${var.name}.json") }"#.into()),
        ("lib/service/settings.tf", r#"locals { b = yamldecode(file("../settings.yaml")) }"#.into()),
        ("modules/unused/main.tf", String::new()),
        ("modules/live/main.tofu", format!("\u{feff}{BACKEND}\r\n")),
        ("shared/common.tf", BACKEND.into()),
    ];
    Catalog::discover(&tree(&files.each_ref().map(|(path, text)| (*path, text.as_str())))).unwrap()
}

#[test]
fn roots_are_told_from_modules() {
    assert_eq!(listed(monorepo().all()), "0:app 0:broken 0:json 0:modules/live");
}

#[test]
fn a_file_affects_the_projects_that_can_read_it() {
    let cases = [
        ("app/main.tf", "0:app"),
        ("app/templates/user-data.sh", "0:app"),
        ("app/.terraform.lock.hcl", "0:app"),
        ("app/README.md", ""),
        ("application/main.tf", ""),
        ("lib/queue/main.tf", "0:app 0:broken"),
        ("lib/gone/main.tf", "0:json"),
        ("shared/common.tf", "0:app"),
        ("policies/any.json", "0:app"),
        ("settings.yaml", "0:app"),
        ("lib/settings.yaml", ""),
        ("lib/service/README.md", ""),
        ("modules/unused/main.tf", ""),
    ];
    for (file, expected) in cases {
        assert_eq!(listed(monorepo().affected_by(&[file.to_owned()])), expected, "{file}");
    }
}

fn with_manifest(manifest: &str) -> Tree {
    tree(&[("1/a.tf", ""), ("2/a.tf", ""), ("3/a.tf", ""), ("4/a.tf", ""), ("planwire.yaml", manifest)])
}

#[test]
fn order_holds_through_projects_that_are_not_affected() {
    let manifest =
        "projects:\n- {dir: 1, depends_on: [2]}\n- {dir: ./2/, depends_on: [3/]}\n- {dir: 4, depends_on: [1]}";
    let catalog = Catalog::discover(&with_manifest(manifest)).unwrap();
    assert_eq!(listed(catalog.all()), "0:3 1:2 2:1 3:4");
    assert_eq!(listed(catalog.affected_by(&["4/a.tf".into(), "3/a.tf".into()])), "0:3 1:4");
}

#[test]
fn a_manifest_change_affects_only_what_it_redefines() {
    let before = with_manifest("projects:\n- {dir: 1, workspace: old}\n- {dir: 2}\n- {dir: 3}");
    let after = with_manifest(
        "projects:\n- {dir: 1, workspace: new}\n- {dir: 2, var_files: [../x.tfvars]}\n- {dir: 3, name: c}",
    );
    let impact = Catalog::impact(&before, &after, &["planwire.yaml".into()]).unwrap();
    assert_eq!((listed(impact.affected), listed(impact.removed)), ("0:1@new 0:2".into(), "0:1@old".into()));
    assert_eq!(listed(Catalog::discover(&after).unwrap().affected_by(&["x.tfvars".into()])), "0:2");
}

#[test]
fn an_empty_manifest_declares_nothing_and_ignore_hides_roots() {
    for empty in ["", "# nothing yet\n", "projects:\n", "---\n"] {
        assert_eq!(Catalog::discover(&with_manifest(empty)).unwrap().all().len(), 4, "{empty:?}");
    }
    assert_eq!(listed(Catalog::discover(&with_manifest("ignore: ['[123]']")).unwrap().all()), "0:4");
}

#[test]
fn a_mistake_in_the_manifest_names_its_line_and_fix() {
    let cases = [
        ("- dir: 1\n  depend_on: [2]", "3: unknown key `depend_on`; did you mean `depends_on`?"),
        ("- name: a", "2: the key `dir` is required; add it"),
        ("- dir: 1\n  depends_on: 2", "3: a list is expected here"),
        ("- dir:\u{a0}1", "2: this line has a non-breaking space"),
        ("- 1", "2: keys and values are expected here"),
        ("- dir: ../1", "2: dir: `../1` is outside the repository"),
        ("- dir: 5", "2: dir: `5` has no .tf or .tofu files"),
        ("- dir: 1\n  var_files: [/etc/passwd]", "3: var_files: `/etc/passwd` is outside the repository"),
        ("- dir: 1\n  workspace: ../x", "3: workspace: use letters"),
        ("- dir: 1\n- dir: 1/", "3: dir: `1` is declared twice"),
        ("- dir: 1\n  name: 2", "3: name: another project is called `2`"),
        (
            "- {dir: 1, name: network}\n- dir: 2\n  depends_on: [netwrk]",
            "4: depends_on: no project is called `netwrk`; did you mean `network`?",
        ),
        (
            "- {dir: 3, depends_on: [1]}\n- {dir: 1, depends_on: [2]}\n- {dir: 2, depends_on: [1]}",
            "3: depends_on: 1 → 2 → 1 is a cycle",
        ),
        ("- {dir: 1, depends_on: [1]}", "2: depends_on: 1 → 1 is a cycle"),
    ];
    for (projects, expected) in cases {
        let error = Catalog::discover(&with_manifest(&format!("projects:\n{projects}"))).unwrap_err().to_string();
        assert!(error.starts_with(&format!("planwire.yaml:{expected}")), "{projects:?} gave {error:?}");
    }
}
