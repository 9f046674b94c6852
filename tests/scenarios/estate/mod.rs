//! A team's repository on AWS, in `tests/estate`: the real provider against a mock, through many
//! ordinary merges.
//!
//! No ordinary merge may be held, each tampering has to be held and named, and after every merge
//! the bare engine has to find nothing to do in a full clone.

mod life_cycle;
mod mishaps;
mod story;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use reqwest::Method;
use testkit::forge::{Kind, Role};
use testkit::git::{DELETED, Git};
use testkit::moto::{Moto, READER, WRITER};
use testkit::repository::Repository;
use testkit::setup::Transport;
use testkit::tools;
use testkit::world::{Pull, World};

use crate::support::*;

/// The provider waits more than a minute for a database, whatever the mock says, and a merge may
/// have several layers.
const LONGEST_MERGE: Duration = Duration::from_secs(900);
const POLICY: &str = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "@ACTION@", "Resource": "*"}]}"#;

#[tokio::test]
#[ignore = "long; .ci/run runs it"]
async fn a_few_merges_in_one_environment() {
    let mut estate = Estate::begin(&["dev"]).await;
    story::quick(&mut estate).await;
    estate.end().await;
}

#[tokio::test]
#[ignore = "long; .ci/run runs it"]
async fn a_few_merges_of_terragrunt_units() {
    let mut estate = Estate::begin(&["dev"]).await;
    story::units(&mut estate).await;
    estate.end().await;
}

#[tokio::test]
#[ignore = "it takes over half an hour; scripts/hunt runs it"]
async fn many_merges_in_two_environments() {
    let mut estate = Estate::begin(&["dev", "prod"]).await;
    story::whole(&mut estate).await;
    assert!(estate.ordinary >= 25);
    estate.end().await;
}

