//! What the bare engine plans and applies at a terminal gets the same result here, or a refusal
//! that says why.

use axum::http::{Method, StatusCode, Uri};
use testkit::git::write_files;
use testkit::world::World;
use testkit::{postgres, tools};

use crate::confinement::is_fully_confined;
use crate::support::*;

on_github!(
    variable_files_reach_a_backend_an_encrypted_state_and_an_apply,
    a_state_that_the_environment_locates_has_its_own_identity,
    each_run_has_a_home_of_its_own,
    a_pods_role_is_inherited_unless_it_is_meant_for_applies,
    a_units_archive_and_roles_hold_nothing,
    a_backend_that_must_write_a_new_state_says_which_right_it_lacks,
    an_engine_that_runs_out_of_memory_says_so,
    a_tofu_file_hides_the_version_in_its_tf_file,
    a_pull_creates_no_workspace,
);
scenarios!(terraform on GitHub, |setup| setup.engine_binary = Some(testkit::tools::find("terraform")) =>
    variable_files_reach_a_modules_source_and_an_ephemeral_variable,
    a_pull_creates_no_workspace,
);

const WITH_FILE: (&str, &str) = (
    "planwire.yaml",
    "projects: [{dir: app, var_files: [prod.tfvars]}]",
);

fn ephemeral(world: &World) -> String {
    let check = format!(
        "test ${{var.token}} = once && echo given >> {}",
        world.path("journal")
    );
    format!(
        "variable \"token\" {{\n  ephemeral = true\n}}\n{}",
        running("it", &check)
    )
}

async fn variable_files_reach_a_backend_an_encrypted_state_and_an_apply(world: &mut World) {
    let settings = r#"variable "state" {}
variable "passphrase" { sensitive = true }
terraform {
  backend "local" { path = var.state }
  encryption {
    key_provider "pbkdf2" "it" { passphrase = var.passphrase }
    method "aes_gcm" "it" { keys = key_provider.pbkdf2.it }
    state { method = method.aes_gcm.it }
    plan { method = method.aes_gcm.it }
  }
}"#;
    let values = format!(
        "state = {:?}\npassphrase = \"correct horse battery\"\ntoken = \"once\"",
        world.path("state/app")
    );
    world
        .begin(&[
            WITH_FILE,
            ("app/settings.tf", settings),
            ("app/prod.tfvars", &values),
        ])
        .await;
    land(
        world,
        "Add",
        &[("app/main.tf", &ephemeral(world))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["given"]);
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["encrypted_data"],
    );
}

async fn variable_files_reach_a_modules_source_and_an_ephemeral_variable(world: &mut World) {
    let call = "variable \"release\" {\n  const = true\n}\nmodule \"m\" {\n  source = \"../modules/${var.release}\"\n}\n";
    let values = "release = \"v1\"\ntoken = \"once\"";
    begin_with(
        world,
        &["app"],
        &[
            WITH_FILE,
            ("app/prod.tfvars", values),
            ("modules/v1/main.tf", &running("m", "true")),
        ],
    )
    .await;
    let (pull, _) = land(
        world,
        "Add",
        &[("app/call.tf", call), ("app/main.tf", &ephemeral(world))],
        "success",
    )
    .await;
    assert_has(&last_reply(world, &pull), &["2 added"]);
    assert_eq!(journal(world), ["given"]);
}

async fn a_state_that_the_environment_locates_has_its_own_identity(world: &mut World) {
    let [app, network, elsewhere] = [
        postgres::new_database().await,
        postgres::new_database().await,
        postgres::new_database().await,
    ];
    let located = |app: &str| {
        format!("plan_env.app.PG_CONN_STR = {app:?}\nplan_env.network.PG_CONN_STR = {network:?}")
    };
    world.setup.repo = located(&app);
    let backend = "terraform {\n  backend \"pg\" {}\n}\n";
    world
        .begin(&[("app/backend.tf", backend), ("network/backend.tf", backend)])
        .await;
    land(
        world,
        "Network",
        &[("network/main.tf", &traced(world, "network"))],
        "success",
    )
    .await;
    let pull = planned_pull(world, "App", &[("app/main.tf", &traced(world, "app"))]).await;
    assert!(!said_on(world, &pull).await.contains("same backend"));

    world.setup.repo = located(&elsewhere);
    world.restart_and_settle().await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;
    assert_has(
        &last_reply(world, &pull),
        &["the backend is not the reviewed one"],
    );
    assert_eq!(journal(world), ["network"]);
}

