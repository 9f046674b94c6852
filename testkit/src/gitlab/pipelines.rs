//! Pipelines, and the commit statuses that are jobs in them.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::api::{Answer, FORBIDDEN, Request};
use super::merge::level_to_write;
use super::model::{Site, stamp};

pub struct Pipeline {
    pub source: &'static str,
    commit: String,
    reference: String,
    /// Its status until it has a job.
    jobless_status: &'static str,
    pub created_at: DateTime<Utc>,
}

impl Pipeline {
    fn new(source: &'static str, commit: String, reference: String) -> Self {
        Self {
            source,
            commit,
            reference,
            jobless_status: "created",
            created_at: Utc::now(),
        }
    }
}

pub struct Job {
    pipeline: u64,
    pub name: String,
    pub status: &'static str,
    description: Option<String>,
    target_url: Option<String>,
    author: &'static str,
    /// A later job has taken its name.
    is_retried: bool,
}

impl Site {
    pub fn jobs_of(&self, pipeline: u64) -> impl Iterator<Item = &Job> {
        self.jobs
            .iter()
            .filter(move |job| job.pipeline == pipeline && !job.is_retried)
    }

    /// `kind` is `head`, `merge` or `train`. The last two run on the head merged into the base.
    pub async fn start_pipeline(&mut self, iid: usize, kind: &str) {
        let found = &self.requests[iid - 1];
        let reference = format!("refs/merge-requests/{iid}/{kind}");
        let mut commit = found.head().to_owned();
        if kind != "head" {
            let merge = ["merge", "--no-ff", "--message", kind, &commit];
            commit = self
                .git
                .build(&self.branches[&found.base], &[&merge], &reference)
                .await
                .unwrap();
        }
        self.pipelines
            .push(Pipeline::new("merge_request_event", commit, reference));
        let pipeline = self.pipelines.len() as u64;
        let name = "ci".to_owned();
        self.jobs.push(Job {
            pipeline,
            name,
            status: "running",
            description: None,
            target_url: None,
            author: "author",
            is_retried: false,
        });
        self.requests[iid - 1].head_pipeline = Some(pipeline);
        let details = self.pipeline_json(pipeline);
        let event = json!({"object_kind": "pipeline", "object_attributes": details, "merge_request": {"iid": iid}});
        self.announce("Pipeline Hook", event);
    }

    /// `failed` is for a `.gitlab-ci.yml` that is invalid, and `skipped` for `[skip ci]`.
    pub fn store_jobless_pipeline(&mut self, iid: usize, jobless_status: &'static str) {
        let commit = self.requests[iid - 1].head().to_owned();
        let reference = format!("refs/merge-requests/{iid}/head");
        self.pipelines.push(Pipeline {
            jobless_status,
            ..Pipeline::new("merge_request_event", commit, reference)
        });
        self.requests[iid - 1].head_pipeline = Some(self.pipelines.len() as u64);
    }

