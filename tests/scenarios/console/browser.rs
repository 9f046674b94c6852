//! The console and the page of a run in a real browser, signed in through the real Gitea.

use reqwest::Method;
use serde_json::{Value, json};
use testkit::browser::{Browser, ENTER, TAB};
use testkit::forge::Role;
use testkit::slack::Member;
use testkit::until;
use testkit::world::World;

use crate::drift::let_an_hour_pass;
use crate::support::*;
use crate::talk::*;

on_gitea!(a_reader_signs_in_looks_around_at_both_widths_and_loses_the_repository);

const MARKUP: &str = "\"><img src=x onerror=alert(1)>";
const PROJECTS: [&str; 7] = [
    "global/dns",
    "prod/network",
    "prod/database",
    "prod/app",
    "dev/network",
    "dev/database",
    "dev/app",
];

/// Leaves an apply, a failure, drift, a lock and an open pull. Each has `odd` in its texts.
async fn begin(world: &mut World, odd: &str) {
    world.open_console(&world.balancer.url.clone()).await;
    world.setup.limits = "recheck_access = '1s'".into();
    let mut order = "projects:\n".to_owned();
    for stage in ["dev", "prod"] {
        order += &format!("  - dir: {stage}/database\n    depends_on: [{stage}/network]\n");
        order += &format!("  - dir: {stage}/app\n    depends_on: [{stage}/database, global/dns]\n");
    }
    begin_talking(
        world,
        "drift_every = '1h'",
        &PROJECTS,
        &[("planwire.yaml", &order)],
    )
    .await;
    let zones = format!(
        "resource \"terraform_data\" \"zone\" {{\n  for_each = toset([\"a\", {:?}])\n  input = each.key\n}}\n",
        format!("b{odd}")
    );
    let files = [
        "dev/network/main.tf",
        "prod/network/main.tf",
        "global/dns/main.tf",
    ]
    .map(|path| (path, zones.as_str()));
    land(world, &format!("Add two zones{odd}"), &files, "success").await;
    let error = format!(
        "echo 'quota exceeded{odd} {}'; exit 1",
        "for-this-account".repeat(9)
    );
    land(
        world,
        "Add a replica",
        &[("prod/database/main.tf", &running("replica", &error))],
        "failure",
    )
    .await;
    std::fs::remove_file(world.path("state/dev/network")).unwrap();
    let_an_hour_pass(world).await;
    planned_pull(
        world,
        &format!("Scale up{odd}"),
        &[("dev/app/main.tf", &zones)],
    )
    .await;
    let lock = format!(
        "lock $ -p prod/app --reason Migrating{}",
        odd.replace('"', "")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    );
    slash(world, Member::Reviewer, &lock).await.done("locked");
}

async fn value(browser: &Browser, expression: &str) -> Value {
    browser.evaluate(expression).await.unwrap()
}

/// Presses Tab until the focus is on an element that the selector matches.
async fn tab_to(browser: &Browser, selector: &str) {
    for _ in 0..80 {
        browser.press(&TAB.to_string()).await;
        if value(
            browser,
            &format!("document.activeElement.matches({selector:?})"),
        )
        .await
            == true
        {
            return;
        }
    }
    panic!("the keyboard does not reach {selector}");
}

/// Checks that the page fits a desk and a phone, with nothing cut off and no markup from outside.
async fn check_layout(browser: &Browser, name: &str) {
    for (width, height) in [(390, 1100), (1200, 800)] {
        browser.set_size(width, height).await;
        let cut_off = "[document.documentElement, ...document.querySelectorAll('pre, section, figure, table')]
            .filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.tagName)";
        let found =
            format!("[innerWidth, {cut_off}, document.querySelectorAll('img, script').length]");
        assert_eq!(
            value(browser, &found).await,
            json!([width, [], 0]),
            "{name}"
        );
        browser.take_picture(&format!("{name}-{width}")).await;
    }
}