async fn each_run_has_a_home_of_its_own(world: &mut World) {
    let files = [
        (".aws/config", "profile"),
        (".config/gcloud/credentials.db", "login"),
        (".netrc", "linked"),
        (".aws/deploy", "for applies"),
    ];
    write_files(world.home("").as_ref(), &files);
    world.setup.repo = format!(
        "apply_env.'**'.AWS_SHARED_CREDENTIALS_FILE = {:?}",
        world.home(".aws/deploy")
    );
    begin_with(world, &["app"], &[]).await;

    let session = "mkdir -p ~/.aws/cli/cache ~/.azure && echo session | tee ~/.aws/cli/cache/it ~/.azure/it >> ~/.config/gcloud/credentials.db";
    let work = format!(
        "{session} && (cat ~/.aws/config ~/.netrc; echo) >> {}",
        world.path("journal")
    );
    let in_home =
        "resource \"terraform_data\" \"path\" {\n  input = pathexpand(\"~/.ssh/key\")\n}\n";
    land(
        world,
        "Sign in",
        &[("app/main.tf", &(running("it", &work) + in_home))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["profilelinked"]);

    let read = [
        ".aws/cli/cache/it",
        ".config/gcloud/credentials.db",
        ".aws/deploy",
    ]
    .map(|file| format!("try(file(\"~/{file}\"), \"none\")"));
    let pull = planned_pull(
        world,
        "Look",
        &[(
            "app/look.tf",
            &format!(
                "output \"found\" {{\n  value = join(\",\", [{}])\n}}",
                read.join(", ")
            ),
        )],
    )
    .await;
    let for_applies = if is_fully_confined(world) { "none" } else { "" };
    assert_has(
        &said_on(world, &pull).await,
        &[&format!("none,login,{for_applies}")],
    );
    assert!(!std::fs::exists(world.home(".aws/cli")).unwrap());
}

async fn a_pods_role_is_inherited_unless_it_is_meant_for_applies(world: &mut World) {
    let token = world.path("token");
    let authority = world.path("authority.pem");
    std::fs::write(&authority, testkit::proxy::Proxy::start().await.authority).unwrap();
    let variables = [
        ("AWS_ROLE_ARN", "pod"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", &token),
        ("SSL_CERT_FILE", &authority),
    ];
    world
        .setup
        .variables
        .extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let note = format!(
        "echo ${{PWD##*/}} ${{AWS_ROLE_ARN:-none}} ${{GIT_SSL_CAINFO##*/}} >> {}",
        world.path("journal")
    );
    wrap_engine(
        world,
        &format!("[ $1 != plan ] || {note}\nexec $engine \"$@\""),
    );
    world.setup.repo = "plan_env.other.AWS_PROFILE = 'other'".into();
    begin_with(world, &["app", "other"], &[]).await;
    planned_pull(world, "First", &[("app/main.tf", "# First")]).await;
    planned_pull(world, "Second", &[("other/main.tf", "# Second")]).await;

    world.setup.repo = "apply_env.'**'.AWS_ROLE_ARN = '${AWS_ROLE_ARN}'".into();
    world.restart_and_settle().await;
    planned_pull(world, "Third", &[("app/main.tf", "# Third")]).await;
    assert_eq!(
        journal(world),
        [
            "app pod authority.pem",
            "other none authority.pem",
            "app none authority.pem"
        ]
    );
}

async fn a_units_archive_and_roles_hold_nothing(world: &mut World) {
    let mirror = tools::installed().join("plugins");
    std::fs::write(
        world.home(".tofurc"),
        format!("provider_installation {{\n  filesystem_mirror {{ path = {mirror:?} }}\n}}"),
    )
    .unwrap();
    world.setup.engine = format!("terragrunt = {:?}", tools::find("terragrunt"));
    world.setup.repo = "plan_env.'**'.ROLE = 'read'\napply_env.'**'.ROLE = 'write'".into();
    world.begin(&[("README.md", "")]).await;
    let copy = format!(
        "cp ${{data.archive_file.it.output_path}} {}; echo ${{var.role}} > {}",
        world.path("it.zip"),
        world.path("journal")
    );
    let module = format!(
        r#"terraform {{
  required_providers {{
    archive = {{ source = "registry.terraform.io/hashicorp/archive" }}
  }}
}}
variable "role" {{}}
data "archive_file" "it" {{
  type        = "zip"
  source_dir  = "${{path.module}}/src"
  output_path = "it.zip"
}}
resource "terraform_data" "it" {{
  input = data.archive_file.it.output_sha256
  provisioner "local-exec" {{ command = {copy:?} }}
}}
{}"#,
        backend(world, "app")
    );
    let unit = r#"inputs = { role = "role/${get_env("ROLE")}" }"#;
    land(
        world,
        "Add",
        &[
            ("app/terragrunt.hcl", unit),
            ("app/main.tf", &module),
            ("app/src/lib/a.txt", "a"),
        ],
        "success",
    )
    .await;
    let archive = zip::ZipArchive::new(std::fs::File::open(world.path("it.zip")).unwrap()).unwrap();
    assert_eq!(
        Vec::from_iter(archive.file_names().map(|name| name.unwrap().to_string())),
        ["lib/a.txt"]
    );
    assert_eq!(journal(world), ["role/write"]);

    let again = planned_pull(world, "Comment", &[("app/notes.tf", "# A comment")]).await;
    assert_has(
        &expect(world, &again.head, PLAN, "success")
            .await
            .description
            .to_lowercase(),
        &["no changes"],
    );
}

