//! Reads all that a full clone of a commit would have: its files, those of its submodules, and what
//! its LFS pointers stand for.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;

use anyhow::Result;

use super::lfs::{POINTER_SIZES, Pointer};
use super::missing::{Kind, Missing};
use super::objects::{Listed, Objects};
use super::sources::{FetchError, LfsServer, Sources, Submodule};
use crate::domain::commit::CommitId;
use crate::projects::{DiscoveryOptions, Entry, ManifestError, Tree};

/// The most submodules that are fetched, counted over all depths. Submodules that each name the
/// next twice would otherwise fill the disk.
const MAX_SUBMODULES: usize = 256;
/// The most bytes that are read of `.gitmodules`, `.lfsconfig` or the `.gitattributes` files.
const MAX_SETTINGS_SIZE: u64 = 1 << 20;
/// The folders that an engine clones modules into. A careless `git add` records each such clone as
/// a submodule with no URL, which is ignored.
const ENGINE_FOLDERS: [&str; 2] = [".terraform", ".terragrunt-cache"];

/// The files of a commit and of its submodules, and what could not be fetched.
pub struct Contents {
    /// The repositories that were read. The outermost comes first, and each comes before its
    /// submodules.
    pub(super) repositories: Vec<Repository>,
    /// The submodules that a fetch was tried for, including those that could not be read.
    pub submodules: Vec<Submodule>,
    pub missing: Vec<Missing>,
}

pub(super) struct Repository {
    pub objects: Objects,
    /// The submodule that this repository is. `None` for the outermost.
    pub submodule: Option<Submodule>,
    files: Vec<Listed>,
    lfs_url: Option<String>,
    /// The LFS files, by their paths within this repository.
    pub lfs_files: BTreeMap<String, LfsFile>,
}

pub(super) struct LfsFile {
    pointer: Pointer,
    /// Where its contents are, once they have been fetched.
    pub object: Option<PathBuf>,
}

impl Contents {
    /// Lists the files of `commit` and of its submodules. It fetches submodules, but no LFS object.
    pub async fn read(objects: &Objects, commit: &CommitId, sources: &dyn Sources) -> Result<Self> {
        let mut contents = Self {
            repositories: Vec::new(),
            submodules: Vec::new(),
            missing: Vec::new(),
        };
        let mut unread = VecDeque::from([Repository::read(objects.clone(), commit, None).await?]);
        while let Some(parent) = unread.pop_front() {
            for submodule in parent.submodules(&mut contents.missing).await? {
                let fetched = if contents.submodules.len() < MAX_SUBMODULES {
                    contents.submodules.push(submodule.clone());
                    sources.submodule(&submodule).await
                } else {
                    Err(FetchError::permanent(format!(
                        "there are over {MAX_SUBMODULES} submodules"
                    )))
                };
                let read = async {
                    let repository =
                        Repository::read(fetched?, &submodule.commit, Some(submodule.clone()));
                    Ok::<_, FetchError>(repository.await?)
                };
                match read.await {
                    Ok(repository) => unread.push_back(repository),
                    Err(error) => contents.missing.push(Missing {
                        kind: Kind::Submodule,
                        path: submodule.path,
                        error,
                    }),
                }
            }
            contents.repositories.push(parent);
        }
        Ok(contents)
    }

    /// Like `read`, but also fetches the LFS files that discovery reads, and no others.
    pub async fn for_discovery(
        objects: &Objects,
        commit: &CommitId,
        sources: &dyn Sources,
    ) -> Result<Self> {
        let mut contents = Self::read(objects, commit, sources).await?;
        contents.fetch_lfs(sources, Tree::wants).await;
        Ok(contents)
    }

