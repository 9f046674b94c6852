use super::*;

/// Which of the outputs `a`, `b` and `c` of `net` bring in a dependent when they change.
fn outputs_read(files: &[(&str, &str)]) -> String {
    let catalog = catalog(files);
    let net = Project::named("net", &[]).key;
    ["a", "b", "c"]
        .into_iter()
        .filter(|output| !catalog.dependents_reading(&net, &[output]).is_empty())
        .collect()
}

fn remote_state(name: &str, key: &str, more: &str) -> String {
    let config = format!("config = {{ bucket = \"states\", key = {key} }}");
    format!(
        "data \"terraform_remote_state\" \"{name}\" {{\n  backend = \"s3\"\n  {config}\n  {more}\n}}\n"
    )
}

#[test]
fn a_remote_state_is_read_for_the_outputs_that_the_code_names() {
    for (more, used, expected) in [
        ("", "NET.outputs.a", "a"),
        ("", "[NET.outputs.a.c, \"x-${NET.outputs[\"b\"]}\"]", "ab"),
        ("", "\"%{ for x in NET.outputs.b }${x}%{ endfor }\"", "b"),
        ("", "{ (NET.outputs.c) = local.map[NET.outputs.a] }", "ac"),
        ("count = 1", "NET[0].outputs.b", "b"),
        (
            "for_each = toset([\"outputs\"])",
            "NET[\"outputs\"].outputs.b",
            "b",
        ),
        ("", "[NET.outputs.a, NET.outputs]", "abc"),
        ("", "[NET.outputs.a, NET.outputs[var.name]]", "abc"),
        ("", "[NET.outputs.a, NET]", "abc"),
        ("", "1", "abc"),
    ] {
        let used = used.replace("NET", "data.terraform_remote_state.net");
        let app = s3("app") + &remote_state("net", "\"net\"", more);
        let usage = format!("locals {{ used = {used} }}");
        let files = [
            ("net/main.tf", &s3("net")[..]),
            ("app/main.tf", &app),
            ("app/use.tf", &usage),
        ];
        assert_eq!(outputs_read(&files), expected, "{used}");
    }
}

#[test]
fn any_doubt_about_a_project_means_every_output() {
    let reader = remote_state("net", "\"net\"", "")
        + "locals { a = data.terraform_remote_state.net.outputs.a }";
    let net = s3("net");
    let app = s3("app") + &call("../modules/reader");
    let with = |more| {
        outputs_read(&[
            ("net/main.tf", &net),
            ("app/main.tf", &app),
            ("modules/reader/main.tf", &reader),
            more,
        ])
    };
    assert_eq!(with(("README.md", "")), "a");
    assert_eq!(
        with(("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]")),
        "abc"
    );
    assert_eq!(with(("modules/reader/broken.tf", "a = = 1")), "abc");
    let unknown_state = remote_state("any", "var.key", "");
    assert_eq!(with(("app/any.tf", &unknown_state)), "abc");
}

#[test]
fn a_dependency_is_read_for_the_outputs_that_its_unit_and_includes_name() {
    let source = "terraform {\n  source = \"tfr:///a/b/c\"\n}\n";
    for (own, shared, expected) in [
        ("inputs = { x = dependency.net.outputs.a }", "", "a"),
        (
            "inputs = { x = dependency.net.outputs.a }",
            "inputs = { y = dependency.net.outputs.b }",
            "ab",
        ),
        (
            "inputs = dependency.net.outputs",
            "inputs = { y = dependency.net.outputs.b }",
            "abc",
        ),
        (
            "inputs = { x = dependency.net.outputs.a, y = include.root.dependency.net.outputs.b }",
            "",
            "abc",
        ),
        (
            "inputs = { x = dependency.net.outputs.a }",
            "dependencies { paths = [\"../net\"] }",
            "abc",
        ),
        ("", "", "abc"),
    ] {
        let app = format!(
            "{source}include \"root\" {{ path = \"../root.hcl\" }}\ndependency \"net\" {{ config_path = \"../net\" }}\n{own}"
        );
        let files = [
            ("net/terragrunt.hcl", source),
            ("app/terragrunt.hcl", &app),
            ("root.hcl", shared),
        ];
        assert_eq!(outputs_read(&files), expected, "{own} and {shared}");
    }
}
