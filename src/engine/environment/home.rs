//! Makes a private home folder for each run. It has links to what is in the real home, and copies
//! of the folders that tools also write to.
//!
//! `aws`, `gcloud` and `az` store the sessions that they open beside their settings. They could not
//! do that in the real home, as a run is confined. In a folder that all runs share, a pull's plan
//! would find the session of the last apply.

use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use super::Environment;
use crate::engine::files;

pub const HOME: &str = "home";

/// Each tool's folder below the home, with the variable that can put it elsewhere.
const TOOLS: [(&str, Option<&str>); 5] = [
    (".aws", None),
    (".azure", Some("AZURE_CONFIG_DIR")),
    (".config/gcloud", Some("CLOUDSDK_CONFIG")),
    (".kube", None),
    (".oci", None),
];
/// The folders that any tool may add a folder of its own to. They are made anew, with links to the
/// entries of the real ones.
const SHARED: [&str; 5] = [
    ".cache",
    ".config",
    ".local",
    ".local/share",
    ".local/state",
];
/// The entries of a tool's folder that are left out. They can be large, and the tool makes them
/// anew.
const LEFT_OUT: [&str; 5] = ["commands", "discovery", "http", "logs", "telemetry"];
/// The entries of a tool's folder that have programs in them, and are linked instead of copied.
const LINKED: [&str; 3] = ["bin", "cliextensions", "virtenv"];
const DEEPEST_COPY: usize = 3;
const MAX_COPY_SIZE: u64 = 4 << 20;

/// A list of what a private home is to have in it, with each folder before its contents. If the
/// list is empty, the real home is used.
#[derive(Clone, Default)]
pub struct Home {
    entries: Vec<(PathBuf, Entry)>,
    /// The variables that are to point into the private home, each with its folder there.
    moved: Vec<(&'static str, &'static str)>,
}

#[derive(Clone)]
enum Entry {
    Folder,
    Link(PathBuf),
    Copy(PathBuf),
}

impl Home {
    /// Lists what a private home needs from the real one. The list is empty for a person's own
    /// environment.
    ///
    /// Call it on a thread that is not confined, as a confined one cannot list a folder that has
    /// something hidden below it.
    pub fn of(environment: &Environment) -> Self {
        let mut home = Self::default();
        if environment.is_a_persons() {
            return home;
        }
        let real = environment
            .get("HOME")
            .map(Path::new)
            .filter(|real| real.is_absolute());
        for folder in [""].into_iter().chain(SHARED) {
            home.entries.push((folder.into(), Entry::Folder));
            for (name, target) in real
                .into_iter()
                .flat_map(|real| entries(&real.join(folder)))
            {
                let place = Path::new(folder).join(name);
                let mut own = SHARED.into_iter().chain(TOOLS.map(|(folder, _)| folder));
                if !own.any(|folder| place == Path::new(folder)) {
                    home.entries.push((place, Entry::Link(target)));
                }
            }
        }
        for (folder, variable) in TOOLS {
            let elsewhere =
                variable.and_then(|name| Some((name, Path::new(environment.get(name)?))));
            let elsewhere = elsewhere.filter(|(_, path)| path.is_absolute());
            home.moved.extend(elsewhere.map(|(name, _)| (name, folder)));
            if let Some(source) = elsewhere
                .map(|(_, path)| path.to_owned())
                .or(real.map(|real| real.join(folder)))
            {
                home.add_copy_of(&source, folder.into(), 0);
            }
        }
        home
    }

    fn add_copy_of(&mut self, source: &Path, place: PathBuf, depth: usize) {
        self.entries.push((place.clone(), Entry::Folder));
        for (name, path) in
            entries(source).filter(|(name, _)| !LEFT_OUT.iter().any(|it| name == Path::new(it)))
        {
            let is_linked = depth >= DEEPEST_COPY || LINKED.iter().any(|it| name == Path::new(it));
            match path.metadata() {
                Ok(found) if found.is_dir() && !is_linked => {
                    self.add_copy_of(&path, place.join(name), depth + 1)
                }
                Ok(found) if found.is_file() && found.len() <= MAX_COPY_SIZE => {
                    self.entries.push((place.join(name), Entry::Copy(path)));
                }
                _ => self.entries.push((place.join(name), Entry::Link(path))),
            }
        }
    }

    /// Makes the private home at `root`, and points `environment` to it.
    ///
    /// Call it on the run's own thread, which cannot read what is hidden from the run, and so
    /// cannot copy it either.
    pub fn create(&self, root: &Path, environment: &mut Environment) -> io::Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        for (place, entry) in &self.entries {
            let place = root.join(place);
            match entry {
                Entry::Folder => std::fs::DirBuilder::new().mode(0o700).create(place)?,
                Entry::Copy(source) if files::can_read(source) => {
                    std::fs::copy(source, place)?;
                }
                Entry::Copy(target) | Entry::Link(target) => symlink(target, place)?,
            }
        }
        environment.move_home(root);
        for (variable, folder) in &self.moved {
            environment.set(variable, &root.join(folder).to_string_lossy());
        }
        Ok(())
    }
}

/// Returns the name and the whole path of each entry of `folder`.
fn entries(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| (entry.file_name().into(), entry.path()))
}
