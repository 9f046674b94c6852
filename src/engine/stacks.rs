//! Has Terragrunt generate the units of a checkout's stacks. A stack's file can run commands, so
//! this is confined as the engine is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::files;
use super::process::command_env::CommandEnv;
use super::process::record::HOOK;
use super::process::remove_if_present;
use super::toolchain::binary::find_terragrunt;
use crate::projects::{GeneratedFile, STACK_FOLDER, Stack, Tree, VALUES_FILE};

/// Terragrunt's list of what it has copied. It has the checkout's own path in it.
const MANIFEST_FILE: &str = ".terragrunt-stack-manifest";

/// Runs `terragrunt stack generate` for each stack, and returns the files that it has written.
pub async fn generate_stacks(
    site: CommandEnv,
    terragrunt: Option<PathBuf>,
    stacks: Vec<Stack>,
    cancel: CancellationToken,
) -> Result<Vec<GeneratedFile>, String> {
    let generate_all = async move |site: &CommandEnv| {
        let binary = find_terragrunt(terragrunt.as_deref())
            .context("the repository has a Terragrunt stack")?;
        let mut generated = Vec::new();
        for stack in stacks {
            let mut engine = site.engine(binary.clone())?;
            engine.dir = site.dir.join(&stack.dir);
            engine.environment.set("TG_NO_TIPS", "true");
            // A copy that was committed may have units that the stack no longer has.
            remove_if_present(&engine.dir.join(STACK_FOLDER)).await?;
            let args = [
                "stack",
                "generate",
                "--non-interactive",
                "--no-color",
                "--log-level=error",
                "--log-custom-format=%msg",
            ];
            let finished = engine.run_as(HOOK, &args, None, &cancel).await?;
            ensure!(
                finished.succeeded(),
                "Terragrunt cannot generate the stack in {}. Correct it, or list it under `ignore` in planwire.yaml.\n\n{}",
                stack.dir,
                finished.errors()
            );
            for folder in &stack.folders {
                read_folder(&site.dir, folder, &mut generated)?;
            }
        }
        Ok(generated)
    };
    site.confined(generate_all).await
}

fn read_folder(checkout: &Path, folder: &str, found: &mut Vec<GeneratedFile>) -> Result<()> {
    let folder = checkout.join(folder);
    if !folder.exists() {
        return Ok(());
    }
    let mut size: usize = found.iter().flat_map(|it| &it.contents).map(Vec::len).sum();
    let entries = walkdir::WalkDir::new(folder)
        .follow_root_links(false)
        .into_iter();
    for entry in
        entries.filter_entry(|it| it.file_name() != ".git" && it.file_name() != MANIFEST_FILE)
    {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        let path = entry
            .path()
            .strip_prefix(checkout)?
            .to_string_lossy()
            .into_owned();
        let mut contents = files::read_record(entry.path(), Tree::MAX_BYTES)?;
        if entry.file_name() == VALUES_FILE {
            // Each checkout has another path, and that is no change to the unit.
            let values = String::from_utf8_lossy(&contents);
            contents = values
                .replace(&*checkout.to_string_lossy(), "${get_repo_root()}")
                .into();
        }
        let digest = hex::encode(Sha256::digest(&contents));
        let contents = Tree::wants(&path, contents.len() as u64).then_some(contents);
        size += contents.as_ref().map_or(0, Vec::len);
        ensure!(
            size as u64 <= Tree::MAX_BYTES,
            "the stacks generate over {} MiB of code",
            Tree::MAX_BYTES >> 20
        );
        found.push(GeneratedFile {
            path,
            digest,
            contents,
        });
    }
    Ok(())
}
