//! Fuzz targets for what Planwire parses itself. Each takes any bytes, and panics if an invariant
//! is broken.
//!
//! The tests run them on mutations of their seeds. `scripts/hunt` runs them under libFuzzer.

mod seeds;

use crate::domain::command::refusal::Refusal;
use crate::domain::plan::{Action, Change, Effects, PlanJson, Report, Verdict, compare};
use crate::domain::pull::comment::{CommentKind, PullComment};
use crate::domain::rollout::target::{Failure, FailureKind};
use crate::grammar::{plain_text, read_comment, read_mention, read_slash};
use crate::projects::{Catalog, Entry, Tree};
use crate::render::{Renderer, Template, view};
use crate::slack::inbound::Kind;
use crate::util::redact::Secrets;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: &'static [&'static str],
}

pub const TARGETS: &[Target] = &[
    Target {
        name: "command",
        run: command,
        seeds: seeds::COMMANDS,
    },
    Target {
        name: "configuration",
        run: configuration,
        seeds: seeds::CONFIGURATIONS,
    },
    Target {
        name: "engine-output",
        run: engine_output,
        seeds: seeds::OUTPUTS,
    },
    Target {
        name: "message",
        run: message,
        seeds: seeds::TEXTS,
    },
    Target {
        name: "plan",
        run: plan,
        seeds: seeds::PLANS,
    },
    Target {
        name: "repository",
        run: repository,
        seeds: seeds::REPOSITORIES,
    },
    Target {
        name: "slack",
        run: slack,
        seeds: seeds::SLACK,
    },
];

fn command(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    plain_text(&text, |_| None);
    let readings = [
        Some(read_slash(&text)),
        read_mention(&text, "U0BOT"),
        read_comment(&text, &["planwire"]),
    ];
    for arg in readings
        .into_iter()
        .flatten()
        .flatten()
        .flat_map(|command| command.engine_args().to_vec())
    {
        let is_allowed = ["-target=", "-replace=", "-var="]
            .iter()
            .any(|start| arg.starts_with(start));
        assert!(
            is_allowed || arg == "-destroy",
            "{arg:?} would reach the engine"
        );
    }
}

fn configuration(bytes: &[u8]) {
    // These two keys reach out, to a name server and to a file, and an escape could spell either.
    let reaches_out = |text: &String| {
        ["listen", "private_key_file", "\\u", "\\U", "\\x"]
            .iter()
            .any(|it| text.contains(it))
    };
    let Some(text) = crate::util::text::decode(bytes)
        .ok()
        .filter(|text| !reaches_out(text))
    else {
        return;
    };
    let variables = [("TOKEN".to_owned(), "value-of-the-token".to_owned())].into();
    if let Err(mistake) = crate::config::parse(&text, &variables) {
        assert!(
            text.contains("value-of") || !mistake.message.contains("value-of-the-token"),
            "{mistake:?}"
        );
    }
}

/// Fuzzes the parsers of an engine's output, and redaction. The first line of the input is taken as
/// a secret.
fn engine_output(bytes: &[u8]) {
    use crate::engine::output;
    use crate::engine::output::partial_apply::{PartialApply, Replacements};
    let text = String::from_utf8_lossy(bytes);
    let address = text.split(':').next().unwrap_or_default().to_owned();
    let change = Change::new(address, Action::Replace);
    PartialApply::of(
        &text,
        &Replacements::among(&[change]),
        &Secrets::default().redactor(),
    );
    Failure::new(
        FailureKind::Apply,
        output::without_sensitive_commands(&output::diff(&text), &text),
    );
    let secret = text.lines().next().unwrap_or_default().trim();
    let mut secrets = Secrets::default();
    secrets.add(secret);
    let redactor = secrets.redactor();
    redactor.redact_diff(&text, &[]);
    let has_references = secret.split_whitespace().map(str::len).sum::<usize>() >= 6;
    let redacted = redactor.redact(&text);
    assert!(
        !has_references
            || redacted
                .split("(sensitive value)")
                .all(|piece| !piece.contains(secret)),
        "{redacted:?}"
    );
}

