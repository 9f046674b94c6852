use super::*;
use crate::domain::project::config::Toggle;

fn with_file(yaml: &str) -> Tree {
    let yaml = format!("version: 3\n{yaml}");
    let a = s3("a") + &call("../modules/m");
    let module = "variable \"size\" {}";
    let files = [
        ("a/main.tf", &*a),
        ("a/env/prod.tfvars", ""),
        ("b/main.tf", &s3("b")),
        ("c/main.tf", &s3("c")),
    ];
    tree(
        &[
            &files[..],
            &[("modules/m/main.tf", module), ("atlantis.yaml", &yaml)],
        ]
        .concat(),
    )
}

fn read(yaml: &str) -> Catalog {
    Catalog::discover(&with_file(yaml)).unwrap()
}

#[test]
fn any_project_turns_discovery_off_unless_it_is_enabled() {
    for (yaml, expected) in [
        ("", "0:a@prod 0:b 0:c"),
        ("projects: [{dir: ./b/}, {dir: not-yet}]", "0:b 0:not-yet"),
        ("projects: [{dir: '*'}]", "0:a 0:b 0:c"),
        (
            "projects: [{dir: b, name: own}]\nautodiscover: {mode: enabled, ignore_paths: [a/**]}",
            "0:c 0:own",
        ),
        ("autodiscover: {mode: disabled}", ""),
    ] {
        assert_eq!(listed(read(yaml).all()), expected, "{yaml}");
    }
    let both = [
        ("a/main.tf", EMPTY_BACKEND),
        ("planwire.yaml", ""),
        ("atlantis.yaml", "nonsense"),
    ];
    assert_eq!(listed(catalog(&both).all()), "0:a");
}

#[test]
fn anchors_and_merge_keys_fill_in_projects_that_may_share_a_directory() {
    let projects = read(
        "projects:
  - &base {name: one, dir: a, workspace: prod, workflow: elsewhere, terraform_version: 1.10}
  - {<<: *base, name: two}
  - {<<: *base, name: three, workspace: 7}",
    )
    .all();
    let described = |it: &Project| {
        format!(
            "{} {} {:?} {:?}",
            it.key,
            it.workspace(),
            it.var_files,
            it.config.tools.version
        )
    };
    let expected = [
        r#"a@prod/one prod ["env/prod.tfvars"] Some("1.10")"#,
        r#"a@prod/two prod ["env/prod.tfvars"] Some("1.10")"#,
        r#"a@7 7 [] Some("1.10")"#,
    ];
    assert_eq!(projects.iter().map(described).collect::<Vec<_>>(), expected);
    let matched = |glob: &str| {
        let glob = crate::domain::project::glob::Glob::try_from(glob.to_owned()).unwrap();
        projects
            .iter()
            .filter(|it| glob.matches_project(&it.key))
            .count()
    };
    assert_eq!(["a@prod", "a@one", "a@prod/one"].map(matched), [2, 0, 0]);
}

#[test]
fn written_patterns_alone_decide_and_the_usual_ones_add_to_what_is_inferred() {
    let catalog = read(
        "projects:
  - {name: usual, dir: a}
  - {name: own, dir: a, workspace: w, autoplan: {when_modified: ['*.tf', '../b', '!../b/*.md']}}
  - {name: never, dir: c, autoplan: {when_modified: []}}",
    );
    let cases = [
        ("a/main.tf", "0:own 0:usual"),
        ("a/sub/x.tfvars", "0:usual"),
        ("modules/m/main.tf", "0:usual"),
        ("b/script.sh", "0:own"),
        ("b/README.md", ""),
        ("c/main.tf", ""),
    ];
    assert_affects(&catalog, &cases);
}

#[test]
fn groups_order_what_runs_together_and_give_way_to_dependencies() {
    let catalog = read(
        "projects:
  - {name: a, dir: a, execution_order_group: 5}
  - {name: b, dir: b, execution_order_group: -1}
  - {name: c, dir: c, execution_order_group: -2, depends_on: [a]}",
    );
    assert_eq!(listed(catalog.all()), "0:b 1:a 2:c");
    assert_affects(
        &catalog,
        &[("a/main.tf", "0:a"), ("b/main.tf c/main.tf", "0:b 1:c")],
    );
    assert!(
        catalog
            .dependents_reading(&catalog.all()[1].key, &["id"])
            .is_empty()
    );
}

#[test]
fn a_branch_keeps_a_project_to_pulls_into_it() {
    let mut tree = with_file(
        "projects: [{name: a, dir: a, branch: /^main$/}, {name: b, dir: a, branch: /release/}]",
    );
    let names = [None, Some("main"), Some("release-1")].map(|branch| {
        tree.options.branch = branch.map(str::to_owned);
        listed(Catalog::discover(&tree).unwrap().all())
    });
    assert_eq!(names, ["0:a 0:b", "0:a", "0:b"]);
}

#[test]
fn what_is_not_honoured_is_named_once_with_its_line() {
    let catalog = read(
        "delete_source_branch_on_merge: false
abort_on_execution_order_fail: false
projects:
  - {dir: a, silence_pr_comments: [plan], depends_on: [ghost]}
  - {dir: b, silence_pr_comments: [apply], repo_locks: {mode: disabled}}
workflows:
  w: {import: {steps: [import]}}",
    );
    let starts = [
        "atlantis.yaml:3: `abort_on_execution_order_fail` is not",
        "atlantis.yaml:5: `depends_on: ghost` is not",
        "atlantis.yaml:5: `silence_pr_comments` is not",
        "atlantis.yaml:6: `repo_locks.mode: disabled` is not",
        "atlantis.yaml: the stage `import` of the workflow `w`",
    ];
    assert_eq!(
        catalog.unhonoured.len(),
        starts.len(),
        "{:#?}",
        catalog.unhonoured
    );
    catalog
        .unhonoured
        .iter()
        .zip(starts)
        .for_each(|(note, start)| assert!(note.starts_with(start), "{note}"));
}

