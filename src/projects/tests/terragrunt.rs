use super::*;
use crate::domain::project::config::Toggle;

fn unit(source: &str, more: &str) -> String {
    format!("terraform {{\n  source = {source}\n}}\n{more}")
}

fn needing(path: &str) -> String {
    unit(
        "\"git::https://forge.example/m.git?ref=v1\"",
        &format!("dependency \"it\" {{\n  config_path = {path}\n}}"),
    )
}

#[test]
fn a_unit_is_affected_through_all_that_its_files_read() {
    let root = r#"
        locals { account = read_terragrunt_config(find_in_parent_folders("account.hcl")) }
        terraform {
          extra_arguments "vars" { optional_var_files = ["${get_parent_terragrunt_dir()}/vars/${basename(get_terragrunt_dir())}.tfvars"] }
          before_hook "check" { execute = ["sh", "${get_repo_root()}/scripts/check.sh", get_repo_root()] }
        }"#;
    let include = "include { path = find_in_parent_folders() }";
    let catalog = catalog(&[
        ("live/terragrunt.hcl", root),
        ("live/dev/account.hcl", "locals { is_local = true }"),
        (
            "live/dev/net/terragrunt.hcl",
            &unit(r#""${get_path_to_repo_root()}/stacks//net""#, include),
        ),
        (
            "live/prod/account.hcl",
            "locals { tags = yamldecode(file(\"tags.yaml\")) }",
        ),
        (
            "live/prod/eu/net/terragrunt.hcl",
            &unit(
                r#"true ? "../../../../stacks/net" : "../../../../stacks/old""#,
                include,
            ),
        ),
        (
            "live/prod/eu/own/terragrunt.hcl",
            "inputs = { text = file(\"../../../../texts/a.txt\") }",
        ),
        ("live/prod/eu/own/main.tf", ""),
        (
            "stacks/net/main.tf",
            &format!("{EMPTY_BACKEND}{}", call("../subnet")),
        ),
        ("stacks/old/main.tf", EMPTY_BACKEND),
        ("stacks/subnet/main.tf", ""),
        ("modules/by-tag/main.tf", EMPTY_BACKEND),
    ]);
    let dev = "0:live/dev/net";
    let prod = "0:live/prod/eu/net";
    let own = "0:live/prod/eu/own";
    let both = format!("{dev} {prod}");
    assert_eq!(listed(catalog.all()), format!("{both} {own}"));
    let cases = [
        ("live/terragrunt.hcl", &both[..]),
        ("live/dev/account.hcl", dev),
        ("live/prod/eu/account.hcl", prod),
        ("live/prod/tags.yaml", prod),
        ("live/dev/net/.terraform.lock.hcl", dev),
        ("live/vars/net.tfvars", &both),
        ("live/vars/db.tfvars", ""),
        ("scripts/check.sh", &both),
        ("scripts/other.sh", ""),
        ("stacks/subnet/main.tf", &both),
        ("stacks/old/main.tf", prod),
        ("texts/a.txt", own),
        ("modules/by-tag/main.tf", ""),
    ];
    assert_affects(&catalog, &cases);
}

#[test]
fn a_file_that_does_not_parse_is_still_a_unit_and_may_read_anything_shared() {
    let catalog = catalog(&[
        ("a/terragrunt.hcl", "include {{"),
        ("b/terragrunt.hcl", &needing("\"../a\"")),
        ("modules/m/main.tf", ""),
    ]);
    assert_eq!(listed(catalog.all()), "0:a 1:b");
    assert_affects(
        &catalog,
        &[
            ("root.hcl", "0:a"),
            ("modules/m/main.tf", "0:a"),
            ("b/terragrunt.hcl", "0:b"),
        ],
    );
}

#[test]
fn a_dependency_that_leads_nowhere_fails_only_its_own_unit() {
    let mut files = [
        ("a/terragrunt.hcl", needing("\"../b\"")),
        ("b/terragrunt.hcl", needing("\"../c\"")),
        ("c/terragrunt.hcl", needing("\"../a/terragrunt.hcl\"")),
        (
            "excluded/terragrunt.hcl",
            unit(
                "\"../m\"",
                "exclude {\n  if = true\n  actions = [\"all\"]\n}",
            ),
        ),
        ("fine/terragrunt.hcl", needing("\"../excluded\"")),
        ("missing/terragrunt.hcl", needing("\"../gone\"")),
        ("outside/terragrunt.hcl", needing("\"../../x\"")),
        ("stack/terragrunt.stack.hcl", String::new()),
        ("unknown/terragrunt.hcl", needing("run_cmd(\"./find\")")),
        ("planwire.yaml", String::new()),
    ];
    let found = |files: &[(&str, String)]| {
        problems(
            catalog(&Vec::from_iter(
                files.iter().map(|(path, text)| (*path, &text[..])),
            ))
            .all(),
        )
    };
    let cycle = "a → b → c → a is a cycle; remove one of these dependencies";
    let expected = [
        &format!("a: {cycle}"),
        &format!("b: {cycle}"),
        &format!("c: {cycle}"),
        "missing: missing/terragrunt.hcl: dependency \"it\": missing → gone, where there is no unit",
        "outside: outside/terragrunt.hcl: dependency \"it\": its path is outside the repository",
        "unknown: unknown/terragrunt.hcl: dependency \"it\": its path cannot be worked out without running anything; \
         give the unit a `depends_on` in planwire.yaml",
    ];
    assert_eq!(found(&files)[..6], expected);
    assert!(
        found(&files)[6]
            .starts_with("stack: stack/terragrunt.stack.hcl: its units are not generated")
    );
    files[9].1 = "projects:\n- {dir: unknown, depends_on: [fine]}\nignore: [stack]".into();
    assert_eq!(found(&files), expected[..5]);
}

#[test]
fn removing_a_unit_affects_those_that_still_depend_on_it() {
    let app = needing("\"../db\"");
    let db = unit("\"tfr:///a/b/c\"", "");
    let files = [
        ("app/terragrunt.hcl", &app[..]),
        ("db/terragrunt.hcl", &db[..]),
    ];
    let impact = impact(tree(&files), tree(&files[..1]), files[1].0);
    assert_eq!(
        (problems(impact.affected).len(), listed(impact.removed)),
        (1, "0:db".into())
    );
}

#[test]
fn a_units_state_and_inputs_count_for_remote_states() {
    let state = "remote_state {\n  backend = \"s3\"\n  config = { bucket = \"states\", key = path_relative_to_include() }\n}";
    let generated = "generate \"b\" {\n  contents = <<EOF\nterraform {\n  backend \"s3\" {\n    bucket = \"${get_aws_account_id()}\"\n    key = \"gen\"\n  }\n}\nEOF\n}";
    let reader = "variable \"of\" {}\ndata \"terraform_remote_state\" \"it\" {\n  backend = \"s3\"\n  config = { bucket = \"states\", key = var.of }\n}";
    let reading = |of: &str| {
        unit(
            "\"../modules/reader\"",
            &format!("inputs = {{ of = \"{of}\" }}"),
        )
    };
    let catalog = catalog(&[
        ("root.hcl", state),
        (
            "net/terragrunt.hcl",
            &unit(
                "\"tfr:///a/b/c\"",
                "include \"root\" { path = \"../root.hcl\" }",
            ),
        ),
        (
            "generated/terragrunt.hcl",
            &unit("\"tfr:///a/b/c\"", generated),
        ),
        ("a/terragrunt.hcl", &reading("net")),
        ("b/terragrunt.hcl", &reading("gen")),
        ("modules/reader/main.tf", reader),
    ]);
    assert_eq!(listed(catalog.all()), "0:generated 0:net 1:a 1:b");
}

#[test]
fn a_unit_may_be_written_in_json() {
    let json = r#"{"include": {"root": {"path": "${find_in_parent_folders(\"root.hcl\")}"}}, "dependency": {"a": {"config_path": "../a"}}}"#;
    let source = unit("\"tfr:///a/b/c\"", "");
    let catalog = catalog(&[
        ("root.hcl", &source),
        ("a/terragrunt.hcl", &source),
        ("b/terragrunt.hcl.json", json),
    ]);
    assert_eq!(
        (listed(catalog.all()), affected(&catalog, "root.hcl")),
        ("0:a 1:b".into(), "0:b".into())
    );
}

#[test]
fn paths_in_inputs_generated_code_and_hooks_count() {
    let more = r#"
        inputs = { code = "${get_repo_root()}/src/fn", root = get_repo_root() }
        generate "call" { contents = "module \"m\" { source = \"${get_repo_root()}/modules/m\" }" }"#;
    let hooks = r#"terraform {
          source = "tfr:///a/b/c"
          extra_arguments "a" { required_var_files = ["${get_repo_root()}/${get_env("ENV", "dev")}.tfvars"] }
          before_hook "b" {
            execute     = ["sh", "scripts/build.sh"]
            working_dir = get_repo_root()
          }
        }"#;
    let catalog = catalog(&[
        ("a/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", more)),
        ("b/terragrunt.hcl", hooks),
        ("modules/m/main.tf", &call("../n")),
        ("scripts/build.sh", ""),
    ]);
    let cases = [
        ("src/fn/a.py", "0:a"),
        ("src/b.py", ""),
        ("modules/n/main.tf", "0:a"),
        ("prod.tfvars", "0:b"),
        ("scripts/build.sh", "0:b"),
    ];
    assert_affects(&catalog, &cases);
}

