//! Kubernetes's real control plane, with no node. `run_pods` stands in for a kubelet.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::server::{Daemon, free_port};
use crate::{tools, until};

const ADMIN_TOKEN: &str = "administrator";
const CONTROLLERS: &str = "job-controller,serviceaccount-controller,garbage-collector-controller,\
    ttl-after-finished-controller,resourcequota-controller,statefulset-controller";

pub struct Cluster {
    pub api: Api,
    admin_config: PathBuf,
    _daemons: Vec<Daemon>,
}

/// The API, as its administrator.
#[derive(Clone)]
pub struct Api {
    url: String,
    certificates: String,
    http: reqwest::Client,
}

impl Cluster {
    pub async fn start() -> Self {
        // A port is taken only once its server listens.
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = STARTING.lock().await;
        let [clients, peers] =
            [9000, 12000].map(|first| format!("http://127.0.0.1:{}", free_port(first)));
        let mut etcd = Daemon::prepare("etcd");
        let args = [
            "--data-dir=data",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ];
        etcd.start("etcd", &args, "KILL");

        let port = free_port(15000);
        let mut server = Daemon::prepare("kube-apiserver");
        let key = rcgen::KeyPair::generate().unwrap();
        server.write("accounts.key", &key.serialize_pem());
        server.write("accounts.pub", &key.public_key_pem());
        server.write(
            "tokens.csv",
            &format!("{ADMIN_TOKEN},admin,1,system:masters\n"),
        );
        let args = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--cert-dir=certificates",
            "--token-auth-file=tokens.csv",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.0.0.0/24",
            &format!("--etcd-servers={clients}"),
            &format!("--secure-port={port}"),
        ];
        server.start("kube-apiserver", &args, "KILL");
        let url = format!("https://127.0.0.1:{port}");
        let api = until("the API server to be ready", async || {
            let certificates =
                std::fs::read_to_string(server.dir.join("certificates/apiserver.crt")).ok()?;
            let roots = reqwest::Certificate::from_pem_bundle(certificates.as_bytes()).ok()?;
            let http = reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only(roots)
                .build()
                .ok()?;
            let ready = http
                .get(format!("{url}/readyz"))
                .bearer_auth(ADMIN_TOKEN)
                .send()
                .await
                .ok()?;
            ready.status().is_success().then(|| Api {
                url: url.clone(),
                certificates,
                http,
            })
        })
        .await;

        server.write("admin.json", &api.kubeconfig(ADMIN_TOKEN));
        let admin_config = server.dir.join("admin.json");
        let config = format!("--kubeconfig={}", admin_config.display());
        let usual = [config.as_str(), "--secure-port=0", "--leader-elect=false"];
        let mut controllers = Daemon::prepare("kube-controller-manager");
        let chosen = format!("--controllers={CONTROLLERS}");
        controllers.start(
            "kube-controller-manager",
            &[&usual[..], &[&chosen]].concat(),
            "KILL",
        );
        let mut scheduler = Daemon::prepare("kube-scheduler");
        scheduler.start("kube-scheduler", &usual, "KILL");
        Self {
            api,
            admin_config,
            _daemons: vec![scheduler, controllers, server, etcd],
        }
    }

    /// Runs Helm as the administrator. The error is what it has said.
    pub async fn helm(&self, args: &[&str]) -> Result<(), String> {
        let home = tempfile::tempdir().unwrap();
        let mut helm = Command::new(tools::find("helm"));
        helm.env_clear()
            .env("HOME", home.path())
            .env("KUBECONFIG", &self.admin_config);
        let output = helm.args(args).output().await.unwrap();
        let said = || String::from_utf8_lossy(&output.stderr).into_owned();
        output.status.success().then_some(()).ok_or_else(said)
    }
}

impl Api {
    pub fn kubeconfig(&self, token: &str) -> String {
        let authority = BASE64_STANDARD.encode(&self.certificates);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "it", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "it", "user": {"token": token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        config.to_string()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, Value::Null).await
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await["items"].as_array().unwrap().clone()
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let answer = self.try_call(method, path, body).await;
        answer.unwrap_or_else(|status| panic!("{path}: {status}"))
    }

