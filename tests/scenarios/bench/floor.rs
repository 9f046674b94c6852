//! The baseline: the engine alone, in a fresh copy of the same files, two projects at a time.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::Instant;

use testkit::git::write_files;
use testkit::tools;

use crate::support::*;

pub const PLANNING: &[&str] = &[
    "init -input=false",
    "plan -input=false -lock=false -out=plan",
    "show -json plan",
];
pub const APPLYING: &[&str] = &[
    "init -input=false",
    "plan -input=false -out=plan",
    "show -json plan",
    "apply plan",
];

pub async fn time(
    files: &[(String, String)],
    dirs: &[String],
    commands: &'static [&str],
    settings: Option<&str>,
) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    write_files(folder.path(), &borrowed(files));
    let waiting = Mutex::new(dirs.to_vec());
    let engine = tools::find("tofu");
    let settings = settings.map(str::to_owned);
    let work = move || {
        while let Some(dir) = { waiting.lock().unwrap().pop() } {
            for words in commands {
                let mut command = bare(&engine, &folder.path().join(&dir));
                command
                    .envs(settings.iter().map(|file| ("TF_CLI_CONFIG_FILE", file)))
                    .env("TF_IN_AUTOMATION", "1");
                assert!(
                    command
                        .args(words.split(' '))
                        .stdout(Stdio::null())
                        .status()
                        .unwrap()
                        .success()
                );
            }
        }
    };
    let timed = move || {
        let start = Instant::now();
        std::thread::scope(|scope| drop([scope.spawn(&work), scope.spawn(&work)]));
        start.elapsed().as_secs_f64()
    };
    tokio::task::spawn_blocking(timed).await.unwrap()
}
