//! Plays events, one at a time. After each, the server does all that it can before the promises are
//! checked.

use sqlx::Row;
use testkit::forge::Role;
use testkit::slack::{Envelope, Member, Message};
use testkit::until;
use testkit::world::World;

use super::checks;
use super::engines::{self, Ending};
use super::events::{Event, pick};
use super::outside::{Change, Edits, Landing, OpenPull, Outside, PROJECTS, files_of, resource};
use crate::support::*;
use crate::talk::{begin_talking, deliver, until_delivered};

const BUTTONS: [&str; 3] = ["Apply", "Retry", "Recheck"];
/// More rounds of people's answers than any history needs.
const MAX_ROUNDS: usize = 40;
const LAST_COMMAND: &str = "FROM audit ORDER BY id DESC LIMIT 1";

pub struct History<'a> {
    world: &'a mut World,
    pub outside: Outside,
}

impl<'a> History<'a> {
    pub async fn begin(world: &'a mut World) -> Self {
        engines::install(world);
        engines::create_states(world);
        // An apply that is kept waiting takes up an engine.
        world.setup.parallelism = PROJECTS.len() + 2;
        world.setup.direct_push_grace = "0s";
        world.setup.limits = "commands_per_minute = 1000".to_owned();

        let manifest = PROJECTS
            .map(|(name, upstream)| format!("- {{dir: {name}, depends_on: {upstream:?}}}\n"));
        let mut files = vec![(
            "planwire.yaml".to_owned(),
            format!("projects:\n{}", manifest.concat()),
        )];
        for (project, (name, _)) in PROJECTS.iter().enumerate() {
            files.push((format!("{name}/main.tf"), resource(project)));
        }
        let names = PROJECTS.map(|(name, _)| name);
        begin_talking(world, "", &names, &borrowed(&files)).await;

        let mut history = Self {
            world,
            outside: Outside::default(),
        };
        history.look().await;
        history
    }

    pub async fn play(&mut self, event: Event) {
        self.outside.step += 1;
        println!("{}. {event:?}", self.outside.step);
        match event {
            Event::Open { projects } => self.open(projects).await,
            Event::Push {
                which,
                project,
                reverts,
            } => self.push(which, project, reverts).await,
            Event::Approve { which } => self.approve(which).await,
            Event::Merge { which } => self.merge(which).await,
            Event::PushDirectly { project } => self.push_directly(project).await,
            Event::Drift { project } => self.drift(project),
            Event::EndApply { which, ending } => self.end_apply(which, ending).await,
            Event::Crash => self.world.stop(),
            Event::Restart => self.restart().await,
            _ if self.is_server_down() => {}
            Event::LoseWebhooks => self.world.relay.forward_to(None),
            Event::RestoreWebhooks => self.world.relay.forward_to(Some(self.world.webhook_url())),
            Event::Lock { project } => self.lock(project).await,
            Event::UnlockAll => self.unlock_all().await,
            Event::Press { which } => self.press(which).await,
            Event::Resolve { which } => self.resolve(which).await,
        }
        self.until_quiet().await;
        self.look().await;
    }

    pub fn is_server_down(&self) -> bool {
        self.world.planwire.is_none()
    }

    /// Lets the server catch up and every apply succeed, with nobody's help.
    pub async fn come_to_rest(&mut self) {
        self.play(Event::Restart).await;
        self.finish_applies().await;
        checks::no_merge_is_forgotten(self.world, &self.outside).await;
    }

    /// Gives an answer to whatever waits for a person.
    pub async fn mend(&mut self) {
        self.play(Event::UnlockAll).await;
        for round in 0..MAX_ROUNDS {
            self.play(Event::Resolve { which: 0 }).await;
            self.finish_applies().await;
            until_delivered(self.world).await;
            let is_in_doubt = self
                .outside
                .projects
                .iter()
                .any(|project| project.is_in_doubt);
            if self.buttons().is_empty() && !is_in_doubt {
                break;
            }
            self.play(Event::Press { which: round }).await;
        }
        checks::all_is_applied(self.world, &self.outside).await;
    }

    /// The states that the server has projects in. They only show how much the histories cover.
    pub async fn target_states(&self) -> Vec<String> {
        let mut database = self.world.database().await;
        let rows = sqlx::query("SELECT DISTINCT state_kind FROM targets").fetch_all(&mut database);
        rows.await.unwrap().iter().map(|row| row.get(0)).collect()
    }