/// One change to a file.
enum Edit<'a> {
    /// Copies a folder of `tests/estate`.
    Add(&'a str),
    Write(&'a str, &'a str),
    Replace(&'a str, &'a str, &'a str),
    Append(&'a str, &'a str),
    Delete(&'a str),
}

struct Estate {
    world: World,
    aws: Moto,
    /// The submodule.
    policies: Repository,
    /// A path with `ENV` in it stands for one in each of these.
    environments: &'static [&'static str],
    ordinary: usize,
    overlapping: usize,
    tampered: usize,
    clean_plans: usize,
}

impl Estate {
    async fn begin(environments: &'static [&'static str]) -> Self {
        let mut world = world_on(Kind::Gitea).await;
        let aws = Moto::start().await;
        aws.create_bucket("acme-terraform-state").await;
        aws.create_bucket("acme-artifacts").await;
        write_provider_settings(&world);
        world.put_git_lfs_on_path();
        world.setup.listen(Transport::Socket);
        world.setup.variables.extend(aws.variables());
        world.setup.engine = format!(
            "pass_env = ['AWS_E*']\nlock_timeout = '5s'\nterragrunt = {:?}",
            tools::find("terragrunt")
        );
        world.setup.repo = format!(
            "[repo.plan_env.'**']\n{}\n[repo.apply_env.'**']\n{}",
            toml_of(READER),
            toml_of(WRITER)
        );

        let policies = world.new_repository("policies").await;
        let commit = policies
            .commit(&[("api.json", &POLICY.replace("@ACTION@", "s3:GetObject"))])
            .await;
        world
            .stage_submodule("vendor/policies", &policies.relative_url(), &commit)
            .await;
        world.clone.track_with_lfs("*.bin").await;
        let handler = "exports.handler = async () => 'Hello';\n";
        world
            .begin(&[
                ("assets/regions.bin", "first edition"),
                ("functions/api/index.js", handler),
            ])
            .await;
        Self {
            world,
            aws,
            policies,
            environments,
            ordinary: 0,
            overlapping: 0,
            tampered: 0,
            clean_plans: 0,
        }
    }

    async fn end(self) {
        let Self {
            world,
            aws,
            ordinary,
            overlapping,
            tampered,
            clean_plans,
            ..
        } = self;
        assert_eq!(aws.denied(), [""; 0]);
        assert_eq!(world.alerts().len(), tampered);
        assert_eq!(world.count("incidents WHERE closed_at IS NULL").await, 0);
        world.check_complaints().await;
        report(&format!(
            "estate: {ordinary} ordinary merges applied, {overlapping} of them overlapping, and none held; \
             {tampered} tamperings held and named; {clean_plans} bare plans clean"
        ));
    }

    async fn merge(&mut self, title: &str, edits: &[Edit<'_>]) -> Pull {
        let pull = self.approved(title, edits).await;
        self.land(&pull).await;
        pull
    }

    /// Both are planned and approved before either is merged.
    async fn merge_overlapping(&mut self, pulls: [(&str, &[Edit<'_>]); 2]) {
        let first = self.approved(pulls[0].0, pulls[0].1).await;
        let second = self.approved(pulls[1].0, pulls[1].1).await;
        self.land(&first).await;
        self.land(&second).await;
        self.overlapping += 2;
    }

    /// With `--nocapture`, it prints the thread as its reviewer would see it.
    async fn approved(&self, title: &str, edits: &[Edit<'_>]) -> Pull {
        let world = &self.world;
        world
            .clone
            .run(&["fetch", "--quiet", "origin", "main"])
            .await;
        world
            .clone
            .run(&["checkout", "--quiet", "--detach", "FETCH_HEAD"])
            .await;
        let files: Vec<(String, String)> =
            edits.iter().flat_map(|edit| self.files_of(edit)).collect();
        let pull = world.open_pull(title, &borrowed(&files)).await;
        self.expect(&pull, &pull.head, PLAN, "success").await;
        for message in world.thread(&pull) {
            println!("{}\n", message.text);
        }
        next_second().await;
        world.forge.approve(Role::Reviewer, pull.number).await;
        next_second().await;
        pull
    }

    async fn land(&mut self, pull: &Pull) {
        let commit = self
            .world
            .merge(
                pull,
                if pull.number.is_multiple_of(2) {
                    "squash"
                } else {
                    "merge"
                },
            )
            .await;
        self.expect(pull, &commit, APPLY, "success").await;
        assert_eq!(self.world.alerts().len(), self.tampered);
        self.ordinary += 1;
        self.check_with_bare_engine(pull).await;
    }

    /// Merges a pull under which something has been changed by hand, and then confirms its held
    /// plan.
    async fn land_tampered(&mut self, pull: &Pull, named: &[&str]) {
        let commit = self.world.merge(pull, "merge").await;
        self.expect(pull, &commit, APPLY, "failure").await;
        self.tampered += 1;
        assert_has(&self.world.alerts()[self.tampered - 1].text, named);

        let said = said_on(&self.world, pull).await;
        let stamp = said
            .rsplit_once("apply --plan ")
            .unwrap()
            .1
            .split('`')
            .next()
            .unwrap();
        self.world
            .forge
            .comment(
                Role::Reviewer,
                pull.number,
                &format!("planwire apply --plan {stamp}"),
            )
            .await;
        self.world.until_status(&commit, APPLY, "pending").await;
        self.expect(pull, &commit, APPLY, "success").await;
        self.check_with_bare_engine(pull).await;
    }

    async fn expect(&self, pull: &Pull, commit: &str, context: &str, state: &str) {
        let started = Instant::now();
        while self
            .world
            .forge
            .statuses(commit, context)
            .await
            .pop()
            .is_none_or(|status| status.state == "pending")
        {
            assert!(
                started.elapsed() < LONGEST_MERGE,
                "{context} of {} stays pending",
                pull.branch
            );
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let status = self.world.outcome(commit, context).await;
        assert_eq!(
            status.state,
            state,
            "{context} of {}:\n{}",
            pull.branch,
            said_on(&self.world, pull).await
        );
    }

    async fn by_hand(&self, service: &str, request: &str) -> String {
        self.aws.call(service, Method::POST, "/", request).await
    }

    fn files_of(&self, edit: &Edit) -> Vec<(String, String)> {
        let (Edit::Add(path)
        | Edit::Write(path, _)
        | Edit::Replace(path, ..)
        | Edit::Append(path, _)
        | Edit::Delete(path)) = edit;
        let mut paths = Vec::from_iter(
            self.environments
                .iter()
                .map(|environment| path.replace("ENV", environment)),
        );
        paths.dedup();
        let current = |path: &str| std::fs::read_to_string(self.world.clone.0.join(path)).unwrap();
        let files = |path: String| match edit {
            Edit::Add(_) => files_in(&path),
            Edit::Write(_, text) => vec![(path, (*text).to_owned())],
            Edit::Replace(_, old, new) => {
                assert!(current(&path).contains(old), "{path} has no {old}");
                vec![(path.clone(), current(&path).replacen(old, new, 1))]
            }
            Edit::Append(_, text) => vec![(path.clone(), format!("{}\n{text}\n", current(&path)))],
            Edit::Delete(_) => vec![(path, DELETED.to_owned())],
        };
        paths.into_iter().flat_map(files).collect()
    }

    /// As a person would check it, in a new clone with its submodules and LFS files.
    async fn check_with_bare_engine(&mut self, pull: &Pull) {
        let folder = tempfile::tempdir().unwrap();
        let forge = &self.world.forge;
        let url = forge.clone_url(Role::Author, &forge.repo);
        Git(folder.path().to_owned())
            .run(&["clone", "--quiet", "--recurse-submodules", &url, "clone"])
            .await;
        let clone = Git(folder.path().join("clone"));
        clone.run(&["lfs", "install", "--local"]).await;
        clone.run(&["lfs", "pull"]).await;

        let stack = clone.0.join(life_cycle::STACK);
        let has_stack = stack.exists();
        if has_stack {
            succeed(
                bare(tools::find("terragrunt"), stack.parent().unwrap())
                    .args(["stack", "generate"]),
            );
        }
        let is_unit = |file: &Path| {
            file.ends_with("terragrunt.hcl")
                && (!has_stack || file.starts_with(stack.parent().unwrap()))
        };
        let files = walkdir::WalkDir::new(&clone.0)
            .into_iter()
            .map(|entry| entry.unwrap().into_path());
        let roots: Vec<PathBuf> = files
            .filter(|file| file.ends_with("providers.tf") || is_unit(file))
            .collect();
        let plans = stream::iter(&roots)
            .map(|file| self.bare_plan(file))
            .buffered(2);
        for (file, ran) in roots.iter().zip(plans.collect::<Vec<Ran>>().await) {
            assert_eq!(
                ran.status,
                0,
                "{} after {}:\n{}{}",
                file.display(),
                pull.branch,
                ran.stdout,
                ran.stderr
            );
        }
        self.clean_plans += roots.len();
        report(&format!(
            "estate: {} is in, and all {} bare plans are clean",
            pull.branch,
            roots.len()
        ));
    }

    async fn bare_plan(&self, file: &Path) -> Ran {
        let is_unit = file.ends_with("terragrunt.hcl");
        let command = |args: &[&str]| {
            let mut command = bare(
                tools::find(if is_unit { "terragrunt" } else { "tofu" }),
                file.parent().unwrap(),
            );
            command
                .args(args)
                .envs(self.aws.variables())
                .envs(credentials(READER));
            command
                .env("HOME", self.world.home(""))
                .env("TG_TF_PATH", tools::find("tofu"));
            command.env("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true");
            command
        };
        let mut init = command(&["init", "-no-color"]);
        let mut plan = command(&["plan", "-no-color", "-lock=false", "-detailed-exitcode"]);
        let init_and_plan = move || {
            succeed(&mut init);
            run(&mut plan)
        };
        tokio::task::spawn_blocking(init_and_plan).await.unwrap()
    }
}

fn credentials(key: &str) -> [(&'static str, String); 3] {
    let role = if key == READER {
        "terraform-plan"
    } else {
        "terraform-apply"
    };
    [
        ("AWS_ACCESS_KEY_ID", key.to_owned()),
        ("AWS_SECRET_ACCESS_KEY", format!("secret-of-{key}")),
        (
            "PLATFORM_ROLE",
            format!("arn:aws:iam::123456789012:role/{role}"),
        ),
    ]
}

fn toml_of(key: &str) -> String {
    credentials(key)
        .map(|(name, value)| format!("{name} = {value:?}"))
        .join("\n")
}

/// The installed providers stand in for the registry. Each is behind a script, or every command
/// would hash a gigabyte.
pub fn write_provider_settings(world: &World) {
    let mirror = world.home("mirror");
    for name in ["archive", "aws"] {
        let provider = tools::provider(name);
        let within_registry = provider
            .strip_prefix(tools::installed().join("plugins/registry.terraform.io"))
            .unwrap();
        let script = Path::new(&mirror)
            .join("registry.opentofu.org")
            .join(within_registry);
        std::fs::create_dir_all(script.parent().unwrap()).unwrap();
        std::fs::write(
            &script,
            format!("#!/bin/sh\nGOGC=400 exec {provider:?} \"$@\"\n"),
        )
        .unwrap();
        std::fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    }
    let settings =
        format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}\n");
    std::fs::write(world.home(".tofurc"), settings).unwrap();
}

/// Those at or below a path of `tests/estate`.
fn files_in(path: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/estate");
    let files = walkdir::WalkDir::new(root.join(path))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let read = |file: PathBuf| {
        (
            file.strip_prefix(&root).unwrap().display().to_string(),
            std::fs::read_to_string(file).unwrap(),
        )
    };
    files.filter(|file| file.is_file()).map(read).collect()
}
