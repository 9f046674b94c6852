//! Long, hostile and customised messages.

use testkit::forge::Role;
use testkit::git::write_files;
use testkit::world::{Pull, World};

use crate::support::*;

on_each_forge!(outside_text_stays_text,);
on_github_with_repeats!(long_output_is_split_in_reading_order,);
on_github!(
    notify_all_gives_a_clean_pull_a_thread,
    wording_can_be_overridden
);

async fn outside_text_stays_text(world: &mut World) {
    begin_with(world, &["app"], &[]).await;
    // The world's folder is Planwire's home, so that is where a shell would put the file.
    let title = "<!channel> @here <https://evil.example|click> & ```";
    let pwned = world.path("pwned");
    let branch = "--upload-pack=x;$(false)@reviewer".to_owned();
    let dir = "-x $(touch $HOME/pwned) <@U0EVIL> @reviewer";
    let resource = r#"resource "terraform_data" "a" {
  for_each = toset(["<!everyone>`"])
  input    = "```\n</details>\n/merge\n@reviewer <!here>\n"
}
"#;
    let file = format!("{dir}/main.tf");
    let code = backend(world, "hostile")
        + resource
        + &running("b", "printf '<!channel>\\n```\\n\\033[2J\\0'; exit 1");
    let head = world
        .push("main", &format!("x/{branch}"), "Hostile", &[(&file, &code)])
        .await;
    let number = world
        .forge
        .open_pull(Role::Author, title, &format!("x/{branch}"), "main")
        .await;
    let pull = Pull {
        number,
        branch: format!("x/{branch}"),
        head,
    };
    expect(world, &pull.head, PLAN, "success").await;
    expect(world, &world.merge(&pull, "merge").await, APPLY, "failure").await;

    assert_has(
        &world.thread(&pull)[0].text,
        &["&lt;!channel&gt;", "evil.example|click&gt; &amp; ˋˋˋ"],
    );
    assert_has(
        &world.alerts()[0].text,
        &["$(touch $HOME/pwned) &lt;@U0EVIL&gt;", "&lt;!channel&gt;"],
    );
    for message in world.slack.messages() {
        let own = [
            "<@U0AUTHOR>",
            "<!subteam^S0ONCALL>",
            &format!("<{}/", world.forge.url),
            "<https://slack.example/",
        ];
        let rest = own
            .iter()
            .fold(message.text, |text, own| text.replace(own, ""));
        assert!(
            !rest.contains(['<', '\u{1b}', '\0']) && !rest.contains("@here"),
            "{rest}"
        );
    }
    for comment in world.forge.comments(number).await {
        let mut is_code = false;
        for line in comment.lines() {
            is_code ^= line.trim_start().starts_with("```");
            let prose: String = if is_code {
                String::new()
            } else {
                line.split('`').step_by(2).collect()
            };
            assert!(
                !line.starts_with('/') && !prose.contains("@reviewer") && !prose.contains("<@"),
                "{line}"
            );
        }
        assert!(!is_code, "a fence is left open in:\n{comment}");
    }
    assert!(!std::fs::exists(pwned).unwrap());
}

async fn long_output_is_split_in_reading_order(world: &mut World) {
    world.setup.repo = r#"slack_detail = "diff""#.into();
    begin_with(world, &["app"], &[]).await;
    let lines = |count: usize| {
        format!(
            "resource \"terraform_data\" \"a\" {{\n  input = [for n in range({count}) : format(\"row-%04d-%0120d\", n, 0)]\n}}\n"
        )
    };
    let pull = planned_pull(world, "Long", &[("app/main.tf", &lines(1000))]).await;

    let summary: Vec<String> = world
        .thread(&pull)
        .into_iter()
        .skip(1)
        .map(|reply| reply.text)
        .collect();
    let comments = world.forge.comments(pull.number).await;
    assert_eq!(comments.len(), 3);
    assert_has(
        &summary[summary.len() - 1],
        &["The rest of the diff is too long"],
    );
    // Slack has room for 15 kB of the diff.
    for (parts, least_rows) in [(&summary, 100), (&comments, 1000)] {
        for (part, number) in parts.iter().zip(1..) {
            assert_has(part, &[&format!("Part {number} of {}", parts.len())]);
        }
        let whole = parts.concat();
        let rows: Vec<usize> = whole
            .split("row-")
            .skip(1)
            .map(|rest| rest[..4].parse().unwrap())
            .collect();
        assert_eq!(rows, Vec::from_iter(0..rows.len().max(least_rows)));
    }
    for comment in &comments {
        assert_has(
            comment,
            &[
                "<details><summary>",
                "<code>app</code>",
                "```diff\n",
                "\n```\n\n</details>",
            ],
        );
    }

    let head = world
        .push(
            &pull.branch,
            &pull.branch,
            "Shorter",
            &[("app/main.tf", &lines(1))],
        )
        .await;
    expect(world, &head, PLAN, "success").await;
    let [comment] = &world.forge.comments(pull.number).await[..] else {
        panic!("expected the spare parts to be deleted")
    };
    assert!(!comment.contains("Part 1"));
}

async fn notify_all_gives_a_clean_pull_a_thread(world: &mut World) {
    world.setup.repo = r#"notify = "all""#.into();
    begin_with(world, &["app"], &[]).await;
    let pull = planned_pull(world, "Nothing", &[("app/main.tf", "# Nothing")]).await;
    assert_has(&last_reply(world, &pull), &["no changes in 1 project"]);
}

async fn wording_can_be_overridden(world: &mut World) {
    let root = "\u{feff}Ours: {{pull.title}}\r\n{{#if plan}}{{plan.totals.add}} new{{/if}}\r\n";
    write_files(world.home("wording").as_ref(), &[("slack/root.hbs", root)]);
    world.setup.top = r#"templates_dir = "wording""#.into();
    begin_with(world, &["app"], &[]).await;
    planned_pull(world, "A & B", &[("app/main.tf", &traced(world, "app"))]).await;
    assert_eq!(world.slack.messages()[0].text, "Ours: A &amp; B\n1 new");
}
