//! Settings that make an engine faster, and that a person at a terminal would not bother with. A
//! user's own setting always wins.

use super::environment::Environment;
use super::memory::MEMORY_OF_A_RUN;

/// Go's default is 100. Starting a large provider is mostly garbage collection.
const GOGC: &str = "400";
/// The engine's default is 10. A refresh mostly waits for the cloud.
const PARALLELISM: &str = "-parallelism=30";

#[derive(Clone, Copy, Default)]
pub struct Tuning {
    /// The bytes of memory that one run can count on. `None` leaves Go's collector alone.
    pub memory: Option<u64>,
    /// Whether a plan refreshes more resources at a time than the engine would by default.
    pub raises_parallelism: bool,
}

impl Tuning {
    pub(super) fn apply_to(self, environment: &mut Environment) {
        let has_own = ["GOGC", "GOMEMLIMIT"].map(|name| environment.get(name).is_some());
        // The limit is for each process, and a run has at least the engine and a provider. Go collects
        // all the time once it is over its limit, so a small one would slow it down.
        let limit = self.memory.map(|bytes| bytes / 2);
        let limit = limit.filter(|bytes| *bytes >= MEMORY_OF_A_RUN);
        if let (Some(bytes), [false, false]) = (limit, has_own) {
            environment.set("GOGC", GOGC);
            environment.set("GOMEMLIMIT", &format!("{}MiB", bytes >> 20));
        }

        let [for_plan, for_all] = ["TF_CLI_ARGS_plan", "TF_CLI_ARGS"]
            .map(|name| environment.get(name).unwrap_or_default());
        // The engine puts this variable's words first, and the last `-parallelism` counts. So one
        // that Terragrunt or a workflow passes wins too.
        if self.raises_parallelism && !format!("{for_plan} {for_all}").contains("-parallelism") {
            let args = format!("{PARALLELISM} {for_plan}");
            environment.set("TF_CLI_ARGS_plan", args.trim_end());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(gib: u64, own: &[(&str, &str)]) -> [Option<String>; 3] {
        let mut environment = Environment::default();
        own.iter()
            .for_each(|(name, value)| environment.set(name, value));
        let tuning = Tuning {
            memory: Some(gib << 30),
            raises_parallelism: true,
        };
        tuning.apply_to(&mut environment);
        ["GOGC", "GOMEMLIMIT", "TF_CLI_ARGS_plan"].map(|it| environment.get(it).map(Into::into))
    }

    #[test]
    fn the_collector_gets_the_memory_that_there_is() {
        assert_eq!(
            tuned(4, &[("TF_CLI_ARGS_plan", "-compact-warnings")]),
            ["400", "2048MiB", "-parallelism=30 -compact-warnings"].map(|it| Some(it.into()))
        );
        assert_eq!(tuned(2, &[])[..2], [None, None]);
    }

    #[test]
    fn a_users_own_setting_wins() {
        assert_eq!(
            tuned(4, &[("GOGC", "50"), ("TF_CLI_ARGS", "-parallelism=2")]),
            [Some("50".into()), None, None]
        );
    }
}
