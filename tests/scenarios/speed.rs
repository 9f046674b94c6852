//! What makes runs faster, and must change nothing else.

use std::process::Command;

use testkit::git::DELETED;
use testkit::until;
use testkit::world::World;

use crate::support::*;

on_github!(
    a_large_state_gets_an_early_plan_that_counts_for_nothing,
    parallelism_is_raised_until_a_plan_fails_of_it,
    an_apply_gets_nothing_that_the_last_one_did_to_its_checkout,
);

async fn a_large_state_gets_an_early_plan_that_counts_for_nothing(world: &mut World) {
    let gate = world.path("gate");
    wrap_engine(
        world,
        &format!(
            r#"if [[ $1 = plan && $* != *-refresh=false* ]]; then while [ -e {gate} ]; do sleep 0.05; done; fi
exec $engine "$@""#
        ),
    );

    begin_with(world, &["app"], &[]).await;
    let many = "resource \"terraform_data\" \"many\" {\n  count = 200\n}\n";
    land(world, "Many", &[("app/many.tf", many)], "success").await;
    let one = "resource \"terraform_data\" \"one\" {}\n";
    land(world, "One", &[("app/one.tf", one)], "success").await;

    std::fs::write(&gate, "").unwrap();
    let keyed = "resource \"terraform_data\" \"more\" {\n  for_each = toset([\"hunter2\", \"hunter3\"])\n}\n";
    let files = [("app/more.tf", keyed), ("app/one.tf", "# Gone")];
    let pull = world.open_pull("More", &files).await;
    let early = until("the early plan", async || {
        world.thread(&pull).get(1).cloned()
    })
    .await;
    assert_has(
        &early.text,
        &[
            "0 of 1 project done",
            "*Early plan of* `app`, without a refresh · 2 to add, 1 to destroy",
            "destroy `terraform_data.one`",
            "add `terraform_data.more[*]`",
            "not for review",
        ],
    );
    assert_eq!(early.text.matches("terraform_data.more").count(), 1);
    let statuses = world.forge.statuses(&pull.head, PLAN).await;
    assert!(statuses.iter().all(|status| status.state == "pending"));
    assert_eq!(world.forge.comments(pull.number).await, [""; 0]);

    std::fs::remove_file(&gate).unwrap();
    expect(world, &pull.head, PLAN, "success").await;
    world.settle().await;
    let [_, summary] = &world.thread(&pull)[..] else {
        panic!("{:#?}", world.thread(&pull))
    };
    assert_has(&summary.text, &["*Plan of*", "2 to add"]);
    assert!(!summary.text.contains("Early plan"), "{}", summary.text);
}

async fn parallelism_is_raised_until_a_plan_fails_of_it(world: &mut World) {
    let (journal_file, throttle) = (world.path("journal"), world.path("throttle"));
    wrap_engine(
        world,
        &format!(
            r#"if [ $1 = plan ]; then
  echo "${{TF_CLI_ARGS_plan:-usual}}" >> {journal_file}
  if rm {throttle} 2>/dev/null; then echo 'Error: sorry, too many clients already' >&2; exit 1; fi
fi
exec $engine "$@""#
        ),
    );
    begin_with(world, &["app"], &[]).await;
    let many = |count| format!("resource \"terraform_data\" \"many\" {{\n  count = {count}\n}}\n");
    for count in [20, 21] {
        let files = [("app/main.tf", &*many(count))];
        land(world, &format!("Have {count}"), &files, "success").await;
    }
    // Its size is known once the plan of the second pull has refreshed it.
    assert_eq!(
        journal(world),
        ["usual", "usual", "usual", "-parallelism=30"]
    );

    std::fs::write(throttle, "").unwrap();
    land(world, "More", &[("app/main.tf", &many(22))], "success").await;
    assert_eq!(journal(world)[4..], ["-parallelism=30", "usual", "usual"]);
}

async fn an_apply_gets_nothing_that_the_last_one_did_to_its_checkout(world: &mut World) {
    let mischief = "cd ../files && \
        cp -p edited/a $TMPDIR/a && echo bad > edited/a && touch -r $TMPDIR/a edited/a && \
        echo bad > added/b && rm removed/a && chmod 755 mode/a && mkdir nested/.git && \
        echo bad > ../gone/inner/b && echo bad > ../.git/hook";
    let folders = ["added", "edited", "kept", "mode", "nested", "removed"];
    let files = folders.map(|folder| format!("files/{folder}/a"));
    let mut files = Vec::from_iter(files.iter().map(|path| (path.as_str(), "one\n")));
    files.extend([("old/a", "one\n"), ("gone/inner/a", "one\n")]);
    begin_with(world, &["a", "b", "c"], &files).await;
    let (times, seen) = (world.path("times"), world.path("seen"));
    let note_time = format!("date -r ../files/kept/a +%s%N >> {times}");
    let look = format!(
        "{note_time} && cd .. && git status --short --ignored files old > {seen} && \
         ls -d gone .git/hook files/*/.git >> {seen} 2>/dev/null; cat files/*/* old/a >> {seen}"
    );
    let script = |name: &str, text: &str| (format!("{name}/run.sh"), text.to_owned());
    let apply = async |(path, text): (String, String), more: &[(&str, &str)]| {
        let code = path.replace("run.sh", "main.tf");
        let resource = running("it", "sh run.sh");
        let files = [&[(&*path, &*text), (&*code, &*resource)], more].concat();
        land(world, &path, &files, "success").await;
        world.settle().await;
    };

    apply(script("a", &format!("{note_time} && {mischief}")), &[]).await;
    apply(
        script("b", &look),
        &[("old/a", "two\n"), ("gone/inner/a", DELETED)],
    )
    .await;
    let read = |file: &str| std::fs::read_to_string(file).unwrap();
    assert_eq!(read(&seen), "one\n".repeat(6) + "two\n");

    let attributes = [(".gitattributes", "files/** text eol=crlf\n")];
    apply(script("c", &look), &attributes).await;
    assert_eq!(read(&seen), "one\r\n".repeat(6) + "two\n");

    // The file that nothing touched was written once for the first two, where checkouts are reused.
    let mut stat = Command::new("stat");
    let kind = stat.args(["-f", "-c", "%T", &times]).output().unwrap();
    if ["ext2/ext3\n", "xfs\n", "btrfs\n", "zfs\n"]
        .contains(&&*String::from_utf8_lossy(&kind.stdout))
    {
        let times = read(&times);
        let times = Vec::from_iter(times.lines());
        assert_eq!([times[1] == times[0], times[2] == times[0]], [true, false]);
    }
}
