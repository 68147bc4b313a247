//! The page's calls. Values travel as text, since JavaScript's numbers would round them.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Instant;

use anyhow::anyhow;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use dorsal_crds::model::SubtaskCounts;
use dorsal_node::protocol::only_reads;
use dorsal_storage::type_name;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::results::{Held, Results};
use crate::client::{Answer, Session};
use crate::output::{self, Format};

const GONE: &str = "This result is no longer kept. Run the cell again.";

struct Notebook {
    session: Session,
    results: Results,
}

type Shared = State<Arc<Notebook>>;

pub(super) fn routes(session: Session) -> Router {
    Router::new()
        .route("/{token}/run", post(run))
        .route("/{token}/peek", post(peek))
        .route("/{token}/results/{id}/rows/{skip}/{count}", get(rows))
        .route("/{token}/results/{id}/csv", get(csv))
        .with_state(Arc::new(Notebook { session, results: Results::default() }))
}

#[derive(Deserialize)]
struct Script {
    sql: String,
}

struct Refusal(StatusCode, String);

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::BAD_GATEWAY, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

impl Notebook {
    fn held(&self, id: &str) -> Result<Arc<Held>, Refusal> {
        self.results.get(id).ok_or_else(|| Refusal(StatusCode::GONE, GONE.into()))
    }
}

/// Gives lines of JSON: progress, and then a result or an error. Closing the request stops the job.
async fn run(State(notebook): Shared, Json(Script { sql }): Json<Script>) -> Body {
    let (sender, progress) = mpsc::channel(1);
    let outcome = stream::once(async move {
        let started = Instant::now();
        let show = |subtasks: SubtaskCounts| drop(sender.try_send(json!({"progress": subtasks})));
        match notebook.session.run(&sql, show, |answer| Held::read(sql.clone(), answer)).await {
            Ok(held) => {
                let summary = summary(&held, started.elapsed().as_secs_f64());
                notebook.results.keep(held);
                json!({"result": summary})
            }
            Err(error) => {
                let message = format!("{error:#}");
                json!({"error": message, "pointer": output::point_at(&sql, &message)})
            }
        }
    });
    let events = stream::select(ReceiverStream::new(progress), outcome);
    Body::from_stream(events.map(|event| Ok::<_, Infallible>(format!("{event}\n"))))
}

fn summary(held: &Held, seconds: f64) -> Value {
    let columns = held.schema.fields().iter().map(|field| {
        json!({"name": field.name(), "type": type_name(field.data_type()), "isNumber": field.data_type().is_numeric()})
    });
    let columns: Vec<_> = columns.collect();
    json!({"id": held.id, "columns": columns, "rows": held.rows, "isCut": held.is_cut, "seconds": seconds})
}

/// For the page's own small queries, whose results are not kept.
async fn peek(
    State(notebook): Shared,
    Json(Script { sql }): Json<Script>,
) -> Result<impl IntoResponse, Refusal> {
    Ok(Json(notebook.session.texts(&sql).await?))
}

async fn rows(
    State(notebook): Shared,
    Path((_, id, skip, count)): Path<(String, String, usize, usize)>,
) -> Result<impl IntoResponse, Refusal> {
    Ok(Json(notebook.held(&id)?.page(skip, count)?))
}

/// A result that was cut is queried again, so that no download lacks rows. If that fails halfway, so does the download.
async fn csv(
    State(notebook): Shared,
    Path((_, id)): Path<(String, String)>,
) -> Result<impl IntoResponse, Refusal> {
    let held = notebook.held(&id)?;
    let Answer { schema, batches } = match held.is_cut {
        false => Answer {
            schema: held.schema.clone(),
            batches: stream::iter(held.batches.clone()).map(Ok).boxed(),
        },
        true if only_reads(&held.sql) => {
            notebook.session.run(&held.sql, drop, |answer| ready(Ok(answer))).await?
        }
        true => {
            return Err(
                anyhow!("Only some rows are kept, and the script writes, so it is not run again.").into()
            );
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=result.csv"),
    ];
    Ok((headers, Body::from_stream(output::encode(Format::Spreadsheet, schema, batches)?)))
}
