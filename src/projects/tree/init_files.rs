//! The files of a tree that a root's backend can be set up from, with no checkout.

use super::Tree;
use crate::domain::project::Project;
use crate::projects::file_kinds::is_version_file;
use crate::projects::path;

impl Tree {
    /// By their paths: the code and settings in the project's directory, its variable and backend files, and the
    /// files above it that choose its engine. Links are followed.
    pub fn files_for_init(&self, project: &Project) -> Vec<(String, Vec<u8>)> {
        let dir = project.key.dir.as_str();
        let own = self.names_in(dir).map(str::to_owned);
        let named = own.chain(
            project
                .var_files
                .iter()
                .chain(&project.backend_files)
                .cloned(),
        );
        let above = path::ancestors(dir)
            .flat_map(|above| self.names_in(above).map(|name| path::child(above, name)));
        let above = above.filter(|file| chooses_engine(file));
        // A tree can have a folder called `..`, which this refuses.
        let paths = named
            .map(|file| path::join(dir, &file))
            .chain(above.map(|file| path::join(".", &file)));
        paths
            .flatten()
            .filter_map(|file| Some((file.clone(), self.contents(&file)?.to_vec())))
            .collect()
    }
}

/// A change to one of asdf's or mise's affects no project, as they name many other tools.
pub fn chooses_engine(file: &str) -> bool {
    is_version_file(file)
        || [".tool-versions", "mise.toml", ".mise.toml"].contains(&path::file_name(file))
}
