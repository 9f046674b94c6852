//! Works with git through its command line: one bare mirror per repository, and throwaway checkouts
//! that borrow its objects.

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

pub use self::checkout::{Checkout, Merged, use_usual_umask};
pub use self::command::version;
pub use self::contents::Contents;
pub use self::difference::{Assessment, Difference};
pub use self::lfs::{Pointer, lfs_version};
pub use self::local::{LocalRepository, LocalSources};
pub use self::location::{Location, Origin, usual_lfs_url};
pub use self::mirror::cache::{Cache, Download};
pub use self::mirror::{Mirror, Mirrors};
pub use self::missing::{Missing, Needs, explain};
pub use self::objects::Objects;
pub use self::sources::{FetchError, LfsServer, Sources, Submodule};
