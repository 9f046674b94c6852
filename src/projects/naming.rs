//! What the path of a variable or backend file says about whose it is.

use std::fmt;

/// Words that say what kind of file it is, and not whose.
const PLAIN_WORDS: &str = "backend backends conf config configs env environment environments envs hcl json main state \
    terraform tfbackend tfstate tfvars values variables vars workspace workspaces";
const BACKEND_KINDS: &str = "azurerm consul cos gcs http kubernetes local oss pg remote s3";

/// It is `prod` for `env/prod.tfvars`, `backend-prod.hcl` and `prod/terraform.tfvars`.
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
        let stem = pieces.into_iter().filter_map(telling_part).filter(|word| !folders.contains(word)).collect();
        Self { folders, stem }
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

fn telling_part(piece: &str) -> Option<String> {
    let words = piece.split_inclusive(['-', '_']).filter(|word| !is_in(PLAIN_WORDS, word.trim_end_matches(['-', '_'])));
    Some(words.collect::<String>().trim_end_matches(['-', '_']).to_owned()).filter(|part| !part.is_empty())
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}
