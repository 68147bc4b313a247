//! The job that deletes a table's old rows. It is a plain `DELETE`.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use dorsal_planner::{Parameters, Predicate};
use futures::TryStreamExt;
use jiff::civil::Date;

use super::registry::{Origin, Running};
use super::transaction::Transaction;
use crate::failure::Result;
use crate::worker::Worker;

pub(crate) async fn delete_before(worker: &Arc<Worker>, table: &str, column: &str, day: Date) -> Result<()> {
    let condition = format!("{} < '{day}'", Ident::with_quote('"', column));
    let delete = Predicate::parse(table, &condition, &Parameters::new())?.delete_matches()?;
    let job = Running::chore(worker, Origin::Retention);
    let transact = async {
        let transaction = Transaction::begin(job.clone(), worker.fresh_snapshot().await?);
        let deleting = transaction.clone();
        job.run(async move { Ok(deleting.execute(delete).await?.try_next().await?) }).await?;
        transaction.commit(None).await.map(drop)
    };
    job.end_with(transact.await)?;
    tracing::info!(job = %job.id(), table, before = %day, "deleted the rows past their retention");
    Ok(())
}
