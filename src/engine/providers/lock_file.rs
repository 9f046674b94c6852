//! Reads the providers that a `.terraform.lock.hcl` names. Any pull can write that file, so it is
//! not trusted.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::engine::files;

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_PROVIDERS: usize = 64;

/// One version of one provider. Both fields are safe to use in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    /// The provider's source address, as in `registry.opentofu.org/hashicorp/aws`.
    pub address: String,
    pub version: String,
}

/// A lock file's entry for one provider: the release, and the checksums that its package may have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub release: Release,
    pub hashes: Vec<String>,
}

impl Release {
    /// Returns the folder that has this release's packages in a plugin cache.
    pub fn place_in(&self, cache: &Path) -> PathBuf {
        cache.join(&self.address).join(&self.version)
    }
}

/// Returns the entries of the lock file in `dir`. Whatever cannot be read is skipped, and left for
/// the engine to report.
pub fn pins_in(dir: &Path) -> Vec<Pin> {
    pins(&files::read_text(&dir.join(LOCK_FILE)).unwrap_or_default())
}

fn pins(text: &str) -> Vec<Pin> {
    let body = Some(text)
        .filter(|text| text.len() <= MAX_FILE_BYTES)
        .and_then(|text| hcl::parse(text).ok());
    let pin = |block: &hcl::Block| {
        let value = |name| {
            block
                .body
                .attributes()
                .find(|it| it.key() == name)
                .map(|it| hcl::Value::from(it.expr.clone()))
        };
        let address = block.labels().first()?.as_str().to_owned();
        let version = value("version")?.as_str()?.to_owned();
        let hashes = value("hashes")
            .and_then(|hashes| hcl::from_value(hashes).ok())
            .unwrap_or_default();
        let is_safe = address.split('/').count() == 3
            && address.split('/').chain([&*version]).all(is_plain_name);
        is_safe.then_some(Pin {
            release: Release { address, version },
            hashes,
        })
    };
    let blocks = body
        .iter()
        .flat_map(hcl::Body::blocks)
        .filter(|block| block.identifier() == "provider");
    blocks.filter_map(pin).take(MAX_PROVIDERS).collect()
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-_:+".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_in_a_lock_file_leads_out_of_a_folder() {
        let of = |address: &str, version: &str| {
            pins(&format!(
                "provider \"{address}\" {{\n  version = \"{version}\"\n  hashes = [\"h1:a\"]\n}}"
            ))
        };
        let release = Release {
            address: "example.com/a/b".into(),
            version: "1.0.0".into(),
        };
        assert_eq!(
            of("example.com/a/b", "1.0.0"),
            [Pin {
                release,
                hashes: vec!["h1:a".into()]
            }]
        );
        for (address, version) in [
            ("../a/b", "1"),
            ("/a/b", "1"),
            ("a/b", "1"),
            ("a/b/c", "1/../.."),
            ("a/b/c", ""),
        ] {
            assert_eq!(of(address, version), [], "{address} {version}");
        }
    }
}