    /// Fetches the LFS files that `is_wanted` picks by path and size. Those that fail are added to
    /// `missing`.
    pub(super) async fn fetch_lfs(
        &mut self,
        sources: &dyn Sources,
        is_wanted: fn(&str, u64) -> bool,
    ) {
        for repository in &mut self.repositories {
            let prefix = repository.prefix();
            let server = LfsServer {
                submodule: repository.submodule.clone(),
                url: repository.lfs_url.clone(),
            };
            let mut wanted = Vec::from_iter(&mut repository.lfs_files);
            wanted.retain(|(path, file)| is_wanted(path, file.pointer.size));
            if wanted.is_empty() {
                continue;
            }
            let pointers = Vec::from_iter(wanted.iter().map(|(_, file)| file.pointer.clone()));
            for ((path, file), fetched) in wanted
                .into_iter()
                .zip(sources.lfs_objects(&server, &pointers).await)
            {
                let error = match fetched {
                    _ if file.pointer.has_extensions => {
                        FetchError::permanent("Planwire runs no LFS extension")
                    }
                    Err(error) => error,
                    Ok(object) => {
                        file.object = Some(object);
                        continue;
                    }
                };
                self.missing.push(Missing {
                    kind: Kind::LfsFile,
                    path: format!("{prefix}{path}"),
                    error,
                });
            }
        }
    }

    /// Whether the commit has any LFS file, not counting those in its submodules.
    pub(super) async fn has_lfs_files(objects: &Objects, commit: &CommitId) -> Result<bool> {
        Ok(!Repository::read(objects.clone(), commit, None)
            .await?
            .lfs_files
            .is_empty())
    }

    /// The URLs of the LFS servers that `.lfsconfig` files name.
    pub fn lfs_urls(&self) -> impl Iterator<Item = &str> {
        self.repositories
            .iter()
            .filter_map(|repository| repository.lfs_url.as_deref())
    }

    /// Lists the paths of the files and submodules that differ from `earlier`. A rename counts for
    /// both of its paths.
    pub(super) fn changed_since(&self, earlier: &Self) -> Vec<String> {
        let before =
            BTreeSet::from_iter(earlier.files().map(|(path, file)| (path, file.version())));
        let after = BTreeSet::from_iter(self.files().map(|(path, file)| (path, file.version())));
        let changed =
            BTreeSet::from_iter(before.symmetric_difference(&after).map(|(path, _)| path));
        changed.into_iter().cloned().collect()
    }

    /// Builds the `Tree` for discovery, with the contents of only those files that it needs. The
    /// inner error says that they are too large.
    pub async fn tree(&self, options: &DiscoveryOptions) -> Result<Result<Tree, ManifestError>> {
        let mut entries = Vec::new();
        let mut size = 0_u64;
        for repository in &self.repositories {
            let prefix = repository.prefix();
            let mut blobs = Vec::new();
            for file in repository.files.iter().filter(|file| !file.is_submodule()) {
                let path = format!("{prefix}{}", file.path);
                let lfs_file = repository.lfs_files.get(&file.path);
                let file_size = lfs_file.map_or(file.size, |it| it.pointer.size);
                if !(file.is_link()
                    || Tree::wants(&path, file_size)
                    || options.atlantis_file.as_ref() == Some(&path))
                {
                    entries.push((path, Entry::Unread));
                    continue;
                }
                size = size.saturating_add(file_size);
                if size > Tree::MAX_BYTES {
                    return Ok(Err(ManifestError::TooLarge));
                }
                match lfs_file.map(|it| &it.object) {
                    Some(Some(object)) => {
                        entries.push((path, Entry::File(tokio::fs::read(object).await?)))
                    }
                    Some(None) => entries.push((path, Entry::Unread)),
                    None => blobs.push(file),
                }
            }
            for (file, blob) in blobs.iter().zip(repository.objects.blobs(&blobs).await?) {
                let entry = if file.is_link() {
                    Entry::Link(String::from_utf8_lossy(&blob).into())
                } else {
                    Entry::File(blob)
                };
                entries.push((format!("{prefix}{}", file.path), entry));
            }
        }
        let mut tree = Tree::from_iter(entries);
        let files = self.files().filter(|(_, file)| !file.is_submodule());
        tree.versions = files.map(|(path, file)| (path, file.version())).collect();
        tree.submodules = self
            .submodules
            .iter()
            .map(|submodule| submodule.path.clone())
            .collect();
        tree.options = options.clone();
        Ok(Ok(tree))
    }

    /// Lists the files of all the repositories, each with its path from the outermost root.
    fn files(&self) -> impl Iterator<Item = (String, &Listed)> {
        self.repositories.iter().flat_map(|repository| {
            let prefix = repository.prefix();
            repository
                .files
                .iter()
                .map(move |file| (format!("{prefix}{}", file.path), file))
        })
    }
}

