//! One tiny configuration for each kind of plan, on both engines. Each case is applied as `before`,
//! disturbed by `between.sh` if it has one, and planned as `after`.

use std::path::Path;
use std::process::Command;

use testkit::git::Git;
use testkit::tools;

use crate::support::*;

const CLEAN: &[&str] = &[
    "check-block",
    "data-changed",
    "depends-on-only",
    "drift-only",
    "drift-unreported",
    "empty-first-plan",
    "ephemeral",
    "lifecycle-only",
    "no-op",
    "provider-bump",
];
const STATE_ONLY: &[&str] = &[
    "import",
    "moved",
    "moved-implicit-count",
    "output-only",
    "output-sensitive-only",
    "removed-forget",
];
const CHANGES: &[&str] = &[
    "data-deferred",
    "drift-reverted",
    "import-and-update",
    "replace-create-first",
    "replace-delete-first",
    "sensitivity-only",
    "update",
];
const CLASSES: [(&str, &[&str]); 4] = [
    ("clean", CLEAN),
    ("state-only", STATE_ONLY),
    ("changes", CHANGES),
    ("failed", &["errored"]),
];

#[tokio::test]
async fn opentofu() {
    check("tofu", "registry.opentofu.org").await;
}

#[tokio::test]
async fn terraform() {
    check("terraform", "registry.terraform.io").await;
}

/// Each case is classed twice: from its JSON alone by `summarize`, and by `preview`, which runs the
/// engine as the server does and so also sees its exit status.
async fn check(engine: &str, registry: &str) {
    let root = tempfile::tempdir().unwrap();
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/plan-cases");
    let engine = tools::find(engine);
    let cli_config = offline_providers(root.path(), registry);
    let command = |program: &Path, dir: &Path| {
        let mut command = bare(program, dir);
        command
            .env("TF_CLI_CONFIG_FILE", &cli_config)
            .env("HOME", root.path());
        command
    };
    let repo = Git::init(&root.path().join("repo"), &[]).await;
    repo.commit("Start", &[]).await;
    assert_eq!(
        CLASSES.iter().map(|(_, names)| names.len()).sum::<usize>(),
        cases.read_dir().unwrap().count()
    );

    for (class, name) in CLASSES
        .iter()
        .flat_map(|(class, names)| names.iter().map(move |name| (class, name)))
    {
        let dir = repo.0.join(name);
        let in_case = |program: &Path| command(program, &dir);
        prepare(&cases.join(name), &dir, &engine, in_case);
        run(in_case(&engine).args(["plan", "-out=../../plan"]));
        std::fs::write(
            root.path().join("plan.json"),
            succeed(in_case(&engine).args(["show", "-json", "../../plan"])),
        )
        .unwrap();
        let summary =
            succeed(bare(PLANWIRE, root.path()).args(["summarize", "plan.json", "--json"]));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&summary).unwrap()["class"],
            *class,
            "{name}"
        );
    }

    let preview = run(command(PLANWIRE.as_ref(), &repo.0)
        .args(["preview", "--engine"])
        .arg(&engine));
    let outcome = |name: &str| {
        preview
            .stdout
            .lines()
            .find_map(|line| Some(line.split_once(&format!(" {name} · "))?.1))
    };
    for (expected, names) in CLASSES {
        for name in names {
            let class = match outcome(name) {
                None => "clean",
                Some("failed") => "failed",
                Some(outcome) if outcome.starts_with("state only") => "state-only",
                Some(_) => "changes",
            };
            assert_eq!(
                class, expected,
                "{name} in:\n{}{}",
                preview.stdout, preview.stderr
            );
        }
    }
    assert_has(
        &preview.stdout,
        &[
            "1 of 24 projects failed",
            "add local_file.a (undoes a change made outside",
            "and 2 more",
        ],
    );
    assert_eq!(preview.status, 1);
}

fn prepare(case: &Path, dir: &Path, engine: &Path, command: impl Fn(&Path) -> Command) {
    let overlay = |stage: &str| {
        for file in case.join(stage).read_dir().unwrap().flatten() {
            std::fs::copy(file.path(), dir.join(file.file_name())).unwrap();
        }
    };
    std::fs::create_dir(dir).unwrap();
    overlay("before");
    if dir.join("main.tf").exists() {
        succeed(command(engine).arg("init"));
        succeed(command(engine).args(["apply", "-auto-approve"]));
    }
    if case.join("between.sh").exists() {
        succeed(command("sh".as_ref()).arg(case.join("between.sh")));
    }
    overlay("after");
    succeed(command(engine).args(["init", "-upgrade"]));
}
