//! Git, through its command line: one bare mirror per repository, and throwaway checkouts that borrow its objects.

mod checkout;
mod command;
mod local;
mod mirror;
mod objects;
mod pristine;

pub use checkout::{Checkout, Merged};
pub use command::version;
pub use local::LocalRepository;
pub use mirror::{Mirror, Mirrors};
pub use objects::Objects;
pub use pristine::Pristine;
