//! Turns an Atlantis server's `repos.yaml` and flags into settings, and says what will differ.

mod file;
mod flags;
mod guards;
mod ids;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::file::{File, Policies, Repo};
pub use self::flags::Flags;
use self::ids::Repos;
use super::load::parse;
use crate::domain::project::config::{Override, Requirement};
use crate::domain::project::version;
use crate::projects::read_yaml;

const HEAD: &str = r#"# It starts in shadow mode, beside Atlantis. To take over, remove each `mode`.

[slack]
bot_token = "${SLACK_BOT_TOKEN}"
app_token = "${SLACK_APP_TOKEN}"
channel = "${PLANWIRE_SLACK_CHANNEL}"

[engine]
binary = "terraform"
download = true
# The engine inherits only what is named here, as in ["AWS_*"].
pass_env = []
"#;
/// The differences from Atlantis that hold whatever its settings are.
const ALWAYS: [&str; 2] = [
    "Engines, steps and hooks inherit only the variables in `engine.pass_env`, and write only to their checkout, $TMPDIR \
     and `engine.writable`",
    "An apply always needs a pull that the forge would merge, and plans afresh with the head merged into its base",
];

pub struct Converted {
    pub toml: String,
    pub differences: Vec<String>,
}

struct Writer<'a> {
    /// The folder of `repos.yaml`, from which relative paths start.
    folder: &'a Path,
    policies: &'a Policies,
    flags: &'a Flags,
    toml: String,
    differences: Vec<String>,
    /// The guards that Planwire has nothing like, each with what to know about that.
    lost: BTreeMap<&'static str, String>,
}

/// Converts the file at `path`. It fails if a guard would be lost, unless that is among `without`.
pub fn convert(
    path: &Path,
    bytes: &[u8],
    allowlist: &[String],
    flags: &Flags,
    without: &[String],
) -> Result<Converted> {
    let read = read_yaml::<File>(bytes)
        .map_err(|(line, message)| anyhow!("{}:{line}: {message}", path.display()))?;
    let File {
        repos,
        workflows,
        policies,
        others,
    } = read.unwrap_or_default();
    ensure!(
        !others.contains_key("projects"),
        "{} is a repository's own file, which Planwire reads as it is",
        path.display()
    );
    let folder = path.parent().unwrap_or(path);
    let mut writer = Writer {
        folder,
        policies: &policies,
        flags,
        toml: match flags.text("default-tf-distribution") {
            Some("opentofu") => HEAD.replace("binary = \"terraform\"", "binary = \"tofu\""),
            _ => HEAD.to_owned(),
        },
        differences: Vec::new(),
        lost: BTreeMap::new(),
    };
    writer.find_lost_flags()?;
    writer.pass_over("", &others);
    writer.pass_over("policies.", &policies.others);

    let entries = repos
        .into_iter()
        .map(|mut entry| Some((entry.remove("id")?.as_str()?.to_owned(), entry)));
    let entries: Vec<_> = entries
        .collect::<Option<_>>()
        .context("each entry of `repos` needs an `id`")?;
    let chosen = writer.repositories(&entries, allowlist)?;
    let hosts: BTreeSet<&str> = chosen
        .iter()
        .filter_map(|repos| repos.host.as_deref())
        .collect();
    hosts.iter().try_for_each(|host| writer.forge(host))?;
    for repos in &chosen {
        let matching = entries
            .iter()
            .filter(|(id, _)| repos.are_all_matched_by(id));
        let merged: Map<_, _> = matching
            .flat_map(|(_, entry)| entry.clone())
            .filter(|(_, value)| !value.is_null())
            .collect();
        let repo = serde_path_to_error::deserialize(Value::Object(merged));
        writer.repo(
            repos,
            repo.with_context(|| format!("{}: the settings of {}", path.display(), repos.glob()))?,
        )?;
    }
    for (name, workflow) in workflows {
        let mut workflow = workflow.unwrap_or_default();
        for stage in workflow.take_foreign_stages() {
            writer.note(format!("workflows.{name}.{stage}: this stage is never run"));
        }
        if workflow.ignores_plan_file() {
            writer.note(format!(
                "workflows.{name}: its apply ignores $PLANFILE, and is refused without `allow_unchecked_apply`"
            ));
        }
        writer.workflow(&name, &serde_json::to_value(workflow)?)?;
    }
    writer.require_guards(without)?;
    writer.finish()
}