#[test]
fn a_dependency_that_may_be_off_need_not_exist_and_a_list_may_come_from_files() {
    let listed_by_files = "dependencies { paths = [for file in fileset(\"../apps\", \"*/terragrunt.hcl\") : \"../apps/${dirname(file)}\"] }";
    let catalog = catalog(&[
        (
            "apps/a/terragrunt.hcl",
            &needing("\"../gone\"\n  enabled = get_env(\"ON\") == \"1\""),
        ),
        (
            "last/terragrunt.hcl",
            &unit("\"tfr:///a/b/c\"", listed_by_files),
        ),
    ]);
    assert_eq!(
        (listed(catalog.all()), problems(catalog.all())),
        ("0:apps/a 1:last".into(), vec![])
    );
}

#[test]
fn a_whole_unit_is_one_even_if_another_includes_it() {
    let prod = unit(
        "\"tfr:///a/b/c\"",
        "remote_state {\n  backend = \"s3\"\n  config = { key = get_path_from_repo_root() }\n}",
    );
    let catalog = catalog(&[
        ("prod/terragrunt.hcl", &prod),
        (
            "copy/terragrunt.hcl",
            "include { path = \"../prod/terragrunt.hcl\" }",
        ),
    ]);
    assert_affects(&catalog, &[("prod/terragrunt.hcl", "0:copy 0:prod")]);
}

