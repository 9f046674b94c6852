use secrecy::ExposeSecret;

use super::load::environment;
use super::values::Mention;
use super::*;
use crate::domain::project::ProjectKey;

const FILE: &str = r#"[slack]
bot_token = "${SLACK_BOT_TOKEN}"
channel = "C1"

[[forge]]
name = "github"
kind = "github"
token = "t"

[[repo]]
forge = "github"
name = "Acme/infra"
"#;

fn variables(pairs: &[(&str, &str)]) -> Variables {
    let token = [("SLACK_BOT_TOKEN", "xoxb-1234567890\n")];
    token
        .iter()
        .chain(pairs)
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect()
}

#[test]
fn an_empty_file_variable_counts_as_not_set() {
    let variables = [("SLACK_BOT_TOKEN_FILE".to_owned(), String::new())].into();
    let message = parse(FILE, &variables).unwrap_err().message;
    assert!(message.contains("SLACK_BOT_TOKEN is not set"), "{message}");
}

#[test]
fn a_mistake_names_its_line_key_and_fix() {
    let cases = [
        (
            "channel = ",
            "chanel = ",
            "3 slack.chanel: unknown key `chanel`; did you mean `channel`?",
        ),
        (
            "\"C1\"",
            "\"#infra\"",
            "3 slack.channel: use the channel's id",
        ),
        (
            "\"C1\"",
            "\"D1\"",
            "3 slack.channel: this is a direct message",
        ),
        ("\"C1\"", "“C1”", "3 : this line has curly quotes"),
        (
            "BOT_TOKEN",
            "BOT_TOKN",
            "2 slack.bot_token: the environment variable SLACK_BOT_TOKN is not set; set it, or did",
        ),
        (
            "token = \"t\"\n",
            "",
            "5 forge: the key `token` is required",
        ),
        (
            "token = \"t\"",
            "token = \"\"",
            "8 forge.token: the value is empty",
        ),
        (
            "kind = \"github\"",
            "kind = \"githb\"",
            "7 forge.kind: unknown value `githb`; did you mean `github`?",
        ),
        (
            "kind = \"github\"",
            "kind = \"gitea\"",
            "5 forge.url: a Gitea or Forgejo server needs its URL",
        ),
        (
            "kind = \"github\"",
            "kind = \"${SLACK_BOT_TOKEN}\"",
            "7 forge.kind: unknown value `${SLACK_BOT_TOKEN}",
        ),
        (
            "forge = \"github\"",
            "forge = \"gthub\"",
            "11 repo.forge: no [[forge]] is named `gthub`; did you mean `github`?",
        ),
        (
            "Acme/infra",
            "https://github.com/acme/infra",
            "12 repo.name: write it as `owner/name`",
        ),
        (
            "Acme/infra",
            "acme/group/infra",
            "12 repo.name: write it as `owner/name`",
        ),
        (
            "${SLACK_BOT_TOKEN}",
            "$SLACK_BOT_TOKEN",
            "2 slack.bot_token: to read the environment, write ${SLACK_BOT_TOKEN}",
        ),
        (
            "kind = \"github\"",
            "kind = \"gitlab\"\nwebhook_secret = \"whsec_a b\"",
            "8 forge.webhook_secret: a signing token",
        ),
        (
            "kind = \"github\"",
            "kind = \"gitlab\"\napp_id = 1",
            "8 forge.app_id: only GitHub has Apps",
        ),
        (
            "token = \"t\"",
            "token = \"t\"\napp_id = 1",
            "8 forge.token: use a token or a GitHub App, not both",
        ),
        (
            "token = \"t\"",
            "app_id = \"1\"",
            "8 forge.app_id: the App needs its key",
        ),
        (
            "token = \"t\"",
            "app_id = \"Iv1.abc\"",
            "8 forge.app_id: use the number",
        ),
        (
            "token = \"t\"",
            "private_key = \"app.pem\"",
            "8 forge.private_key: this is not the whole of the .pem file",
        ),
        (
            "token = \"t\"",
            "private_key_file = \"absent.pem\"",
            "8 forge.private_key_file: cannot read the file",
        ),
        (
            "token = \"t\"",
            "private_key_file = \"Cargo.toml\"",
            "8 forge.private_key_file: the file holds no whole",
        ),
        (
            "[[repo]]",
            "[[repo]]\nroute.a = \"C1\"",
            "11 repo.route.a: expected a table under a project glob",
        ),
        (
            "[[repo]]",
            "[[repo]]\nroute = []",
            "11 repo.route: write each as route.",
        ),
        (
            "token = \"t\"",
            "app_id = 0",
            "8 forge.app_id: use the number",
        ),
        (
            "[[repo]]",
            "[[repo]]\nroute.a.chanel = \"C1\"",
            "11 repo.route.a.chanel: unknown key `chanel`; did you",
        ),
        (
            "[[repo]]",
            "[[repo]]\nplan_env = { A = \"b\" }",
            "11 repo.plan_env.A: put variables under a project glob",
        ),
        (
            "[[repo]]",
            "[[repo]]\nlisten = \"x\"",
            "11 repo.listen: this key belongs to the server",
        ),
        (
            "[[repo]]",
            "[oidc]\nissuer = 'http://planwire.example.com'\naudience = 'a'\n[[repo]]",
            "11 oidc.issuer: use https://",
        ),
        (
            "[[repo]]",
            "[[repo]]\nroles.a.short_subject = true",
            "11 repo.roles.a: roles are assumed with Planwire's own tokens",
        ),
        (
            "[slack]",
            "runner_url = 'http://10.0.0.7:4141'\n[slack]",
            "1 runner_url: use https://",
        ),
        (
            "[slack]",
            "[[runner]]\nname = 'a'\nkind = 'command'\nprojects = ['**']\n[slack]",
            "2 runner.name: runners dial the server, so set `runner_url`",
        ),
        (
            "[slack]",
            "runner_url = 'http://a.b.svc'\n[[runner]]\nname = 'a'\nkind = 'kubernetes'\nprojects = ['**']\n[slack]",
            "2 runner.pod_template: this `kind` of runner needs this key",
        ),
        (FILE, "", "1 : the file needs a [slack] table"),
        (
            "[slack]",
            "poll_interval = 60\n[slack]",
            "1 poll_interval: write a time",
        ),
        (
            "[slack]",
            "listen = 4141\n[slack]",
            "1 listen: write an address and a port",
        ),
        (
            "[[repo]]",
            "[repo]",
            "10 repo: this is a list of tables; write its header with double brackets",
        ),
        (
            "[[repo]]",
            "[[repo]]\nautomerge = true",
            "11 repo.automerge: it merges a pull once that has been applied",
        ),
        (
            "[[repo]]",
            "[[repo]]\nmirror = \"both\"",
            "11 repo.mirror: to hear of replies, Planwire needs",
        ),
        (
            "[[repo]]",
            "[[repo]]\nlock_on = \"plna\"",
            "11 repo.lock_on: unknown value `plna`; did you mean `plan`?",
        ),
        (
            "[[repo]]",
            "[[repo]]\nrequired_approvals = -1",
            "11 repo.required_approvals: write a whole number",
        ),
        (
            "[[repo]]",
            "[[repo]]\nallow_apply = \"ann\"",
            "11 repo.allow_apply: this is a list",
        ),
        (
            "[[repo]]",
            "[[repo]]\nallow_apply.\"a/**\" = [\"a b\"]",
            "11 repo.allow_apply.a/**: write a login",
        ),
        (
            "[[repo]]",
            "[[repo]]\nstages = [1]",
            "11 repo.stages: expected a project glob, or a table",
        ),
        (
            "[[repo]]",
            "[[repo]]\nstages = [{ projects = [] }]",
            "11 repo.stages: a stage needs at least one glob",
        ),
        (
            "[[repo]]",
            "[[repo]]\nstages = [{ project = \"a\" }]",
            "11 repo.stages.project: unknown key `project`; did",
        ),
        (
            "[[repo]]",
            "[[repo]]\nno_op.authors = [\"a\"]",
            "11 repo.no_op: the key `files` is required",
        ),
        (
            "[[repo]]",
            "[[repo]]\nno_op = { authors = [], files = [\"a\"] }",
            "11 repo.no_op.authors: list whose",
        ),
        (
            "[[repo]]",
            "[[repo]]\nno_op.digest_at = \"9am\"",
            "11 repo.no_op.digest_at: write a time of day",
        ),
        (
            "[slack]",
            "command_name = \"/tf\"\n[slack]",
            "1 command_name: use one word",
        ),
        ("[slack]", "[[slack]]", "1 slack: "),
    ];
    for (from, to, expected) in cases {
        let mistake = load::parse(&FILE.replacen(from, to, 1), &variables(&[])).unwrap_err();
        let found = format!("{} {}: {}", mistake.line, mistake.key, mistake.message);
        assert!(found.starts_with(expected), "{to:?} gave {found:?}");
    }
}