fn message(bytes: &[u8]) {
    static RENDERER: std::sync::LazyLock<Renderer> =
        std::sync::LazyLock::new(|| Renderer::built_in().unwrap());
    let text = String::from_utf8_lossy(bytes).into_owned();
    let author = text.clone();
    let path = Some(text.clone());
    let body = text.clone();
    let comment = PullComment {
        kind: CommentKind::OnCode,
        id: Default::default(),
        author,
        body,
        url: Default::default(),
        path,
        written_at: Default::default(),
        is_edited: Default::default(),
    };
    let comment = view::Remark::of(&comment, "https://forge.example/1");
    // Long enough to be split.
    let fault = Refusal::Fault {
        error: text.repeat(8_000 / text.len().max(50)),
    }
    .into();
    for section in [Template::Remark(&comment), Template::Refusal(&fault)]
        .into_iter()
        .flat_map(|it| RENDERER.slack(it).concat())
    {
        assert!(section.chars().count() <= 3_000, "Slack would refuse it");
        assert!(
            ["<!", "<@", "<#"]
                .iter()
                .all(|mention| !section.contains(mention)),
            "{section:?}"
        );
    }
    for comment in RENDERER.comments(Template::ThreadReply(&view::ThreadReply {
        author: text.clone(),
        text,
    })) {
        assert!(
            crate::grammar::read_comment(&comment, &["planwire"]).is_none(),
            "{comment:?} is a command"
        );
    }
}

fn plan(bytes: &[u8]) {
    let Ok(plan) = PlanJson::parse(bytes) else {
        return;
    };
    let mut secrets = plan.secrets();
    secrets.extend(&plan.former_secrets(&secrets.redactor()));
    plan.remote_states();
    Report::of(&plan, "", &secrets.redactor());
    let effects = Effects::unkeyed(&plan, &secrets.redactor(), &[]);
    let stored: Effects = serde_json::from_str(&serde_json::to_string(&effects).unwrap()).unwrap();
    assert_eq!(
        serde_json::to_value(&stored).unwrap(),
        serde_json::to_value(&effects).unwrap()
    );
    assert!(compare(&stored, &effects) != Verdict::Covered);
}

/// Fuzzes discovery. In the input, each file starts with a line of `=== PATH`, and a link has `->
/// TARGET` for its text.
fn repository(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let entry = |text: &str| {
        text.strip_prefix("-> ")
            .map_or(Entry::File(text.into()), |to| Entry::Link(to.trim().into()))
    };
    let is_in_git = |path: &str| path.split('/').all(|name| !["", ".", ".."].contains(&name));
    let files = text
        .split("=== ")
        .filter_map(|file| file.split_once('\n'))
        .filter(|(path, _)| is_in_git(path));
    let tree: Tree = files
        .clone()
        .map(|(path, text)| (path.to_owned(), entry(text)))
        .collect();
    let Ok(catalog) = Catalog::discover(&tree) else {
        return;
    };
    catalog.affected_by(&files.map(|(path, _)| path.to_owned()).collect::<Vec<_>>());
    for project in catalog.all() {
        let dir = &project.key.dir;
        assert!(
            dir == "." || is_in_git(dir),
            "{dir:?} may lie outside the checkout"
        );
        assert!(
            project.problem.is_some() || !project.upstream.contains(&project.key),
            "{dir:?} waits for itself"
        );
    }
}

fn slack(bytes: &[u8]) {
    for kind in [Kind::Command, Kind::Interaction, Kind::Event] {
        let text = String::from_utf8_lossy(bytes);
        for payload in kind
            .payload(&text)
            .into_iter()
            .chain(serde_json::from_str(&text))
        {
            kind.read(&payload, 0);
        }
    }
}

#[cfg(test)]
#[test]
fn no_mutation_of_a_seed_breaks_a_parser() {
    let mut random = fastrand::Rng::with_seed(0);
    for (target, _) in TARGETS
        .iter()
        .flat_map(|target| (0..1_500).map(move |round| (target, round)))
    {
        let mut bytes = Vec::from(target.seeds[random.usize(0..target.seeds.len())]);
        for _ in 0..random.usize(0..4) {
            let from = if random.bool() {
                target.seeds
            } else {
                seeds::ODDITIES
            };
            let donor = from[random.usize(0..from.len())].as_bytes();
            let mut piece_of = |length: usize| {
                let start = random.usize(0..=length);
                start..length.min(start + random.usize(0..12))
            };
            bytes.splice(piece_of(bytes.len()), donor[piece_of(donor.len())].to_vec());
        }
        let has_held = std::panic::catch_unwind(|| (target.run)(&bytes)).is_ok();
        assert!(
            has_held,
            "{} fails on {:?}",
            target.name,
            String::from_utf8_lossy(&bytes)
        );
    }
}