#[test]
fn an_included_unit_whose_backend_is_in_its_code_still_runs_through_terragrunt() {
    let catalog = catalog(&[
        ("prod/terragrunt.hcl", "inputs = { size = 3 }"),
        (
            "prod/main.tf",
            "terraform {\n  backend \"s3\" { key = \"prod\" }\n}",
        ),
        (
            "copy/terragrunt.hcl",
            "include { path = \"../prod/terragrunt.hcl\" }",
        ),
    ]);
    let prod = catalog.all().into_iter().find(|it| it.name == "prod");
    assert!(prod.unwrap().terragrunt.is_some());
}

#[test]
fn code_beside_a_parent_and_modules_that_nothing_calls_are_not_projects() {
    let queue = unit(
        "\"../../../parts//queue\"",
        "include { path = find_in_parent_folders() }",
    );
    let catalog = catalog(&[
        (
            "live/terragrunt.hcl",
            "inputs = { region = \"eu-north-1\" }",
        ),
        ("live/variables.tf", "variable \"size\" {}"),
        ("live/prod_config.tfvars", "size = 3"),
        ("live/test_config.tfvars", "size = 1"),
        ("live/prod/queue/terragrunt.hcl", &queue),
        ("parts/queue/main.tf", ""),
        ("parts/retired/main.tf", "resource \"a\" \"b\" {}"),
        ("parts/sandbox/main.tf", "provider \"aws\" {}"),
        (
            "fragment/main.tf",
            "resource \"a\" \"b\" { size = var.size }",
        ),
    ]);
    assert_eq!(listed(catalog.all()), "0:live/prod/queue 0:parts/sandbox");
}

fn exclude(condition: &str, action: &str) -> String {
    format!("exclude {{\n  if = {condition}\n  actions = [\"{action}\"]\n}}\n")
}

/// A unit in `app` that includes `root.hcl`.
fn including(own: &str, root: &str) -> Tree {
    let own = unit(
        "\"tfr:///a/b/c\"",
        &format!("include \"root\" {{ path = \"../root.hcl\" }}\n{own}"),
    );
    tree(&[
        ("app/terragrunt.hcl", &own),
        ("root.hcl", root),
        ("app/terragrunt.values.hcl", "is_off = true"),
    ])
}