#[test]
fn the_longer_glob_wins_and_apply_env_lies_over_plan_env() {
    let env = r#"
        plan_env."prod/**" = { ROLE = "prod-reader" }
        plan_env."**" = { ROLE = "reader", NOTE = "$${literal}" }
        apply_env."prod/**" = { ROLE = "prod-writer" }
    "#;
    let settings = load::parse(&format!("{FILE}{env}"), &variables(&[])).unwrap();
    let repo = settings
        .repo(&RepoName::new("github", "ACME/Infra").unwrap())
        .unwrap();
    let dev = ProjectKey::in_default_workspace("dev");
    let prod = ProjectKey::in_default_workspace("prod/db");
    assert_eq!(repo.plan_env(&dev)["ROLE"].expose_secret(), "reader");
    assert_eq!(repo.plan_env(&prod)["ROLE"].expose_secret(), "prod-reader");
    assert_eq!(repo.apply_env(&prod)["ROLE"].expose_secret(), "prod-writer");
    assert_eq!(repo.apply_env(&prod)["NOTE"].expose_secret(), "${literal}");
}

#[test]
fn the_environment_alone_sets_up_one_repository() {
    let mut set = variables(&[
        ("PLANWIRE_REPO", "acme/infra"),
        ("PLANWIRE_PASS_ENV", "AWS_*, TF_VAR_*"),
    ]);
    let error = |set: &Variables| environment::load(set).unwrap_err().to_string();
    assert!(
        error(&set).ends_with("or set PLANWIRE_FORGE_TOKEN, PLANWIRE_SLACK_CHANNEL"),
        "{}",
        error(&set)
    );

    set.extend(variables(&[
        ("PLANWIRE_FORGE_TOKEN", "t"),
        ("PLANWIRE_SLACK_CHANNEL", "infra"),
    ]));
    assert!(
        error(&set).starts_with("PLANWIRE_SLACK_CHANNEL: use the channel's id"),
        "{}",
        error(&set)
    );

    set.extend(variables(&[("PLANWIRE_SLACK_CHANNEL", "C1")]));
    let settings = environment::load(&set).unwrap();
    assert_eq!(settings.slack.bot_token.expose(), "xoxb-1234567890");
    assert_eq!(
        settings.named_repos().collect::<Vec<_>>(),
        [RepoName::new("github", "acme/infra").unwrap()]
    );
    assert_eq!(
        settings
            .engine
            .pass_env
            .iter()
            .map(Glob::as_str)
            .collect::<Vec<_>>(),
        ["AWS_*", "TF_VAR_*"]
    );
}

