//! Carries over what an Atlantis server forbids, or stops the migration where it cannot.

use std::fmt::Write;

use anyhow::{Result, bail};

use super::Writer;
use super::ids::Repos;

/// Atlantis's commands, each with its key in `allow_commands`.
const COMMANDS: [(&str, &str); 7] = [
    ("plan", "plan"),
    ("apply", "apply"),
    ("unlock", "unlock"),
    ("approve_policies", "waive"),
    ("cancel", "cancel"),
    ("import", "import"),
    ("state", "state"),
];

/// The flags that name a label, which Planwire does not read, each with what comes nearest.
const LABEL_FLAGS: [(&str, &str); 3] = [
    (
        "disable-autoplan-label",
        "a draft is not planned, and `autoplan = false` plans nothing unasked",
    ),
    (
        "disable-automerge-label",
        "use `apply --auto-merge-disabled`, or leave `automerge` off",
    ),
    (
        "disable-unlock-label",
        "a lock is freed only by its holder, or by those in `allow_force_unlock`",
    ),
];

impl Writer<'_> {
    pub(super) fn find_lost_flags(&mut self) -> Result<()> {
        if self.flags.is_empty() {
            self.note("Atlantis's flags are taken to have their defaults; give its file with --config, or set its ATLANTIS_* variables".into());
        }
        for (flag, instead) in LABEL_FLAGS {
            if self.flags.text(flag).is_some() {
                self.lose(flag, &format!("Planwire reads no labels; {instead}"));
            }
        }
        if self.flags.is_on("restrict-file-list")? {
            self.lose(
                "restrict-file-list",
                "a writer can have any project planned, for information",
            );
        }
        if self.flags.text("repo-config-json").is_some() {
            self.lose(
                "repo-config-json",
                "it is not read; save it as a file, and convert that",
            );
        }
        Ok(())
    }

    /// Writes the guards of one `[[repo]]`. `branch` is the regular expression from `repos.yaml`.
    pub(super) fn guards(&mut self, repos: &Repos, branch: Option<&str>) -> Result<()> {
        match branch.filter(|it| *it != "/.*/").map(|it| (it, only_branch(it))) {
            Some((_, Some(name))) => self.put("apply_branch", name)?,
            Some((pattern, None)) => self.lose(
                "branch",
                &format!("{pattern} is more than one name, and Planwire applies one branch: the default one, or `apply_branch`"),
            ),
            None => {}
        }
        self.put(
            "disable_apply_all",
            self.flags.is_on("disable-apply-all")?.then_some(true),
        )?;

        let mut plans_unasked = !self.flags.is_on("disable-autoplan")?;
        for (command, key) in COMMANDS {
            let Some(teams) = self.who_may(command, repos)? else {
                continue;
            };
            writeln!(
                self.toml,
                "allow_commands.{key} = {}",
                toml::Value::from(teams)
            )?;
            if command == "plan" && std::mem::take(&mut plans_unasked) {
                self.note("Not everyone may plan, and a push is planned whoever made it, so `autoplan` is off".into());
            }
        }
        self.put("autoplan", (!plans_unasked).then_some(false))
    }

    /// Returns the teams that may give a command. `None` if everyone may.
    fn who_may(&mut self, command: &str, repos: &Repos) -> Result<Option<Vec<String>>> {
        if !self.flags.allows(command)
            || (command == "apply" && self.flags.is_on("disable-apply")?)
        {
            return Ok(Some(Vec::new()));
        }
        let is_gitlab = repos
            .host
            .as_deref()
            .is_some_and(|host| host.contains("gitlab"));
        let flag = match (is_gitlab, self.flags.text("gh-team-allowlist")) {
            (false, Some(_)) => "gh-team-allowlist",
            _ => "gitlab-group-allowlist",
        };
        let rules = self.flags.list(flag);
        if rules.is_empty() {
            return Ok(None);
        }
        let mut teams = Vec::new();
        for rule in rules {
            let Some((team, allowed)) = rule.rsplit_once(':') else {
                bail!("{flag}: write `{rule}` as TEAM:COMMAND");
            };
            let team = team.trim().replace(' ', "-");
            match repos.owner() {
                _ if allowed.trim() != "*" && !allowed.trim().eq_ignore_ascii_case(command) => {}
                _ if team == "*" => return Ok(None),
                _ if team.contains('/') => teams.push(team),
                Some(owner) if flag == "gh-team-allowlist" => teams.push(format!("{owner}/{team}")),
                _ => self.lose(flag, &format!("`{team}` is left out of `allow_commands`, as a team is written OWNER/NAME; add it there")),
            }
        }
        Ok(Some(teams))
    }

    pub(super) fn lose(&mut self, guard: &'static str, explanation: &str) {
        self.lost
            .entry(guard)
            .or_insert_with(|| explanation.to_owned());
    }

    /// Fails if a guard is lost that is not among `without`. Those that are become notes.
    pub(super) fn require_guards(&mut self, without: &[String]) -> Result<()> {
        let mut missing = Vec::new();
        let mut message = "these guards cannot be carried over:\n".to_owned();
        for (guard, explanation) in std::mem::take(&mut self.lost) {
            if without.iter().any(|it| it == guard) {
                self.note(format!("{guard} is not carried over; {explanation}"));
            } else {
                missing.push(guard);
                writeln!(message, "  {guard}: {explanation}")?;
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        bail!(
            "{message}To go on without them, add --without {}",
            missing.join(",")
        )
    }
}

/// Returns the name in a regular expression such as `/^main$/`, if it is no more than that.
fn only_branch(pattern: &str) -> Option<String> {
    let inner = pattern.strip_prefix('/')?.strip_suffix('/')?;
    let name = inner.trim_start_matches('^').trim_end_matches('$');
    let unescaped = name.replace("\\.", "").replace("\\/", "");
    let is_plain = !name.is_empty()
        && unescaped
            .chars()
            .all(|c| c.is_alphanumeric() || "-_/".contains(c));
    is_plain.then(|| name.replace('\\', ""))
}
