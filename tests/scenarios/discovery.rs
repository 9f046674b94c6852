//! `planwire projects` on the repositories in `tests/repositories`, and Terragrunt's own view of
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use testkit::git::write_files;
use testkit::tools;

use crate::support::*;

fn copy_of(name: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    let original = format!("{}/tests/repositories/{name}/.", env!("CARGO_MANIFEST_DIR"));
    succeed(bare("cp", copy.path()).args(["-R", &original, "."]));
    copy
}

fn projects(dir: &Path, args: &[&str]) -> String {
    succeed(bare(PLANWIRE, dir).arg("projects").args(args))
}

fn texts(list: &Value) -> BTreeSet<String> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item.as_str().unwrap().to_owned())
        .collect()
}

fn by_dir(json: &str, dir: &str, list: &str) -> BTreeMap<String, BTreeSet<String>> {
    let entries: Vec<Value> = serde_json::from_str(json).unwrap();
    entries
        .iter()
        .map(|entry| (entry[dir].as_str().unwrap().to_owned(), texts(&entry[list])))
        .collect()
}

#[test]
fn units_their_order_and_what_they_read_are_as_terragrunt_finds_them() {
    // Terragrunt lists a parent file as a unit.
    for (name, parents, units) in [("accounts", &[][..], 7), ("parents", &["."][..], 4)] {
        let repo = copy_of(name);
        let ours = by_dir(&projects(repo.path(), &["--json"]), "dir", "depends_on");
        assert!(
            !repo.path().join("teams/red/web/ran").exists(),
            "nothing of the repository is run"
        );

        let find = ["find", "--dag", "--json", "--dependencies", "--reading"];
        let found = succeed(
            bare(tools::find("terragrunt"), repo.path())
                .env("HOME", repo.path())
                .args(find),
        );
        assert_eq!(
            repo.path().join("teams/red/web/ran").exists(),
            name == "parents",
            "Terragrunt does run it"
        );
        let mut theirs = by_dir(&found, "path", "dependencies");
        assert!(
            parents
                .iter()
                .all(|parent| theirs.remove(*parent).is_some())
        );
        assert_eq!((&ours, ours.len()), (&theirs, units), "{name}");

        let readings = by_dir(&found, "path", "reading")
            .into_iter()
            .filter(|(unit, _)| ours.contains_key(unit));
        let readings: Vec<(String, String)> = readings
            .flat_map(|(unit, files)| files.into_iter().map(move |file| (unit.clone(), file)))
            .collect();
        assert!(readings.len() >= units);
        for (unit, file) in readings {
            let affected = by_dir(
                &projects(repo.path(), &["--json", "--changed", &file]),
                "dir",
                "depends_on",
            );
            assert!(affected.contains_key(&unit), "{unit} reads {file}");
        }
    }
}

#[test]
fn it_says_why_each_project_was_chosen() {
    let repo = copy_of("accounts");
    let why = projects(
        repo.path(),
        &[
            "--why",
            "--changed",
            "dev/account.hcl",
            "--changed",
            "modules/service/main.tf",
        ],
    );
    let expected = [
        "  dev/network\n    - dev/account.hcl is named in root.hcl\n    - modules/service/main.tf is in the module modules/service, which it calls\n",
        "  dev/app\n",
        "    - after dev/database, by dependency \"database\"\n",
        "    - after global/dns, by dependencies\n",
    ];
    assert_has(&why, &expected);
    assert_has(
        &projects(repo.path(), &["--why", "--json"]),
        &["\"dev/network\"", "\"why\"", "it is a Terragrunt unit"],
    );
}

#[test]
fn the_order_is_printed_as_a_tree_a_flowchart_and_for_atlantis() {
    let repo = copy_of("parents");
    let tree = "platform/network\n├── platform/cluster\n│   └── teams/red/web\n└── teams/red/queue\n    └── teams/red/web (as above)\n";
    assert_eq!(projects(repo.path(), &["--format", "tree"]), tree);
    assert_has(
        &projects(repo.path(), &["--format", "mermaid"]),
        &[
            "flowchart LR\n",
            "p0[\"platform/network\"]",
            "p0 --> p1",
            "p2 --> p3",
        ],
    );

    let atlantis: Value =
        serde_saphyr::from_str(&projects(repo.path(), &["--format", "atlantis"])).unwrap();
    let expected = serde_json::json!({
        "name": "teams/red/web", "dir": "teams/red/web", "workspace": "default", "execution_order_group": 2,
        "depends_on": ["platform/cluster", "teams/red/queue"],
    });
    let mut web = atlantis["projects"][3].clone();
    let patterns =
        texts(&web.as_object_mut().unwrap().remove("autoplan").unwrap()["when_modified"]);
    assert_eq!((&atlantis["version"], web), (&3.into(), expected));
    for pattern in [
        "**/*",
        "../../../module",
        "../../../settings.yaml",
        "../../../terragrunt.hcl",
    ] {
        assert!(
            patterns.contains(pattern),
            "{pattern} is not in {patterns:?}"
        );
    }
}

#[test]
fn a_cycle_and_a_missing_unit_are_errors_that_show_the_path() {
    let repo = copy_of("accounts");
    let needing = |path: &str| {
        format!(
            "terraform {{ source = \"../../modules/service\" }}\ndependencies {{ paths = [\"{path}\"] }}"
        )
    };
    write_files(
        repo.path(),
        &[
            ("dev/network/terragrunt.hcl", &needing("../app")),
            ("prod/cache/terragrunt.hcl", &needing("../gone")),
        ],
    );
    let ran = run(bare(PLANWIRE, repo.path()).args(["projects", "--json"]));
    assert_eq!((ran.status, ran.stdout.as_str()), (2, ""));
    assert_has(
        &ran.stderr,
        &[
            "error: dev/app → dev/network → dev/app is a cycle",
            "error: prod/cache/terragrunt.hcl",
            "prod/cache → prod/gone",
        ],
    );
    assert_has(
        &projects(repo.path(), &["--changed", "global/dns/main.tf"]),
        &["global/dns"],
    );
}

#[test]
fn it_says_where_the_server_asks_the_backend_and_what_it_cannot_read() {
    let repo = tempfile::tempdir().unwrap();
    let app =
        "terraform {\n  backend \"local\" {}\n}\noutput \"name\" { value = terraform.workspace }\n";
    write_files(
        repo.path(),
        &[
            ("app/main.tf", app),
            ("app/more.tf", "\nlocals { a = = 1 }\n"),
        ],
    );
    assert_eq!(
        projects(repo.path(), &[]).trim_end(),
        "Layer 1\n  app  (the server takes its workspaces from its backend)"
    );
    assert_has(
        &projects(repo.path(), &["--why"]),
        &["so the server plans those that its backend lists"],
    );
    assert_has(
        &projects(repo.path(), &["--json"]),
        &[
            "\"workspace\": \"default\"",
            "\"workspaces_from_backend\": true",
        ],
    );

    let ran = run(bare(PLANWIRE, repo.path()).arg("projects"));
    assert_has(
        &ran.stderr,
        &["note: app/more.tf:2: Planwire cannot read this"],
    );
}