#[test]
fn a_mention_is_taken_in_any_of_its_usual_forms() {
    let mention = |text: &str| {
        Mention::try_from(text.to_owned())
            .map(|mention| mention.0)
            .ok()
    };
    for form in ["S0AB", "<!subteam^S0AB>", "<!subteam^S0AB|@on-call>"] {
        assert_eq!(mention(form).as_deref(), Some("<!subteam^S0AB>"));
    }
    assert_eq!(mention("U0AB").as_deref(), Some("<@U0AB>"));
    assert_eq!(mention("@here").as_deref(), Some("<!here>"));
    assert_eq!(mention("@on-call"), None);
}

#[test]
fn the_example_in_the_manual_is_valid() {
    let manual = include_str!("../../docs/reference/configuration.md");
    let example = manual
        .split("```toml\n")
        .nth(1)
        .and_then(|rest| rest.split("```").next())
        .unwrap();
    let names = example
        .split("${")
        .skip(1)
        .filter_map(|rest| rest.split('}').next());
    let set = names
        .map(|name| (name.to_owned(), "x".repeat(32)))
        .collect();
    assert_eq!(load::parse(example, &set).unwrap().repos.len(), 1);
}

#[test]
fn a_key_is_read_however_its_lines_came_and_is_a_secret() {
    let pem =
        "-----BEGIN RSA PRIVATE KEY-----\nfirstline\nsecondline\n-----END RSA PRIVATE KEY-----\n";
    let file = FILE.replace(
        "token = \"t\"",
        "app_id = \"${ID}\"\nprivate_key = \"${KEY}\"",
    );
    for line_break in ["\n", "\r\n", "\\n", " "] {
        let settings = load::parse(
            &file,
            &variables(&[("ID", "12"), ("KEY", &pem.replace('\n', line_break))]),
        )
        .unwrap();
        assert_eq!(
            settings.forges[0].app().map(|(id, key)| (id, key.expose())),
            Some((12, pem))
        );
        assert_eq!(
            settings
                .own_secrets()
                .redactor()
                .redact(pem)
                .matches("(sensitive value)")
                .count(),
            2
        );
    }
}