    /// It is worked out anew from the jobs, whatever it was before there were any.
    pub fn pipeline_status(&self, id: u64) -> &'static str {
        let has = |wanted: &&str| self.jobs_of(id).any(|job| job.status == *wanted);
        let worst = ["running", "pending", "failed", "canceled", "success"]
            .into_iter()
            .find(has);
        worst.unwrap_or(self.pipelines[id as usize - 1].jobless_status)
    }

    pub fn pipeline_json(&self, id: u64) -> Value {
        let Pipeline {
            source,
            commit,
            reference,
            created_at,
            ..
        } = &self.pipelines[id as usize - 1];
        let status = self.pipeline_status(id);
        json!({
            "id": id, "project_id": 1, "sha": commit, "ref": reference, "source": source, "status": status,
            "created_at": stamp(*created_at),
        })
    }

    /// A merge request's own and its branch's, newest first.
    pub fn list_pipelines(&self, iid: usize) -> Value {
        let found = &self.requests[iid - 1];
        let own = format!("refs/merge-requests/{iid}/");
        let is_its = |pipeline: &Pipeline| match pipeline.source {
            "external" => pipeline.reference == found.branch && !found.is_fork,
            _ => pipeline.reference.starts_with(&own),
        };
        (1..=self.pipelines.len())
            .rev()
            .filter(|id| is_its(&self.pipelines[id - 1]))
            .map(|id| self.pipeline_json(id as u64))
            .collect()
    }

    /// Like an older GitLab, it ignores `pipeline_id`.
    pub fn list_statuses(&self, request: &Request, commit: &str) -> Value {
        let is_wanted = |job: &Job| {
            self.pipelines[job.pipeline as usize - 1].commit == commit
                && request.admits("name", &job.name)
                && (!job.is_retried || request.get("all") == Some("true"))
        };
        (0..self.jobs.len())
            .filter(|at| is_wanted(&self.jobs[*at]))
            .map(|at| self.job_json(at))
            .collect()
    }

    pub async fn add_status(&mut self, request: &Request<'_>, commit: &str) -> Answer {
        self.git
            .resolve(commit)
            .await
            .ok_or((404, "404 Commit Not Found"))?;
        let states = [
            "pending", "running", "success", "failed", "canceled", "skipped",
        ];
        let status = states
            .into_iter()
            .find(|state| request.get("state") == Some(state))
            .ok_or((400, "state does not have a valid value"))?;
        if ["ref", "target_url", "description"].iter().any(|name| {
            request
                .get(name)
                .is_some_and(|text| text.chars().count() > 255)
        }) {
            return Err((400, "is too long (maximum is 255 characters)"));
        }
        let pipeline = self.pipeline_for(request, commit).await?;
        let name = request.get("name").unwrap_or("default");
        let [description, target_url] =
            ["description", "target_url"].map(|name| request.get(name).map(str::to_owned));
        let latest = self
            .jobs
            .iter()
            .rposition(|job| job.pipeline == pipeline && job.name == name);
        let job = Job {
            pipeline,
            name: name.to_owned(),
            status,
            description,
            target_url,
            author: request.login,
            is_retried: false,
        };
        match latest.map(|at| (at, self.jobs[at].status, status)) {
            Some((_, "pending" | "running", "pending") | (_, "running", "running")) => {
                return Err((400, "Cannot transition status via :enqueue from :pending"));
            }
            Some((at, "pending" | "running", _)) => {
                self.jobs[at] = job;
                return Ok((201, self.job_json(at)));
            }
            Some((at, ..)) => self.jobs[at].is_retried = true,
            None => {}
        }
        self.jobs.push(job);
        Ok((201, self.job_json(self.jobs.len() - 1)))
    }

    /// The newest that fits, or else a new one, which takes the place of whatever its merge request
    /// had.
    async fn pipeline_for(
        &mut self,
        request: &Request<'_>,
        commit: &str,
    ) -> Result<u64, (u16, &'static str)> {
        let fits = |(at, pipeline): &(usize, &Pipeline)| {
            pipeline.commit == commit
                && request.admits("ref", &pipeline.reference)
                && request.admits("pipeline_id", &(at + 1).to_string())
        };
        let found = self
            .pipelines
            .iter()
            .enumerate()
            .rfind(fits)
            .map(|(at, pipeline)| (at as u64 + 1, pipeline.reference.clone()));
        if found.is_none() && request.get("pipeline_id").is_some() {
            return Err((404, "404 Pipeline for pipeline_id, sha and ref Not Found"));
        }
        let holders = self
            .git
            .run(&[
                "branch",
                "--format=%(refname:lstrip=2)",
                "--contains",
                commit,
            ])
            .await;
        let reference = request
            .get("ref")
            .or(found.as_ref().map(|(_, reference)| reference.as_str()))
            .or(holders.lines().next());
        let reference = reference
            .ok_or((404, "404 References for commit Not Found"))?
            .to_owned();
        if request.level < level_to_write(&reference) {
            return Err(FORBIDDEN);
        }
        if let Some((id, _)) = found {
            return Ok(id);
        }
        let id = self.pipelines.len() as u64 + 1;
        let at_tip = self
            .requests
            .iter_mut()
            .filter(|found| found.branch == reference && found.head() == commit && !found.is_fork);
        at_tip.for_each(|found| found.head_pipeline = Some(id));
        self.pipelines
            .push(Pipeline::new("external", commit.to_owned(), reference));
        Ok(id)
    }

    fn job_json(&self, at: usize) -> Value {
        let Job {
            pipeline,
            name,
            status,
            description,
            target_url,
            author,
            ..
        } = &self.jobs[at];
        json!({
            "id": at + 1, "name": name, "status": status, "description": description, "target_url": target_url,
            "pipeline_id": pipeline,
            "ref": self.pipelines[*pipeline as usize - 1].reference, "author": self.user(author), "allow_failure": false,
        })
    }
}