    async fn finish_applies(&mut self) {
        while !engines::waiting(self.world).is_empty() {
            self.play(Event::EndApply {
                which: 0,
                ending: Ending::Applies,
            })
            .await;
        }
    }

    /// Waits until the only work left is the applies that are kept waiting, and messages to Slack,
    /// which are paced.
    async fn until_quiet(&self) {
        if self.is_server_down() {
            return;
        }
        until("Planwire to wait for the history", async || {
            let waiting = engines::waiting(self.world).len();
            let soon = chrono::Utc::now().timestamp_millis() + 3_000;
            let is_quiet = format!(
                "repos WHERE (SELECT COUNT(*) FROM targets WHERE state_kind = 'running') = {waiting}
                 AND NOT EXISTS (SELECT 1 FROM jobs WHERE queue NOT IN ('slack', 'apply')
                                 AND (claim IS NOT NULL OR run_at < {soon}))"
            );
            (self.world.count(&is_quiet).await == 1).then_some(())
        })
        .await;
    }

    /// Brings the record up to date with what anyone can see, and checks it.
    async fn look(&mut self) {
        for project in 0..PROJECTS.len() {
            self.outside
                .observe(project, engines::value(self.world, project));
        }
        for open in &mut self.outside.pulls {
            let status = self.world.forge.statuses(&open.pull.head, PLAN).await.pop();
            if status.is_some_and(|status| status.state != "pending") {
                let comments = self.world.forge.comments(open.pull.number).await;
                open.shown = Some(Change::all_in(&comments.concat()));
            }
        }
        let running = engines::waiting(self.world);
        for apply in running.iter().filter(|apply| apply.is_new()) {
            println!("   {:?} starts", apply.change);
            let project = apply.change.project();
            if std::mem::take(&mut self.outside.projects[project].is_confirmed) {
                self.outside.permitted.insert(apply.change);
            }
            checks::may_start(&self.outside, apply, &running);
            self.outside.projects[project].last_applied = apply.steps.clone();
        }
        checks::no_false_green(self.world, &self.outside).await;
    }

    fn new_edits(&self, projects: &[usize]) -> Edits {
        let edit = |&project| {
            (
                (project, self.outside.step),
                self.outside.new_value(project),
            )
        };
        projects.iter().map(edit).collect()
    }

    async fn open(&mut self, projects: [usize; 2]) {
        let edits = self.new_edits(&projects);
        let title = format!("Step {}", self.outside.step);
        let pull = self
            .world
            .open_pull(&title, &borrowed(&files_of(&edits)))
            .await;
        self.outside.pulls.push(OpenPull {
            pull,
            edits,
            shown: None,
            approved: None,
        });
    }

    async fn push(&mut self, which: usize, project: usize, reverts: bool) {
        let value = if reverts {
            self.outside.projects[project].value
        } else {
            self.outside.new_value(project)
        };
        let step = self.outside.step;
        let Some(open) = pick(&mut self.outside.pulls, which) else {
            return;
        };
        open.edits.insert((project, step), value);
        let branch = &open.pull.branch;
        let files = files_of(&open.edits);
        open.pull.head = self
            .world
            .push(branch, branch, "More", &borrowed(&files))
            .await;
        open.shown = None;
        open.approved = None;
    }

    async fn approve(&mut self, which: usize) {
        let Some(open) = pick(&mut self.outside.pulls, which) else {
            return;
        };
        next_second().await;
        self.world
            .forge
            .approve(Role::Reviewer, open.pull.number)
            .await;
        open.approved = open.shown.clone();
        next_second().await;
    }

    async fn merge(&mut self, which: usize) {
        let Some(at) = pick(0..self.outside.pulls.len(), which) else {
            return;
        };
        let open = self.outside.pulls.remove(at);
        let method = ["merge", "squash", "rebase"][self.outside.step % 3];
        let commit = self.world.merge(&open.pull, method).await;
        let reviewed = open.approved.or(open.shown).unwrap_or_default();
        println!("   #{} lands with {reviewed:?}", open.pull.number);
        self.outside.permitted.extend(reviewed);
        self.outside.landings.push(Landing {
            commit,
            edits: open.edits,
        });
    }

