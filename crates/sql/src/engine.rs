//! DataFusion as Dorsal sets it up, once for each worker.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateDefaults, TaskContext};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use dorsal_exec::functions;
use dorsal_exec::spill::Resources;
use dorsal_model::ViewDefinition;

use crate::namespace::Namespace;
use crate::rules::{DatePlusTime, IntervalOperators, KeepSorts, analyzer_rules, optimizer_rules};
use crate::schemas::{CATALOG, PUBLIC};
use crate::session::{Session, count, one_batch};
use crate::{Description, Host, Listed, Names, RowSource, Script, StreamInput, description, literal_rows};

#[derive(Debug)]
pub struct Engine {
    pub(crate) state: Arc<SessionState>,
}

impl Engine {
    pub fn new() -> Result<Self> {
        let runtime = RuntimeEnvBuilder::new().build_arc()?;
        runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;

        let mut planners = SessionStateDefaults::default_expr_planners();
        planners.insert(0, Arc::new(DatePlusTime));
        planners.insert(0, Arc::new(IntervalOperators));
        let mut rules = PhysicalOptimizer::new().rules;
        // This rule yields by Tokio's task budget, which executor threads do not have.
        rules.retain(|rule| rule.name() != "EnsureCooperative");
        // Dorsal's scans take no physical filter, and predicate pushdown could move a condition ahead of its guard.
        rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
        rules.insert(1, Arc::new(KeepSorts));
        let state = functions::session(config()?)
            .with_runtime_env(runtime)
            .with_expr_planners(planners)
            .with_table_function_list(SessionStateDefaults::default_table_functions())
            .with_analyzer_rules(analyzer_rules())
            .with_optimizer_rules(optimizer_rules())
            .with_physical_optimizer_rules(rules)
            .build();
        Ok(Self { state: Arc::new(state) })
    }

    /// Runs the script's statements in order, and returns the rows of the last statement.
    pub async fn run_script(&self, script: Script, host: Arc<dyn Host>) -> Result<SendableRecordBatchStream> {
        if let Some((table, rows)) = literal_rows::of(&script, &*host) {
            return count(host.insert(&table, RowSource::Gathered(one_batch(rows)?)).await?);
        }
        self.session(&script, host).await?.run(script).await
    }

    /// Runs a script that ends in a query, and plans that query as a mapReduce source. Where possible, its rows stay on
    /// the workers that produce them.
    pub async fn run_map_source(
        &self,
        script: Script,
        keep_together: &[String],
        host: Arc<dyn Host>,
    ) -> Result<RowSource> {
        self.session(&script, host).await?.run_map_source(script, keep_together).await
    }

    /// For each column of a stream's query, the column of the followed table that it copies, if the query never combines
    /// rows that differ in that column. Such groups can be computed apart.
    pub async fn stream_groups(
        &self,
        script: Script,
        input: &StreamInput,
        host: Arc<dyn Host>,
    ) -> Result<Vec<Option<String>>> {
        Ok(self.session(&script, host).await?.trace(script, input).await?.groups)
    }

    /// The parameter and result types of an [unbound](crate::Prepared::unbound) script. Nothing runs, and no row is
    /// read.
    pub async fn describe(
        &self,
        script: Script,
        parameters: &[String],
        names: Arc<dyn Names>,
    ) -> Result<Description> {
        let namespace = Namespace::without_rows(self.state.clone(), names).as_of(script.moment().cloned());
        description::describe(&namespace, script, parameters).await
    }

    /// Every table and view, with the built-in ones. A view has its columns only `with_columns`, and if it can be read.
    pub async fn list(&self, names: Arc<dyn Names>, with_columns: bool) -> Result<Vec<Listed>> {
        Ok(Namespace::without_rows(self.state.clone(), names).list(with_columns).await?.tables)
    }

    /// Fails if the view cannot be read.
    pub async fn check_view(&self, name: &str, view: &ViewDefinition, names: Arc<dyn Names>) -> Result<()> {
        Namespace::without_rows(self.state.clone(), names).view_columns(name, view).await.map(drop)
    }

    async fn session(&self, script: &Script, host: Arc<dyn Host>) -> Result<Session> {
        let task = self.context_with(host.resources())?;
        Session::new(
            Namespace::of_job(self.state.clone(), host.clone(), script.stream.clone())
                .as_of(script.moment().cloned()),
            host,
            task,
            script,
        )
        .await
    }

    /// The context has no function registries, because a plan already holds the functions that it calls.
    fn context_with(&self, resources: &Resources) -> Result<Arc<TaskContext>> {
        let (memory_pool, disk_manager) = (resources.memory.clone(), resources.spill.disk_manager()?);
        let runtime =
            Arc::new(RuntimeEnv { memory_pool, disk_manager, ..RuntimeEnv::clone(self.state.runtime_env()) });
        let (id, config) = (String::new(), self.state.config().clone());
        Ok(Arc::new(TaskContext::new(None, id, config, [].into(), [].into(), [].into(), [].into(), runtime)))
    }
}

fn config() -> Result<SessionConfig> {
    let mut config = SessionConfig::new()
        // Parallelism belongs to the scheduler.
        .with_target_partitions(1)
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(CATALOG, PUBLIC);
    for (option, value) in [
        // Dorsal's scans take no dynamic filters.
        ("optimizer.enable_dynamic_filter_pushdown", "false"),
        // The cut can make a group key nullable, which this check would refuse.
        ("execution.skip_physical_aggregate_schema_check", "true"),
        // Many clients cannot read Arrow's view types.
        ("optimizer.expand_views_at_output", "true"),
        ("sql_parser.map_string_types_to_utf8view", "false"),
        // An inner ORDER BY can decide which rows an outer LIMIT keeps.
        ("sql_parser.enable_subquery_sort_elimination", "false"),
        // So that errors can give a line and column.
        ("sql_parser.collect_spans", "true"),
    ] {
        config.options_mut().set(&format!("datafusion.{option}"), value)?;
    }
    Ok(config)
}
