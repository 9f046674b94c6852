//! Enforces the sandbox on Linux, with Landlock rules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use landlock::{
    ABI, Access, AccessFs, BitFlags, LandlockStatus, PathBeneath, RestrictionStatus, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::{Sandbox, around, seccomp};

/// The version of Landlock whose rights the rules are written for. An older kernel enforces those
/// that it knows.
const RIGHTS: ABI = ABI::V5;
const CHECKS_TRUNCATING: ABI = ABI::V3;
/// The only devices that a run may use. The rest of `/dev` has disks and terminals in it.
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// Checks that this kernel can confine an engine, and returns what a confined engine can still do
/// on it. The error says why an engine cannot be confined at all.
pub fn probe() -> Result<Vec<&'static str>> {
    let status = std::thread::spawn(nest)
        .join()
        .ok()
        .context("Landlock could not be tried")?;
    let abi = match status.context("Landlock was refused")?.landlock {
        LandlockStatus::Available { effective_abi, .. } => effective_abi,
        LandlockStatus::NotEnabled => {
            bail!("Landlock is turned off in this kernel; add it to the `lsm=` boot option")
        }
        LandlockStatus::NotImplemented => {
            bail!("this kernel has no Landlock, or a container's filter hides it")
        }
    };
    // Landlock's first version forbids every move between folders, and the engines make such moves.
    ensure!(
        abi >= ABI::V2,
        "this kernel's Landlock is too old; it takes Linux 5.19"
    );
    if abi < CHECKS_TRUNCATING {
        let filtered = std::thread::spawn(seccomp::forbid_truncating)
            .join()
            .ok()
            .context("seccomp could not be tried")?;
        filtered.context("before Linux 6.2 Landlock needs seccomp beside it, which was refused")?;
    }
    Ok(Vec::from_iter(
        (abi < ABI::V6).then_some("signal other processes, until Linux 6.12"),
    ))
}

/// Keeps other processes from reading the server's memory.
///
/// A confined thread shares that memory, and Landlock would let a process in the same sandbox look
/// into it.
pub fn shield_server() -> Result<()> {
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .context("cannot keep the server's memory private")
}

/// Confines the calling thread, and all that it starts, to `sandbox`. It can also write to
/// `folder`.
pub fn confine_thread(sandbox: &Sandbox, folder: &Path) -> Result<()> {
    confine_with_rights_of(RIGHTS, sandbox, folder)
}

fn confine_with_rights_of(abi: ABI, sandbox: &Sandbox, folder: &Path) -> Result<()> {
    let read = AccessFs::from_read(abi);
    let all = AccessFs::from_all(abi);
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut hidden = sandbox.resolved_hidden()?;
    hidden.push("/dev".into());
    let pieces = |paths: &[PathBuf]| -> Vec<PathBuf> {
        paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .flat_map(|path| around(&path, &hidden))
            .collect()
    };
    let granted = [
        (around(Path::new("/"), &hidden), read),
        (pieces(&sandbox.readable), read),
        (pieces(&sandbox.writable), write),
        (DEVICES.map(PathBuf::from).into(), write),
        (vec![folder.to_owned()], write),
    ];
    let mut rules = Ruleset::default().handle_access(all)?.create()?;
    for (paths, rights) in granted {
        for rule in paths
            .iter()
            .filter_map(|path| rule(path, OFlags::NOFOLLOW, rights))
        {
            rules = rules.add_rule(rule)?;
        }
    }
    // The supervisor is this very file, even after an upgrade has replaced it.
    if let Some(rule) = rule(Path::new("/proc/self/exe"), OFlags::empty(), read) {
        rules = rules.add_rule(rule)?;
    }
    let RestrictionStatus {
        ruleset, landlock, ..
    } = rules.restrict_self()?;
    ensure!(
        ruleset != RulesetStatus::NotEnforced,
        "the kernel did not take the rules"
    );
    if abi.min(landlock.into()) < CHECKS_TRUNCATING {
        seccomp::forbid_truncating()?;
    }
    drop_capabilities()
}

/// Puts the calling thread in a further layer of the sandbox, so that neither it nor its children
/// can signal the process that started it.
pub fn leave_parent_behind() -> Result<()> {
    nest().map(drop)
}

/// Adds a Landlock layer that restricts signals and allows every file. Any layer forbids moves
/// between folders unless it allows them, so this one has a rule for that.
fn nest() -> Result<RestrictionStatus> {
    let moves =
        rule(Path::new("/"), OFlags::empty(), AccessFs::Refer.into()).context("cannot open /")?;
    let rules = Ruleset::default()
        .handle_access(AccessFs::Refer)?
        .scope(Scope::Signal)?
        .create()?;
    Ok(rules.add_rule(moves)?.restrict_self()?)
}

/// Returns a rule that grants `rights` at and below `path`. `None` if the path has gone since it
/// was listed, or has become a link.
fn rule(
    path: &Path,
    flags: OFlags,
    rights: BitFlags<AccessFs>,
) -> Option<PathBeneath<rustix::fd::OwnedFd>> {
    let handle =
        rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    match FileType::from_raw_mode(rustix::fs::fstat(&handle).ok()?.st_mode) {
        FileType::Symlink => None,
        FileType::Directory => Some(PathBeneath::new(handle, rights)),
        _ => Some(PathBeneath::new(
            handle,
            rights & AccessFs::from_file(RIGHTS),
        )),
    }
}

/// Drops every capability except those that override file ownership and permissions.
///
/// Root can keep those, as Landlock overrules them. Its other capabilities would get around
/// Landlock.
fn drop_capabilities() -> Result<()> {
    let mut sets = capabilities(None)?;
    for set in [
        &mut sets.effective,
        &mut sets.permitted,
        &mut sets.inheritable,
    ] {
        *set &= CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    }
    Ok(set_capabilities(None, sets)?)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Handles only the rights of Landlock's second version, so that a newer kernel behaves as
    /// Linux 5.19 does.
    #[test]
    fn no_file_outside_the_run_can_be_emptied_before_linux_6_2() {
        if probe().is_err() {
            return eprintln!("skipped: this kernel has no Landlock");
        }
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        let files = ["data/database", "mirror/object", "run/own"];
        testkit::git::write_files(root.path(), &files.map(|file| (file, "contents")));
        let sandbox = Sandbox {
            hidden: vec![at("data")],
            ..Sandbox::default()
        };
        let empty_all = || {
            confine_with_rights_of(ABI::V2, &sandbox, &at("run")).unwrap();
            for file in files.map(at) {
                for mode in [
                    OFlags::RDONLY,
                    OFlags::WRONLY,
                    OFlags::WRONLY | OFlags::RDWR,
                ] {
                    let flags = mode | OFlags::TRUNC;
                    let anywhere = rustix::fs::ResolveFlags::empty();
                    let _ = rustix::fs::open(&file, flags, Mode::empty());
                    let _ = rustix::fs::openat(rustix::fs::CWD, &file, flags, Mode::empty());
                    let _ =
                        rustix::fs::openat2(rustix::fs::CWD, &file, flags, Mode::empty(), anywhere);
                }
                Command::new("perl")
                    .args(["-e", "truncate $ARGV[0], 0"])
                    .arg(&file)
                    .status()
                    .unwrap();
            }
        };
        std::thread::scope(|scope| scope.spawn(empty_all).join().unwrap());
        assert_eq!(
            files.map(|file| std::fs::read_to_string(at(file)).unwrap()),
            ["contents", "contents", ""]
        );
    }
}
