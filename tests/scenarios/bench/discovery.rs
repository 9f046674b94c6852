//! Finding and ordering Terragrunt units.

use std::time::Instant;

use testkit::git::write_files;
use testkit::tools;

use super::{Files, binary, compare, rounds};
use crate::support::*;

const ROOT: &str = r#"locals {
  env = read_terragrunt_config(find_in_parent_folders("env.hcl")).locals.name
}
remote_state {
  backend = "local"
  config  = { path = "/states/${local.env}/${path_relative_to_include()}" }
}
"#;

/// Forty environments of fifty units, in which each but the first depends on another.
fn units() -> Files {
    let mut files = vec![
        ("root.hcl".to_owned(), ROOT.to_owned()),
        ("modules/app/main.tf".into(), running("it", "true")),
    ];
    for env in 0..40 {
        files.push((
            format!("env-{env}/env.hcl"),
            format!("locals {{\n  name = \"env-{env}\"\n}}\n"),
        ));
        files.extend((0..50).map(|unit| {
            let mut code =
                "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n".to_owned();
            code += "terraform {\n  source = \"../../modules/app\"\n}\n";
            if unit > 0 {
                code += &format!(
                    "dependency \"it\" {{\n  config_path = \"../unit-{}\"\n}}\n",
                    unit / 4
                );
                code += "inputs = {\n  id = dependency.it.outputs.id\n}\n";
            }
            (format!("env-{env}/unit-{unit}/terragrunt.hcl"), code)
        }));
    }
    files
}

#[test]
#[ignore = "a benchmark; scripts/bench runs it"]
fn of_2000_units() {
    let folder = tempfile::tempdir().unwrap();
    write_files(folder.path(), &borrowed(&units()));
    let time = |(program, words): (_, &str)| {
        let start = Instant::now();
        let listed = succeed(bare(program, folder.path()).args(words.split(' ')));
        let took = start.elapsed().as_secs_f64();
        assert_eq!(
            serde_json::from_str::<Vec<serde_json::Value>>(&listed)
                .unwrap()
                .len(),
            2_000
        );
        took
    };
    let both = || {
        [
            (binary(), "projects --json"),
            (
                tools::find("terragrunt"),
                "find --dag --dependencies --json",
            ),
        ]
    };
    compare(
        "finding 2,000 units",
        &rounds(5).map(|_| both().map(time)).collect::<Vec<_>>(),
    );
}

/// The seconds that it takes to find one project with a map of this size, and a loop that looks up
/// each entry.
fn time_with_map(entries: usize) -> f64 {
    let map: String = (0..entries)
        .map(|at| format!("    \"key-{at}\" = \"value-{at}\"\n"))
        .collect();
    let lookups = "resource \"terraform_data\" \"it\" {\n  for_each = local.map\n  input = file(local.map[each.key])\n}\n";
    let folder = tempfile::tempdir().unwrap();
    write_files(
        folder.path(),
        &[(
            "app/main.tf",
            &format!("locals {{\n  map = {{\n{map}  }}\n}}\n{lookups}"),
        )],
    );
    let start = Instant::now();
    assert_has(
        &succeed(bare(binary(), folder.path()).arg("projects")),
        &["app"],
    );
    start.elapsed().as_secs_f64()
}

#[test]
#[ignore = "a benchmark; scripts/bench runs it"]
fn of_a_large_map() {
    let times: Vec<_> = rounds(5)
        .map(|_| [20_000, 2_000].map(time_with_map))
        .collect();
    compare(
        "finding a project with a map of 20,000 entries, and of 2,000",
        &times,
    );
}
