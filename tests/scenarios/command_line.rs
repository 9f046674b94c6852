//! The commands that need no server and no token.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};
use testkit::git::{Git, write_files};
use testkit::tools;

use crate::support::*;

fn planwire(dir: &Path, args: &[&str]) -> Ran {
    run(bare(PLANWIRE, dir)
        .env("PLANWIRE_ENGINE", tools::find("tofu"))
        .args(args))
}

#[test]
fn projects_lists_the_example_in_order() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("testkit/example");
    let listing = planwire(&example, &["projects"]);
    assert_eq!(
        listing.stdout,
        "Layer 1\n  network\nLayer 2\n  database  (after network)\nLayer 3\n  app  (after database)\n"
    );
    assert_eq!(listing.stderr, "", "progress is for terminals only");

    let changed = [
        "--changed",
        "./modules/service/main.tf",
        "--changed",
        &example.join("network/gone.tf").to_string_lossy(),
    ]
    .map(String::from);
    let affected = succeed(
        bare(PLANWIRE, "/".as_ref())
            .args(["projects", "--json"])
            .args(changed)
            .arg(&example),
    );
    let expected = json!([
        {"name": "network", "dir": "network", "workspace": "default", "layer": 0, "depends_on": []},
        {"name": "app", "dir": "app", "workspace": "default", "layer": 1, "depends_on": ["database"]},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&affected).unwrap(), expected);
    assert_eq!(
        planwire(&example, &["projects", "--changed", "README.md", "--json"]).stdout,
        "[]\n"
    );
}

