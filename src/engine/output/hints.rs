//! Says in plain words what lies behind some of an engine's errors, and what to do.

const REMOTE_EXECUTION: &str = "This workspace runs remotely, in HCP Terraform or Terraform Enterprise, where Planwire \
    cannot hold an apply to the reviewed plan. Set its execution mode to Local, and give Planwire the credentials and \
    variables that the workspace has. Nothing was run there.";
const NO_HCP_WORKSPACE: &str = "The organization has no such workspace, or none is named. Create it with the execution \
    mode Local, and name it as the project's `workspace` in planwire.yaml.";
const OLD_TERRAGRUNT: &str = "This Terragrunt is too old. Planwire needs 0.79 or later.";
const CONFINED: &str = "The engine is confined: it can write only to its checkout, $HOME, $TMPDIR and engine.writable, and \
    cannot read Planwire's own files.";

/// The errors of backends that create a missing state even for a plan. Each entry has the words
/// that the backend prints when it may not, and the right that it needs.
const NEW_STATES: [(&[&str], &str); 4] = [
    (
        &["tflock", "storage.objects.create"],
        "`storage.objects.create` and `storage.objects.delete` on the bucket",
    ),
    (
        &["state", "authorizationpermissionmismatch"],
        "the role Storage Blob Data Contributor on the container",
    ),
    (
        &["failed to lock s3 state", "accessdenied"],
        "`s3:PutObject` and `s3:DeleteObject` on the state and its lock",
    ),
    (
        &["failed to upload state", "accessdenied"],
        "`s3:PutObject` on the state",
    ),
];

/// Returns the errors of a plan, with a hint if there is one. `is_pull` is whether the plan had
/// only the credentials of `plan_env`.
pub fn explained(errors: String, is_pull: bool) -> String {
    let words = as_one_line(&errors);
    if words.contains("custom parallelism values are currently not supported") {
        REMOTE_EXECUTION.to_owned()
    } else if words.contains("failed to find workspace")
        || words.contains("currently selected workspace")
    {
        format!("{errors}\n\n{NO_HCP_WORKSPACE}")
    } else if words.contains("no command named \"run\"") {
        format!("{errors}\n\n{OLD_TERRAGRUNT}")
    } else if let Some(right) = lacking_right(&errors).filter(|_| is_pull) {
        format!(
            "{errors}\n\nThis state does not exist yet, and the backend creates it even for a plan. The credentials in \
             `plan_env` lack {right}. Grant that, or run `init` once in this directory with credentials that have it."
        )
    } else {
        errors
    }
}

/// Returns the right that the credentials lack, if the errors are those of a backend that has no
/// such state and may not create it.
pub fn lacking_right(errors: &str) -> Option<&'static str> {
    let words = as_one_line(errors);
    NEW_STATES
        .iter()
        .find(|(signs, _)| signs.iter().all(|sign| words.contains(sign)))
        .map(|(_, right)| *right)
}

/// Adds a note about the sandbox to errors that say "permission denied". Call it for a confined
/// engine, which does not say why it was refused.
pub fn explain_denial(errors: &mut String) {
    let words = as_one_line(errors);
    if words.contains("permission denied") && !words.contains("(publickey") {
        errors.extend(["\n\n", CONFINED]);
    }
}

/// Returns `text` in lower case and on one line, for matching. The engine wraps its lines.
fn as_one_line(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}