    async fn try_call(&self, method: Method, path: &str, body: Value) -> Result<Value, Value> {
        let kind = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let mut request = self.http.request(method, format!("{}{path}", self.url));
        if !body.is_null() {
            request = request.header("content-type", kind).body(body.to_string());
        }
        let failed = |error: reqwest::Error| json!(error.to_string());
        let answer = request
            .bearer_auth(ADMIN_TOKEN)
            .send()
            .await
            .map_err(failed)?;
        let is_success = answer.status().is_success();
        let fields = answer.json().await.map_err(failed)?;
        if is_success { Ok(fields) } else { Err(fields) }
    }

    /// Runs the program of each new pod of a namespace as a local process, `copies` times at once,
    /// with `binary` as the image's entry point and a folder in `home` as its `/tmp`. Returns the
    /// service accounts of the pods that it has run.
    pub fn run_pods(
        &self,
        namespace: &str,
        binary: &Path,
        home: &Path,
        copies: usize,
    ) -> Arc<Mutex<Vec<String>>> {
        let accounts = Arc::<Mutex<Vec<String>>>::default();
        let seen = accounts.clone();
        let api = self.clone();
        let namespace = format!("/api/v1/namespaces/{namespace}");
        let [binary, home] = [binary, home].map(Path::to_owned);
        tokio::spawn(async move {
            let mut started = HashSet::new();
            while let Ok(pods) = api
                .try_call(Method::GET, &format!("{namespace}/pods"), Value::Null)
                .await
            {
                for pod in pods["items"].as_array().unwrap() {
                    let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
                    let container = &pod["spec"]["containers"][0];
                    if started.contains(&name) || pod["status"]["phase"] != "Pending" {
                        continue;
                    }
                    let Some(variables) = api.variables_of(&namespace, container).await else {
                        continue;
                    };
                    started.insert(name.clone());
                    let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
                    seen.lock().unwrap().push(account.to_owned());
                    let args = container["args"].as_array().unwrap().iter();
                    let mut command = Command::new(&binary);
                    command
                        .args(args.filter_map(Value::as_str))
                        .current_dir(&home)
                        .env_clear();
                    command
                        .env("PATH", std::env::var_os("PATH").unwrap())
                        .env("TMPDIR", &home)
                        .envs(variables);
                    command
                        .stdin(Stdio::null())
                        .stderr(Stdio::null())
                        .kill_on_drop(true);
                    let processes = Vec::from_iter((0..copies).map(|_| command.spawn().unwrap()));
                    tokio::spawn(
                        api.clone()
                            .end_pod(format!("{namespace}/pods/{name}/status"), processes),
                    );
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        accounts
    }

    /// `None` while a Secret that it needs is not there.
    async fn variables_of(
        &self,
        namespace: &str,
        container: &Value,
    ) -> Option<Vec<(String, String)>> {
        let mut variables = Vec::new();
        for variable in container["env"].as_array()? {
            let reference = &variable["valueFrom"]["secretKeyRef"];
            let value = match reference["name"].as_str() {
                Some(name) => {
                    let path = format!("{namespace}/secrets/{name}");
                    let secret = self.try_call(Method::GET, &path, Value::Null).await.ok()?;
                    let encoded = secret["data"][reference["key"].as_str()?].as_str()?;
                    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?
                }
                None => variable["value"].as_str()?.to_owned(),
            };
            variables.push((variable["name"].as_str()?.to_owned(), value));
        }
        Some(variables)
    }

    async fn end_pod(self, status: String, processes: Vec<tokio::process::Child>) {
        let mut phase = "Succeeded";
        for mut process in processes {
            if !process.wait().await.unwrap().success() {
                phase = "Failed";
            }
        }
        // The pod may have been deleted.
        let _ = self
            .try_call(Method::PATCH, &status, json!({"status": {"phase": phase}}))
            .await;
    }
}
