//! The real AWS provider, against a mock that takes 100 ms more for each call. Three projects have one
//! resource, and one has 300.

use std::time::{Duration, SystemTime};

use serde_json::json;
use testkit::forge::Role;
use testkit::moto::Moto;
use testkit::tools;
use testkit::world::World;

use super::{
    Files, compare, dirs, floor, measured_world, merge, rounds, time_to_apply, time_to_plan,
};
use crate::support::*;

const LARGE: &str = "apps/3";

/// The code of a project. Each version changes one resource.
fn code(dir: &str, version: u64) -> (String, String) {
    let code = match dir {
        LARGE => format!(
            r#"resource "aws_iam_role" "it" {{
  count       = 300
  name        = "role-${{count.index}}"
  description = count.index == 0 ? "version {version}" : "same"
  assume_role_policy = jsonencode({{
    Version   = "2012-10-17"
    Statement = [{{ Effect = "Allow", Action = "sts:AssumeRole", Principal = {{ Service = "ec2.amazonaws.com" }} }}]
  }})
}}
"#
        ),
        _ => format!(
            r#"resource "aws_ssm_parameter" "it" {{
  name  = "/{dir}"
  type  = "String"
  value = "version {version}"
}}
"#
        ),
    };
    (format!("{dir}/main.tf"), code)
}

struct Estate {
    world: World,
    dirs: Vec<String>,
    /// The files that no version changes.
    bases: Files,
    settings: String,
}

#[tokio::test]
#[ignore = "a benchmark; scripts/bench runs it"]
async fn four_projects() {
    let moto = Moto::start().await;
    let estate = Estate::start(&moto).await;
    moto.set_latency(Duration::from_millis(100));
    let Estate { world, dirs, .. } = &estate;

    let [mut first, mut merged, mut early, mut large] = [const { Vec::new() }; 4];
    let mut on_main = 0;
    for round in rounds(3) {
        let version = 3 * round + 1;
        let applying = estate.floor(dirs, version, floor::APPLYING).await;
        on_main = version + 1;
        let planning = estate.floor(dirs, on_main, floor::PLANNING).await;
        let since = SystemTime::now();
        let files = estate.files(on_main);
        let pull = world
            .open_pull(&format!("All {round}"), &borrowed(&files))
            .await;
        first.push([time_to_plan(world, since, &pull.head).await, planning]);
        let start = merge(world, &pull).await;
        let applied = 4 * (round as i64 + 1);
        merged.push([time_to_apply(world, start, applied).await, applying]);
        world.settle().await;

        let [to_early_plan, to_full_plan] = estate.change_the_large_state(version + 2).await;
        early.push(to_early_plan);
        large.push(to_full_plan);
    }
    compare("AWS, a pull's first plan", &first);
    compare("AWS, a merge until it is applied", &merged);
    compare("AWS, the large state's early plan", &early);
    compare("AWS, the large state's full plan", &large);
    compare(
        "AWS, clean projects planned again",
        &estate.plan_again(on_main).await,
    );
    world.check_complaints().await;
}

impl Estate {
    async fn start(moto: &Moto) -> Self {
        let mut world = measured_world().await;
        let dirs = dirs(4);
        let settings = world.path("cli.tfrc");
        let mirror = tools::installed().join("plugins");
        let installation = format!(
            "provider_installation {{\n  filesystem_mirror {{\n    path = {mirror:?}\n  }}\n}}\n"
        );
        std::fs::write(&settings, installation).unwrap();
        world.setup.variables = vec![("TF_CLI_CONFIG_FILE".into(), settings.clone())];
        world.setup.engine = "pass_env = ['TF_CLI_CONFIG_FILE']".into();
        let lock = lock_file_for(&moto.provider(), "tofu", &settings).await;
        let base = |dir: &String| {
            let backend = backend(&world, dir) + &moto.provider();
            [
                (format!("{dir}/backend.tf"), backend),
                (format!("{dir}/.terraform.lock.hcl"), lock.clone()),
            ]
        };
        let bases: Files = dirs.iter().flat_map(base).collect();
        world.begin(&borrowed(&bases)).await;
        let estate = Self {
            world,
            dirs,
            bases,
            settings,
        };
        estate.floor(&estate.dirs, 0, floor::APPLYING).await;
        estate
    }

    fn files(&self, version: u64) -> Files {
        self.dirs.iter().map(|dir| code(dir, version)).collect()
    }

    async fn floor(&self, dirs: &[String], version: u64, commands: &'static [&str]) -> f64 {
        let files = [self.bases.clone(), self.files(version)].concat();
        floor::time(&files, dirs, commands, Some(&self.settings)).await
    }

    /// Returns the times to the early plan and to the full one, each with the baseline's.
    async fn change_the_large_state(&self, version: u64) -> [[f64; 2]; 2] {
        let world = &self.world;
        let floor = self.floor(&[LARGE.into()], version, floor::PLANNING).await;
        let since = SystemTime::now();
        let files = [code(LARGE, version)];
        let pull = world
            .open_pull(&format!("Large {version}"), &borrowed(&files))
            .await;
        while !(world.thread(&pull).iter()).any(|it| it.text.contains("1 to change")) {
            assert!(since.elapsed().unwrap() < Duration::from_secs(600));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let early = since.elapsed().unwrap().as_secs_f64();
        assert_has(&last_reply(world, &pull), &["Early plan"]);
        let full = time_to_plan(world, since, &pull.head).await;
        world
            .forge
            .edit_pull(pull.number, json!({"state": "closed"}))
            .await;
        world.settle().await;
        [[early, floor], [full, floor]]
    }

    async fn plan_again(&self, on_main: u64) -> Vec<[f64; 2]> {
        let world = &self.world;
        let note = |dir: &String| (format!("{dir}/notes.tf"), "# A comment".to_owned());
        let notes: Files = self.dirs.iter().map(note).collect();
        let pull = planned_pull(world, "Comment", &borrowed(&notes)).await;
        let mut times = Vec::new();
        for _ in rounds(3) {
            let floor = self.floor(&self.dirs, on_main, floor::PLANNING).await;
            let since = SystemTime::now();
            world
                .forge
                .comment(Role::Author, pull.number, "planwire plan")
                .await;
            until_rows(world, "runs WHERE state = 'planning'", 1).await;
            until_rows(world, "runs WHERE state = 'planning'", 0).await;
            times.push([time_to_plan(world, since, &pull.head).await, floor]);
        }
        let status = expect(world, &pull.head, PLAN, "success").await;
        assert_has(&status.description.to_lowercase(), &["no changes"]);
        times
    }
}
