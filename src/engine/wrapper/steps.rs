//! Runs one stage of a workflow, as a process of its own under the supervisor. A step that calls
//! the engine gets the shim.
//!
//! What the steps print for people goes to standard output. The output of a step that fails goes to
//! standard error.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::shim::{ECHO_FILE, FOLDER_VARIABLE, LINKS, SHIM_NAME};
use crate::domain::project::DEFAULT_WORKSPACE;
use crate::domain::project::version::Distribution;
use crate::domain::project::workflow::{EngineVerb, Script, Step};
use crate::engine::init::working_data::read_backend_in;
use crate::engine::process::stop;
use crate::engine::{Environment, files, output};
use crate::util::redact::Secrets;

pub const STEPS_COMMAND: &str = "steps";
pub(super) const ORDERS_VARIABLE: &str = "PLANWIRE_STEPS";
/// The file with every value that steps have given a variable, so that the secrets among them can
/// be masked.
const VARIABLES_FILE: &str = "variables.json";

#[derive(Serialize, Deserialize)]
pub(super) struct StepsArgs {
    pub steps: Vec<Step>,
    /// The arguments for the step `init`: the project's backend files, and its variable files where
    /// the engine takes them.
    pub init_args: Vec<String>,
    pub show_args: Vec<String>,
}

struct StepRunner<'a> {
    folder: PathBuf,
    /// The arguments of the engine's `plan` or `apply`, as it is run with no workflow.
    usual: &'a [OsString],
    init_args: Vec<String>,
    show_args: Vec<String>,
    set: BTreeMap<String, String>,
    ever_set: Vec<BTreeMap<String, String>>,
    /// The number of the current step. Errors name a step by this, as its command may have a secret
    /// in it.
    number: usize,
}

