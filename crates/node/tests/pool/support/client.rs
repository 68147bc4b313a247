//! A Flight SQL client that gives rows as text.

use std::net::SocketAddr;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    ActionBeginTransactionRequest, ActionBeginTransactionResult, ActionEndTransactionRequest, Any,
    CommandStatementQuery, EndTransaction, ProstMessageExt,
};
use arrow_flight::{Action, FlightClient, FlightDescriptor, Ticket};
use bytes::Bytes;
use dorsal_tls::Tls;
use futures::TryStreamExt;
use prost::Message;
use tonic::Status;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use super::{SERVER_NAME, eventually};

/// With the id of its open transaction.
pub struct Client(pub FlightClient, pub Option<Bytes>);

impl Client {
    pub async fn connect(address: SocketAddr, tls: &Tls) -> Self {
        let tls =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&tls.ca)).domain_name(SERVER_NAME);
        let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap().tls_config(tls).unwrap();
        Self(FlightClient::new(endpoint.connect().await.unwrap()), None).with("authorization", "Bearer owner")
    }

    pub fn with(mut self, header: &str, value: &str) -> Self {
        self.0.add_header(header, value).unwrap();
        self
    }

    pub async fn begin(mut self) -> Self {
        let request =
            Action::new("BeginTransaction", ActionBeginTransactionRequest {}.as_any().encode_to_vec());
        let reply = self.0.do_action(request).await.unwrap().try_next().await.unwrap().unwrap();
        let begun: ActionBeginTransactionResult = Any::decode(reply).unwrap().unpack().unwrap().unwrap();
        Self(self.0, Some(begun.transaction_id))
    }

    pub async fn commit(&mut self) -> Result<(), Status> {
        self.end(EndTransaction::Commit).await
    }

    pub async fn end(&mut self, how: EndTransaction) -> Result<(), Status> {
        let request =
            ActionEndTransactionRequest { transaction_id: self.1.clone().unwrap(), action: how.into() };
        self.0.do_action(Action::new("EndTransaction", request.as_any().encode_to_vec())).await.map(drop)?;
        self.1 = None;
        Ok(())
    }

    pub async fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, Status> {
        let ticket = self.ticket(sql).await?;
        self.get(ticket).await
    }

    /// Starts a query, and reads nothing yet.
    pub async fn stream(&mut self, sql: &str) -> FlightRecordBatchStream {
        let ticket = self.ticket(sql).await.unwrap();
        self.0.do_get(ticket).await.unwrap()
    }

    pub async fn cancel(&mut self, job: &str) -> Result<(), Status> {
        Ok(self.0.do_action(dorsal_protocol::flight::cancel(job)).await.map(drop)?)
    }

    async fn ticket(&mut self, sql: &str) -> Result<Ticket, Status> {
        let command = CommandStatementQuery { query: sql.into(), transaction_id: self.1.clone() };
        let info =
            self.0.get_flight_info(FlightDescriptor::new_cmd(command.as_any().encode_to_vec())).await?;
        Ok(info.endpoint[0].ticket.clone().unwrap())
    }

    pub async fn get(&mut self, ticket: Ticket) -> Result<Vec<String>, Status> {
        let batches: Result<Vec<_>, FlightError> = self.0.do_get(ticket).await?.try_collect().await;
        Ok(lines(&batches?))
    }

    pub async fn rows(&mut self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{sql}\n{}", error.message()))
    }

    pub async fn error(&mut self, sql: &str) -> Status {
        self.try_rows(sql).await.expect_err(sql)
    }

    /// Asserts that the query fails with a message that has `cause` in it.
    pub async fn refuses(&mut self, sql: &str, cause: &str) {
        let error = self.error(sql).await;
        assert!(error.message().contains(cause), "{sql}\n{}", error.message());
    }

    pub async fn until(&mut self, sql: &str, expected: &[&str]) {
        eventually(async || (self.rows(sql).await == expected).then_some(())).await;
    }
}

/// Each row's values, joined by `|`.
pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        let line =
            |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines
}

/// The first word or words of each line of the physical plan, less projections.
pub async fn outline(client: &mut Client, sql: &str) -> String {
    let plan = client.rows(&format!("EXPLAIN {sql}")).await.remove(1);
    let lines = plan
        .trim_start_matches("physical_plan|")
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("Project"));
    let name = |line: &str| {
        if line.starts_with("Subtasks") { line.into() } else { line.split(':').next().unwrap().to_owned() }
    };
    lines.map(name).collect::<Vec<_>>().join(" < ")
}