#[test]
fn every_variable_that_is_not_set_is_named_at_once() {
    let text = FILE
        .replace("\"t\"", "\"${TOKEN}\"")
        .replace("C1", "${CHANNEL}");
    let Err(mistake) = parse(&text, &Variables::new()) else {
        panic!("it was accepted")
    };
    assert!(
        mistake.message.contains("variable TOKEN is not set"),
        "{mistake:?}"
    );
    assert!(
        mistake
            .message
            .ends_with("(also not set: CHANNEL, SLACK_BOT_TOKEN)"),
        "{mistake:?}"
    );
}

#[test]
fn an_endpoint_a_token_or_a_sign_in_that_is_unsafe_or_could_not_work_is_refused() {
    let pagerduty = "[[notify]]\nkind = 'pagerduty'\nrouting_key = 'k'\n";
    let webhook = "[[notify]]\nkind = 'webhook'\nurl = 'https://a.example/hook'\n";
    let token = "[[api_token]]\nname = 'ci'\ntoken = '0123456789abcdef'\nlogins.github = 'bot'\n";
    let forge = "[[forge]]\nname = 'b'\nkind = 'gitlab'\ntoken = 't'\noauth_client_id = 'id'\n";
    let cases = [
        (
            format!("{pagerduty}url = 'http://pager.example/v2'"),
            "notify.url",
            "https://",
        ),
        (
            format!("{pagerduty}url = 'http://127.0.0.1.example/v2'"),
            "notify.url",
            "https://",
        ),
        (
            format!("{pagerduty}events = ['apply']"),
            "notify.events",
            "can page",
        ),
        (
            format!("{pagerduty}projects = []"),
            "notify.projects",
            "matches nothing",
        ),
        (
            pagerduty.replace("routing_key", "secret"),
            "notify.routing_key",
            "Integration Key",
        ),
        (webhook.to_owned(), "notify.secret", "whsec_"),
        (
            format!("{webhook}secret = 'whsec_c2hvcnQ='"),
            "notify.secret",
            "24 to 64 bytes",
        ),
        (
            format!(
                "{webhook}secret = 'whsec_{}'\n{webhook}secret = 'whsec_{}'",
                "a".repeat(32),
                "b".repeat(32)
            ),
            "notify.secret",
            "another secret",
        ),
        (
            token.replace("abcdef", ""),
            "api_token.token",
            "at least 16",
        ),
        (
            format!("{token}{}", token.replace("'ci'", "'cd'")),
            "api_token.token",
            "its own",
        ),
        (
            token.replace(".github", ".gthub"),
            "api_token.logins.gthub",
            "did you mean `github`",
        ),
        (
            format!("{token}verbs = ['aply']"),
            "api_token.verbs",
            "did you mean `apply`",
        ),
        (forge.to_owned(), "forge.oauth_client_id", "takes both"),
        (
            format!("{forge}oauth_client_secret = 's'"),
            "forge.oauth_client_id",
            "`public_url`",
        ),
    ];
    for (more, key, advice) in cases {
        let mistake = load::parse(&format!("{FILE}{more}"), &variables(&[])).unwrap_err();
        assert!(
            mistake.key == key && mistake.message.contains(advice),
            "{more}: {mistake:?}"
        );
    }
}