async fn a_reader_signs_in_looks_around_at_both_widths_and_loses_the_repository(world: &mut World) {
    // The manual's pictures are taken with ordinary texts.
    let odd = if std::env::var_os("PLANWIRE_PICTURES").is_some() {
        ""
    } else {
        MARKUP
    };
    begin(world, odd).await;
    let base = &world.balancer.url;
    let browser = Browser::start().await;
    browser.open(base).await;
    browser.until_shown("Sign in to Planwire").await;
    browser.sign_in_with_gitea(Role::Stranger).await;

    let estate = browser.until_shown("7 projects").await;
    assert_has(
        &estate,
        &[
            "stranger",
            "dev/app",
            "#3",
            "dev/network",
            "applied",
            "drifted",
            "locked by reviewer: Migrating",
            "prod/database",
            "failed",
        ],
    );
    assert_eq!(
        value(&browser, "document.querySelectorAll('svg path').length").await,
        6
    );
    check_layout(&browser, "estate").await;
    tab_to(&browser, "svg a.danger").await;
    browser.press(&ENTER.to_string()).await;
    assert!(!browser.until_shown("3 projects").await.contains("dev/"));

    tab_to(&browser, "nav a[href$=attention]").await;
    browser.press(&ENTER.to_string()).await;
    let attention = browser.until_shown("Incidents").await;
    assert_has(
        &attention,
        &[
            "Apply failed",
            &format!("quota exceeded{odd}"),
            "dev/network has drifted",
            "prod/app is locked by reviewer",
        ],
    );
    check_layout(&browser, "attention").await;
    browser.click("section a[href*='/runs/']").await;
    browser.until_shown("Search the diffs").await;
    check_layout(&browser, "failure").await;

    browser.open(&format!("{base}/console/history")).await;
    assert_has(
        &browser.until_shown("Add a replica").await,
        &[&format!("Add two zones{odd}"), "merged by reviewer"],
    );
    check_layout(&browser, "history").await;
    tab_to(&browser, "[name=address]").await;
    browser.press(&format!("terraform_data.zone{ENTER}")).await;
    until("the search", async || {
        (!browser
            .until_shown("Add two zones")
            .await
            .contains("Add a replica"))
        .then_some(())
    })
    .await;

    browser.click("a.applied").await;
    assert_has(
        &browser.until_shown("Search the diffs").await,
        &["Started 20", "+ input"],
    );
    check_layout(&browser, "run").await;
    browser.click("button[name=fold]").await;
    assert!(!browser.until_shown("Unfold all").await.contains("+ input"));
    tab_to(&browser, "summary").await;
    browser.press(&ENTER.to_string()).await;
    browser.until_shown("+ input").await;
    browser
        .type_in("[name=search]", &format!("= \"A\"{ENTER}"))
        .await;
    browser.until_shown("Only what has").await;
    let found = "['details:has(.diff)', 'mark'].map(it => document.querySelectorAll(it).length)";
    assert_eq!(value(&browser, found).await, json!([3, 3]));
    let run_url = value(&browser, "location.href").await;

    browser
        .open(&format!(
            "{base}/console/history?project={}&since=x",
            "%22%3E%3Cimg%20src=x%3E"
        ))
        .await;
    browser.until_shown("cannot be read").await;
    check_layout(&browser, "mistake").await;

    world
        .forge
        .call(
            Role::Author,
            Method::DELETE,
            "collaborators/stranger",
            Value::Null,
        )
        .await;
    until("the repository to be hidden", async || {
        browser.open(&format!("{base}/console")).await;
        browser
            .until_shown("Estate")
            .await
            .contains("can read none")
            .then_some(())
    })
    .await;
    until("the run to be hidden", async || {
        browser.open(run_url.as_str().unwrap()).await;
        browser
            .until_shown("")
            .await
            .contains("not yours to see")
            .then_some(())
    })
    .await;
    browser.open(&format!("{base}/console")).await;
    browser.click("header button").await;
    browser.until_shown("Sign in to Planwire").await;

    // Someone else follows a link to the run, in the dark.
    let colour = "getComputedStyle(document.querySelector('a')).color";
    let light = value(&browser, colour).await;
    drop(browser);
    let browser = Browser::start_dark().await;
    browser.open(run_url.as_str().unwrap()).await;
    assert_ne!(value(&browser, colour).await, light);
    browser.click("a[href*='sign-in']").await;
    browser.sign_in_with_gitea(Role::Reviewer).await;
    browser.until_shown("Search the diffs").await;
    browser.open(&format!("{base}/console")).await;
    check_layout(&browser, "estate-dark").await;
}
