//! Holds the bot's calls against the types that Slack publishes for its Web API.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tokio::process::Command;

use super::Slack;
use crate::tools;

impl Slack {
    /// Returns the methods that have been called, or what the compiler says against those calls.
    pub async fn check_types(&self) -> Result<BTreeSet<String>, String> {
        let calls = self.workspace().calls.clone();
        compile(&calls)
            .await
            .map(|()| calls.into_iter().map(|(method, _)| method).collect())
    }
}

async fn compile(calls: &[(String, Value)]) -> Result<(), String> {
    let mut program =
        "import { WebClient } from '@slack/web-api';\ndeclare const slack: WebClient;\n".to_owned();
    for (method, mut arguments) in calls.iter().cloned() {
        // A form has only strings.
        if let Some(limit) = arguments["limit"].as_str() {
            arguments["limit"] = json!(limit.parse::<u64>().map_err(|error| error.to_string())?);
        }
        program += &format!("slack.{method}({arguments});\n");
    }
    // Beside the packages, where an import finds them.
    let packages = tools::outside("node_modules");
    let file = tempfile::Builder::new()
        .suffix(".ts")
        .tempfile_in(packages.parent().unwrap())
        .unwrap();
    std::fs::write(&file, program).unwrap();
    let mut compiler = Command::new(tools::find("node"));
    compiler.arg(packages.join("typescript/bin/tsc")).args([
        "--noEmit",
        "--strict",
        "--skipLibCheck",
    ]);
    let output = compiler
        .args(["--module", "nodenext"])
        .arg(file.path())
        .output()
        .await
        .unwrap();
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_slack_does_not_describe_is_caught() {
        let call = (
            "chat.delete".to_owned(),
            json!({"channel": "C1", "ts": "1.0", "invented": true}),
        );
        assert!(compile(&[call]).await.unwrap_err().contains("invented"));
    }
}