impl Repository {
    async fn read(
        objects: Objects,
        commit: &CommitId,
        submodule: Option<Submodule>,
    ) -> Result<Self> {
        let files = objects.list(commit).await?;
        let mut repository = Self {
            objects,
            submodule,
            files,
            lfs_url: None,
            lfs_files: BTreeMap::new(),
        };
        if repository.uses_lfs().await? {
            repository.lfs_files = repository.find_pointers().await?;
            let mut settings = repository.settings(".lfsconfig").await?;
            repository.lfs_url = settings
                .remove("lfs.url")
                .or(settings.remove("remote.origin.lfsurl"));
        }
        Ok(repository)
    }

    /// The prefix that makes its files' paths relative to the outermost root: empty, or the
    /// submodule's path and a `/`.
    pub fn prefix(&self) -> String {
        self.submodule
            .as_ref()
            .map_or(String::new(), |submodule| format!("{}/", submodule.path))
    }

    async fn uses_lfs(&self) -> Result<bool> {
        let is_attributes = |file: &&Listed| {
            file.is_regular() && file.path.rsplit('/').next() == Some(".gitattributes")
        };
        let attributes = Vec::from_iter(self.files.iter().filter(is_attributes));
        if attributes.iter().map(|file| file.size).sum::<u64>() > MAX_SETTINGS_SIZE {
            return Ok(true);
        }
        let blobs = self.objects.blobs(&attributes).await?;
        Ok(blobs
            .iter()
            .any(|blob| String::from_utf8_lossy(blob).contains("filter=lfs")))
    }

    async fn find_pointers(&self) -> Result<BTreeMap<String, LfsFile>> {
        let small = Vec::from_iter(
            self.files
                .iter()
                .filter(|it| it.is_regular() && POINTER_SIZES.contains(&it.size)),
        );
        let blobs = self.objects.blobs(&small).await?;
        let lfs_file = |(file, blob): (&Listed, Vec<u8>)| {
            Some((
                file.path.clone(),
                LfsFile {
                    pointer: Pointer::parse(&blob)?,
                    object: None,
                },
            ))
        };
        Ok(small.into_iter().zip(blobs).filter_map(lfs_file).collect())
    }

    /// Lists the submodules that a clone would fetch. One that has no URL is added to `missing`,
    /// unless it is in one of `ENGINE_FOLDERS`.
    async fn submodules(&self, missing: &mut Vec<Missing>) -> Result<Vec<Submodule>> {
        let listed = Vec::from_iter(self.files.iter().filter(|file| file.is_submodule()));
        if listed.is_empty() {
            return Ok(Vec::new());
        }
        let settings = self.settings(".gitmodules").await?;
        let mut sections = HashMap::new();
        for (key, path) in &settings {
            if let Some(section) = key
                .strip_suffix(".path")
                .filter(|section| section.starts_with("submodule."))
            {
                sections.insert(path.trim_end_matches('/'), section);
            }
        }
        let mut submodules = Vec::new();
        for file in listed {
            let path = format!("{}{}", self.prefix(), file.path);
            let setting =
                |name: &str| settings.get(&format!("{}.{name}", sections.get(file.path.as_str())?));
            match setting("url") {
                Some(_) if setting("update").is_some_and(|update| update == "none") => {}
                Some(url) => {
                    let urls = self
                        .submodule
                        .iter()
                        .flat_map(|parent| &parent.urls)
                        .chain([url])
                        .cloned()
                        .collect();
                    submodules.push(Submodule {
                        path,
                        urls,
                        commit: file.id.clone().try_into()?,
                    });
                }
                None if path.split('/').any(|name| ENGINE_FOLDERS.contains(&name)) => {}
                None => {
                    let error = FetchError::permanent(
                        ".gitmodules has no URL for it, or git cannot read that file",
                    );
                    missing.push(Missing {
                        kind: Kind::Submodule,
                        path,
                        error,
                    });
                }
            }
        }
        Ok(submodules)
    }

    async fn settings(&self, path: &str) -> Result<BTreeMap<String, String>> {
        match self
            .files
            .iter()
            .find(|file| file.path == path && file.is_regular() && file.size <= MAX_SETTINGS_SIZE)
        {
            Some(file) => self.objects.settings(file).await,
            None => Ok(BTreeMap::new()),
        }
    }
}
