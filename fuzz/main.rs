//! Runs the target that `PLANWIRE_FUZZ` names, with its seeds added to the corpus in the working
//! directory.

#![no_main]

use std::sync::LazyLock;

use planwire::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("PLANWIRE_FUZZ").unwrap_or_default();
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .unwrap_or_else(|| {
            TARGETS
                .iter()
                .for_each(|target| println!("{}", target.name));
            std::process::exit(0)
        })
});

fn plant_seeds() {
    for (number, seed) in TARGET.seeds.iter().enumerate() {
        std::fs::write(format!("seed-{number}"), seed).expect("the corpus can be written to");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| (TARGET.run)(bytes));