#[test]
fn a_unit_is_left_out_where_a_run_of_all_units_leaves_it_out() {
    let feature = |default: bool| format!("feature \"f\" {{ default = {default} }}\n");
    let by_feature = exclude("feature.f.value", "all");
    for (own, root, is_planned) in [
        (exclude("true", "apply"), String::new(), false),
        (exclude("true", "destroy"), String::new(), true),
        (exclude("\"true\"", "all"), String::new(), false),
        (
            exclude("anytrue([false, true]) || run_cmd(\"./off\")", "all"),
            String::new(),
            false,
        ),
        (
            exclude("alltrue([false, tobool(\"true\")])", "all"),
            String::new(),
            true,
        ),
        (exclude("values.is_off", "all"), String::new(), false),
        (
            exclude("get_env(\"OFF\", \"yes\") == \"yes\"", "all"),
            String::new(),
            false,
        ),
        (
            exclude("get_env(\"OFF\", \"no\") == \"yes\"", "all"),
            String::new(),
            true,
        ),
        (feature(true) + &by_feature, String::new(), false),
        (feature(false) + &by_feature, feature(true), true),
        (by_feature.clone(), feature(true), false),
        (feature(true), feature(false) + &by_feature, true),
        (String::new(), exclude("true", "all"), false),
        (exclude("false", "all"), exclude("true", "all"), true),
        (
            String::new(),
            "locals { atlantis_skip = true }".into(),
            false,
        ),
        (
            "locals { atlantis_skip = false }".into(),
            "locals { atlantis_skip = true }".into(),
            true,
        ),
    ] {
        let all = Catalog::discover(&including(&own, &root)).unwrap().all();
        assert_eq!(
            (all.len(), problems(all)),
            (usize::from(is_planned), vec![]),
            "{own} and {root}"
        );
    }
    let excluded = || including(&exclude("true", "all"), "");
    let notes = impact(excluded(), excluded(), "app/terragrunt.hcl").unhonoured;
    assert_eq!(notes, ["app is not planned, as `exclude` leaves it out"]);

    let unknown = Catalog::discover(&including(&exclude("run_cmd(\"./off\")", "all"), "")).unwrap();
    assert!(
        problems(unknown.all())[0]
            .starts_with("app: app/terragrunt.hcl: `exclude` cannot be worked out")
    );
}

#[test]
fn order_holds_through_excluded_units_and_those_that_they_exclude() {
    let wide = "\nexclude {\n  if = true\n  actions = [\"all\"]\n  exclude_dependencies = true\n}";
    let catalog = catalog(&[
        ("a/terragrunt.hcl", &needing("\"../b\"")),
        ("b/terragrunt.hcl", &(needing("\"../c\"") + wide)),
        ("c/terragrunt.hcl", &needing("\"../d\"")),
        ("d/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", "")),
    ]);
    assert_eq!(listed(catalog.all()), "0:d 1:a");
}

#[test]
fn a_unit_takes_values_from_the_file_beside_it() {
    for path in [
        "values.net",
        "lookup(values, \"net\")",
        "try(values.other, \"../net\")",
    ] {
        let catalog = catalog(&[
            ("app/terragrunt.hcl", &needing(path)),
            ("app/terragrunt.values.hcl", "net = \"../net\""),
            ("net/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", "")),
        ]);
        assert_eq!(
            (listed(catalog.all()), problems(catalog.all())),
            ("0:net 1:app".into(), vec![]),
            "{path}"
        );
    }
}

#[test]
fn the_locals_of_terragrunt_atlantis_config_are_honoured() {
    let root = r#"locals {
          atlantis_workflow           = "shared"
          atlantis_terraform_version  = "1.9.8"
          atlantis_apply_requirements = ["approved"]
          extra_atlantis_dependencies = ["${get_repo_root()}/versions.txt"]
        }"#;
    let own = r#"locals {
          atlantis_workflow           = "own"
          atlantis_autoplan           = false
          extra_atlantis_dependencies = ["../policies/*.json"]
        }"#;
    let catalog = Catalog::discover(&including(own, root)).unwrap();
    let config = catalog.all().remove(0).config;
    assert_eq!(
        (
            config.tools.workflow.as_deref(),
            config.tools.version.as_deref()
        ),
        (Some("own"), Some("1.9.8"))
    );
    assert_eq!(
        (config.waits_to_be_asked, config.rules.apply_needs_approval),
        (true, Toggle::On)
    );
    assert_affects(
        &catalog,
        &[
            ("versions.txt", "0:app"),
            ("policies/a.json", "0:app"),
            ("policies/a.txt", ""),
        ],
    );

    let mistaken = Catalog::discover(&including(
        "locals { atlantis_terraform_version = \"latest\" }",
        "",
    ))
    .unwrap();
    assert!(problems(mistaken.all())[0].contains("atlantis_terraform_version: write one version"));
}
