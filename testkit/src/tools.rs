//! Finds the programs and files that the `scripts/install-*` scripts put in `.tools/`.

use std::path::{Path, PathBuf};

pub fn installed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .unwrap()
        .join(".tools/env")
}

/// The pinned copy if there is one, and otherwise the system's.
pub fn find(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = [installed(), installed().with_file_name("platform")]
        .map(|prefix| prefix.join("bin"))
        .into_iter()
        .chain(std::env::split_paths(&path));
    let found = folders.find_map(|folder| Some(folder.join(program)).filter(|file| file.is_file()));
    found.unwrap_or_else(|| {
        panic!("{program} is not installed; run scripts/test, which installs it")
    })
}

/// One of the files by others that `scripts/install-outside` fetches.
pub fn outside(name: &str) -> PathBuf {
    let file = installed().with_file_name("outside").join(name);
    assert!(
        file.exists(),
        "{name} is not installed; run scripts/test, which installs it"
    );
    file
}

/// The binary of one of HashiCorp's providers.
pub fn provider(name: &str) -> PathBuf {
    let only_entry = |folder: PathBuf| {
        let entry = folder
            .read_dir()
            .ok()
            .and_then(|mut entries| entries.next()?.ok());
        entry
            .unwrap_or_else(|| {
                panic!("the {name} provider is not installed; run scripts/test, which installs it")
            })
            .path()
    };
    // Below the provider's name come its version and its platform.
    only_entry(only_entry(only_entry(
        installed()
            .join("plugins/registry.terraform.io/hashicorp")
            .join(name),
    )))
}
