use std::collections::BTreeMap;

use super::*;

#[test]
fn every_template_has_a_snapshot() {
    let renderer = Renderer::built_in().unwrap();
    let mut rendered: BTreeMap<String, Vec<String>> = BTreeMap::new();
    samples::each(|folder, page| {
        let text = match folder {
            "slack" => renderer.slack(page).concat().join("\n"),
            "forge" => renderer.comments(page).concat(),
            "page" => {
                let html = renderer.html(page);
                html.rsplit("</style>").next().unwrap().to_owned()
            }
            "notify" => renderer.plain(page),
            _ => renderer.status(page),
        };
        let texts = rendered
            .entry(page.template(folder).replace('/', "_"))
            .or_default();
        if !texts.contains(&text) {
            texts.push(text);
        }
        renderer.templates.check(&page.template(folder), &page)
    })
    .unwrap();
    for (name, texts) in rendered {
        insta::assert_snapshot!(name, texts.join("\n────────\n"));
    }
}

fn overriding(file: &str, source: &str) -> Result<Renderer, String> {
    Renderer::new(
        &[(file.to_owned(), source.to_owned())].into(),
        &BotName::default(),
    )
    .map_err(|error| error.to_string())
}

#[test]
fn the_released_templates_serve_as_overrides() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/templates");
    let files = walkdir::WalkDir::new(folder).min_depth(2).into_iter();
    let overrides = files.map(|file| {
        let path = file.unwrap().into_path();
        let name = path.strip_prefix(folder).unwrap().display().to_string();
        (name, std::fs::read_to_string(path).unwrap())
    });
    let renderer = Renderer::new(&overrides.collect(), &BotName::default()).unwrap();

    // The released wording has no words for this button, which must still ask before it acts.
    let view = view::Question::default();
    let [label, question] =
        Template::of_button(Action::FreeStateLock, &view).map(|page| renderer.terminal(page));
    assert_eq!(label, "Free state lock");
    assert!(question.contains("can corrupt the state"), "{question}");
}

#[test]
fn a_mistake_in_an_override_stops_the_start() {
    let cases = [
        (
            "slack/rot.hbs",
            "",
            "template slack/rot.hbs: there is no such template to override; did you mean `slack/root.hbs`?",
        ),
        (
            "slack/root.hbs",
            "\n{{#if pull}}",
            "template slack/root.hbs: line 2: ",
        ),
        (
            "slack/root.hbs",
            "a\n{{pull.titel}}",
            "template slack/root.hbs: line 2: ",
        ),
        (
            "forge/result.hbs",
            "{{code comit}}",
            "template forge/result.hbs: line 1: ",
        ),
        (
            "common/totals.hbs",
            "{{sum}}",
            "template common/totals.hbs: line 1: ",
        ),
    ];
    for (file, source, expected) in cases {
        let error = overriding(file, source).err().unwrap_or_default();
        assert!(error.starts_with(expected), "{source:?} gave {error:?}");
    }
}

#[test]
fn an_override_that_fails_later_gives_way_to_the_built_in_wording() {
    let renderer = overriding(
        "slack/rewritten.hbs",
        r#"{{#if (eq branch "main")}}Own {{branch}}{{else}}{{oops}}{{/if}}"#,
    )
    .unwrap();
    let render = |branch| {
        renderer
            .slack_single(Template::Rewritten(&samples::branch(branch, false)))
            .concat()
    };
    assert_eq!(render("main"), "Own main");
    assert!(render("trunk").contains("was rewritten"));
}

#[test]
fn json_for_programs_has_no_secret() {
    let mut secrets = Secrets::default();
    secrets.add("hunter2-hunter2");
    let renderer = Renderer::built_in().unwrap();
    let renderer = renderer.keeping_in(Arc::new(secrets.redactor()));
    assert_eq!(
        renderer.json(&json!({"pulls": [{"title": "Use hunter2-hunter2"}]})),
        json!({"pulls": [{"title": "Use (sensitive value)"}]})
    );
}