impl Writer<'_> {
    fn repositories(
        &mut self,
        entries: &[(String, Map<String, Value>)],
        allowlist: &[String],
    ) -> Result<Vec<Repos>> {
        let mut allowed = Vec::new();
        let mut found = Vec::new();
        for glob in allowlist {
            allowed.push(Repos::of_glob(glob).with_context(|| {
                format!("--repo-allowlist: write `{glob}` as HOST/OWNER/NAME, with `*` for any part and no `!`")
            })?);
        }
        if allowed.is_empty() {
            self.note(
                "Without --repo-allowlist, each `name` is as wide as its `id`; narrow those that need it".to_owned(),
            );
            allowed.extend(Repos::of_glob("*").filter(|_| entries.is_empty()));
        }
        for (id, _) in entries {
            match Repos::of_id(id) {
                Some(repos) => found.push(repos),
                None => self.note(format!(
                    "id: no glob is like {id}, so its settings reach only the repositories that --repo-allowlist names"
                )),
            }
        }
        found.extend(allowed.iter().cloned());
        let mut hosts: BTreeSet<String> = found
            .iter()
            .filter_map(|repos| repos.host.clone())
            .collect();
        hosts.extend(hosts.is_empty().then(|| "github.com".to_owned()));
        let mut chosen: Vec<Repos> = Vec::new();
        for repos in hosts
            .iter()
            .flat_map(|host| found.iter().filter_map(|repos| repos.on(host)))
        {
            if !chosen.contains(&repos)
                && (allowed.is_empty() || allowed.iter().any(|it| repos.are_within(it)))
            {
                chosen.push(repos);
            }
        }
        ensure!(
            !chosen.is_empty(),
            "no `id` can be written as a glob; name the repositories with --repo-allowlist"
        );
        chosen.sort_by_key(|repos| std::cmp::Reverse(repos.narrowness()));
        Ok(chosen)
    }

    fn forge(&mut self, host: &str) -> Result<()> {
        ensure!(
            !host.contains("bitbucket") && !host.contains("azure"),
            "{host}: Planwire has no client for this forge"
        );
        let kind = ["gitlab", "gitea", "forgejo", "github"]
            .into_iter()
            .find(|kind| host.contains(kind));
        if kind.is_none() {
            self.note(format!(
                "{host} is taken to be GitHub; if it is not, change the `kind` of its [[forge]]"
            ));
        }
        let name = forge_name(host);
        // No shell takes a variable that begins with a digit.
        let prefix = if name.starts_with(|first: char| first.is_ascii_digit()) {
            "FORGE_"
        } else {
            ""
        };
        let variable = prefix.to_owned() + &name.replace('-', "_").to_uppercase();
        self.toml += "\n[[forge]]\n";
        self.put("name", &name)?;
        self.put("kind", kind.unwrap_or("github"))?;
        self.put("url", format!("https://{host}"))?;
        Ok(writeln!(
            self.toml,
            "token = \"${{{variable}_TOKEN}}\"\n# It polls. To start at once, add a webhook to /webhooks/{name}.\n\
             # webhook_secret = \"${{{variable}_WEBHOOK_SECRET}}\""
        )?)
    }

    fn repo(&mut self, repos: &Repos, repo: Repo) -> Result<()> {
        self.pass_over("repos.", &repo.others);
        let lock_mode = repo.repo_locks.get("mode").map(String::as_str);
        let lock_mode = lock_mode.unwrap_or(if repo.repo_locking == Some(false) {
            "disabled"
        } else {
            "on_plan"
        });
        if lock_mode == "disabled" {
            self.note("repos.repo_locks: an apply always takes a lock".to_owned());
        }
        let mut overrides = vec![Override::Automerge];
        for key in &repo.allowed_overrides {
            match Override::deserialize(Value::from(key.replace("repo_locking", "repo_locks"))) {
                Ok(known) => {
                    overrides.extend(Some(known).filter(|known| !overrides.contains(known)))
                }
                Err(_) => self.note(format!(
                    "repos.allowed_overrides: `{key}` is not honoured in a repository's file"
                )),
            }
        }
        if !repo.pre_workflow_hooks.is_empty() {
            self.note(
                "repos.pre_workflow_hooks: one that fails stops the run, and each runs once for every checkout".into(),
            );
        }
        self.toml += "\n[[repo]]\n";
        self.put(
            "forge",
            forge_name(repos.host.as_deref().unwrap_or_default()),
        )?;
        self.put("name", repos.glob())?;
        self.put("mode", "shadow")?;
        self.put(
            "answers_to",
            [self.flags.text("executable-name").unwrap_or("atlantis")],
        )?;
        self.put(
            "status_prefix",
            self.flags.text("vcs-status-name").unwrap_or("atlantis"),
        )?;
        self.toml += "apply_before_merge = true\napply_on_merge = false\n";
        let guards_imports = repo.import_requirements.contains(&Requirement::Approved)
            && self.flags.allows("import");
        if guards_imports {
            self.lose(
                "import_requirements",
                "an import on a pull needs its approval, and one on the default branch needs none; keep `allow_commands.import` to a few people",
            );
        }
        let needs_approval =
            guards_imports || repo.apply_requirements.contains(&Requirement::Approved);
        self.put("required_approvals", usize::from(needs_approval))?;
        self.put("automerge", self.flags.is_on("automerge")?.then_some(true))?;
        self.put("merge_method", self.flags.text("automerge-method"))?;
        self.guards(repos, repo.branch.as_deref())?;
        self.put(
            "lock_on",
            if lock_mode == "on_plan" {
                "plan"
            } else {
                "apply"
            },
        )?;
        self.put("allowed_overrides", overrides)?;
        self.put("plan_requirements", repo.plan_requirements)?;
        self.put(
            "atlantis_file",
            repo.repo_config_file
                .map(|file| file.trim_start_matches("./").to_owned()),
        )?;
        self.put("workflow", repo.workflow)?;
        self.put("allowed_workflows", repo.allowed_workflows)?;
        self.put(
            "allow_custom_workflows",
            repo.allow_custom_workflows.then_some(true),
        )?;
        self.put_scripts("before", &serde_json::to_value(repo.pre_workflow_hooks)?)?;
        self.put_scripts("after", &serde_json::to_value(repo.post_workflow_hooks)?)?;
        if repo.policy_check == Some(false) {
            Ok(())
        } else {
            self.policies(repos)
        }
    }

    fn policies(&mut self, repos: &Repos) -> Result<()> {
        let Policies {
            conftest_version,
            owners: shared,
            policy_sets,
            ..
        } = self.policies;
        let conftest = conftest_version
            .as_ref()
            .and_then(|it| version::parse(it.to_string().trim_matches('"')));
        for set in policy_sets {
            let mut others = set.others.clone();
            others.retain(|key, value| key != "source" || *value != "local");
            self.pass_over("policies.policy_sets.", &others);
            let mut owners = [&shared.users[..], &set.owners.users].concat();
            for team in shared.teams.iter().chain(&set.owners.teams) {
                match repos.owner() {
                    _ if team.contains('/') => owners.push(team.clone()),
                    Some(owner) => owners.push(format!("{owner}/{}", team.replace(' ', "-"))),
                    None => self.note(format!(
                        "policies.owners: add the team `{team}` to `owners`, as ORGANIZATION/{team}"
                    )),
                }
            }
            self.toml += "\n[[repo.policy]]\n";
            self.put("name", &set.name)?;
            self.put(
                "path",
                self.folder
                    .join(&set.path)
                    .components()
                    .collect::<std::path::PathBuf>(),
            )?;
            self.put("owners", owners)?;
            self.put("author_may_waive", !set.prevent_self_approve)?;
            // Before 0.60, Conftest read the first syntax of Rego unless it was told otherwise.
            self.put(
                "rego_version",
                conftest
                    .as_ref()
                    .filter(|it| (it.major, it.minor) < (0, 60))
                    .map(|_| "v0"),
            )?;
            self.note(
                "policies: the installed Conftest checks every namespace of each; `namespaces` narrows that".into(),
            );
        }
        Ok(())
    }

    fn workflow(&mut self, name: &str, workflow: &Value) -> Result<()> {
        let is_bare = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
            && !name.is_empty();
        writeln!(
            self.toml,
            "\n[workflow.{}]",
            if is_bare {
                name.to_owned()
            } else {
                Value::from(name).to_string()
            }
        )?;
        for stage in ["plan", "apply"] {
            match &workflow[stage]["steps"] {
                Value::Array(steps) if steps.is_empty() => {
                    writeln!(self.toml, "{stage}.steps = []")?
                }
                steps => self.put_scripts(&format!("{stage}.steps"), steps)?,
            }
        }
        Ok(())
    }

    /// Writes `key = value`, unless the value is null or an empty list.
    fn put(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        let value = serde_json::to_value(value)?;
        if !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()) {
            writeln!(
                self.toml,
                "{key} = {}",
                toml::Value::try_from(value)?
                    .to_string()
                    .replace("${", "$${")
            )?;
        }
        Ok(())
    }

    /// Writes a list of steps or hooks, one to a line. Unlike `put`, it leaves `${` as it is, as
    /// scripts are never expanded.
    fn put_scripts(&mut self, key: &str, list: &Value) -> Result<()> {
        let Some(items) = list.as_array().filter(|items| !items.is_empty()) else {
            return Ok(());
        };
        writeln!(self.toml, "{key} = [")?;
        for item in items {
            writeln!(self.toml, "  {},", toml::Value::try_from(item)?)?;
        }
        Ok(writeln!(self.toml, "]")?)
    }

    /// Reports each key with no equivalent that asks for something. `place` is the keys' prefix.
    fn pass_over<'k>(
        &mut self,
        place: &str,
        others: impl IntoIterator<Item = (&'k String, &'k Value)>,
    ) {
        for (key, value) in others {
            let instead = match key.as_str() {
                _ if value.is_null()
                    || *value == false
                    || value.as_array().is_some_and(Vec::is_empty) =>
                {
                    continue;
                }
                "approve_count" if *value == 1 => continue,
                "approve_count" => {
                    self.lose("approve_count", "one owner's waiver is enough");
                    continue;
                }
                "team_authz" => {
                    self.lose(
                        "team_authz",
                        "name the teams in `allow_commands` and `allow_apply`",
                    );
                    continue;
                }
                "autodiscover" => "put it in the repository's atlantis.yaml",
                "delete_source_branch_on_merge" => "have the forge delete branches",
                "external_stores" => "no plan file is kept, as each apply plans afresh",
                _ => "Planwire has nothing like it",
            };
            self.note(format!("{place}{key} is not carried over; {instead}"));
        }
    }

    fn note(&mut self, difference: String) {
        if !self.differences.contains(&difference) {
            self.differences.push(difference);
        }
    }

    /// Returns the result, after parsing the TOML that was written, so that a mistake is reported
    /// here and not when the server starts.
    fn finish(mut self) -> Result<Converted> {
        let names = self
            .toml
            .split("\"${")
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        let variables = names
            .map(|name| (name.to_owned(), "C0".to_owned()))
            .collect();
        if let Err(mistake) = parse(&self.toml, &variables) {
            self.note(format!(
                "line {} has to be mended by hand: {}: {}",
                mistake.line, mistake.key, mistake.message
            ));
        }
        self.differences.extend(ALWAYS.map(str::to_owned));
        Ok(Converted {
            toml: self.toml,
            differences: self.differences,
        })
    }
}

fn forge_name(host: &str) -> String {
    host.strip_suffix(".com")
        .unwrap_or(host)
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}
