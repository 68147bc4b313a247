//! Runs the functions that a script has defined in Python, for one job on this worker.
//!
//! A call takes an idle process that has its function, or starts one. The processes end with the job.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use datafusion::error::Result as SqlResult;
use dorsal_error::{FailureKind, Result};
use dorsal_exec::python::{Interpreter, PythonFunction};
use dorsal_exec::spill::Resources;
use dorsal_model::JobId;
use dorsal_runtime::block_on;
use parking_lot::Mutex;

use super::process::{Process, PythonRunner};

pub(crate) struct Functions {
    runner: PythonRunner,
    job: JobId,
    resources: Resources,
    idle: Mutex<HashMap<PythonFunction, Vec<Process>>>,
}

impl Functions {
    pub fn new(runner: PythonRunner, job: &JobId, resources: &Resources) -> Arc<Self> {
        Arc::new(Self { runner, job: job.clone(), resources: resources.clone(), idle: Mutex::default() })
    }

    async fn run(&self, function: &PythonFunction, arguments: RecordBatch) -> Result<ArrayRef> {
        let idle = self.idle.lock().get_mut(function).and_then(Vec::pop);
        let mut process = match idle {
            Some(process) => process,
            None => Process::define(self.runner.clone(), &self.job, &self.resources, function).await?,
        };
        let (rows, results) = (arguments.num_rows(), process.call(arguments).await?);
        self.idle.lock().entry(function.clone()).or_default().push(process);
        // The runner has checked both, but the function's own code runs in that process.
        match results.first().map(RecordBatch::columns) {
            Some([values]) if values.len() == rows && values.data_type() == function.result_type() => {
                Ok(values.clone())
            }
            _ => Err(FailureKind::Python
                .because(format!("the process of {} has given a wrong reply", function.name))),
        }
    }
}

impl Interpreter for Functions {
    fn call(&self, function: &PythonFunction, arguments: Vec<ArrayRef>) -> SqlResult<ArrayRef> {
        let arguments = RecordBatch::try_from_iter(arguments.into_iter().map(|argument| ("", argument)))?;
        match arguments.num_rows() {
            0 => Ok(new_empty_array(function.result_type())),
            _ => Ok(block_on(self.run(function, arguments))?),
        }
    }
}
