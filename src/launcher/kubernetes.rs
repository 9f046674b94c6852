//! Starts a runner as a Kubernetes Job, with its token in a Secret that the Job owns.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod, Secret};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use tokio::sync::OnceCell;

use super::job::{JobTemplate, TOKEN_KEY, delay_of, name_of};
use super::{Delay, Launch, Launcher, Starting};
use crate::config::{Limits, RunnerKind, RunnerSettings, Variables};
use crate::domain::RunnerId;

const SERVICE_ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Kubernetes {
    template: JobTemplate,
    kubeconfig: Option<PathBuf>,
    namespace: Option<String>,
    client: OnceCell<Client>,
}

struct StartingJob {
    client: Client,
    name: String,
}

/// Returns the files with which the server can make a runner's Jobs. No engine may read them, as it
/// could then make one with the service account of applies.
pub fn credential_files(runner: &RunnerSettings, variables: &Variables) -> Vec<PathBuf> {
    if runner.kind != RunnerKind::Kubernetes {
        return Vec::new();
    }
    let mut files = match (
        &runner.kubeconfig,
        variables.get("KUBECONFIG"),
        variables.get("HOME"),
    ) {
        (Some(file), ..) => vec![file.clone()],
        (None, Some(list), _) => std::env::split_paths(list).collect(),
        (None, None, home) => Vec::from_iter(home.map(|home| Path::new(home).join(".kube/config"))),
    };
    let users = files
        .iter()
        .filter_map(|file| Kubeconfig::read_from(file).ok());
    let users = users
        .flat_map(|config| config.auth_infos)
        .filter_map(|user| user.auth_info);
    let named: Vec<_> = users
        .flat_map(|user| [user.token_file, user.client_key])
        .flatten()
        .collect();
    files.extend(named.into_iter().map(PathBuf::from));
    files.push(SERVICE_ACCOUNT_FOLDER.into());
    files.retain(|file| !file.as_os_str().is_empty());
    files
}

impl Kubernetes {
    pub fn open(runner: &RunnerSettings, limits: &Limits) -> Result<Self> {
        Ok(Self {
            template: JobTemplate::read(runner, limits)?,
            kubeconfig: runner.kubeconfig.clone(),
            namespace: runner.namespace.clone(),
            client: OnceCell::new(),
        })
    }

    async fn client(&self) -> Result<Client> {
        let connect = async || {
            let mut config = match &self.kubeconfig {
                Some(file) => {
                    let options = KubeConfigOptions::default();
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                None => Config::infer().await?,
            };
            if let Some(namespace) = &self.namespace {
                config.default_namespace.clone_from(namespace);
            }
            anyhow::Ok(Client::try_from(config)?)
        };
        let client = self.client.get_or_try_init(connect).await;
        client
            .cloned()
            .context("cannot find the Kubernetes cluster")
    }

    async fn create(&self, client: &Client, launch: &Launch<'_>) -> kube::Result<()> {
        let name = name_of(launch.id);
        // Unlike a plain create, this refuses a misspelt field of the template.
        let strict = PatchParams::apply("planwire").validation_strict();
        let job = Api::<Job>::default_namespaced(client.clone())
            .patch(&name, &strict, &Patch::Apply(self.template.job(launch)))
            .await?;
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(name),
                owner_references: Some(Vec::from_iter(job.owner_ref(&()))),
                ..ObjectMeta::default()
            },
            immutable: Some(true),
            string_data: Some([(TOKEN_KEY.to_owned(), launch.token.to_owned())].into()),
            ..Secret::default()
        };
        let secrets = Api::<Secret>::default_namespaced(client.clone());
        secrets
            .create(&PostParams::default(), &secret)
            .await
            .map(drop)
    }
}

#[async_trait]
impl Launcher for Kubernetes {
    async fn start(&self, launch: &Launch<'_>) -> Result<Result<Box<dyn Starting>, String>> {
        let client = self.client().await?;
        match self.create(&client, launch).await {
            Ok(()) => Ok(Ok(Box::new(StartingJob {
                client,
                name: name_of(launch.id),
            }))),
            // A field that the schema lacks gets a 500.
            Err(kube::Error::Api(status)) if !matches!(status.code, 429 | 502..) => Ok(Err(
                format!("Kubernetes refuses its Job: {}", status.message),
            )),
            Err(error) => Err(error).context("cannot make a runner's Job"),
        }
    }

    async fn withdraw(&self, id: &RunnerId) -> Result<()> {
        let jobs = Api::<Job>::default_namespaced(self.client().await?);
        match jobs.delete(&name_of(id), &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).context("cannot delete a runner's Job"),
        }
    }
}

#[async_trait]
impl Starting for StartingJob {
    async fn delay(&mut self) -> Result<Delay> {
        let of_job = ListParams::default().labels(&format!("job-name={}", self.name));
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        let pod = pods.list(&of_job).await?.items.pop();
        if let Some(delay @ (Delay::Passing(_) | Delay::Final(_))) = pod.as_ref().map(delay_of) {
            return Ok(delay);
        }
        // A quota that leaves no room for the pod, and a volume that cannot be mounted, show only here.
        let name = pod
            .and_then(|pod| pod.metadata.name)
            .unwrap_or(self.name.clone());
        let warnings =
            ListParams::default().fields(&format!("involvedObject.name={name},type=Warning"));
        let events = Api::<Event>::default_namespaced(self.client.clone());
        let warning = events.list(&warnings).await?.items.pop();
        Ok(warning
            .and_then(|event| event.message)
            .map_or(Delay::Unknown, Delay::Passing))
    }
}
