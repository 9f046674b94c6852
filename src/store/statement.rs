//! Builds a statement whose conditions or parameters vary. The builder in `sqlx` writes `?` for each
//! parameter when the database is chosen at run time, and PostgreSQL does not take that.

use sqlx::AssertSqlSafe;

use super::columns::Query;

/// The most rows in one `INSERT`, as both databases limit the parameters of a statement.
pub const MAX_ROWS_PER_INSERT: usize = 500;

pub struct Statement {
    sql: String,
    parameters: Vec<Parameter>,
}

pub enum Parameter {
    Text(String),
    Number(i64),
}

impl Statement {
    pub fn new(sql: &'static str) -> Self {
        Self {
            sql: sql.to_owned(),
            parameters: Vec::new(),
        }
    }

    pub fn sql(mut self, sql: &'static str) -> Self {
        self.sql.push_str(sql);
        self
    }

    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        self.parameters.push(value.into());
        self.sql += &format!("${}", self.parameters.len());
        self
    }

    /// Adds values in brackets. With none, it adds a list that nothing is in.
    pub fn list<T: Into<Parameter>>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        let mut values = values.into_iter();
        self = match values.next() {
            Some(first) => self.sql("(").bind(first),
            None => self.sql("(NULL"),
        };
        values
            .fold(self, |it, value| it.sql(", ").bind(value))
            .sql(")")
    }

    /// Adds `sql` and then the value, if there is one.
    pub fn maybe(self, sql: &'static str, value: Option<impl Into<Parameter>>) -> Self {
        match value {
            Some(value) => self.sql(sql).bind(value),
            None => self,
        }
    }

    /// Adds the rows of an `INSERT`, of which there must be at least one.
    pub fn rows<const N: usize>(mut self, rows: impl IntoIterator<Item = [Parameter; N]>) -> Self {
        for (at, row) in rows.into_iter().enumerate() {
            self = self.sql(if at == 0 { "" } else { ", " }).list(row);
        }
        self
    }

    pub fn query(self) -> Query<'static> {
        let bind = |query: Query<'static>, parameter| match parameter {
            Parameter::Text(text) => query.bind(text),
            Parameter::Number(number) => query.bind(number),
        };
        let query = sqlx::query(AssertSqlSafe(self.sql));
        self.parameters.into_iter().fold(query, bind)
    }
}

impl From<&str> for Parameter {
    fn from(text: &str) -> Self {
        Self::Text(super::columns::storable(text))
    }
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}
