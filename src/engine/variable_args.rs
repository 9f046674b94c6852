//! The arguments that give an engine a project's variables and backend settings, and which commands
//! other than `plan` have to be given the variables too.

use super::process::Engine;
use super::source::{has_encryption, has_ephemeral_variable};
use crate::domain::project::Project;
use crate::domain::project::version::{Distribution, Version};

/// The variable arguments to give to each of an engine's commands other than `plan`. A list is
/// empty where the command does not need them, or would refuse them.
#[derive(Clone, Default)]
pub struct VariableArgs {
    /// The arguments for `init` and `get`, as a backend's settings and a module's source may come
    /// from variables.
    pub init: Vec<String>,
    /// The arguments for `show` and `state`. These read the same settings as `init`, and also the
    /// key to an encrypted state or plan.
    pub read: Vec<String>,
    pub workspace: Vec<String>,
    /// The arguments for `apply`. A plan file has the values of all variables but the ephemeral
    /// ones, and cannot hold the key that it is encrypted with.
    pub apply: Vec<String>,
}

impl VariableArgs {
    /// Picks the variable arguments out of a plan's, for each command that this engine's version
    /// takes them on. An engine whose version is unknown gets none, as an old one would refuse
    /// them.
    pub(super) fn of(
        plan_args: &[impl AsRef<str>],
        engine: &Engine,
        identity: Option<&(Distribution, Version)>,
    ) -> Self {
        let args = among(plan_args);
        let Some(identity) = identity.filter(|_| !args.is_empty()) else {
            return Self::default();
        };
        let is_encrypted =
            has_encryption(&engine.dir) || engine.environment.get("TF_ENCRYPTION").is_some();
        Self::for_version(
            args,
            identity,
            is_encrypted,
            has_ephemeral_variable(&engine.dir),
        )
    }

    fn for_version(
        args: Vec<String>,
        (distribution, version): &(Distribution, Version),
        is_encrypted: bool,
        has_ephemeral: bool,
    ) -> Self {
        let is_from = |minor| (version.major, version.minor) >= (1, minor);
        let given = |is_taken: bool| if is_taken { args.clone() } else { Vec::new() };
        match distribution {
            Distribution::Terraform => {
                let apply = given(has_ephemeral && is_from(10));
                Self {
                    init: given(is_from(15)),
                    read: given(is_from(15)),
                    workspace: Vec::new(),
                    apply,
                }
            }
            Distribution::Opentofu => {
                // Where the apply could not be given the key, it is better to fail before the
                // merge.
                let takes_them = is_from(11) || (is_from(8) && !is_encrypted);
                let apply = given(is_from(11) && (has_ephemeral || is_encrypted));
                Self {
                    init: given(takes_them),
                    read: given(takes_them),
                    workspace: given(takes_them),
                    apply,
                }
            }
        }
    }
}

pub(super) fn var_file_args(project: &Project) -> Vec<String> {
    let files = project.var_files.iter();
    files.map(|file| format!("-var-file={file}")).collect()
}

pub(super) fn backend_config_args(project: &Project) -> Vec<String> {
    let files = project.backend_files.iter();
    files
        .map(|file| format!("-backend-config={file}"))
        .collect()
}

/// Returns `command` followed by `args`.
pub(super) fn appended<'a>(command: &[&'a str], args: &'a [String]) -> Vec<&'a str> {
    command
        .iter()
        .copied()
        .chain(args.iter().map(String::as_str))
        .collect()
}

/// Returns the `-var` and `-var-file` arguments among `args`, in their order. Each is joined to its
/// value as one word.
pub(super) fn among(args: &[impl AsRef<str>]) -> Vec<String> {
    let mut found = Vec::new();
    let mut words = args.iter().map(AsRef::as_ref);
    while let Some(word) = words.next() {
        let flag = word.split('=').next().unwrap_or(word);
        match flag.trim_start_matches('-') {
            "var" | "var-file" if word.starts_with('-') && word != flag => {
                found.push(word.to_owned())
            }
            "var" | "var-file" if word.starts_with('-') => {
                found.extend(words.next().map(|it| format!("{flag}={it}")))
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::project::version::announced;

    #[test]
    fn only_the_arguments_that_set_variables_are_picked() {
        let args = [
            "plan",
            "-var-file=a",
            "-target",
            "var",
            "-var",
            "x=1",
            "--var-file",
            "b",
            "-var=y=2",
            "-out=p",
        ];
        assert_eq!(
            among(&args),
            ["-var-file=a", "-var=x=1", "--var-file=b", "-var=y=2"]
        );
    }

    #[test]
    fn no_command_is_given_what_its_version_would_refuse() {
        let table = [
            ("Terraform v1.9.8", false, [false, false, false]),
            ("Terraform v1.11.4", false, [false, false, true]),
            ("Terraform v1.15.5", false, [true, true, true]),
            ("OpenTofu v1.7.3", false, [false, false, false]),
            ("OpenTofu v1.9.1", false, [true, true, false]),
            ("OpenTofu v1.9.1", true, [false, false, false]),
            ("OpenTofu v1.11.5", true, [true, true, true]),
        ];
        for (engine, is_encrypted, expected) in table {
            let args = VariableArgs::for_version(
                vec!["-var-file=a".into()],
                &announced(engine).unwrap(),
                is_encrypted,
                true,
            );
            assert_eq!(
                [args.init, args.read, args.apply].map(|it| !it.is_empty()),
                expected,
                "{engine}"
            );
        }
    }
}
