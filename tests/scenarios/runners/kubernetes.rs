//! The Helm chart and runners' Jobs, on Kubernetes's real control plane.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::cluster::Cluster;
use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(
    the_chart_installs_and_its_jobs_plan_and_apply,
    a_pod_that_cannot_start_is_reported_with_the_reason,
);

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/planwire");
const RUNNERS: &str = "/api/v1/namespaces/planwire-runners";
const JOBS: &str = "/apis/batch/v1/namespaces/planwire-runners/jobs";
const CONFIG: &str = r#"
slack = { bot_token = "${SLACK_BOT_TOKEN}", channel = "C0123456789" }
engine = { parallelism = 2 }
[[forge]]
name = "github"
kind = "github"
token = "${PLANWIRE_FORGE_TOKEN}"
[[repo]]
forge = "github"
name = "acme/infra"
plan_env."prod/**" = { AWS_PROFILE = "prod" }
"#;

async fn install(
    world: &World,
    cluster: &Cluster,
    name: &str,
    mut values: Value,
) -> Result<(), String> {
    values["image"] = json!({"repository": "registry.example/planwire"});
    let file = world.home("values.json");
    std::fs::write(&file, values.to_string()).unwrap();
    cluster
        .helm(&[
            "install",
            name,
            CHART,
            "--namespace",
            name,
            "--create-namespace",
            "--values",
            &file,
        ])
        .await
}

/// Installs the chart, and gives the server the pod template and the rights that it has made.
/// Returns the chart's `planwire.toml`.
async fn use_cluster(world: &mut World, cluster: &Cluster, more: &str) -> String {
    let values = json!({
        "config": CONFIG,
        "runners": {"enabled": true},
        "ingress": {"enabled": true, "host": "planwire.example", "tlsSecret": "tls"},
    });
    install(world, cluster, "planwire", values).await.unwrap();
    let api = &cluster.api;
    let files = api
        .get("/api/v1/namespaces/planwire/configmaps/planwire")
        .await["data"]
        .take();
    std::fs::write(
        world.home("pod.yaml"),
        files["runner-pod.yaml"].as_str().unwrap(),
    )
    .unwrap();
    let path = "/api/v1/namespaces/planwire/serviceaccounts/planwire/token";
    let token = api.call(Method::POST, path, json!({"spec": {}})).await;
    let kubeconfig = api.kubeconfig(token["status"]["token"].as_str().unwrap());
    std::fs::write(world.home("kubeconfig"), kubeconfig).unwrap();
    world
        .setup
        .variables
        .push(("KUBECONFIG".into(), world.home("kubeconfig")));
    world.setup.runner_url = Some(world.balancer.url.clone());
    world.setup.runners = format!(
        "[[runner]]\nname = 'jobs'\nkind = 'kubernetes'\nprojects = ['app']\nnamespace = 'planwire-runners'\n\
         pod_template = 'pod.yaml'\nplan_service_account = 'planwire-plan'\napply_service_account = 'planwire-apply'\n{more}"
    );
    files["planwire.toml"].as_str().unwrap().to_owned()
}

