//! Works out from the path of a variable or backend file which environment it is for.

use std::fmt;

use crate::projects::{file_kinds, path};

/// Words that say what kind of file it is, and not which environment it is for.
const PLAIN_WORDS: &str = "backend backends conf config configs env environment environments envs hcl json main state \
    terraform tfbackend tfstate tfvars values variables vars workspace workspaces";
const BACKEND_KINDS: &str = "azurerm consul cos gcs http kubernetes local oss pg remote s3";
const USUAL_BACKEND_ENDINGS: [&str; 5] = [".tfbackend", ".hcl", ".conf", ".config", ".tfvars"];
/// Extensions that make any file a possible backend file.
const OTHER_BACKEND_ENDINGS: &str = "backend backendconfig beconf cfg tfconf tfconfig";
/// Extensions that say nothing, so a backend file with one needs `backend` in its path.
const NEUTRAL_ENDINGS: &str = "ini json properties txt";
/// The extensions of code, templates and copies. These are never backend files, though they may be
/// called `backend` and even parse as settings.
const FOREIGN_ENDINGS: &str = "bak bash dist env go in j2 js md old orig ps1 py rb sh tf tftpl tmpl tofu toml tpl ts yaml yml";

/// The words of a file's path that name its environment. The name is `prod` for `env/prod.tfvars`,
/// `backend-prod.hcl` and `prod/terraform.tfvars`.
pub struct Name {
    pub folders: Vec<String>,
    pub stem: Vec<String>,
}

impl Name {
    pub fn of(file: &str) -> Self {
        let (folders, name) = file.rsplit_once('/').unwrap_or(("", file));
        let mut pieces: Vec<&str> = name.split('.').collect();
        if let [.., _, kind, "tfbackend"] = pieces[..]
            && is_in(BACKEND_KINDS, kind)
        {
            pieces.remove(pieces.len() - 2);
        }
        let folders: Vec<String> = folders.split(['/', '.']).filter_map(telling_part).collect();
        let stem = pieces
            .into_iter()
            .filter_map(telling_part)
            .filter(|word| !folders.contains(word))
            .collect();
        Self { folders, stem }
    }

    /// Returns the name of a backend file with an unusual extension: `prod` for `prod.backend`,
    /// `backend.prod` and `backends/prod`. Returns `None` if it cannot be a backend file.
    pub fn of_unusual_backend_file(file: &str) -> Option<Self> {
        let file_name = path::file_name(file);
        let (stem, ending) = file_name.rsplit_once('.').unwrap_or((file_name, ""));
        if file_kinds::is_configuration(file) || is_in(FOREIGN_ENDINGS, ending) {
            return None;
        }
        let is_called_backend = file_name.contains("backend");
        let is_in_backend_folder = path::parent(file).contains("backend");
        let is_neutral = ending.is_empty() || is_in(NEUTRAL_ENDINGS, ending);
        if is_in(OTHER_BACKEND_ENDINGS, ending)
            || (is_neutral && (is_called_backend || is_in_backend_folder))
        {
            return Some(Self::of(&format!(
                "{}/{stem}.tfbackend",
                path::parent(file)
            )));
        }
        is_called_backend.then(|| Self::of(&format!("{file}.tfbackend")))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().chain(&self.stem).map(String::as_str)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words().collect::<Vec<_>>().join("-"))
    }
}

pub fn has_usual_backend_ending(file: &str) -> bool {
    USUAL_BACKEND_ENDINGS
        .iter()
        .any(|ending| file.ends_with(ending))
}

fn telling_part(piece: &str) -> Option<String> {
    let words = piece
        .split_inclusive(['-', '_'])
        .filter(|word| !is_in(PLAIN_WORDS, word.trim_end_matches(['-', '_'])));
    Some(
        words
            .collect::<String>()
            .trim_end_matches(['-', '_'])
            .to_owned(),
    )
    .filter(|part| !part.is_empty())
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