#[test]
fn a_pull_that_affects_nothing_is_told_nothing_about_the_file() {
    let tree = || with_file("emoji_reaction: eyes\nprojects: [{dir: a}]");
    let notes = ["a/main.tf", "atlantis.yaml", "README.md"]
        .map(|file| impact(tree(), tree(), file).unhonoured.len());
    assert_eq!(notes, [1, 1, 0]);
}

#[test]
fn each_mistake_has_its_line() {
    for (yaml, expected) in [
        (
            "projects:\n  - dir: a\n    apply_requirments: []",
            "4: unknown key `apply_requirments`; did you mean",
        ),
        ("projects:\n  - dir: ../a", "3: dir: `../a` is outside"),
        (
            "projects:\n  - {dir: '*', name: a}",
            "3: dir: `*` is a glob",
        ),
        ("projects:\n  - {dir: a, workspace: ../x}", "3: workspace:"),
        ("projects:\n  - {dir: a, branch: main}", "3: branch:"),
        (
            "projects:\n  - {dir: a, terraform_version: latest}",
            "3: terraform_version:",
        ),
        (
            "projects:\n  - dir: a\n  - dir: a",
            "4: dir: `a` is declared twice",
        ),
        (
            "projects:\n  - {dir: a, autoplan: {when_modified: ['[']}}",
            "3: when_modified:",
        ),
        ("automerge: maybe", "2: write true or false"),
        ("projects:\n  - dir:", "3: a value is missing"),
        (
            "projects:\n  - {dir: a, execution_order_group: first}",
            "3: a whole number is expected",
        ),
        (
            "workflows:\n  w:\n    plan:\n      steps: [pln]",
            "there is no step `pln`",
        ),
    ] {
        let error = Catalog::discover(&with_file(yaml)).unwrap_err().to_string();
        assert!(
            error.starts_with("atlantis.yaml:") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_pull_can_tighten_its_own_rules_and_cannot_loosen_them() {
    let config_after = |before: &str, after: &str| {
        let [before, after] =
            [before, after].map(|keys| with_file(&format!("projects: [{{dir: a, {keys}}}]")));
        impact(before, after, "a/main.tf").affected[0]
            .config
            .rules
            .apply_needs_approval
    };
    let strict = "apply_requirements: [approved]";
    let loose = "apply_requirements: []";
    assert_eq!(
        [
            config_after("", strict),
            config_after(strict, loose),
            config_after(strict, "workspace: new")
        ],
        [Toggle::On; 3]
    );
    assert_eq!(
        [config_after("", loose), config_after(loose, loose)],
        [Toggle::AsOnServer, Toggle::Off]
    );
}

#[test]
fn a_directory_with_a_control_character_is_a_mistake() {
    for (file, version) in [("atlantis.yaml", 3), ("planwire.yaml", 1)] {
        let text = format!("version: {version}\nprojects:\n  - dir: \"a\\0b\"\n");
        let error = Catalog::discover(&tree(&[(file, &text)]))
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with(&format!("{file}:3: dir: ")), "{error}");
    }
}

#[test]
fn a_cycle_that_only_planwire_infers_goes_in_the_order_of_the_file() {
    let reading = |own: &str, other: &str| {
        let config = format!("config = {{ bucket = \"states\", key = \"{other}\" }}");
        format!(
            "{}data \"terraform_remote_state\" \"it\" {{\n  backend = \"s3\"\n  {config}\n}}",
            s3(own)
        )
    };
    let states = [
        ("a/main.tf", &reading("a", "b")[..]),
        ("b/main.tf", &reading("b", "a")),
    ];
    let units = [
        ("a/terragrunt.hcl", "dependencies { paths = [\"../b\"] }"),
        ("b/terragrunt.hcl", "dependencies { paths = [\"../a\"] }"),
    ];
    for code in [states, units] {
        for (projects, expected) in [
            ("[{dir: a}, {dir: b}]", "0:a 1:b"),
            ("[{dir: b}, {dir: a}]", "0:b 1:a"),
            ("[{dir: a, execution_order_group: 2}, {dir: b}]", "0:b 1:a"),
            (
                "[{dir: a, name: a, depends_on: [b]}, {dir: b, name: b}]",
                "0:b 1:a",
            ),
        ] {
            let yaml = format!("version: 3\nprojects: {projects}");
            let files = [code[0], code[1], ("atlantis.yaml", &yaml)];
            let all = catalog(&files).all();
            assert_eq!(
                (listed(all.clone()), problems(all)),
                (expected.to_owned(), vec![]),
                "{projects}"
            );
        }
    }
    let files = [
        states[0],
        states[1],
        (
            "atlantis.yaml",
            "version: 3\nprojects: [{dir: a}, {dir: b}]",
        ),
    ];
    let note = "a → b → a is a cycle, so these go in the order of atlantis.yaml; set `depends_on` there to choose another";
    assert_eq!(
        impact(tree(&files), tree(&files), "a/main.tf").unhonoured,
        [note]
    );
}
