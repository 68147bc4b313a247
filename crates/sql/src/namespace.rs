//! Finds what a name stands for: a temporary table, one of the pool's tables or views, `system.*` or
//! `information_schema.*`.
//!
//! A name with a moment stands for the table as it was then, or for the present view over the tables as they were.
//!
//! A view is planned anew for each statement, with the host of the job that reads it. So it follows its tables' changes,
//! and shows its reader nothing that they could not select themselves.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::common::{internal_err, plan_err};
use datafusion::datasource::ViewTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;
use dorsal_error::{Failure, FailureKind};
use dorsal_model::{Moment, ViewDefinition};
use parking_lot::Mutex;

use crate::bind::bind;
use crate::moment::evaluate_text;
use crate::planning::planning;
use crate::schemas::{
    CATALOG, INFORMATION, INFORMATION_TABLES, Listed, PAST, PRESENT, PUBLIC, SYSTEM, Schemas,
};
use crate::script::Step;
use crate::tables::{PoolTable, Table, table_of};
use crate::temporary::check_column_names;
use crate::{Host, Names, Script, StreamInput, StreamView, SystemTable};

const MAX_VIEW_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    state: Arc<SessionState>,
    names: Arc<dyn Names>,
    /// Without a host, every table is empty. That is enough for planning.
    host: Option<Arc<dyn Host>>,
    stream: Option<StreamView>,
    /// The views whose queries are being planned, outermost first.
    within: Vec<String>,
    /// The moment for every table that has none of its own.
    as_of: Option<Moment>,
    /// By their SQL, so that `now()` gives one moment for all the tables that have it.
    moments: Arc<Mutex<HashMap<String, Moment>>>,
}

impl Namespace {
    pub fn of_job(state: Arc<SessionState>, host: Arc<dyn Host>, stream: Option<StreamView>) -> Self {
        Self { host: Some(host.clone()), stream, ..Self::without_rows(state, host) }
    }

    pub fn without_rows(state: Arc<SessionState>, names: Arc<dyn Names>) -> Self {
        Self {
            state,
            names,
            host: None,
            stream: None,
            within: Vec::new(),
            as_of: None,
            moments: Arc::default(),
        }
    }

    pub fn as_of(&self, as_of: Option<Moment>) -> Self {
        Self { as_of, ..self.clone() }
    }

    /// A session that has no temporary tables yet, and its catalog.
    pub fn open(&self) -> Result<(SessionContext, Arc<MemoryCatalogProvider>)> {
        let (catalogs, catalog) = (MemoryCatalogProviderList::new(), Arc::new(MemoryCatalogProvider::new()));
        let public =
            PublicSchema { namespace: self.clone(), temporary: Arc::new(MemorySchemaProvider::new()) };
        catalog.register_schema(
            PRESENT,
            Arc::new(PublicSchema { namespace: self.as_of(None), ..public.clone() }),
        )?;
        catalog.register_schema(PUBLIC, Arc::new(public.clone()))?;
        catalog.register_schema(SYSTEM, Arc::new(SystemSchema(self.host.clone())))?;
        catalog.register_schema(INFORMATION, Arc::new(InformationSchema(self.clone())))?;
        catalogs.register_catalog(CATALOG.into(), Arc::new(PoolCatalog { schemas: catalog.clone(), public }));
        let mut state = SessionState::clone(&self.state);
        state.register_catalog_list(Arc::new(catalogs));
        Ok((SessionContext::new_with_state(state), catalog))
    }

    /// The view's columns, or why it cannot be read. `name` need not exist yet.
    pub async fn view_columns(&self, name: &str, view: &ViewDefinition) -> Result<SchemaRef> {
        let plan = Self::without_rows(self.state.clone(), self.names.clone()).plan_view(name, view).await;
        let (analyzer, options) = (self.state.analyzer(), self.state.config_options());
        let checked = plan.and_then(|plan| planning(|| analyzer.execute_and_check(plan, options, |_, _| {})));
        Ok(checked.map_err(|error| in_view(name, error.into()))?.schema().inner().clone())
    }