    async fn push_directly(&mut self, project: usize) {
        let edits = self.new_edits(&[project]);
        let files = files_of(&edits);
        let commit = self
            .world
            .push("main", "main", "Unreviewed", &borrowed(&files))
            .await;
        self.outside.landings.push(Landing { commit, edits });
    }

    fn drift(&mut self, project: usize) {
        let running = engines::waiting(self.world);
        if running
            .iter()
            .all(|apply| apply.change.project() != project)
        {
            engines::set_value(self.world, project, self.outside.new_value(project));
            self.outside.projects[project].is_set_by_hand = true;
        }
    }

    async fn end_apply(&mut self, which: usize, ending: Ending) {
        let Some(apply) = pick(engines::waiting(self.world), which) else {
            return;
        };
        let change = apply.change;
        apply.end(ending).await;
        let project = &mut self.outside.projects[change.project()];
        project.is_in_doubt |= ending == Ending::Dies;
        if ending == Ending::Applies && engines::value(self.world, change.project()) == change.to {
            project.is_set_by_hand = false;
            self.outside.changes_applied += usize::from(change.from != change.to);
        }
    }

    async fn restart(&mut self) {
        self.world.stop();
        let stopped_at = chrono::Utc::now();
        self.world.start().await;
        self.world.until_polled_after(stopped_at).await;
    }

    /// The author holds the locks, and the reviewer presses the buttons, as a holder may apply
    /// through their own lock.
    async fn lock(&mut self, project: usize) {
        let command = format!("lock {} -p {}", self.world.forge.repo, PROJECTS[project].0);
        if self.slash(Member::Author, &command).await {
            self.outside.projects[project].is_locked = true;
        }
    }

    async fn unlock_all(&mut self) {
        for (project, (name, _)) in PROJECTS.iter().enumerate() {
            if std::mem::take(&mut self.outside.projects[project].is_locked) {
                let command = format!("unlock {} -p {name}", self.world.forge.repo);
                assert!(self.slash(Member::Author, &command).await);
            }
        }
    }

    async fn resolve(&mut self, which: usize) {
        let in_doubt = (0..PROJECTS.len()).filter(|at| self.outside.projects[*at].is_in_doubt);
        let Some(at) = pick(in_doubt, which) else {
            return;
        };
        let command = format!(
            "resolve {} -p {} --reason looked",
            self.world.forge.repo, PROJECTS[at].0
        );
        assert!(self.slash(Member::Reviewer, &command).await);
        let project = &mut self.outside.projects[at];
        project.is_in_doubt = false;
        project.is_set_by_hand = true;
        project.landings_reached = self.outside.landings.len();
    }

    /// Those about merges. An open pull has no **Apply**, as applying before the merge is off.
    fn buttons(&self) -> Vec<(Message, &'static str)> {
        let mut found = Vec::new();
        for message in self.world.slack.messages() {
            let labels = message.button_labels();
            let offered = BUTTONS.into_iter().filter(|label| labels.contains(label));
            found.extend(offered.map(|label| (message.clone(), label)));
        }
        found
    }

    async fn press(&mut self, which: usize) {
        let Some((message, label)) = pick(self.buttons(), which) else {
            return;
        };
        let click = self
            .world
            .slack
            .click(Member::Reviewer, &message, label)
            .unwrap();
        let is_done = self.give(click).await;
        println!("   {label} is {}", if is_done { "done" } else { "refused" });
        if is_done && label == "Apply" {
            // A thread's root has the button too, and names no project. The audit trail does.
            let detail = self.world.text(&format!("detail {LAST_COMMAND}")).await;
            for (project, (name, _)) in self.outside.projects.iter_mut().zip(PROJECTS) {
                project.is_confirmed |= detail.contains(&format!("{name:?}"));
            }
        }
    }

    async fn slash(&self, member: Member, text: &str) -> bool {
        self.give(self.world.slack.slash(member, text)).await
    }

    /// Gives a command, and returns whether it was carried out.
    async fn give(&self, command: Envelope) -> bool {
        let finished = "audit WHERE finished_at IS NOT NULL";
        let earlier = self.world.count(finished).await;
        deliver(self.world, vec![command]).await;
        until_rows(self.world, finished, earlier + 1).await;
        self.world.text(&format!("outcome {LAST_COMMAND}")).await == "done"
    }
}
