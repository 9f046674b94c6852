//! A seccomp filter that keeps a run from emptying files on kernels before Linux 6.2, where
//! Landlock does not check truncation.
//!
//! It refuses each way to empty a file that does not go through opening it for writing, which
//! Landlock does check.

use anyhow::Result;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The bits that may be added to a system call's number. On x86-64, a kernel may take each call
/// under a second number too, for programs with 32-bit pointers.
const NUMBER_BITS: &[i64] = if cfg!(target_arch = "x86_64") {
    &[0, 0x4000_0000]
} else {
    &[0]
};

/// Installs the filter for the calling thread and all that it starts. A program for another
/// processor, such as a 32-bit one, is killed.
pub(super) fn forbid_truncating() -> Result<()> {
    let denied = [
        (libc::SYS_truncate, Vec::new()),
        (libc::SYS_openat, truncates_without_writing(2)?),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, truncates_without_writing(1)?),
    ];
    refuse(&denied, libc::EACCES)?;
    // A filter cannot see the flags of these calls. Programs do without them, as they must on an
    // older kernel.
    refuse(
        &[
            (libc::SYS_openat2, Vec::new()),
            (libc::SYS_io_uring_setup, Vec::new()),
        ],
        libc::ENOSYS,
    )
}

/// Returns the rules that match an `open` which truncates without asking to write.
///
/// Linux also truncates a file that is opened for reading, or with both bits of the access mode
/// set, which asks for no right at all.
fn truncates_without_writing(argument_with_flags: u8) -> Result<Vec<SeccompRule>> {
    let rule = |mode: i32| {
        let among_flags = SeccompCmpOp::MaskedEq((libc::O_ACCMODE | libc::O_TRUNC) as u64);
        let flags = (mode | libc::O_TRUNC) as u64;
        SeccompRule::new(vec![SeccompCondition::new(
            argument_with_flags,
            SeccompCmpArgLen::Dword,
            among_flags,
            flags,
        )?])
    };
    Ok(vec![
        rule(libc::O_RDONLY)?,
        rule(libc::O_WRONLY | libc::O_RDWR)?,
    ])
}

/// Installs a filter that fails each of `calls` with `errno` when one of its rules matches. A call
/// with no rules is always refused.
fn refuse(calls: &[(i64, Vec<SeccompRule>)], errno: i32) -> Result<()> {
    let rules = NUMBER_BITS.iter().flat_map(|bits| {
        calls
            .iter()
            .map(move |(call, rules)| (call | bits, rules.clone()))
    });
    let refusal = SeccompAction::Errno(errno as u32);
    let processor = std::env::consts::ARCH.try_into()?;
    let program: BpfProgram =
        SeccompFilter::new(rules.collect(), SeccompAction::Allow, refusal, processor)?
            .try_into()?;
    Ok(seccompiler::apply_filter(&program)?)
}
