//! Picks the files of a tree that are needed to set up a root's backend without a checkout.

use super::Tree;
use crate::domain::project::Project;
use crate::projects::file_kinds::is_version_file;
use crate::projects::path;

impl Tree {
    /// Returns the path and contents of each file that `init` needs: the code and settings in the
    /// project's directory, its variable and backend files, and the files above it that choose its
    /// engine. Links are followed.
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
        // A tree can have a folder called `..`. `path::join` refuses a path that leaves by one.
        let paths = named
            .map(|file| path::join(dir, &file))
            .chain(above.map(|file| path::join(".", &file)));
        paths
            .flatten()
            .filter_map(|file| Some((file.clone(), self.contents(&file)?.to_vec())))
            .collect()
    }
}

/// Whether a file can choose the engine's version. That includes the files of asdf and mise, which
/// `is_version_file` leaves out: they name many other tools, so a change to one is not taken to
/// change the engine.
pub fn chooses_engine(file: &str) -> bool {
    is_version_file(file)
        || [".tool-versions", "mise.toml", ".mise.toml"].contains(&path::file_name(file))
}