async fn a_pull_creates_no_workspace(world: &mut World) {
    let backend = format!(
        "terraform {{\n  backend \"local\" {{\n    workspace_dir = {:?}\n  }}\n}}\n",
        world.path("workspaces")
    );
    let declared = "projects: [{dir: app, workspace: prod}, {dir: app, workspace: test}]";
    world
        .begin(&[("app/backend.tf", &backend), ("planwire.yaml", declared)])
        .await;
    let code = running(
        "it",
        &format!("echo ${{terraform.workspace}} >> {}", world.path("journal")),
    );
    let pull = planned_pull(world, "Add", &[("app/main.tf", &code)]).await;
    assert!(!said_on(world, &pull).await.contains("throwaway"));
    assert!(!std::fs::exists(world.path("workspaces")).unwrap());

    expect(world, &world.merge(&pull, "merge").await, APPLY, "success").await;
    let mut applied = journal(world);
    applied.sort();
    assert_eq!(applied, ["prod", "test"]);
}

/// The server answers as Cloud Storage does to an account that may only read, and has an empty
/// bucket.
async fn a_backend_that_must_write_a_new_state_says_which_right_it_lacks(world: &mut World) {
    let storage = async |method: Method, uri: Uri| match method {
        Method::GET if uri.path().ends_with("/o") => {
            (StatusCode::OK, r#"{"kind": "storage#objects"}"#)
        }
        Method::GET => (
            StatusCode::NOT_FOUND,
            r#"{"error": {"code": 404, "message": "No such object"}}"#,
        ),
        _ => (
            StatusCode::FORBIDDEN,
            r#"{"error": {"code": 403, "message": "reader does not have storage.objects.create access"}}"#,
        ),
    };
    let url = testkit::serve(axum::Router::new().fallback(storage)).await;
    world.begin(&[("README.md", "")]).await;
    let settings = format!(
        "bucket = \"states\"\naccess_token = \"reader\"\nstorage_custom_endpoint = \"{url}/storage/v1/\""
    );
    let pull = world
        .open_pull(
            "Add",
            &[(
                "app/main.tf",
                &format!("terraform {{\nbackend \"gcs\" {{\n{settings}\n}}\n}}"),
            )],
        )
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &[
            "This state does not exist yet",
            "lack `storage.objects.create` and",
        ],
    );
}

/// The first is what Go's runtime prints when it gets no more memory.
async fn an_engine_that_runs_out_of_memory_says_so(world: &mut World) {
    let gives_up = r"printf 'runtime: cannot allocate 4194304-byte block\nfatal error: out of memory\n\ngoroutine 1 [running]:\n' >&2; exit 2";
    let cases =
        format!("'plan app') {gives_up};; 'plan big') echo Planning the big one; kill -9 $$;;");
    wrap_engine(
        world,
        &format!("case \"$1 ${{PWD##*/}}\" in {cases} esac\nexec $engine \"$@\""),
    );
    begin_with(world, &["app", "big"], &[]).await;
    let pull = world
        .open_pull("Add", &[("app/main.tf", "# New"), ("big/main.tf", "# New")])
        .await;
    expect(world, &pull.head, PLAN, "failure").await;
    let said = said_on(world, &pull).await;
    assert_has(
        &said,
        &[
            "The engine ran out of memory",
            "4194304-byte block",
            "for lack of memory",
            "Planning the big one",
        ],
    );
    assert!(!said.contains("goroutine"), "{said}");
}

async fn a_tofu_file_hides_the_version_in_its_tf_file(world: &mut World) {
    let requiring = |version| format!("terraform {{\n  required_version = \">= {version}\"\n}}\n");
    begin_with(
        world,
        &["app"],
        &[
            ("app/versions.tf", &requiring("1.13")),
            ("app/versions.tofu", &requiring("1.8")),
        ],
    )
    .await;
    land(
        world,
        "Add",
        &[("app/main.tf", &traced(world, "app"))],
        "success",
    )
    .await;
    assert_eq!(journal(world), ["app"]);
}
