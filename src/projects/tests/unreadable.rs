use super::*;

const UNIT: &str = "terraform {\n  source = \"tfr:///a/b/c\"\n}\n";
const NEEDS_NET: &str = "dependency \"net\" {\n  config_path = \"../net\"\n}\n";

/// The engines accept it, and the parser stops at 64 levels.
fn too_deep() -> String {
    format!("{}{}", "[".repeat(70), "]".repeat(70))
}

fn changing(files: &[(&str, &str)], changed: &str) -> Impact {
    impact(tree(files), tree(files), changed)
}

#[test]
fn a_repeated_key_keeps_the_order() {
    let app = format!("{UNIT}{NEEDS_NET}inputs = {{\n  team = \"web\"\n  team = \"shop\"\n}}\n");
    let files = [
        ("app/terragrunt.hcl", &app[..]),
        ("net/terragrunt.hcl", UNIT),
    ];
    assert_eq!(listed(catalog(&files).all()), "0:net 1:app");
    assert!(changing(&files, "app/terragrunt.hcl").unhonoured.is_empty());
}

#[test]
fn a_block_that_cannot_be_read_is_named_and_the_others_keep_their_order() {
    let app = format!("{UNIT}inputs = {{ a = {} }}\n{NEEDS_NET}", too_deep());
    let files = [
        ("app/terragrunt.hcl", &app[..]),
        ("net/terragrunt.hcl", UNIT),
    ];
    assert_eq!(
        (
            listed(catalog(&files).all()),
            problems(catalog(&files).all())
        ),
        ("0:net 1:app".into(), vec![])
    );
    let notes = changing(&files, "app/notes.txt").unhonoured;
    assert!(
        notes.len() == 1 && notes[0].starts_with("app/terragrunt.hcl:4: Planwire cannot read"),
        "{notes:?}"
    );
}

#[test]
fn a_dependency_that_cannot_be_read_fails_its_project_until_the_order_is_declared() {
    let app = format!(
        "{UNIT}dependency \"net\" {{\n  config_path = \"../net\"\n  mock_outputs = {}\n}}\n",
        too_deep()
    );
    let mut files = vec![
        ("app/terragrunt.hcl", &app[..]),
        ("net/terragrunt.hcl", UNIT),
    ];
    assert!(problems(catalog(&files).all())[0].starts_with("app: app/terragrunt.hcl:6: "));
    files.push(("planwire.yaml", "projects: [{dir: app, depends_on: [net]}]"));
    assert_eq!(
        (
            listed(catalog(&files).all()),
            problems(catalog(&files).all())
        ),
        ("0:net 1:app".into(), vec![])
    );
}

#[test]
fn every_kind_of_file_that_cannot_be_read_is_named() {
    let app = s3("app") + &call("../modules/m");
    for broken in [
        "app/more.tf",
        "app/more.tf.json",
        "app/terraform.tfvars",
        "app/env/dev.tfvars",
        "modules/m/a.tf",
    ] {
        let notes =
            changing(&[("app/main.tf", &app), (broken, "a = = 1")], "app/main.tf").unhonoured;
        assert!(
            notes.len() == 1 && notes[0].starts_with(&format!("{broken}:1: ")),
            "{notes:?}"
        );
    }
    let unused = changing(
        &[
            ("app/main.tf", EMPTY_BACKEND),
            ("app/backend-dev.hcl", "key = = 1"),
        ],
        "app/backend-dev.hcl",
    );
    assert!(unused.unhonoured[0].starts_with("app/backend-dev.hcl:1: "));
    let uncalled = changing(&[("modules/m/a.tf", "a = = 1")], "modules/m/a.tf");
    assert_eq!((uncalled.affected.len(), uncalled.unhonoured.len()), (0, 1));
}

#[test]
fn a_variable_file_that_cannot_name_a_workspace_is_named_on_the_pull() {
    for file in ["app/env/münchen.tfvars", "app/env/my env.tfvars"] {
        let code = s3("app");
        let files = [
            ("app/main.tf", &code[..]),
            ("app/env/dev.tfvars", ""),
            (file, ""),
        ];
        let expected =
            format!("no project is run with {file}; if one should be, declare it in planwire.yaml");
        assert_eq!(
            impact(tree(&files[..2]), tree(&files), file).unhonoured,
            [expected]
        );
        assert!(
            impact(tree(&files), tree(&files[..2]), file)
                .unhonoured
                .is_empty()
        );
    }
}
