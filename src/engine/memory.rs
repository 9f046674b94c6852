//! Reads how much memory the machine or its container has, and works out how many engines fit in it.

use std::num::NonZeroUsize;
use std::path::Path;

/// The memory that is budgeted for one run. An engine with the AWS provider starts processes of 650
/// MB.
pub(super) const MEMORY_OF_A_RUN: u64 = 1536 << 20;

/// Returns how many engines run at a time by default: one for each core, or fewer if the memory of
/// the machine or of its container would not hold that many.
pub fn default_parallelism() -> NonZeroUsize {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    parallelism_for(cores, total_memory())
}

/// Returns the bytes of memory that the machine or its container has, if that is known.
pub fn total_memory() -> Option<u64> {
    memory_in(&meminfo(), &container_limits())
}

/// Returns the bytes of memory that the container has, if that is less than the machine's.
pub fn container_memory() -> Option<u64> {
    total_memory().filter(|bytes| Some(*bytes) != memory_in(&meminfo(), &[]))
}

fn meminfo() -> String {
    std::fs::read_to_string("/proc/meminfo").unwrap_or_default()
}

fn container_limits() -> Vec<String> {
    let read = |file| std::fs::read_to_string(file).unwrap_or_default();
    let group = read("/proc/self/cgroup".to_owned());
    let own = group
        .lines()
        .find_map(|line| line.strip_prefix("0::"))
        .unwrap_or("/");
    let of_groups = Path::new(own)
        .ancestors()
        .map(|path| format!("/sys/fs/cgroup{}/memory.max", path.display()));
    of_groups
        .chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".into()])
        .map(read)
        .collect()
}

fn memory_in(meminfo: &str, limits: &[String]) -> Option<u64> {
    let machine = meminfo
        .strip_prefix("MemTotal:")
        .and_then(|rest| rest.split_whitespace().next()?.parse::<u64>().ok());
    limits
        .iter()
        .filter_map(|bytes| bytes.trim().parse().ok())
        .chain(machine.map(|kib| kib << 10))
        .min()
}

fn parallelism_for(cores: NonZeroUsize, memory: Option<u64>) -> NonZeroUsize {
    let runs = memory
        .and_then(|bytes: u64| usize::try_from(bytes / MEMORY_OF_A_RUN).ok())
        .unwrap_or(usize::MAX);
    cores.min(NonZeroUsize::new(runs).unwrap_or(NonZeroUsize::MIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_of_cores_memory_and_a_containers_limit_decides() {
        let on_eight_cores = |meminfo, limit: &str| {
            parallelism_for(8.try_into().unwrap(), memory_in(meminfo, &[limit.into()])).get()
        };
        assert_eq!(on_eight_cores("", ""), 8);
        assert_eq!(on_eight_cores("MemTotal:  8000000 kB\n", "max\n"), 5);
        assert_eq!(on_eight_cores("MemTotal: 64000000 kB\n", "4294967296\n"), 2);
        assert_eq!(on_eight_cores("MemTotal: 64000000 kB\n", "536870912\n"), 1);
    }
}