    /// A view that cannot be read has no columns, and nor has any view unless `with_columns`.
    pub async fn list(&self, with_columns: bool) -> Result<Schemas> {
        let listed = |name, is_view, columns| Listed { schema: PUBLIC, name, is_view, columns };
        let mut all: Vec<_> =
            self.names.tables().into_iter().map(|(name, columns)| listed(name, false, columns)).collect();
        for name in self.names.view_names() {
            let columns = match self.names.view(&name).filter(|_| with_columns) {
                Some(view) => self.view_columns(&name, &view).await.map_err(Failure::from),
                None => Ok(Schema::empty().into()),
            };
            let columns = match columns {
                Err(failure) if is_the_views_fault(&failure) => Schema::empty().into(),
                other => other?,
            };
            all.push(listed(name, true, columns));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Schemas::new(all)
    }

    async fn plan_view(&self, name: &str, view: &ViewDefinition) -> Result<LogicalPlan> {
        if self.within.iter().any(|outer| outer == name) {
            return plan_err!("view {name} would read itself");
        } else if self.within.len() == MAX_VIEW_DEPTH {
            return plan_err!("views may be nested {MAX_VIEW_DEPTH} deep at most");
        }
        let (context, _) =
            Self { within: [&self.within[..], &[name.into()]].concat(), ..self.clone() }.open()?;
        if let Some(Step::Sql(statement)) = Script::of_view(view)?.steps.pop()
            && let LogicalPlan::Ddl(DdlStatement::CreateView(made)) =
                bind(&context.state(), statement).await?
        {
            check_column_names(name, made.input.schema().fields())?;
            return Ok(Arc::unwrap_or_clone(made.input));
        }
        internal_err!("a view's script makes no view")
    }

    async fn find_view(&self, name: &str) -> Result<Option<Table>> {
        let Some(view) = self.names.view(name) else { return Ok(None) };
        let plan = self.plan_view(name, &view).await.map_err(|error| in_view(name, error.into()))?;
        Ok(Some(Arc::new(ViewTable::new(plan, None))))
    }

    async fn moment(&self, sql: &str) -> Result<Moment> {
        let moment = evaluate_text(&self.state, sql).await?;
        Ok(self.moments.lock().entry(sql.into()).or_insert(moment).clone())
    }

    async fn find_at(&self, name: &str, moment: &Moment) -> Result<Option<Table>> {
        let Some(host) = &self.host else {
            let columns = self.names.columns_at(name, moment);
            return if let Some(columns) = columns {
                Ok(Some(empty(columns)))
            } else {
                self.find_present(name).await
            };
        };
        match host.table_at(name, moment).await? {
            Some(past) => Ok(Some(Arc::new(PoolTable::of_past(host.clone(), name, past)))),
            None => self.find_view(name).await,
        }
    }

    async fn find(&self, name: &str) -> Result<Option<Table>> {
        match &self.as_of {
            Some(moment) if !self.host.as_ref().is_some_and(|host| host.has_created(name)) => {
                self.find_at(name, moment).await
            }
            _ => self.find_present(name).await,
        }
    }

    async fn find_present(&self, name: &str) -> Result<Option<Table>> {
        let Some(layout) = self.names.layout(name)? else { return self.find_view(name).await };
        let Some(host) = &self.host else { return Ok(Some(empty(layout.schema().clone()))) };
        let table = PoolTable::new(host.clone(), name, layout);
        match &self.stream {
            Some(stream) if stream.table == name => match stream.input {
                StreamInput::Rows { .. } => stream.over(Arc::new(table.with_row_ids())).map(Some),
                StreamInput::Windows { .. } => stream.over(Arc::new(table)).map(Some),
            },
            _ => Ok(Some(Arc::new(table))),
        }
    }
}

fn is_the_views_fault(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Invalid | FailureKind::NotFound)
}

