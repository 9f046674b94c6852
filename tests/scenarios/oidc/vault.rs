//! A real Vault judges Planwire's tokens.

use serde_json::json;
use testkit::git::DELETED;
use testkit::tools;
use testkit::vault::Vault;
use testkit::world::World;

use super::{issue_tokens, subject};
use crate::support::*;

on_github!(only_an_apply_of_its_project_that_destroys_nothing_gets_the_secret);

async fn only_an_apply_of_its_project_that_destroys_nothing_gets_the_secret(world: &mut World) {
    let vault = Vault::start().await;
    issue_tokens(world, "");
    world.setup.repo = format!(
        "roles.'**'.vault = {{ address = '{}', plan_role = 'plan', apply_role = 'apply' }}",
        vault.url
    );
    let cli = tools::find("vault");
    let journal_file = world.path("journal");
    let read = format!("{cli:?} read -field=data -format=json secret/data/db");
    let sign_in = format!("{cli:?} write auth/jwt/login role=apply jwt=@$PLANWIRE_OIDC_TOKEN_FILE");
    let tries = format!("({read}; {sign_in}) >> {} 2>&1", world.path("tries"));
    wrap_engine(
        world,
        &format!("[ $1 = plan ] && {tries}\nexec $engine \"$@\""),
    );
    begin_with(world, &["app", "other"], &[]).await;

    let role = |claims, policy: &str| {
        json!({
            "role_type": "jwt", "user_claim": "sub", "bound_audiences": "planwire",
            "bound_claims_type": "glob", "bound_claims": claims, "token_policies": policy,
        })
    };
    let policy = r#"path "secret/data/db" { capabilities = ["read"] }"#;
    let setup = [
        (
            "secret/data/db",
            json!({"data": {"password": "only-for-applies"}}),
        ),
        ("sys/policies/acl/db", json!({"policy": policy})),
        ("sys/auth/jwt", json!({"type": "jwt"})),
        (
            "auth/jwt/config",
            json!({"oidc_discovery_url": world.balancer.url}),
        ),
        (
            "auth/jwt/role/plan",
            role(json!({"sub": subject(world, "*:phase:plan")}), "default"),
        ),
        (
            "auth/jwt/role/apply",
            role(
                json!({"sub": subject(world, "app:phase:apply"), "destroys": "0"}),
                "db",
            ),
        ),
    ];
    for (path, fields) in setup {
        vault.write(path, fields).await;
    }

    let code = running("reader", &format!("{read} >> {journal_file}"));
    land(world, "Read", &[("app/main.tf", &code)], "success").await;
    assert_has(&journal(world).concat(), &["only-for-applies"]);
    let tries = std::fs::read_to_string(world.path("tries")).unwrap();
    let refused = ["permission denied", "error validating claims"];
    assert_has(&tries, &[refused, refused].concat());
    assert!(!tries.contains("only-for-applies"), "{tries}");

    let read_once = journal(world);
    let (pull, _) = land(world, "Another", &[("other/main.tf", &code)], "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["Vault refuses the role apply", r#"claim "sub""#],
    );
    let (pull, _) = land(world, "Destroy", &[("app/main.tf", DELETED)], "failure").await;
    assert_has(
        &said_on(world, &pull).await,
        &["Vault refuses the role apply", r#"claim "destroys""#],
    );
    assert_eq!(journal(world), read_once);
    assert_has(
        &std::fs::read_to_string(world.path("state/app")).unwrap(),
        &["reader"],
    );
}
