//! Git, through its command line: one bare mirror per repository, and throwaway checkouts that borrow its objects.

mod cache;
mod checkout;
mod command;
mod contents;
mod difference;
mod lfs;
mod local;
mod location;
mod mirror;
mod missing;
mod objects;
mod sources;

pub use cache::{Cache, Download};
pub use checkout::{Checkout, Merged, use_usual_umask};
pub use command::version;
pub use contents::Contents;
pub use difference::{Assessment, Difference};
pub use lfs::{Pointer, lfs_version};
pub use local::{LocalRepository, LocalSources};
pub use location::{Location, Origin, usual_lfs_url};
pub use mirror::{Mirror, Mirrors};
pub use missing::{Missing, Needs, explain};
pub use objects::Objects;
pub use sources::{FetchError, LfsServer, Sources, Submodule};