async fn the_chart_installs_and_its_jobs_plan_and_apply(world: &mut World) {
    let cluster = Cluster::start().await;
    let api = &cluster.api;
    let config = use_cluster(world, &cluster, "").await;
    assert_has(
        &config,
        &[
            r#"runner_url = "http://planwire.planwire.svc:4141""#,
            r#"hidden = ["/run/planwire"]"#,
        ],
    );
    std::fs::write(world.home("chart.toml"), config).unwrap();
    let mut load = bare(PLANWIRE, world.home("").as_ref());
    load.args(["oidc", "keys", "--config", "chart.toml"]);
    load.envs([
        ("SLACK_BOT_TOKEN", "xoxb-1"),
        ("PLANWIRE_FORGE_TOKEN", "token"),
    ]);
    assert_has(
        &run(&mut load).stderr,
        &["the settings have no [oidc] table"],
    );

    let mut replicas = json!({"replicas": 2, "env": {"PLANWIRE_REPO": "acme/infra"}});
    let refusal = install(world, &cluster, "replicas", replicas.clone())
        .await
        .unwrap_err();
    assert_has(&refusal, &["replicas share PostgreSQL"]);
    replicas["secrets"] =
        json!({"PLANWIRE_DATABASE_URL": "database-url", "PLANWIRE_PLAN_KEY": "plan-key"});
    install(world, &cluster, "replicas", replicas)
        .await
        .unwrap();
    for namespace in ["planwire", "replicas"] {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        until("the server's pod", async || api.list(&pods).await.pop()).await;
    }

    std::fs::create_dir(world.home("pods")).unwrap();
    let accounts = api.run_pods(
        "planwire-runners",
        PLANWIRE.as_ref(),
        world.home("pods").as_ref(),
        2,
    );
    begin_with(world, &["app", "local"], &[]).await;
    let theft = format!(
        "(cat {} || echo hidden) >> {}",
        world.home("kubeconfig"),
        world.path("stolen")
    );
    let files = [
        ("app/main.tf", &*traced(world, "app")),
        ("local/main.tf", &running("thief", &theft)),
    ];
    land(world, "Add", &files, "success").await;
    assert_eq!(journal(world), ["app"]);
    assert_eq!(
        std::fs::read_to_string(world.path("stolen")).unwrap(),
        "hidden\n"
    );
    assert_eq!(
        *accounts.lock().unwrap(),
        ["planwire-plan", "planwire-apply"]
    );
    let jobs = until("the Jobs to complete", async || {
        let jobs = api.list(JOBS).await;
        jobs.iter()
            .all(|job| job["status"]["succeeded"] == 1)
            .then_some(jobs)
    })
    .await;
    let grace =
        |job: &Value| job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"].clone();
    assert_eq!(Vec::from_iter(jobs.iter().map(grace)), [30, 21900]);
    assert_has(
        &beside(world, &["doctor"]).await.stdout,
        &["ok      runner jobs"],
    );
}

async fn a_pod_that_cannot_start_is_reported_with_the_reason(world: &mut World) {
    let cluster = Cluster::start().await;
    let api = &cluster.api;
    world.setup.top = "lease_time = '6s'".into();
    use_cluster(world, &cluster, "start_timeout = '10s'").await;
    begin_with(world, &["app"], &[]).await;
    let pods = format!("{RUNNERS}/pods");
    let open = async |world: &World, title: &str| {
        world
            .open_pull(title, &[("app/main.tf", &traced(world, title))])
            .await
    };
    let expect_reason = async |world: &World, pull: testkit::world::Pull, reason: &[&str]| {
        expect(world, &pull.head, PLAN, "failure").await;
        assert_has(
            &said_on(world, &pull).await,
            &[&["The runner jobs could not start"], reason].concat(),
        );
        until("its Job, pod and Secret to go", async || {
            let mut left = api.list(JOBS).await;
            left.extend(api.list(&pods).await);
            left.extend(api.list(&format!("{RUNNERS}/secrets")).await);
            left.is_empty().then_some(())
        })
        .await;
    };
    expect_reason(
        world,
        open(world, "node").await,
        &["Unschedulable", "no nodes available"],
    )
    .await;

    let pull = open(world, "image").await;
    let pod = until("the pod", async || api.list(&pods).await.pop()).await;
    let waiting = json!({"reason": "ImagePullBackOff", "message": "Back-off pulling image"});
    let container = json!({
        "name": "runner", "image": "it", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting},
    });
    let status = format!(
        "{pods}/{}/status",
        pod["metadata"]["name"].as_str().unwrap()
    );
    api.call(
        Method::PATCH,
        &status,
        json!({"status": {"containerStatuses": [container]}}),
    )
    .await;
    expect_reason(world, pull, &["ImagePullBackOff: Back-off pulling image"]).await;

    let quotas = format!("{RUNNERS}/resourcequotas");
    let quota = json!({"metadata": {"name": "small"}, "spec": {"hard": {"pods": "0"}}});
    api.call(Method::POST, &quotas, quota).await;
    until("the quota to count", async || {
        api.list(&quotas).await.pop()?["status"]
            .get("hard")
            .cloned()
    })
    .await;
    expect_reason(
        world,
        open(world, "quota").await,
        &["exceeded quota: small"],
    )
    .await;

    let template = std::fs::read_to_string(world.home("pod.yaml")).unwrap();
    std::fs::write(
        world.home("pod.yaml"),
        template + "\n  nodeSelecter: { pool: runners }\n",
    )
    .unwrap();
    world.start().await;
    expect_reason(world, open(world, "typo").await, &["nodeSelecter"]).await;
}