/// A place in the view's query is reworded, so that no client points at that place in the user's own script.
fn in_view(name: &str, failure: Failure) -> Failure {
    match is_the_views_fault(&failure) {
        true => failure.kind.because(format!(
            "in view {name}: {}",
            failure.message.replace("Line: ", "its line ").replace(", Column: ", ", column ")
        )),
        false => failure,
    }
}

pub(crate) fn empty(columns: SchemaRef) -> Table {
    Arc::new(EmptyTable::new(columns))
}

#[derive(Debug)]
struct PoolCatalog {
    schemas: Arc<MemoryCatalogProvider>,
    public: PublicSchema,
}

impl CatalogProvider for PoolCatalog {
    fn schema_names(&self) -> Vec<String> {
        self.schemas.schema_names()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        match name.strip_prefix(PAST) {
            Some(moment) => Some(Arc::new(PastSchema { public: self.public.clone(), moment: moment.into() })),
            None => self.schemas.schema(name),
        }
    }
}

#[derive(Debug)]
struct PastSchema {
    public: PublicSchema,
    /// Its SQL.
    moment: String,
}

#[async_trait]
impl SchemaProvider for PastSchema {
    fn table_names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        let PublicSchema { namespace, temporary } = &self.public;
        if temporary.table_exist(name) {
            return plan_err!("{name} is temporary, so it has no history");
        }
        let found = match namespace.moment(&self.moment).await {
            // The moment may be a parameter that has no value yet.
            Err(_) if namespace.host.is_none() && self.moment.contains('$') => {
                namespace.find_present(name).await?
            }
            moment => {
                let moment = moment?;
                namespace.as_of(Some(moment.clone())).find_at(name, &moment).await?
            }
        };
        Ok(Some(found.ok_or_else(|| Failure::no_such_table(name))?))
    }

    fn table_exist(&self, _: &str) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
struct PublicSchema {
    namespace: Namespace,
    temporary: Arc<MemorySchemaProvider>,
}

#[async_trait]
impl SchemaProvider for PublicSchema {
    fn table_names(&self) -> Vec<String> {
        let (names, temporary) = (&self.namespace.names, self.temporary.table_names());
        names.tables().into_iter().map(|(name, _)| name).chain(names.view_names()).chain(temporary).collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        match self.temporary.table(name).await? {
            None => self.namespace.find(name).await,
            found => Ok(found),
        }
    }

    fn register_table(&self, name: String, table: Table) -> Result<Option<Table>> {
        self.temporary.register_table(name, table)
    }

    fn deregister_table(&self, name: &str) -> Result<Option<Table>> {
        self.temporary.deregister_table(name)
    }

    /// Only a temporary table can stand in the way of a new one. Otherwise any user's table could break another's script.
    fn table_exist(&self, name: &str) -> bool {
        self.temporary.table_exist(name)
    }
}

#[derive(Debug)]
struct SystemSchema(Option<Arc<dyn Host>>);

#[async_trait]
impl SchemaProvider for SystemSchema {
    fn table_names(&self) -> Vec<String> {
        SystemTable::ALL.map(|table| table.name().to_owned()).into()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        match (SystemTable::named(name), &self.0) {
            (Some(table), Some(host)) => table_of(host.system_table(table).await?).map(Some),
            (table, _) => Ok(table.map(|table| empty(table.schema()))),
        }
    }

    fn table_exist(&self, name: &str) -> bool {
        SystemTable::named(name).is_some()
    }
}

#[derive(Debug)]
struct InformationSchema(Namespace);

#[async_trait]
impl SchemaProvider for InformationSchema {
    fn table_names(&self) -> Vec<String> {
        INFORMATION_TABLES.map(String::from).into()
    }

    async fn table(&self, name: &str) -> Result<Option<Table>> {
        let schemas = match (self.table_exist(name), &self.0.host) {
            (false, _) => return Ok(None),
            (true, None) => Schemas::default(),
            (true, Some(_)) => self.0.list(name == "columns").await?,
        };
        table_of(schemas.information(name)?).map(Some)
    }

    fn table_exist(&self, name: &str) -> bool {
        INFORMATION_TABLES.contains(&name)
    }
}
