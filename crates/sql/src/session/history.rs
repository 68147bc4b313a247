//! Runs the statements that restore and purge tables, and make and drop snapshots.

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::sql::sqlparser::ast::Statement as Sql;

use super::{Session, count, no_rows, one_batch};
use crate::definitions::holder_rows;
use crate::moment::evaluate;
use crate::syntax::HistoryVerb;

impl Session {
    pub(super) async fn change_history(
        &self,
        verb: HistoryVerb,
        name: &str,
        moment: Option<Box<Sql>>,
    ) -> Result<SendableRecordBatchStream> {
        let moment = match moment {
            Some(query) => Some(evaluate(&self.state(), *query).await?),
            None => None,
        };
        match (verb, moment) {
            (HistoryVerb::Restore, Some(moment)) => count(self.host.restore(name, &moment).await?),
            (HistoryVerb::Restore, None) => internal_err!("RESTORE has no moment"),
            (HistoryVerb::Purge, _) => one_batch(holder_rows(&self.host.purge(name)?)?),
            (HistoryVerb::CreateSnapshot, moment) => {
                self.host.create_snapshot(name, moment).await.map(|()| no_rows())
            }
            (HistoryVerb::DropSnapshot { if_exists }, _) => {
                self.host.drop_snapshot(name, if_exists).map(|()| no_rows())
            }
        }
    }
}
