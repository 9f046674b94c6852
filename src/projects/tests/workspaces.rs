use super::*;
use crate::domain::project::Workspaces;

const BY_WORKSPACE: &str = "locals { name = \"app-${terraform.workspace}\" }\n";

/// A root in `app`, with an S3 backend.
fn app(code: &str, more: &[(&str, &str)]) -> Tree {
    let code = s3("app") + code;
    tree(&[&[("app/main.tf", &code[..])], more].concat())
}

/// `names` has `default` if that has resources.
fn with_listing(mut tree: Tree, names: &[&str]) -> Tree {
    let named = names
        .iter()
        .filter(|name| **name != "default")
        .map(ToString::to_string)
        .collect();
    let listed = Workspaces {
        named,
        default_has_resources: names.contains(&"default"),
    };
    tree.options.workspaces.insert("app".into(), Ok(listed));
    tree
}

fn described(tree: &Tree) -> Vec<String> {
    let describe = |it: Project| {
        let failure = if it.problem.is_some() { " fails" } else { "" };
        format!("{} [{}]{failure}", it.key, it.var_files.join(" "))
    };
    Catalog::discover(tree)
        .unwrap()
        .all()
        .into_iter()
        .map(describe)
        .collect()
}

#[test]
fn only_roots_whose_workspaces_are_in_doubt_are_listed() {
    let cloud = |workspaces: &str| {
        format!("terraform {{\n cloud {{\n workspaces {{ {workspaces} }}\n }}\n}}\n")
    };
    let remote = "terraform {\n backend \"remote\" {\n workspaces { prefix = \"app-\" }\n }\n}\n";
    let http = "terraform {\n backend \"http\" { address = \"a\" }\n}\n";
    let mention = "# terraform.workspace\nlocals { a = \"not terraform.workspace\" }";
    let tree = tree(&[
        ("own/main.tf", &(EMPTY_BACKEND.to_owned() + BY_WORKSPACE)),
        ("own/backend.hcl", "bucket = \"b\"\nkey = \"k\""),
        ("caller/main.tf", &(s3("a") + &call("../modules/outer"))),
        ("modules/outer/main.tf", &call("../inner")),
        ("modules/inner/main.tf", BY_WORKSPACE),
        ("tags/main.tf", &cloud("tags = [\"app\"]")),
        ("prefix/main.tf", remote),
        ("guessed/main.tf", &s3("b")),
        ("guessed/env/prod.tfvars", ""),
        ("comment/main.tf", &(s3("c") + mention)),
        ("pinned/main.tf", &(cloud("name = \"app\"") + BY_WORKSPACE)),
        ("http/main.tf", &(http.to_owned() + BY_WORKSPACE)),
        ("split/main.tf", &(EMPTY_BACKEND.to_owned() + BY_WORKSPACE)),
        ("split/dev.tfbackend", "key = \"dev\""),
        ("stateless/main.tf", BY_WORKSPACE),
        ("unit/main.tf", &(s3("d") + BY_WORKSPACE)),
        ("unit/terragrunt.hcl", ""),
        ("declared/main.tf", &(s3("e") + BY_WORKSPACE)),
        ("ignored/main.tf", &(s3("f") + BY_WORKSPACE)),
        (
            "planwire.yaml",
            "projects: [{dir: ./declared}]\nignore: [ignored]",
        ),
    ]);
    let describe = |it: Project| format!("{} {:?} {:?}", it.key, it.backend_files, it.var_files);
    let expected = [
        "caller [] []",
        r#"guessed [] ["env/prod.tfvars"]"#,
        r#"own ["backend.hcl"] []"#,
        "prefix [] []",
        "tags [] []",
    ];
    assert_eq!(
        roots_to_list(&tree)
            .into_iter()
            .map(describe)
            .collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn a_root_that_goes_by_its_workspace_has_those_of_its_backend() {
    let of = |names: &[&str]| described(&with_listing(app(BY_WORKSPACE, &[]), names));
    assert_eq!(of(&["prod", "test"]), ["app@prod []", "app@test []"]);
    assert_eq!(of(&["default", "test"]), ["app []", "app@test []"]);
    assert_eq!(of(&[]), ["app [] fails"]);

    let unasked = Catalog::discover(&app(BY_WORKSPACE, &[])).unwrap();
    assert_eq!(listed(unasked.all()), "0:app");
    assert!(unasked.awaits_workspaces(&unasked.all()[0].key));
}

#[test]
fn a_listed_workspace_is_planned_if_its_variables_are_set_and_named_if_not() {
    let files = [
        ("app/prod.tfvars", "size = 3"),
        ("app/new.tfvars", "size = 1"),
        ("app/common.tfvars", "team = 1"),
    ];
    let with = |variable: &str| {
        with_listing(
            app(&format!("{BY_WORKSPACE}{variable}"), &files),
            &["prod", "scratch"],
        )
    };
    let own = [
        "app@new [common.tfvars new.tfvars]",
        "app@prod [common.tfvars prod.tfvars]",
    ];
    assert_eq!(
        described(&with("variable \"team\" {}")),
        [own[0], own[1], "app@scratch [common.tfvars]"]
    );

    let required = "variable \"size\" {}";
    assert_eq!(described(&with(required)), own);
    let notes = impact(with(required), with(required), "app/main.tf").unhonoured;
    assert_eq!(notes.len(), 1);
    assert!(notes[0].starts_with(
        "app: the workspace `scratch` is not planned, as no variable file sets `size`"
    ));
    assert!(
        impact(with(required), with(required), "README.md")
            .unhonoured
            .is_empty()
    );
}

#[test]
fn no_workspace_is_made_on_a_guess_while_default_has_resources() {
    let files = [
        ("app/env/prod.tfvars", "size = 3"),
        ("app/env/test.tfvars", "size = 1"),
    ];
    let fine = ["app@prod [env/prod.tfvars]", "app@test [env/test.tfvars]"];
    assert_eq!(described(&with_listing(app("", &files), &["other"])), fine);
    assert_eq!(
        described(&with_listing(app("", &files), &["default", "prod", "test"])),
        fine
    );

    let doubtful = with_listing(app("", &files), &["default", "test"]);
    assert_eq!(
        described(&doubtful),
        ["app@prod [env/prod.tfvars] fails", fine[1]]
    );

    // Each of the two files that it offers settles the matter.
    let problem = problems(Catalog::discover(&doubtful).unwrap().all()).remove(0);
    let following = |yaml: &str| {
        let files = [files[0], files[1], ("planwire.yaml", yaml)];
        described(&with_listing(app("", &files), &["default", "test"]))
    };
    let readings: Vec<_> = problem
        .split("\n\n")
        .filter(|part| part.starts_with("projects:"))
        .map(following)
        .collect();
    assert_eq!(readings, [["app [env/prod.tfvars]", fine[1]], fine]);
}

#[test]
fn a_backend_that_cannot_be_asked_fails_the_root_with_the_cause() {
    let mut tree = app(BY_WORKSPACE, &[]);
    tree.options
        .workspaces
        .insert("app".into(), Err("access denied".into()));
    let expected = [
        "app: the workspaces of app cannot be listed, and planwire.yaml does not declare them: access denied",
    ];
    assert_eq!(problems(Catalog::discover(&tree).unwrap().all()), expected);
}
