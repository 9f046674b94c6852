//! Fetches one version of an engine from its maker's releases.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::domain::project::version::{Distribution, Version};
use crate::engine::process::run_folder::RunFolder;

const MAX_ARCHIVE_SIZE: u64 = 512 << 20;
const MAX_PROGRAM_SIZE: u64 = 1 << 30;
const MAX_LISTING_SIZE: u64 = 1 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// The URLs below which each maker has a folder for each version.
#[derive(Serialize, Deserialize)]
pub struct Releases {
    pub terraform: String,
    pub opentofu: String,
}

impl Releases {
    /// Downloads one version of an engine into `folder`, and returns the path of its binary. The
    /// binary is put there only if its archive has the checksum that the release lists.
    pub async fn fetch(
        &self,
        engine: Distribution,
        version: &Version,
        folder: &Path,
    ) -> Result<PathBuf> {
        let program = engine.program();
        let staging = RunFolder::create_in(folder)?;
        let release = match engine {
            Distribution::Terraform => format!("{}/{version}", self.terraform),
            Distribution::Opentofu => format!("{}/v{version}", self.opentofu),
        };
        let client = reqwest::Client::builder()
            .timeout(DOWNLOAD_TIMEOUT)
            .build()?;
        let name = archive_name(program, version);
        let mut listing = Vec::new();
        get(
            &client,
            &format!("{release}/{program}_{version}_SHA256SUMS"),
            MAX_LISTING_SIZE,
            &mut listing,
        )
        .await?;
        let listed = checksum_of(&name, &String::from_utf8_lossy(&listing));
        let listed = listed.with_context(|| format!("the release lists no {name}"))?;
        let mut archive = tempfile::tempfile_in(staging.path())?;
        let found = get(
            &client,
            &format!("{release}/{name}"),
            MAX_ARCHIVE_SIZE,
            &mut archive,
        )
        .await?;
        ensure!(
            found == listed,
            "{name} has the checksum {found}, and its release says {listed}"
        );

        let file = folder.join(format!("{program}{version}"));
        tokio::task::spawn_blocking(move || {
            let unpacked = staging.path().join(program);
            unpack(archive, program, &unpacked).with_context(|| format!("cannot unpack {name}"))?;
            std::fs::rename(unpacked, &file)?;
            Ok(file)
        })
        .await?
    }
}

fn archive_name(program: &str, version: &Version) -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    let processor = std::env::consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    format!("{program}_{version}_{system}_{processor}.zip")
}

fn checksum_of(name: &str, listing: &str) -> Option<String> {
    let mut entries = listing.lines().filter_map(|line| line.split_once(' '));
    entries
        .find(|(_, file)| file.trim().trim_start_matches('*') == name)
        .map(|(sum, _)| sum.to_lowercase())
}

/// Downloads at most `most` bytes from `url`, and returns the SHA-256 of what it wrote.
async fn get(
    client: &reqwest::Client,
    url: &str,
    most: u64,
    into: &mut (impl Write + Send),
) -> Result<String> {
    let mut response = client.get(url).send().await?.error_for_status()?;
    let mut digest = Sha256::new();
    let mut size = 0;
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        ensure!(size <= most, "{url} is over {} MiB", most >> 20);
        digest.update(&chunk);
        into.write_all(&chunk)?;
    }
    Ok(hex::encode(digest.finalize()))
}

fn unpack(archive: File, program: &str, to: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(archive)?;
    let mut file = File::create(to)?;
    let size = std::io::copy(
        &mut archive.by_name(program)?.take(MAX_PROGRAM_SIZE),
        &mut file,
    )?;
    ensure!(
        size < MAX_PROGRAM_SIZE,
        "it is over {} MiB",
        MAX_PROGRAM_SIZE >> 20
    );
    file.set_permissions(Permissions::from_mode(0o755))?;
    Ok(file.sync_all()?)
}
