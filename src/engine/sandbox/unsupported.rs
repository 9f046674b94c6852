//! Stands in for the sandbox on systems that have no Landlock. The probe fails, so nothing else
//! here is reached.

use std::path::Path;

use anyhow::{Result, bail};

use super::Sandbox;

pub fn probe() -> Result<Vec<&'static str>> {
    bail!("only Linux has Landlock")
}

pub fn shield_server() -> Result<()> {
    probe().map(drop)
}

pub fn confine_thread(_: &Sandbox, _: &Path) -> Result<()> {
    probe().map(drop)
}

pub fn leave_parent_behind() -> Result<()> {
    probe().map(drop)
}