#[test]
fn bad_input_is_named_and_exits_with_2() {
    let dir = tempfile::tempdir().unwrap();
    let files = [
        ("repo/planwire.yaml", "projects:\n  - dri: a\n"),
        ("binary", "PK\x03\x04"),
        ("log.json", "{\"@level\":\"info\"}\n{}"),
        ("state.json", r#"{"format_version": "1.0", "values": {}}"#),
        (
            "future.json",
            r#"{"format_version": "2.0", "planned_values": {}}"#,
        ),
        ("cut.json", "{\n\"format_version\": "),
        ("odd.json", r#"{"resource_changes": "hush"}"#),
    ];
    write_files(dir.path(), &files);
    let cases: [(&[&str], &str); 11] = [
        (&["projects", "repo"], "planwire.yaml:2: unknown key `dri`"),
        (&["projects", "absent"], "absent is not a directory"),
        (
            &["projects", "--changed", "../x.tf"],
            "--changed ../x.tf is outside",
        ),
        (&["preview", "repo"], "repo is not in a git checkout"),
        (&["summarize", "absent.json"], "cannot read absent.json"),
        (
            &["summarize", "binary"],
            "cannot use binary: it is a binary plan file",
        ),
        (
            &["summarize", "log.json"],
            "cannot use log.json: it is the log of `plan -json`",
        ),
        (
            &["summarize", "state.json"],
            "cannot use state.json: it is JSON, but not a plan",
        ),
        (
            &["summarize", "odd.json"],
            "cannot use odd.json: the value at line 1",
        ),
        (
            &["compare", "future.json", "future.json"],
            "cannot use future.json: its format version is 2.0",
        ),
        (
            &["compare", "cut.json", "cut.json"],
            "cannot use cut.json: it is not valid JSON (line 2",
        ),
    ];
    for (args, expected) in cases {
        let ran = planwire(dir.path(), args);
        assert_eq!((ran.status, ran.stdout.as_str()), (2, ""), "{args:?}");
        assert!(
            ran.stderr.starts_with(&format!("error: {expected}")) && !ran.stderr.contains("hush"),
            "{args:?}: {}",
            ran.stderr
        );
    }
}

#[test]
fn compare_and_summarize_read_real_plans() {
    let dir = tempfile::tempdir().unwrap();
    let code = r#"
variable "password" { sensitive = true }
resource "terraform_data" "a" { input = var.password }
resource "terraform_data" "b" { input = [terraform_data.a.id, uuid()] }
"#;
    write_files(dir.path(), &[("main.tf", code)]);
    let tofu = |password: &str, args: &[&str]| {
        succeed(
            bare(tools::find("tofu"), dir.path())
                .env("TF_VAR_password", password)
                .args(args),
        )
    };
    let save_plan = |name: &str, password: &str| {
        tofu(password, &["plan", "-out=plan"]);
        std::fs::write(
            dir.path().join(name),
            tofu(password, &["show", "-json", "plan"]),
        )
        .unwrap();
    };
    save_plan("reviewed", "hush-first");
    save_plan("again", "hush-first");
    save_plan("other-secret", "hush-second");
    tofu(
        "hush-first",
        &["apply", "-auto-approve", "-target=terraform_data.a"],
    );
    save_plan("half-done", "hush-first");

    let cases = [
        ("reviewed", "again", 0, "same"),
        ("reviewed", "half-done", 0, "covered"),
        (
            "half-done",
            "reviewed",
            1,
            "terraform_data.a was not in the reviewed plan (create)",
        ),
        (
            "reviewed",
            "other-secret",
            1,
            "terraform_data.a would get other values for input",
        ),
    ];
    for (reviewed, fresh, status, expected) in cases {
        let ran = planwire(dir.path(), &["compare", reviewed, fresh]);
        assert!(
            ran.status == status && ran.stdout.contains(expected) && !ran.stdout.contains("hush"),
            "{fresh}: {}",
            ran.stdout
        );
    }
    let summary = planwire(dir.path(), &["summarize", "reviewed"]).stdout;
    assert_eq!(
        summary,
        "🟡 reviewed · 2 to add\n    • add terraform_data.a\n    • add terraform_data.b\n"
    );
}

/// A clone on a branch, with one committed change and one that is not even added.
async fn local_branch(dir: &Path) -> Git {
    let repo = Git::init(dir, &[]).await;
    let backend = format!(
        "terraform {{\n  backend \"local\" {{ path = {:?} }}\n}}\n",
        dir.join("../state")
    );
    repo.commit(
        "Start",
        &[
            ("a/backend.tf", &backend),
            ("b/backend.tf", &backend),
            ("c/backend.tf", &backend),
        ],
    )
    .await;
    repo.run(&["switch", "--quiet", "--create", "work"]).await;
    repo.commit("Committed", &[("a/main.tf", &running("committed", "true"))])
        .await;
    write_files(dir, &[("b/main.tf", &running("untracked", "true"))]);
    repo
}

#[tokio::test]
async fn preview_plans_the_working_tree_and_leaves_it_alone() {
    let root = tempfile::tempdir().unwrap();
    let repo = local_branch(&root.path().join("repo")).await;
    let files = || {
        walkdir::WalkDir::new(root.path())
            .sort_by_file_name()
            .into_iter()
            .map(|entry| entry.unwrap().into_path())
            .collect::<Vec<_>>()
    };
    let before = files();

    let whole = planwire(&repo.0, &["preview"]);
    assert_eq!((whole.status, whole.stderr.as_str()), (0, ""));
    assert_has(
        &whole.stdout,
        &[
            "2 to add",
            "a · 1 to add",
            "add terraform_data.committed",
            "b · 1 to add",
            "add terraform_data.untracked",
        ],
    );
    assert_eq!(files(), before);

    for args in [
        &["preview", "b", "--diff"][..],
        &["preview", "--base", "HEAD", "--diff"],
    ] {
        let part = planwire(&repo.0, args).stdout;
        assert!(
            part.contains("terraform_data.untracked will be created")
                && !part.contains("committed"),
            "{part}"
        );
    }
    assert_has(
        &planwire(&repo.0, &["preview", "--base", "trunk"]).stderr,
        &["`trunk` is not a branch or commit here"],
    );
}

#[tokio::test]
async fn preview_shows_its_progress_on_a_terminal() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let root = tempfile::tempdir().unwrap();
    let repo = local_branch(&root.path().join("repo")).await;
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = std::fs::File::options()
        .write(true)
        .open(ptsname(&screen, []).unwrap().to_str().unwrap())
        .unwrap();

    // Reading ends with an error once the last writer has closed the terminal.
    let reader = std::thread::spawn(|| {
        let mut shown = Vec::new();
        std::fs::File::from(screen).read_to_end(&mut shown).ok();
        String::from_utf8_lossy(&shown).into_owned()
    });
    let stdout = succeed(
        bare(PLANWIRE, &repo.0)
            .env("TERM", "xterm")
            .args(["preview", "--engine"])
            .arg(tools::find("tofu"))
            .stderr(terminal),
    );
    assert_has(&reader.join().unwrap(), &["0/2", "planning "]);
    assert!(stdout.starts_with("🟡 *Plan of*"), "{stdout}");
}
