//! Makes a runner's Job from the team's pod template, and reads from a pod why it has not started.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use serde_json::{Value, json};

use super::{Delay, Launch, TOKEN_VARIABLE, URL_VARIABLE};
use crate::config::{Limits, RunnerSettings};
use crate::domain::RunnerId;
use crate::projects::read_yaml;

pub const TOKEN_KEY: &str = "token";
/// How long an ended Job stays, with its pod's log.
const KEPT_SECONDS: u64 = 3600;
/// How long an engine gets to stop, once it has run out of `limits.apply_time`.
const STOPPING_TIME: Duration = Duration::from_secs(300);
/// The reasons for which a container waits while all is well.
const USUAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub struct JobTemplate {
    runner: String,
    /// Kept as it is written, so that the cluster judges each field.
    pod: Value,
    plan_account: Option<String>,
    apply_account: Option<String>,
    grace_period: Duration,
}

pub fn name_of(id: &RunnerId) -> String {
    format!("planwire-{id}")
}

impl JobTemplate {
    pub fn read(runner: &RunnerSettings, limits: &Limits) -> Result<Self> {
        let file = runner
            .pod_template
            .as_ref()
            .context("there is no `pod_template`")?;
        Ok(Self {
            runner: runner.name.clone(),
            pod: read_pod(file).with_context(|| format!("pod_template {}", file.display()))?,
            plan_account: runner.plan_service_account.clone(),
            apply_account: runner.apply_service_account.clone(),
            grace_period: limits.apply_time.0 + STOPPING_TIME,
        })
    }

    pub fn job(&self, launch: &Launch) -> Value {
        let name = name_of(launch.id);
        let labels = json!({
            "app.kubernetes.io/managed-by": "planwire",
            "app.kubernetes.io/component": "runner",
            "app.kubernetes.io/instance": self.runner,
        });
        let mut metadata = self.pod["metadata"].clone();
        for (label, value) in labels.as_object().into_iter().flatten() {
            set_default(&mut metadata["labels"][label], value.clone());
        }
        let mut spec = self.pod["spec"].clone();
        spec["restartPolicy"] = json!("Never");
        spec["serviceAccountName"] = json!(self.plan_account);
        set_default(&mut spec["enableServiceLinks"], json!(false));
        if launch.is_for_apply {
            spec["serviceAccountName"] = json!(self.apply_account);
            // An apply dies with its pod.
            let seconds = json!(self.grace_period.as_secs());
            set_default(&mut spec["terminationGracePeriodSeconds"], seconds);
            let annotations = &mut metadata["annotations"];
            set_default(
                &mut annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"],
                json!("false"),
            );
            set_default(
                &mut annotations["karpenter.sh/do-not-disrupt"],
                json!("true"),
            );
        }

        let container = &mut spec["containers"][0];
        if container.get("args").is_none() {
            set_default(&mut container["command"], json!(["planwire", "runner"]));
        }
        set_default(
            &mut container["terminationMessagePolicy"],
            json!("FallbackToLogsOnError"),
        );
        let mut variables = container["env"].as_array().cloned().unwrap_or_default();
        variables.extend([
            json!({"name": URL_VARIABLE, "value": launch.url}),
            json!({"name": TOKEN_VARIABLE, "valueFrom": {"secretKeyRef": {"name": name, "key": TOKEN_KEY}}}),
        ]);
        container["env"] = variables.into();
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "ttlSecondsAfterFinished": KEPT_SECONDS,
                "template": {"metadata": metadata, "spec": spec},
            },
        })
    }
}

/// Reads the `metadata` and `spec` of a pod. Its name, if it has one, is left out.
fn read_pod(file: &Path) -> Result<Value> {
    let written: Option<Value> =
        read_yaml(&std::fs::read(file)?).map_err(|(line, why)| anyhow!("line {line}: {why}"))?;
    let written = written.unwrap_or(json!({}));
    let typed: PodTemplateSpec = serde_path_to_error::deserialize(&written)?;
    ensure!(
        typed.spec.is_some_and(|spec| !spec.containers.is_empty()),
        "it needs `spec.containers`, the first of which is the runner's"
    );
    let metadata = typed.metadata.unwrap_or_default();
    let labels = metadata.labels.unwrap_or_default();
    let annotations = metadata.annotations.unwrap_or_default();
    Ok(json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": written["spec"]}))
}

fn set_default(field: &mut Value, value: Value) {
    if field.is_null() {
        *field = value;
    }
}

/// Returns what Kubernetes says of a pod whose runner has not called.
pub fn delay_of(pod: &Pod) -> Delay {
    let Some(status) = &pod.status else {
        return Delay::Unknown;
    };
    let said = |reason: &Option<String>, message: &Option<String>| {
        let parts = reason.iter().chain(message).map(|part| part.trim());
        Vec::from_iter(parts).join(": ")
    };
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses);
    let states = || {
        containers
            .clone()
            .flatten()
            .filter_map(|it| it.state.as_ref())
    };
    if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
        let mut ends = states().filter_map(|state| state.terminated.as_ref());
        return Delay::Final(match ends.find(|end| end.exit_code != 0) {
            Some(end) => format!(
                "its container ended with status {}: {}",
                end.exit_code,
                said(&end.reason, &end.message)
            ),
            None => format!(
                "its pod has ended. {}",
                said(&status.reason, &status.message)
            ),
        });
    }
    for wait in states().filter_map(|state| state.waiting.as_ref()) {
        match wait.reason.as_deref().unwrap_or_default() {
            reason if USUAL_WAITS.contains(&reason) => {}
            "InvalidImageName" | "ErrImageNeverPull" => {
                return Delay::Final(said(&wait.reason, &wait.message));
            }
            _ => return Delay::Passing(said(&wait.reason, &wait.message)),
        }
    }
    let mut conditions = status.conditions.iter().flatten();
    match conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False") {
        Some(condition) => Delay::Passing(said(&condition.reason, &condition.message)),
        None => Delay::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        read_pod(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_template_reads_the_same_as_a_whole_pod_saved_on_windows() {
        let plain = "spec:\n  containers:\n    - image: it\n";
        let whole = format!("\u{feff}apiVersion: v1\nkind: Pod\nmetadata: {{ name: it }}\n{plain}");
        assert_eq!(read(plain).unwrap()["spec"]["containers"][0]["image"], "it");
        assert_eq!(read(&whole.replace('\n', "\r\n")), read(plain));
    }

    #[test]
    fn a_wrong_template_is_refused_with_the_cause() {
        let cases = [
            ("", "it needs `spec.containers`"),
            ("spec: { containers: [] }", "it needs `spec.containers`"),
            ("spec: { containers: [it] }", "spec.containers[0]"),
            ("spec: [", "line 1"),
        ];
        for (text, cause) in cases {
            let error = read(text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
