use super::*;

fn unit(source: &str, more: &str) -> String {
    format!("terraform {{\n  source = {source}\n}}\n{more}")
}

fn needing(path: &str) -> String {
    unit("\"git::https://forge.example/m.git?ref=v1\"", &format!("dependency \"it\" {{\n  config_path = {path}\n}}"))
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
        ("live/dev/net/terragrunt.hcl", &unit(r#""${get_path_to_repo_root()}/stacks//net""#, include)),
        ("live/prod/account.hcl", "locals { tags = yamldecode(file(\"tags.yaml\")) }"),
        (
            "live/prod/eu/net/terragrunt.hcl",
            &unit(r#"true ? "../../../../stacks/net" : "../../../../stacks/old""#, include),
        ),
        ("live/prod/eu/own/terragrunt.hcl", "inputs = { text = file(\"../../../../texts/a.txt\") }"),
        ("live/prod/eu/own/main.tf", ""),
        ("stacks/net/main.tf", &format!("{EMPTY_BACKEND}{}", call("../subnet"))),
        ("stacks/old/main.tf", EMPTY_BACKEND),
        ("stacks/subnet/main.tf", ""),
        ("modules/by-tag/main.tf", EMPTY_BACKEND),
    ]);
    let (dev, prod, own) = ("0:live/dev/net", "0:live/prod/eu/net", "0:live/prod/eu/own");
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
    assert_affects(&catalog, &[("root.hcl", "0:a"), ("modules/m/main.tf", "0:a"), ("b/terragrunt.hcl", "0:b")]);
}

#[test]
fn a_dependency_that_leads_nowhere_fails_only_its_own_unit() {
    let mut files = [
        ("a/terragrunt.hcl", needing("\"../b\"")),
        ("b/terragrunt.hcl", needing("\"../c\"")),
        ("c/terragrunt.hcl", needing("\"../a/terragrunt.hcl\"")),
        ("excluded/terragrunt.hcl", unit("\"../m\"", "exclude {\n  if = true\n  actions = [\"all\"]\n}")),
        ("fine/terragrunt.hcl", needing("\"../excluded\"")),
        ("missing/terragrunt.hcl", needing("\"../gone\"")),
        ("outside/terragrunt.hcl", needing("\"../../x\"")),
        ("stack/terragrunt.stack.hcl", String::new()),
        ("unknown/terragrunt.hcl", needing("run_cmd(\"./find\")")),
        ("planwire.yaml", String::new()),
    ];
    let found = |files: &[(&str, String)]| {
        problems(catalog(&Vec::from_iter(files.iter().map(|(path, text)| (*path, &text[..])))).all())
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
    assert!(found(&files)[6].starts_with("stack: stack/terragrunt.stack.hcl: Planwire cannot plan"));
    files[9].1 = "projects:\n- {dir: unknown, depends_on: [fine]}\nignore: [stack]".into();
    assert_eq!(found(&files), expected[..5]);
}

#[test]
fn removing_a_unit_affects_those_that_still_depend_on_it() {
    let (app, db) = (needing("\"../db\""), unit("\"tfr:///a/b/c\"", ""));
    let files = [("app/terragrunt.hcl", &app[..]), ("db/terragrunt.hcl", &db[..])];
    let impact = impact(tree(&files), tree(&files[..1]), files[1].0);
    assert_eq!((problems(impact.affected).len(), listed(impact.removed)), (1, "0:db".into()));
}

#[test]
fn a_units_state_and_inputs_count_for_remote_states() {
    let state =
        "remote_state {\n  backend = \"s3\"\n  config = { bucket = \"states\", key = path_relative_to_include() }\n}";
    let generated = "generate \"b\" {\n  contents = <<EOF\nterraform {\n  backend \"s3\" {\n    bucket = \"${get_aws_account_id()}\"\n    key = \"gen\"\n  }\n}\nEOF\n}";
    let reader = "variable \"of\" {}\ndata \"terraform_remote_state\" \"it\" {\n  backend = \"s3\"\n  config = { bucket = \"states\", key = var.of }\n}";
    let reading = |of: &str| unit("\"../modules/reader\"", &format!("inputs = {{ of = \"{of}\" }}"));
    let catalog = catalog(&[
        ("root.hcl", state),
        ("net/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", "include \"root\" { path = \"../root.hcl\" }")),
        ("generated/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", generated)),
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
    let catalog = catalog(&[("root.hcl", &source), ("a/terragrunt.hcl", &source), ("b/terragrunt.hcl.json", json)]);
    assert_eq!((listed(catalog.all()), affected(&catalog, "root.hcl")), ("0:a 1:b".into(), "0:b".into()));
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
        ("apps/a/terragrunt.hcl", &needing("\"../gone\"\n  enabled = get_env(\"ON\") == \"1\"")),
        ("last/terragrunt.hcl", &unit("\"tfr:///a/b/c\"", listed_by_files)),
    ]);
    assert_eq!((listed(catalog.all()), problems(catalog.all())), ("0:apps/a 1:last".into(), vec![]));
}

#[test]
fn a_whole_unit_is_one_even_if_another_includes_it() {
    let prod = unit(
        "\"tfr:///a/b/c\"",
        "remote_state {\n  backend = \"s3\"\n  config = { key = get_path_from_repo_root() }\n}",
    );
    let catalog = catalog(&[
        ("prod/terragrunt.hcl", &prod),
        ("copy/terragrunt.hcl", "include { path = \"../prod/terragrunt.hcl\" }"),
    ]);
    assert_affects(&catalog, &[("prod/terragrunt.hcl", "0:copy 0:prod")]);
}
