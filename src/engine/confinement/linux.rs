//! The walls, as Landlock rules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, RestrictionStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Walls, around};

/// The rights that the rules are written for. An older kernel enforces those that it knows.
const RIGHTS: ABI = ABI::V5;
/// The rest of `/dev` has disks and terminals in it.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What a confined engine can still do on this kernel. The error says why it cannot be confined at all.
pub fn probe() -> Result<Vec<&'static str>> {
    let status = std::thread::spawn(nest).join().ok().context("Landlock could not be tried")?;
    let abi = match status.context("Landlock was refused")?.landlock {
        LandlockStatus::Available { effective_abi, .. } => effective_abi,
        LandlockStatus::NotEnabled => bail!("Landlock is turned off in this kernel; add it to the `lsm=` boot option"),
        LandlockStatus::NotImplemented => bail!("this kernel has no Landlock, or a container's filter hides it"),
    };
    // The first version forbids every move between folders, and the engines make those.
    ensure!(abi >= ABI::V2, "this kernel's Landlock is too old; it takes Linux 5.19");
    let gaps = [(ABI::V3, "empty any file, until Linux 6.2"), (ABI::V6, "signal other processes, until Linux 6.12")];
    Ok(gaps.into_iter().filter(|(closed_in, _)| abi < *closed_in).map(|(_, gap)| gap).collect())
}

/// A confined thread shares the server's memory, and Landlock would let a process within the same walls look into it.
pub fn shield_server() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("cannot keep the server's memory private")
}

pub fn confine_thread(walls: &Walls, folder: &Path) -> Result<()> {
    let (read, all) = (AccessFs::from_read(RIGHTS), AccessFs::from_all(RIGHTS));
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut hidden = walls.resolved_hidden()?;
    hidden.push("/dev".into());
    let pieces = |paths: &[PathBuf]| -> Vec<PathBuf> {
        paths.iter().filter_map(|path| path.canonicalize().ok()).flat_map(|path| around(&path, &hidden)).collect()
    };
    let granted = [
        (around(Path::new("/"), &hidden), read),
        (pieces(&walls.readable), read),
        (pieces(&walls.writable), write),
        (DEVICES.map(PathBuf::from).into(), write),
        (vec![folder.to_owned()], write),
    ];
    let mut rules = Ruleset::default().handle_access(all)?.create()?;
    for (paths, rights) in granted {
        for rule in paths.iter().filter_map(|path| rule(path, OFlags::NOFOLLOW, rights)) {
            rules = rules.add_rule(rule)?;
        }
    }
    // The supervisor is this very file, even after an upgrade has replaced it.
    if let Some(rule) = rule(Path::new("/proc/self/exe"), OFlags::empty(), read) {
        rules = rules.add_rule(rule)?;
    }
    ensure!(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "the kernel did not take the rules");
    drop_capabilities()
}

/// For the supervisor. Within a further ring of walls, it and the engine cannot signal the thread that started them.
pub fn leave_server_behind() -> Result<()> {
    nest().map(drop)
}

/// Adds a ring that allows every file. Any ring forbids moves between folders unless it allows them.
fn nest() -> Result<RestrictionStatus> {
    let moves = rule(Path::new("/"), OFlags::empty(), AccessFs::Refer.into()).context("cannot open /")?;
    let rules = Ruleset::default().handle_access(AccessFs::Refer)?.scope(Scope::Signal)?.create()?;
    Ok(rules.add_rule(moves)?.restrict_self()?)
}

/// `None` for what has gone since it was listed, or has become a link.
fn rule(path: &Path, flags: OFlags, rights: BitFlags<AccessFs>) -> Option<PathBeneath<rustix::fd::OwnedFd>> {
    let handle = rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    match FileType::from_raw_mode(rustix::fs::fstat(&handle).ok()?.st_mode) {
        FileType::Symlink => None,
        FileType::Directory => Some(PathBeneath::new(handle, rights)),
        _ => Some(PathBeneath::new(handle, rights & AccessFs::from_file(RIGHTS))),
    }
}

/// Root keeps its way with files, which Landlock overrules. Its other powers would get around Landlock.
fn drop_capabilities() -> Result<()> {
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    }
    Ok(set_capabilities(None, sets)?)
}
