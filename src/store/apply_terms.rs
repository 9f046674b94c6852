//! Finds applies by project, address, person and result, without reading the others.

use anyhow::Result;
use sha2::{Digest, Sha256};
use sqlx::query;

use super::columns::Columns;
use super::statement::{MAX_ROWS_PER_INSERT, Parameter, Statement};
use super::{ReadTx, Store, Tx, applies};
use crate::domain::pull::Repo;
use crate::domain::rollout::applied::{Applied, SearchTerm};
use crate::domain::{AttemptId, Timestamp};

pub struct ApplySearch<'a> {
    pub repos: &'a [Repo],
    /// An apply must have all of them.
    pub terms: Vec<SearchTerm<'a>>,
    pub since: Option<Timestamp>,
    /// The start and the id of the last apply on the page before.
    pub before: (Timestamp, AttemptId),
    pub limit: usize,
}

impl Store {
    /// Adds the terms of the applies that an earlier version has recorded.
    pub(super) async fn add_earlier_terms(&self) -> Result<()> {
        let sql = "SELECT id FROM applies WHERE has_terms = 0 AND has_changes = 1 LIMIT 500";
        loop {
            let mut tx = self.write().await?;
            let ids = tx.all(query(sql), |row| row.text("id")).await?;
            if ids.is_empty() {
                return Ok(());
            }
            tx.add_terms(&ids).await?;
            tx.commit().await?;
        }
    }
}

impl ReadTx {
    /// Returns applies that had changes, newest first.
    pub async fn search_applies(&mut self, search: &ApplySearch<'_>) -> Result<Vec<Applied>> {
        // The first term's applies are gone through in order, so it had better be the rarest.
        let mut terms = search.terms.clone();
        terms.sort_by_key(|term| match term {
            SearchTerm::Address(_) | SearchTerm::Project(_) => 0,
            SearchTerm::Result("applied") | SearchTerm::Any => 3,
            SearchTerm::Result(_) => 1,
            SearchTerm::Person(_) => 2,
        });
        let mut terms = terms.into_iter();
        let (time, id) = &search.before;
        let mut select = Statement::new(
            "SELECT applies.*, forge, path FROM (SELECT apply_id FROM apply_terms AS found WHERE term = ",
        )
        .bind(hashed(terms.next().unwrap_or(SearchTerm::Any)))
        .sql(" AND (started_at, apply_id) < ")
        .list([Parameter::from(*time), id.0.as_str().into()])
        .maybe(" AND started_at >= ", search.since)
        .sql(" AND repo_id IN ")
        .list(search.repos.iter().map(|repo| repo.id.0.as_str()));
        for term in terms {
            select = select
                .sql(" AND EXISTS (SELECT 1 FROM apply_terms WHERE started_at = found.started_at")
                .sql(" AND apply_id = found.apply_id AND term = ")
                .bind(hashed(term))
                .sql(")");
        }
        let select = select
            .sql(" ORDER BY started_at DESC, apply_id DESC LIMIT ")
            .bind(i64::try_from(search.limit)?)
            .sql(
                ") AS page JOIN applies ON applies.id = apply_id JOIN repos ON repos.id = repo_id
                 ORDER BY started_at DESC, applies.id DESC",
            );
        self.all(select.query(), applies::read).await
    }
}

impl Tx {
    /// Adds the terms that these applies have by now.
    pub(super) async fn add_terms(&mut self, ids: &[AttemptId]) -> Result<()> {
        let ids = || ids.iter().map(|id| id.0.as_str());
        let select = Statement::new(
            "SELECT applies.*, forge, path FROM applies JOIN repos ON repos.id = repo_id
             WHERE has_changes = 1 AND applies.id IN ",
        );
        let with_repo =
            |row: &sqlx::any::AnyRow| Ok((applies::read(row)?, row.text::<String>("repo_id")?));
        let applies = self.all(select.list(ids()).query(), with_repo).await?;
        let mut rows = Vec::new();
        for (apply, repo) in &applies {
            rows.extend(
                apply
                    .search_terms()
                    .into_iter()
                    .map(|term| (hashed(term), apply, repo)),
            );
        }
        for chunk in rows.chunks(MAX_ROWS_PER_INSERT) {
            let row = |(term, apply, repo): &(i64, &Applied, &String)| {
                [
                    Parameter::from(*term),
                    apply.started_at.into(),
                    apply.id.0.as_str().into(),
                    repo.as_str().into(),
                ]
            };
            let insert = Statement::new(
                "INSERT INTO apply_terms (term, started_at, apply_id, repo_id) VALUES ",
            )
            .rows(chunk.iter().map(row))
            .sql(" ON CONFLICT DO NOTHING");
            self.execute(insert.query()).await?;
        }
        let update = Statement::new("UPDATE applies SET has_terms = 1 WHERE id IN ").list(ids());
        self.execute(update.query()).await.map(drop)
    }

    /// Deletes an apply and its terms.
    pub(super) async fn delete_apply(&mut self, id: &AttemptId) -> Result<()> {
        let Some(apply) = self.apply(id).await? else {
            return Ok(());
        };
        let terms = Vec::from_iter(apply.search_terms().into_iter().map(hashed));
        for chunk in terms.chunks(MAX_ROWS_PER_INSERT) {
            let delete = Statement::new("DELETE FROM apply_terms WHERE apply_id = ")
                .bind(id.0.as_str())
                .sql(" AND started_at = ")
                .bind(apply.started_at)
                .sql(" AND term IN ")
                .list(chunk.iter().copied());
            self.execute(delete.query()).await?;
        }
        let delete = query("DELETE FROM applies WHERE id = $1").bind(&id.0);
        self.execute(delete).await.map(drop)
    }
}

/// Returns a term as it is stored. An address can be longer than an index takes.
fn hashed(term: SearchTerm) -> i64 {
    let text = match term {
        SearchTerm::Address(address) => format!("address {address}"),
        SearchTerm::Project(name) => format!("project {name}"),
        SearchTerm::Person(login) => format!("person {}", login.to_lowercase()),
        SearchTerm::Result(result) => format!("result {result}"),
        SearchTerm::Any => String::new(),
    };
    let digest = Sha256::digest(text);
    i64::from_be_bytes(std::array::from_fn(|at| digest[at]))
}