/// Runs the steps that `ORDERS_VARIABLE` lists, until one fails. `usual` is the arguments that the
/// engine's `plan` or `apply` would get with no workflow.
pub fn run_steps(usual: &[OsString]) -> ExitCode {
    let run = || {
        let StepsArgs {
            steps,
            init_args,
            show_args,
        } = serde_json::from_str(&inherited(ORDERS_VARIABLE))?;
        let folder = inherited(FOLDER_VARIABLE).into();
        let mut stage = StepRunner {
            folder,
            usual,
            init_args,
            show_args,
            set: Default::default(),
            ever_set: Default::default(),
            number: Default::default(),
        };
        stage.link_engine()?;
        steps.iter().try_for_each(|step| stage.take(step))
    };
    run()
        .inspect_err(|error| eprintln!("{error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Returns the secrets among the values that a workflow's steps, run in `folder`, have given to
/// variables.
pub fn secrets_set_in(folder: &Path) -> Secrets {
    let written = files::read_record(&folder.join(VARIABLES_FILE), 16 << 20).unwrap_or_default();
    let mut secrets = Secrets::default();
    for variables in serde_json::from_slice::<Vec<_>>(&written).unwrap_or_default() {
        secrets.extend(Environment::for_person(&variables).secrets());
    }
    secrets
}

fn inherited(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

impl StepRunner<'_> {
    /// Puts links to the shim first on the `PATH`, under the name of each engine. There is also a
    /// link with the version after the name, as the usual Terragrunt recipe builds the engine's
    /// name that way.
    fn link_engine(&mut self) -> Result<()> {
        let links = self.folder.join(LINKS);
        let _ = std::fs::remove_dir_all(&links);
        std::fs::create_dir(&links)?;
        let mut endings = vec![String::new(), inherited("ATLANTIS_TERRAFORM_VERSION")];
        endings.dedup();
        for (engine, ending) in Distribution::ALL
            .iter()
            .flat_map(|engine| endings.iter().map(move |it| (engine, it)))
        {
            std::os::unix::fs::symlink(
                self.folder.join(SHIM_NAME),
                links.join([engine.program(), ending].concat()),
            )?;
        }
        self.set([(
            "PATH".to_owned(),
            format!("{}:{}", links.display(), inherited("PATH")),
        )])
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        ensure!(
            !stop::is_asked(&self.folder),
            "Error: the run was cancelled"
        );
        self.number += 1;
        match step {
            Step::Engine { verb, extra_args } => self.run_engine(*verb, extra_args),
            Step::Run {
                script, is_hidden, ..
            } => {
                let printed = self.run_script(script, true)?;
                // Output that has the engine's own in it is not printed, as the engine's diff is
                // shown in any case.
                let is_echo = std::fs::remove_file(self.folder.join(ECHO_FILE)).is_ok();
                if !is_hidden && !is_echo {
                    print!("{}", output::read(&printed));
                }
                Ok(())
            }
            Step::Set { name, value } => self.set([(name.clone(), value.clone())]),
            Step::SetFrom { name, script } => {
                let value = files::read_text(&self.run_script(script, false)?)?;
                self.set([(name.clone(), value.trim_end_matches('\n').to_owned())])
            }
            Step::SetMany(script) => {
                let pairs = pairs(&files::read_text(&self.run_script(script, false)?)?);
                self.set(pairs.context(
                    "Error: a `multienv` step has to print NAME=VALUE pairs, with commas between",
                )?)
            }
        }
    }

    fn set(&mut self, variables: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        let variables = BTreeMap::from_iter(variables);
        self.set.extend(variables.clone());
        self.ever_set.push(variables);
        Ok(std::fs::write(
            self.folder.join(VARIABLES_FILE),
            serde_json::to_vec(&self.ever_set)?,
        )?)
    }

    fn is_on_hcp(&self) -> bool {
        read_backend_in(".terraform".as_ref()).is_ok_and(|backend| backend.is_hcp())
    }

    fn value_of(&self, name: &str) -> String {
        self.set
            .get(name)
            .cloned()
            .unwrap_or_else(|| inherited(name))
    }

    fn run_engine(&mut self, verb: EngineVerb, extra_args: &[String]) -> Result<()> {
        let variable = Regex::new(r"\$(?:\{(\w+)\}|(\w+))")?;
        let value = |found: &Captures| {
            self.value_of(
                found
                    .get(1)
                    .or(found.get(2))
                    .map_or("", |name| name.as_str()),
            )
        };
        let extra: Vec<String> = extra_args
            .iter()
            .map(|arg| variable.replace_all(arg, value).into_owned())
            .collect();
        let mut engine = Command::new(self.folder.join(SHIM_NAME));
        match (verb, self.usual) {
            (EngineVerb::Init, _) => engine
                .args(["init", "-input=false", "-no-color"])
                .args(&self.init_args)
                .args(extra),
            (EngineVerb::Show, _) => engine
                .args(["show", "-json"])
                .args(&self.show_args)
                .arg(inherited("PLANFILE")),
            (EngineVerb::Plan, [first, ..]) if first == "plan" => {
                // The workspace stays selected for the later steps, as it would in Atlantis.
                let workspace = Some(inherited("WORKSPACE"))
                    .filter(|it| it != DEFAULT_WORKSPACE || !self.is_on_hcp());
                self.set(workspace.map(|workspace| ("TF_WORKSPACE".to_owned(), workspace)))?;
                engine.args(self.usual).args(extra)
            }
            (EngineVerb::Apply, [flags @ .., file])
                if flags.first().is_some_and(|first| first == "apply") =>
            {
                engine.args(flags).args(extra).arg(file)
            }
            _ => bail!("Error: the steps `plan` and `apply` each belong in the stage of that name"),
        };
        let printed = self.run(&mut engine, "", verb != EngineVerb::Show)?;
        let _ = std::fs::remove_file(self.folder.join(ECHO_FILE));
        if verb == EngineVerb::Show {
            std::fs::rename(printed, inherited("SHOWFILE"))?;
        }
        Ok(())
    }

    fn run_script(&self, script: &Script, is_for_people: bool) -> Result<PathBuf> {
        let name = format!("step {} of the stage", self.number);
        self.run(
            Command::new(&script.shell)
                .args(&script.shell_args)
                .arg(&script.command),
            &name,
            is_for_people,
        )
    }

    /// Runs a step's command, and returns the file with its output. Unless that output is for
    /// people it may be a secret, so only standard error is quoted if the command fails.
    fn run(&self, command: &mut Command, name: &str, is_for_people: bool) -> Result<PathBuf> {
        let printed = self.folder.join("step.out");
        let complaints = if is_for_people {
            printed.clone()
        } else {
            self.folder.join("step.err")
        };
        let stdout = File::create(&printed)?;
        let stderr = if is_for_people {
            stdout.try_clone()?
        } else {
            File::create(&complaints)?
        };
        command
            .envs(&self.set)
            .env_remove(ORDERS_VARIABLE)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        let status = command
            .status()
            .with_context(|| format!("Error: cannot start {}", command.get_program().display()))?;
        let heading = if name.is_empty() {
            String::new()
        } else {
            format!("Error: {name} ended with {status}\n\n")
        };
        ensure!(
            status.success(),
            "{heading}{}",
            output::read(&complaints).trim()
        );
        Ok(printed)
    }
}

/// Parses what a `multienv` step printed, as in `A=1,B="x,y"`. `None` for text in any other form.
fn pairs(printed: &str) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    let mut rest = printed.trim();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = match after.chars().next().filter(|c| "\"'".contains(*c)) {
            Some(quote) => after[1..]
                .split_once(quote)
                .filter(|(_, it)| it.is_empty() || it.starts_with(','))?,
            None => after.split_at(after.find(',').unwrap_or(after.len())),
        };
        let is_name = !name.is_empty() && !name.contains(|c: char| c == ',' || c.is_whitespace());
        pairs.push(is_name.then(|| (name.to_owned(), value.to_owned()))?);
        rest = after.trim_start_matches(',').trim_start();
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_multienv_can_be_quoted_to_hold_commas() {
        let shown = |printed| pairs(printed).map(|pairs| format!("{pairs:?}"));
        assert_eq!(
            shown("A=1=2,B=\"x,y\", C=\n").unwrap(),
            r#"[("A", "1=2"), ("B", "x,y"), ("C", "")]"#
        );
        assert_eq!(
            ["A", "A=1,oops", "A='1", "no name=1"].map(shown),
            [const { None }; 4]
        );
    }
}
