use super::*;

fn monorepo() -> Catalog {
    catalog(&[
        ("app/main.tf", &call("../lib/service")),
        ("app/common.tf", "-> ../shared/common.tf"),
        ("app/.terraform/modules/copy/main.tf", ""),
        (
            "broken/main.tf",
            &format!("{}\nresource {{{{", call("../lib/queue")),
        ),
        (
            "json/main.tf.json",
            r#"{"module": [{"m": {"source": "../lib/gone"}}]}"#,
        ),
        ("lib/service/main.tf", &call("../queue/")),
        ("lib/queue/main.tf", ""),
        (
            "lib/service/policy.tf",
            r#"locals { a = file("${path.module}/../../policies/${var.name}.json") }"#,
        ),
        (
            "lib/service/settings.tf",
            r#"locals { b = yamldecode(file("../settings.yaml")) }"#,
        ),
        ("lib/uncalled/main.tf", r#"variable "size" { default = 1 }"#),
        ("lib/uncalled/examples/basic/main.tf", "provider \"aws\" {}"),
        ("modules/unused/main.tf", ""),
        (
            "modules/live/main.tofu",
            &format!("\u{feff}{EMPTY_BACKEND}\r\n"),
        ),
        ("new/main.tf", "provider \"aws\" {}\nvariable \"size\" {}"),
        ("shared/common.tf", EMPTY_BACKEND),
    ])
}

fn unused(files: &[(&str, &str)]) -> Vec<String> {
    let file = |note: String| {
        Some(
            note.strip_prefix("no project is run with ")?
                .split_once(';')?
                .0
                .to_owned(),
        )
    };
    catalog(files)
        .notes(&tree(files), &[])
        .into_iter()
        .filter_map(file)
        .collect()
}

#[test]
fn roots_are_told_from_modules() {
    assert_eq!(
        listed(monorepo().all()),
        "0:app 0:broken 0:json 0:modules/live 0:new"
    );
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
    assert_affects(&monorepo(), &cases);
}

#[test]
fn a_path_is_followed_through_locals_variables_and_loops() {
    let reader = "variable \"dir\" {}\nresource \"a\" \"b\" {\n  for_each = toset([\"x\", \"y\"])\n  \
                  text = templatefile(format(\"%s/texts/%s.tpl\", var.dir, each.key), {})\n}";
    let catalog = catalog(&[
        (
            "a/main.tf",
            "locals {\n  up = dirname(path.cwd)\n}\nmodule \"m\" {\n  source = \"../modules/m\"\n  dir = local.up\n}",
        ),
        (
            "b/main.tf",
            "locals {\n  at = join(\"/\", [\".\", \"..\"])\n  all = [for name in fileset(local.at, \"rules/**/*.yaml\") : file(\"${local.at}/${name}\")]\n}",
        ),
        (
            "c/main.tf.json",
            r#"{"provider": {"aws": {}}, "variable": {"key": {"default": "none"}}, "output": {"o": {"value": "${filemd5(var.key)}"}}}"#,
        ),
        ("c/terraform.tfvars", r#"key = "./../keys/c.pub""#),
        (
            "d/main.tf",
            "locals {\n  a = file(\"~/.ssh/id.pub\")\n  b = file(\"/etc/hosts\")\n}",
        ),
        ("modules/m/main.tf", reader),
    ]);
    let cases = [
        ("texts/y.tpl", "0:a"),
        ("texts/z.tpl", ""),
        ("rules/a/b.yaml", "0:b"),
        ("rules/b.json", ""),
        ("keys/c.pub", "0:c"),
    ];
    assert_affects(&catalog, &cases);
}

#[test]
fn what_cannot_be_worked_out_may_be_affected() {
    let catalog = catalog(&[
        (
            "any/main.tf",
            &format!(
                "{}variable \"f\" {{}}\nlocals {{ a = file(var.f) }}",
                s3("any")
            ),
        ),
        (
            "some/main.tofu",
            &format!(
                "{}variable \"kind\" {{}}\n{}",
                s3("some"),
                call("./../modules/db-${var.kind}")
            ),
        ),
        ("other/main.tf", &s3("other")),
        ("modules/db-small/main.tf", ""),
        ("modules/queue/main.tf", ""),
    ]);
    let cases = [
        ("elsewhere/data.bin", "0:any"),
        ("README.md", ""),
        ("other/main.tf", "0:other"),
        ("modules/db-small/main.tf", "0:some"),
        ("modules/queue/main.tf", ""),
    ];
    assert_affects(&catalog, &cases);
    let reason = catalog
        .affected_by(&["a.bin".into()])
        .remove(0)
        .1
        .remove(0)
        .to_string();
    assert_eq!(
        reason,
        "a.bin may be read by any/main.tf, where a path is not known in full"
    );
}

#[test]
fn links_are_followed_through_folders_and_chains() {
    let catalog = catalog(&[
        ("a/main.tf", &call("./modules/vpc")),
        ("a/modules", "-> ../lib"),
        ("b/main.tf", ""),
        ("b/templates", "-> ../current"),
        ("c/main.tf", &call("../alias")),
        ("alias", "-> lib/db"),
        ("current", "-> texts/v2"),
        ("texts/v2/mail.tpl", ""),
        ("lib/vpc/main.tf", &call("../subnet")),
        ("lib/subnet/main.tf", ""),
        ("lib/db/main.tf", ""),
    ]);
    let cases = [
        ("lib/subnet/main.tf", "0:a"),
        ("lib/db/main.tf", "0:c"),
        ("alias", "0:c"),
        ("texts/v2/mail.tpl", "0:b"),
        ("texts/v1/mail.tpl", ""),
        ("current", "0:b"),
    ];
    assert_eq!(listed(catalog.all()), "0:a 0:b 0:c");
    assert_affects(&catalog, &cases);
}

#[test]
fn a_link_that_leaves_the_repository_is_refused_for_whatever_uses_it() {
    let catalog = catalog(&[
        ("absolute/main.tf", "-> /etc/passwd"),
        ("behind/main.tf", ""),
        ("behind/files", "-> ../files"),
        ("calls/main.tf", &call("../outside/m")),
        ("climbs/main.tf", ""),
        ("climbs/up", "-> .."),
        ("climbs/key", "-> up/../key"),
        ("fine/main.tf", ""),
        ("fine/.venv/python", "-> /usr/bin/python"),
        ("git/main.tf", ""),
        ("git/a.auto.tfvars", "-> ../.git/config"),
        ("loop/main.tf", "-> main.tf"),
        ("reads/main.tf", "locals { a = file(\"../outside/x\") }"),
        ("files/key", "-> /root/key"),
        ("outside", "-> ../elsewhere"),
    ]);
    let refused: Vec<String> = problems(catalog.all());
    let names: Vec<&str> = refused
        .iter()
        .filter_map(|problem| problem.split(':').next())
        .collect();
    assert_eq!(
        names,
        [
            "absolute", "behind", "calls", "climbs", "git", "loop", "reads"
        ]
    );
    assert!(
        refused[0]
            .contains("absolute/main.tf is a link to /etc/passwd, which is outside the repository")
    );
}

fn described(catalog: &Catalog) -> Vec<String> {
    let describe = |it: &Project| {
        format!(
            "{} in {}: {}",
            it.name,
            it.workspace(),
            [&it.backend_files[..], &it.var_files].concat().join(" ")
        )
    };
    catalog.all().iter().map(describe).collect()
}

#[test]
fn an_empty_backend_makes_a_project_of_each_file_that_fills_it() {
    let catalog = catalog(&[
        ("app/main.tf", EMPTY_BACKEND),
        ("app/backend.hcl", "bucket = \"states\""),
        ("app/backends/dev.s3.tfbackend", "key = \"dev\""),
        ("app/backends/eu-prod.s3.tfbackend", "key = \"prod\""),
        ("app/vars/eu-prod.tfvars", "size = 3"),
        ("app/vars/common.tfvars", "team = \"a\""),
        ("app/.tflint.hcl", "key = 1"),
        ("app/nginx.conf", "server {}"),
        ("db/main.tf", EMPTY_BACKEND),
        ("db/backend.conf", "bucket = \"states\"\nkey = \"db\""),
        ("dns/main.tf", &s3("dns")),
        ("dns/old.tfbackend", "key = \"old\""),
        ("web/main.tf", EMPTY_BACKEND),
        ("web/env/qa/backend.tfvars", "key = \"qa\""),
        ("web/env/qa/terraform.tfvars", "size = 1"),
    ]);
    let expected = [
        "app@dev in default: backend.hcl backends/dev.s3.tfbackend vars/common.tfvars",
        "app@eu-prod in default: backend.hcl backends/eu-prod.s3.tfbackend vars/common.tfvars vars/eu-prod.tfvars",
        "db in default: backend.conf",
        "dns in default: ",
        "web@qa in default: env/qa/backend.tfvars env/qa/terraform.tfvars",
    ];
    assert_eq!(described(&catalog), expected);
    let both = "0:app@dev 0:app@eu-prod";
    assert_affects(
        &catalog,
        &[
            ("app/backends/dev.s3.tfbackend", "0:app@dev"),
            ("app/backend.hcl", both),
            ("app/main.tf", both),
        ],
    );
}

#[test]
fn variable_files_make_workspaces_only_on_some_sign_that_they_are() {
    let catalog = catalog(&[
        ("folder/main.tf", &s3("a")),
        ("folder/env/default.tfvars", ""),
        ("folder/env/live.tfvars.json", "{}"),
        ("rivals/main.tf", &s3("b")),
        ("rivals/dev.tfvars", "size = 1"),
        ("rivals/prod.tfvars", "size = 3"),
        ("rivals/example.tfvars", "size = 0"),
        ("rivals/terraform.tfvars", "size = 2"),
        ("together/main.tf", &s3("c")),
        ("together/network.tfvars", "cidr = 1"),
        ("together/sizes.tfvars", "size = 1"),
        (
            "uses/main.tf",
            &format!("{}locals {{ name = terraform.workspace }}", s3("d")),
        ),
        ("uses/blue.tfvars", ""),
    ]);
    let expected = [
        "folder in default: env/default.tfvars",
        "folder@live in live: env/live.tfvars.json",
        "rivals@dev in dev: dev.tfvars",
        "rivals@prod in prod: prod.tfvars",
        "together in default: ",
        "uses@blue in blue: blue.tfvars",
    ];
    assert_eq!(described(&catalog), expected);
    assert_affects(
        &catalog,
        &[
            ("rivals/prod.tfvars", "0:rivals@prod"),
            ("rivals/terraform.tfvars", "0:rivals@dev 0:rivals@prod"),
        ],
    );
}

#[test]
fn a_declared_directory_has_only_the_projects_that_are_declared() {
    let catalog = catalog(&[
        ("app/main.tf", EMPTY_BACKEND),
        ("app/dev.tfbackend", "key = \"dev\""),
        (
            "planwire.yaml",
            "projects:\n- {dir: app, backend_config: [../backends/live.hcl]}",
        ),
    ]);
    assert_eq!(
        described(&catalog),
        ["app@live in default: ../backends/live.hcl"]
    );
    assert_affects(&catalog, &[("backends/live.hcl", "0:app@live")]);
}

#[test]
fn modules_that_call_each_other_without_end_are_followed_only_so_far() {
    let twice = |next: usize| format!("{0}{0}", call(&format!("../m{next}")));
    let modules: Vec<(String, String)> = (0..40)
        .map(|at| (format!("modules/m{at}/main.tf"), twice((at + 1) % 40)))
        .collect();
    let root = call("../modules/m0");
    let files: Vec<_> = modules
        .iter()
        .map(|(path, text)| (&path[..], &text[..]))
        .chain([("app/main.tf", &root[..])])
        .collect();
    assert_affects(&catalog(&files), &[("modules/m39/main.tf", "0:app")]);
}

#[test]
fn a_path_counts_wherever_it_is_put_together_and_a_base_alone_does_not() {
    let app = r#"
        # See "../../notes/old.txt".
        locals {
          root   = "${path.module}/../.."
          config = yamldecode(file("${local.root}/config/dev.yaml"))
          env    = basename(abspath("${path.module}/.."))
        }
        variable "site" {}
        variable "policy" {
          type    = object({ file = optional(string, "../../policies/p.json") })
          default = {}
        }
        provider "aws" {}
        resource "a" "b" {
          source_dir = format("%s/functions/a", local.root)
          policy     = file(var.policy.file)
          settings   = jsonencode({ run = "sh ${abspath(path.module)}/../../scripts/run.sh --now" })
        }
        module "m" {
          source = "../../modules/m"
          base   = local.root
        }"#;
    let catalog = catalog(&[
        ("dev/app/main.tf", app),
        ("dev/app/terraform.tfvars", r#"site = "./../../site""#),
        (
            "dev/image/main.tf",
            "resource \"a\" \"b\" {\n  context = \"${path.module}/..\"\n}",
        ),
        ("dev/other/main.tf", ""),
        (
            "modules/m/main.tf",
            "variable \"base\" {}\nresource \"a\" \"b\" {\n  chart = \"${var.base}/charts/web\"\n}",
        ),
    ]);
    let read = [
        "config/dev.yaml",
        "functions/a/index.py",
        "policies/p.json",
        "scripts/run.sh",
        "charts/web/a.yaml",
        "site/index.html",
    ];
    assert_affects(&catalog, &read.map(|file| (file, "0:dev/app")));
    assert_affects(
        &catalog,
        &[
            "config/prod.yaml",
            "README.md",
            "notes/old.txt",
            "dev/README.md",
        ]
        .map(|file| (file, "")),
    );
    let all = "0:dev/app 0:dev/image 0:dev/other";
    assert_affects(
        &catalog,
        &[
            ("dev/other/main.tf", "0:dev/other"),
            ("dev/Dockerfile", "0:dev/image"),
            (".terraform-version", all),
        ],
    );
}

#[test]
fn the_usual_layouts_of_settings_files_are_understood() {
    let layouts: [(&str, &[&str]); 8] = [
        (
            "env/dev/backend.hcl env/dev/sizes.tfvars",
            &["app@dev in default: env/dev/backend.hcl env/dev/sizes.tfvars"],
        ),
        (
            "env/dev/eu.tfbackend env/prod/eu.tfbackend env/dev/common.tfvars env/dev/eu.tfvars",
            &[
                "app@dev-eu in default: env/dev/eu.tfbackend env/dev/common.tfvars env/dev/eu.tfvars",
                "app@prod-eu in default: env/prod/eu.tfbackend",
            ],
        ),
        (
            "dev-tfstate.conf params/dev.tfvars",
            &["app@dev in default: dev-tfstate.conf params/dev.tfvars"],
        ),
        (
            "stages/dev.tfvars stages/prod.tfvars",
            &[
                "app@dev in dev: stages/dev.tfvars",
                "app@prod in prod: stages/prod.tfvars",
            ],
        ),
        (
            "env/dev/compute.tfvars env/dev/network.tfvars",
            &["app@dev in dev: env/dev/compute.tfvars env/dev/network.tfvars"],
        ),
        (
            "dev.tfbackend shared.tfbackend dev.tfvars shared.tfvars",
            &[
                "app@dev in default: dev.tfbackend dev.tfvars",
                "app@shared in default: shared.tfbackend shared.tfvars",
            ],
        ),
        (
            "../environments/dev/backend.hcl ../environments/dev/terraform.tfvars",
            &[
                "app@dev in default: ../environments/dev/backend.hcl ../environments/dev/terraform.tfvars",
            ],
        ),
        (
            "../linked/dev.tfvars env",
            &["app@dev in dev: env/dev.tfvars"],
        ),
    ];
    for (layout, expected) in layouts {
        let contents = |file: &str| match file {
            "env" => "-> ../linked",
            _ if file.contains("network") => "cidr = 1",
            _ if file.ends_with(".tfvars") => "size = 1",
            _ => "key = \"k\"",
        };
        let files: Vec<_> = layout
            .split(' ')
            .map(|file| (join("app", file).unwrap(), contents(file)))
            .collect();
        let files = files
            .iter()
            .map(|(path, text)| (&path[..], *text))
            .chain([("app/main.tf", EMPTY_BACKEND)]);
        let files: Vec<_> = files.collect();
        assert_eq!(
            (described(&catalog(&files)), unused(&files)),
            (expected.iter().map(ToString::to_string).collect(), vec![]),
            "{layout}"
        );
    }
    assert_eq!(
        unused(&[("app/main.tf", &s3("app")), ("app/extra.tfvars", "")]),
        ["app/extra.tfvars"]
    );
}

#[test]
fn a_root_whose_files_another_links_to_is_still_a_root() {
    let files = [
        ("prod/main.tf", EMPTY_BACKEND),
        ("prod/terraform.tfvars", ""),
        ("staging/main.tf", "-> ../prod/main.tf"),
    ];
    assert_affects(
        &catalog(&files),
        &[
            ("prod/main.tf", "0:prod 0:staging"),
            ("prod/terraform.tfvars", "0:prod"),
        ],
    );
}

#[test]
fn what_a_template_reads_counts() {
    let app = r#"locals { a = templatefile("boot.tftpl", { dir = "..", names = ["a", "b"] }) }"#;
    let boot = r#"%{ for name in names }${file("${dir}/scripts/${name}.sh")}%{ endfor }${templatefile("more.tpl", {})}"#;
    let catalog = catalog(&[
        ("app/main.tf", &format!("{}{app}", s3("app"))),
        ("app/boot.tftpl", boot),
        ("app/more.tpl", r#"${filebase64("../keys/a.pub")}"#),
    ]);
    assert_affects(
        &catalog,
        &[
            ("scripts/b.sh", "0:app"),
            ("scripts/c.sh", ""),
            ("keys/a.pub", "0:app"),
        ],
    );
}

#[test]
fn a_template_that_fills_itself_is_followed_only_so_far() {
    let again = r#"templatefile("again.tftpl", {})"#;
    let catalog = catalog(&[
        (
            "app/main.tf",
            &format!("{}locals {{ a = {again} }}", s3("app")),
        ),
        ("app/again.tftpl", &format!("${{{again}}}${{{again}}}")),
    ]);
    assert_affects(&catalog, &[("anything", "0:app")]);
}

#[test]
fn a_project_among_the_forges_own_files_is_affected_by_its_code() {
    let catalog = catalog(&[
        ("main.tf", &s3("root")),
        (".github/teams/main.tf", &s3("teams")),
    ]);
    assert_affects(
        &catalog,
        &[
            (".github/teams/main.tf", "0:.github/teams"),
            (".github/workflows/ci.yml", ""),
        ],
    );
}

#[test]
fn backend_files_are_found_under_the_names_that_teams_give_them() {
    for (file, key) in [
        ("prod.shop.backend", "app@prod-shop"),
        ("prod.s3.backend", "app@prod"),
        ("backend.prod", "app@prod"),
        ("backend-config/prod", "app@prod"),
        ("backends/prod.json", "app@prod"),
        ("prod.backend.tfvars.json", "app@prod"),
        ("env/prod/backend.txt", "app@prod"),
        ("prod.cfg", "app@prod"),
        ("prod.tfconfig", "app@prod"),
        ("backend.properties", "app"),
    ] {
        let settings = if file.ends_with(".json") {
            r#"{"key": "k"}"#
        } else {
            "key = \"k\""
        };
        let found = catalog(&[
            ("app/main.tf", EMPTY_BACKEND),
            (&format!("app/{file}"), settings),
        ]);
        assert_eq!(described(&found), [format!("{key} in default: {file}")]);
    }
    for other in [
        "backend.sh",
        "backend.tpl",
        "prod.backend.example",
        "backend/settings.py",
        "notes.txt",
    ] {
        let found = catalog(&[
            ("app/main.tf", EMPTY_BACKEND),
            (&format!("app/{other}"), "key = \"k\""),
        ]);
        assert_eq!(described(&found), ["app in default: "], "{other}");
    }
}

#[test]
fn an_unusual_backend_file_does_not_rename_a_root_that_is_complete_without_it() {
    let files = [
        ("app/main.tf", EMPTY_BACKEND),
        ("app/backend.hcl", "bucket = \"b\"\nkey = \"k\""),
        ("app/old.backend", "key = \"old\""),
    ];
    assert_eq!(described(&catalog(&files)), ["app in default: backend.hcl"]);
    assert_eq!(unused(&files), ["app/old.backend"]);
}

#[test]
fn a_backslash_in_a_source_is_a_slash() {
    let catalog = catalog(&[
        ("shop/main.tf", &(s3("shop") + &call(r"..\\lib\\queue"))),
        ("lib/queue/main.tf", ""),
    ]);
    assert_eq!(listed(catalog.all()), "0:shop");
    assert_affects(&catalog, &[("lib/queue/main.tf", "0:shop")]);
}

#[test]
fn a_tofu_file_hides_nothing_that_terraform_would_read() {
    let catalog = catalog(&[
        (
            "app/main.tf",
            &format!(
                "{}output \"a\" {{ value = file(\"../${{local.name}}.txt\") }}",
                s3("app")
            ),
        ),
        ("app/names.tf", "locals { name = \"terraform\" }"),
        ("app/names.tofu", "locals { name = \"tofu\" }"),
    ]);
    assert_affects(
        &catalog,
        &[
            ("terraform.txt", "0:app"),
            ("tofu.txt", "0:app"),
            ("other.txt", ""),
        ],
    );
}
