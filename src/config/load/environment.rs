//! Builds the settings for one repository from environment variables alone. They are written out as
//! TOML, so that they get the same checks as a file.

use anyhow::{Result, anyhow, bail};

use super::expand::{Variables, file_variable};
use super::parse;
use crate::config::Settings;

/// Each table's keys, with the variable that sets each.
const TABLES: &[(&str, &[(&str, &str)])] = &[
    (
        "",
        &[
            ("listen", "PLANWIRE_LISTEN"),
            ("data_dir", "PLANWIRE_DATA_DIR"),
            ("database_url", "PLANWIRE_DATABASE_URL"),
            ("plan_key", "PLANWIRE_PLAN_KEY"),
            ("public_url", "PLANWIRE_PUBLIC_URL"),
        ],
    ),
    (
        "[slack]",
        &[
            ("bot_token", "SLACK_BOT_TOKEN"),
            ("app_token", "SLACK_APP_TOKEN"),
            ("signing_secret", "SLACK_SIGNING_SECRET"),
            ("api_url", "PLANWIRE_SLACK_API_URL"),
            ("channel", "PLANWIRE_SLACK_CHANNEL"),
            ("alerts_channel", "PLANWIRE_SLACK_ALERTS_CHANNEL"),
        ],
    ),
    (
        "[engine]",
        &[
            ("binary", "PLANWIRE_ENGINE"),
            ("pass_env", "PLANWIRE_PASS_ENV"),
            ("confinement", "PLANWIRE_CONFINEMENT"),
            ("writable", "PLANWIRE_WRITABLE"),
            ("hidden", "PLANWIRE_HIDDEN"),
        ],
    ),
    (
        "[[forge]]",
        &[
            ("name", FORGE),
            ("kind", FORGE),
            ("url", "PLANWIRE_FORGE_URL"),
            ("token", "PLANWIRE_FORGE_TOKEN"),
            ("app_id", APP_ID),
            ("private_key", KEY),
            ("private_key_file", KEY_FILE),
            ("webhook_secret", "PLANWIRE_WEBHOOK_SECRET"),
        ],
    ),
    ("[[repo]]", &[("forge", FORGE), ("name", "PLANWIRE_REPO")]),
];

const FORGE: &str = "PLANWIRE_FORGE";
const APP_ID: &str = "PLANWIRE_GITHUB_APP_ID";
const KEY: &str = "PLANWIRE_GITHUB_PRIVATE_KEY";
const KEY_FILE: &str = "PLANWIRE_GITHUB_PRIVATE_KEY_FILE";

pub fn load(variables: &Variables) -> Result<Settings> {
    let mut variables = variables.clone();
    variables.retain(|_, value| !value.is_empty());
    let forge = variables
        .entry(FORGE.to_owned())
        .or_insert_with(|| "github".to_owned());
    let needs_url = matches!(forge.as_str(), "gitea" | "forgejo").then_some("PLANWIRE_FORGE_URL");
    let credentials: &[&str] =
        match [APP_ID, KEY, KEY_FILE].map(|name| variables.contains_key(name)) {
            [false, false, false] => &["PLANWIRE_FORGE_TOKEN"],
            [_, true, _] => &[APP_ID],
            _ => &[APP_ID, KEY_FILE],
        };
    let required = [
        &["PLANWIRE_REPO"],
        credentials,
        &["SLACK_BOT_TOKEN", "PLANWIRE_SLACK_CHANNEL"],
    ]
    .concat();
    let required = required.into_iter().chain(needs_url);
    // `KEY_FILE` sets `private_key_file`, so it must not also count as the `_FILE` form of `KEY`.
    let is_set = |name: &str| {
        variables.contains_key(name)
            || (name != KEY && variables.contains_key(&file_variable(name)))
    };
    let missing: Vec<&str> = required.filter(|name| !is_set(name)).collect();
    if !missing.is_empty() {
        bail!(
            "there is no planwire.toml here; run `planwire init`, pass --config FILE, or set {}",
            missing.join(", ")
        );
    }

    // Each line of TOML, with the variable that it came from.
    let mut lines: Vec<(String, &str)> = Vec::new();
    for (header, keys) in TABLES {
        lines.push((header.to_string(), ""));
        for (key, name) in keys.iter().filter(|(_, name)| is_set(name)) {
            let value = match (*key, variables.get(*name)) {
                ("pass_env", Some(list)) => serde_json::Value::from_iter(
                    list.split([',', ' ']).filter(|glob| !glob.is_empty()),
                ),
                ("writable" | "hidden", Some(list)) => list
                    .split(',')
                    .map(str::trim)
                    .filter(|path| !path.is_empty())
                    .collect(),
                _ => format!("${{{name}}}").into(),
            };
            lines.push((format!("{key} = {value}"), name));
        }
    }
    let text: Vec<&str> = lines.iter().map(|(line, _)| line.as_str()).collect();
    parse(&text.join("\n"), &variables)
        .map_err(|mistake| anyhow!("{}: {}", lines[mistake.line - 1].1, mistake.message))
}
