//! Both folders are built into the binary, and Cargo does not otherwise notice a change in them.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=templates");
}
