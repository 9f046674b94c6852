use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::domain::command::selector::Selector;
use crate::domain::command::{Address, ApplyOptions, RepoAction, RepoCommand, RepoLocator};
use crate::domain::plan::address::ResourceAddress;
use crate::domain::plan::repair::Repair;

const BOT: &str = "U0BOT";

fn comment(body: &str) -> Reading {
    read_comment(body, &["planwire", "infra-bot"])
}

fn plan_of(project: &str, args: &[&str]) -> Command {
    Command::Repo(RepoCommand {
        address: None,
        selector: Selector {
            names: vec![project.to_owned()],
            ..Selector::default()
        },
        action: RepoAction::Plan {
            args: args.iter().map(ToString::to_string).collect(),
        },
    })
}

fn bare(action: RepoAction) -> Command {
    Command::Repo(RepoCommand {
        address: None,
        selector: Selector::default(),
        action,
    })
}

fn repo_command(text: &str) -> RepoCommand {
    match read_slash(text) {
        Ok(Command::Repo(command)) => command,
        other => panic!("{text:?} reads as {other:?}"),
    }
}

#[test]
fn a_resource_address_survives_every_way_of_quoting_it() {
    let expected = plan_of("app", &[r#"-target=module.a["x y"]"#]);
    for typed in [
        r#"plan -p app -- -target=module.a["x y"]"#,
        r#"PLAN --project=app -- -target 'module.a["x y"]'"#,
        r#"plan -p "app" -- -target="module.a[\"x y\"]""#,
        r#"plan -p app -- -target="module.a["x y"]""#,
        r#"plan -p app -- '-target=module.a["x y"]'"#,
        r#"plan -p app -target=module.a[\"x y\"]"#,
        "Plan –p ‘app’ — –target=module.a[“x\u{a0}y”]",
        r#"`plan` -p `app` -- -target=`module.a["x y"]`"#,
        r#"```plan -p app -- -target=module.a["x y"]```"#,
        r#"*plan -p app -- -target=<http://module.a|module.a>["x y"]*"#,
    ] {
        assert_eq!(read_slash(typed), Ok(expected.clone()), "{typed}");
    }
    let values =
        read_slash(r#"plan -p app -- -var 'a=b c' -var=list=["x", "y"] -var q=1&amp;2 -destroy"#);
    assert_eq!(
        values,
        Ok(plan_of(
            "app",
            &[
                "-var=a=b c",
                r#"-var=list=["x", "y"]"#,
                "-var=q=1&2",
                "-destroy"
            ]
        ))
    );
}

#[test]
fn a_reason_and_a_time_need_no_quotes() {
    let lock =
        repo_command("lock —for 2 hours acme/infra —reason don’t touch — moving [the] state -p db");
    let reason = Some("don't touch — moving [the] state".to_owned());
    assert_eq!(
        lock.action,
        RepoAction::Lock {
            reason,
            duration: Some(Duration::from_secs(7200))
        }
    );
    assert_eq!(lock.selector.names, ["db"]);
    assert!(lock.address.is_some());
    let resolved = |reason: &str| RepoAction::Resolve {
        reason: reason.to_owned(),
    };
    assert_eq!(
        repo_command("resolve --reason 'it's -fine'").action,
        resolved("it's -fine")
    );
    for typed in [
        "resolve --reason 'by hand' a/b#14",
        "resolve --reason='by hand' a/b#14",
    ] {
        let resolve = repo_command(typed);
        assert_eq!(resolve.action, resolved("by hand"));
        assert_eq!(resolve.address.unwrap().pull, Some(14));
    }
}

#[test]
fn a_pull_can_be_named_or_linked() {
    let path = |forge: Option<&str>, path: &str| RepoLocator::Path {
        forge: forge.map(str::to_owned),
        path: path.to_owned(),
    };
    let url = |url: &str| RepoLocator::Url(url.to_owned());
    let cases = [
        ("Acme/Infra", path(None, "acme/infra"), None),
        ("acme/infra#12", path(None, "acme/infra"), Some(12)),
        (
            "lab:group/sub/repo!12",
            path(Some("lab"), "group/sub/repo"),
            Some(12),
        ),
        (
            "<http://acme.io/infra#12|acme.io/infra#12>",
            path(None, "acme.io/infra"),
            Some(12),
        ),
        (
            "<https://f.example/a/b/pull/12/files?w=1&amp;x=2#top>",
            url("https://f.example/a/b"),
            Some(12),
        ),
        (
            "<https://f.example/git/a/b/pulls/12|Add a queue>",
            url("https://f.example/git/a/b"),
            Some(12),
        ),
        (
            "https://f.example/a/b/-/merge_requests/12",
            url("https://f.example/a/b"),
            Some(12),
        ),
        (
            "https://f.example/a/b#12",
            url("https://f.example/a/b"),
            Some(12),
        ),
        (
            "<https://f.example/a/b/pull/12|f.example/a/b/pull/12>",
            url("https://f.example/a/b"),
            Some(12),
        ),
        (
            "https://f.example/a/pull.git",
            url("https://f.example/a/pull"),
            None,
        ),
    ];
    for (typed, place, pull) in cases {
        assert_eq!(
            repo_command(&format!("status {typed}")).address,
            Some(Address { place, pull }),
            "{typed}"
        );
    }
}

#[test]
fn each_mistake_is_named() {
    let word = |word: &str| word.to_owned();
    let cases = [
        (
            "aply",
            ParseError::UnknownVerb {
                word: word("aply"),
                nearest: Some(Verb::Apply),
            },
        ),
        (
            "apply?",
            ParseError::UnknownVerb {
                word: word("apply?"),
                nearest: Some(Verb::Apply),
            },
        ),
        (
            "retry",
            ParseError::UnknownVerb {
                word: word("retry"),
                nearest: Some(Verb::Apply),
            },
        ),
        (
            "deploy",
            ParseError::UnknownVerb {
                word: word("deploy"),
                nearest: None,
            },
        ),
        (
            "unlock --forec",
            ParseError::UnknownOption {
                word: word("--forec"),
                verb: Verb::Unlock,
                nearest: Some(word("--force")),
            },
        ),
        (
            "apply -- -target=a.b",
            ParseError::UnknownOption {
                word: word("--"),
                verb: Verb::Apply,
                nearest: None,
            },
        ),
        (
            "unlock --force=false",
            ParseError::StrayWord {
                word: word("false"),
                verb: Verb::Unlock,
            },
        ),
        (
            "plan -p -d app",
            ParseError::MissingValue { option: word("-p") },
        ),
        (
            "apply -p ''",
            ParseError::MissingValue { option: word("-p") },
        ),
        (
            "plan network",
            ParseError::StrayWord {
                word: word("network"),
                verb: Verb::Plan,
            },
        ),
        (
            "plan a/b#99999999999",
            ParseError::StrayWord {
                word: word("a/b#99999999999"),
                verb: Verb::Plan,
            },
        ),
        (
            "lock --for ever",
            ParseError::BadDuration { word: word("ever") },
        ),
        (
            "plan -- -var-file=/etc/passwd",
            ParseError::ForbiddenArgument {
                word: word("-var-file=/etc/passwd"),
            },
        ),
        ("plan -p 'app", ParseError::OpenQuote),
        ("resolve", ParseError::MissingReason),
        (
            "resolve --reason see a/b#14",
            ParseError::ReasonEndsInPull {
                word: word("a/b#14"),
            },
        ),
        (
            "lock --for 18446744073709551615s 1000ms",
            ParseError::BadDuration {
                word: word("18446744073709551615s 1000ms"),
            },
        ),
    ];
    for (typed, mistake) in cases {
        assert_eq!(read_slash(typed), Err(mistake), "{typed}");
    }
}

#[test]
fn a_comment_is_a_command_only_if_it_says_nothing_else() {
    let apply = Some(Ok(bare(RepoAction::Apply(ApplyOptions::default()))));
    for body in [
        "planwire apply",
        "\r\n  Planwire\u{a0}APPLY \r\n",
        "`planwire apply`",
        "**planwire apply**",
        "@infra-bot: apply",
        "/planwire apply",
        "> Shall I?\n\nplanwire apply",
        "planwire apply <!-- note -->",
        "<!-- note --> planwire apply <!-- -p other -->",
        "<!-- a\n\nplanwire plan\n-->\nplanwire apply",
        "planwire apply\n\n<!-- sent by a tool -->\n",
        "planwire apply\r\n<!-- left open",
    ] {
        assert_eq!(comment(body), apply, "{body:?}");
    }
    for body in [
        "> planwire apply",
        "> Shall I?\nplanwire apply",
        "```\nplanwire apply\n```",
        "    planwire apply",
        "<!-- planwire apply -->",
        "<details>\n\nplanwire apply\n\n</details>",
        "<!--\n\nplanwire apply\n\n-->",
        "<!-- left open\n\nplanwire apply",
        "<!-- a --> <!-- b\n\nplanwire apply\n\n-->",
        "<!-- note -->\n> planwire apply",
        "`<!--` planwire apply `-->`",
        "- planwire apply",
        "Now run planwire apply",
        "To finish, type:\nplanwire apply",
        "`planwire apply` is what you want",
        "Planwire is great",
        "Planwire applied it",
        "planwire apply failed for me yesterday",
        "planwirex apply",
        "",
    ] {
        assert_eq!(comment(body), None, "{body:?}");
    }
    for body in [
        "planwire plan\r\nplanwire apply",
        "planwire apply\n```\n-p staging\n```",
    ] {
        assert_eq!(comment(body), Some(Err(ParseError::NotAlone)));
    }
    assert!(matches!(
        comment("planwire aply -p app"),
        Some(Err(ParseError::UnknownVerb { .. }))
    ));
    assert!(matches!(
        comment("planwire lock while I move the state"),
        Some(Err(ParseError::StrayWord { .. }))
    ));
}

#[test]
fn a_mention_is_a_command_only_at_the_start() {
    for text in [
        "<@U0BOT> apply",
        "<@U0BOT|planwire>:\u{a0}Apply",
        "&gt; Shall I?\n<@U0BOT> `apply`",
    ] {
        assert_eq!(
            read_mention(text, BOT),
            Some(Ok(bare(RepoAction::Apply(ApplyOptions::default())))),
            "{text:?}"
        );
    }
    for text in [
        "ask <@U0BOT> apply",
        "&gt; <@U0BOT> apply",
        "&gt;&gt;&gt; Type\n<@U0BOT> apply",
        "```<@U0BOT> apply```",
        "<@U0BOTANY> apply <@U0BOT>",
    ] {
        assert_eq!(read_mention(text, BOT), None, "{text:?}");
    }
    assert_eq!(
        read_mention("<@U0BOT> apply ```-p staging```", BOT),
        Some(Err(ParseError::NotAlone))
    );
    assert_eq!(
        read_mention("<@U0BOT> Status?", BOT),
        Some(Ok(bare(RepoAction::Status)))
    );
    assert_eq!(read_mention("<@U0BOT>", BOT), Some(Ok(Command::Help)));
}

/// As a phone and then Slack would change it.
fn mangled(text: &str, [quotes, dashes, spaces, case]: [bool; 4]) -> String {
    let (verb, rest) = text.split_once(' ').unwrap();
    let mut text = format!(
        "{} {rest}",
        if case {
            verb.to_uppercase()
        } else {
            verb.to_owned()
        }
    );
    for (is_on, from, to) in [
        (quotes, "[\"", "[“"),
        (quotes, "\"", "”"),
        (dashes, " --", " —"),
        (spaces, " ", "\u{a0}"),
    ] {
        if is_on {
            text = text.replace(from, to);
        }
    }
    text
}

const SYNTAX: &str = r#"(planwire|plan|lock|apply|<@U0BOT>|-p|--|--for|-target|[ \n"'`*<>|=\[\]\\—é#.:/]|\PC){0,24}"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(20), cases: 1024, ..ProptestConfig::default() })]

    #[test]
    fn a_command_reads_the_same_from_every_way_in_however_it_is_mangled(
        name in "[a-z][a-z0-9/_*@-]{0,12}",
        key in "[a-zé0-9 .=-]{0,8}[a-z]",
        changes in any::<[bool; 4]>(),
    ) {
        prop_assume!(!key.contains(" -"));
        let address = format!(r#"module.a["{key}"].b.c"#);
        let expected = Ok(plan_of(&name, &[&format!("-replace={address}")]));
        let typed = mangled(&format!("plan --project {name} -- -replace={address}"), changes);
        let linked = typed.replace("module.a", "<http://module.a|module.a>");
        prop_assert_eq!(read_slash(&linked), expected.clone());
        prop_assert_eq!(read_mention(&format!("<@{BOT}> {linked}"), BOT), Some(expected.clone()));
        prop_assert_eq!(comment(&format!("planwire {typed}\r\n")), Some(expected));
    }

    #[test]
    fn no_text_panics_or_gets_another_argument_to_the_engine(text in SYNTAX) {
        let readings = [Some(read_slash(&format!("plan {text}"))), read_mention(&text, BOT), comment(&text)];
        for arg in readings.into_iter().flatten().flatten().flat_map(|command| command.engine_args().to_vec()) {
            let is_allowed = ["-target=", "-replace=", "-var="].iter().any(|start| arg.starts_with(start));
            prop_assert!((is_allowed || arg == "-destroy") && !arg.contains('\0'), "{:?}", arg);
        }
    }

    #[test]
    fn nothing_quoted_or_fenced_is_a_command(text in SYNTAX) {
        let lines = format!("planwire apply\n{text}");
        let quoted = |mark: &str| lines.replace('\r', "\n").lines().map(|line| format!("{mark} {line}\n")).collect::<String>();
        prop_assert_eq!(comment(&quoted(">")), None);
        prop_assert_eq!(comment(&format!("~~~~\n{lines}\n~~~~")), None);
        prop_assert_eq!(read_mention(&quoted("&gt; <@U0BOT>").replace('`', ""), BOT), None);
    }
}

#[test]
fn repairs_are_read_in_every_spelling() {
    let address = |text: &str| ResourceAddress::parse(text).unwrap();
    let keyed = || address(r#"aws_instance.web["a b"]"#);
    let import = Repair::Import {
        address: keyed(),
        id: "zone/record".into(),
    };
    let remove = Repair::Remove {
        addresses: vec![keyed(), address("module.old")],
    };
    let cases = [
        (
            r#"import acme/infra -p app aws_instance.web["a b"] zone/record"#,
            &import,
        ),
        (
            r#"import -p app 'aws_instance.web["a b"]' zone/record acme/infra"#,
            &import,
        ),
        (
            r#"state rm acme/infra -p app aws_instance.web[“a b”] module.old"#,
            &remove,
        ),
        (
            r#"state -p app rm 'aws_instance.web["a b"]' module.old acme/infra"#,
            &remove,
        ),
        (
            "force-unlock acme/infra 4f-a -p app",
            &Repair::Unlock {
                id: Some("4f-a".into()),
            },
        ),
    ];
    for (typed, repair) in cases {
        let command = repo_command(typed);
        assert_eq!(
            command.action,
            RepoAction::Repair(repair.clone()),
            "{typed}"
        );
        assert!(
            command.address.is_some() && command.selector.names == ["app"],
            "{typed}"
        );
    }
    assert_eq!(repo_command("state -p rm list").selector.names, ["rm"]);
    assert_eq!(
        read_slash("state push x"),
        Err(ParseError::UnknownStateCommand)
    );
    for sentence in [
        "state is locked again",
        "history shows that too",
        "keep going with this",
    ] {
        assert_eq!(comment(&format!("planwire {sentence}")), None, "{sentence}");
    }
}
