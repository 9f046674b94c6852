//! Asks a backend which workspaces it has.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::output;
use super::process::Engine;
use super::variable_args::VariableArgs;

/// For an engine that has been through `init`. The inner error is what the engine said.
pub(super) async fn list(
    engine: &Engine,
    variables: &VariableArgs,
    cancel: &CancellationToken,
) -> Result<Result<BTreeSet<String>, String>> {
    let listed = engine.run(&variables.for_reading(&["workspace", "list", "-no-color"]), None, cancel).await?;
    if !listed.succeeded() {
        return Ok(Err(listed.errors()));
    }
    let text = output::read(&listed.stdout);
    let names = text.lines().filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("  ")));
    Ok(Ok(names.filter(|name| !name.is_empty() && !name.contains(' ')).map(str::to_owned).collect()))
}
