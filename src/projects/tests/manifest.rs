use super::*;

fn with_manifest(manifest: &str) -> Tree {
    tree(&[
        ("1/a.tf", ""),
        ("2/a.tf", ""),
        ("3/a.tf", ""),
        ("4/a.tf", ""),
        ("planwire.yaml", manifest),
    ])
}

#[test]
fn order_holds_through_projects_that_are_not_affected() {
    let manifest = "projects:\n- {dir: 1, depends_on: [2]}\n- {dir: ./2/, depends_on: [3/]}\n- {dir: 4, depends_on: [1]}";
    let catalog = Catalog::discover(&with_manifest(manifest)).unwrap();
    assert_eq!(listed(catalog.all()), "0:3 1:2 2:1 3:4");
    assert_eq!(affected(&catalog, "4/a.tf 3/a.tf"), "0:3 1:4");
}

#[test]
fn a_manifest_change_affects_only_what_it_redefines() {
    let before = with_manifest("projects:\n- {dir: 1, workspace: old}\n- {dir: 2}\n- {dir: 3}");
    let after = with_manifest(
        "projects:\n- {dir: 1, workspace: new}\n- {dir: 2, var_files: [../x.tfvars]}\n- {dir: 3, name: c}",
    );
    let catalog = Catalog::discover(&after).unwrap();
    let impact = impact(before, after, "planwire.yaml");
    assert_eq!(
        (listed(impact.affected), listed(impact.removed)),
        ("0:1@new 0:2".into(), "0:1@old".into())
    );
    assert_eq!(affected(&catalog, "x.tfvars"), "0:2");
}

#[test]
fn an_empty_manifest_declares_nothing_and_ignore_hides_roots() {
    for empty in ["", "# nothing yet\n", "projects:\n", "---\n"] {
        assert_eq!(
            Catalog::discover(&with_manifest(empty))
                .unwrap()
                .all()
                .len(),
            4,
            "{empty:?}"
        );
    }
    assert_eq!(
        listed(
            Catalog::discover(&with_manifest("ignore: ['[123]']"))
                .unwrap()
                .all()
        ),
        "0:4"
    );
}

#[test]
fn a_mistake_in_the_manifest_names_its_line_and_fix() {
    let cases = [
        (
            "- dir: 1\n  depend_on: [2]",
            "3: unknown key `depend_on`; did you mean `depends_on`?",
        ),
        ("- name: a", "2: the key `dir` is required; add it"),
        ("- dir: 1\n  depends_on: 2", "3: a list is expected here"),
        ("- dir:\u{a0}1", "2: this line has a non-breaking space"),
        ("- 1", "2: keys and values are expected here"),
        ("- dir: ../1", "2: dir: `../1` is outside the repository"),
        ("- dir: 5", "2: dir: `5` has no .tf or .tofu files"),
        (
            "- dir: 1\n  var_files: [/etc/passwd]",
            "3: var_files: `/etc/passwd` is outside the repository",
        ),
        (
            "- dir: 1\n  backend_config: [../../x.hcl]",
            "3: backend_config: `../../x.hcl` is outside the repository",
        ),
        ("- dir: 1\n  workspace: ../x", "3: workspace: use letters"),
        ("- dir: 1\n- dir: 1/", "3: dir: `1` is declared twice"),
        (
            "- dir: 1\n  name: 2",
            "3: name: another project is called `2`",
        ),
        (
            "- {dir: 1, name: network}\n- dir: 2\n  depends_on: [netwrk]",
            "4: depends_on: no project is called `netwrk`; did you mean `network`?",
        ),
        (
            "- {dir: 3, depends_on: [1]}\n- {dir: 1, depends_on: [2]}\n- {dir: 2, depends_on: [1]}",
            "3: depends_on: 1 → 2 → 1 is a cycle",
        ),
        (
            "- {dir: 1, depends_on: [1]}",
            "2: depends_on: 1 → 1 is a cycle",
        ),
    ];
    for (projects, expected) in cases {
        let error = Catalog::discover(&with_manifest(&format!("projects:\n{projects}")))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("planwire.yaml:{expected}")),
            "{projects:?} gave {error:?}"
        );
    }
}
