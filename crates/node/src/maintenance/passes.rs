//! The loop of a chore that is done in passes, with a fixed rest between them.

use std::time::Duration;

use dorsal_error::Failure;
use tokio::time::sleep;

/// Runs `pass` after each `interval` if it `is_due`, and never returns. A pass gives its problem, if it has one. The
/// problem is logged as "cannot `aim` yet", and only once while it stays the same.
pub(super) async fn repeat<Pass: Future<Output = Option<Failure>>>(
    interval: Duration,
    aim: &str,
    is_due: impl Fn() -> bool,
    pass: impl Fn() -> Pass,
) {
    let mut last_problem = None;
    loop {
        sleep(interval).await;
        if is_due() {
            let problem = pass().await;
            if let Some(cause) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!(kind = ?cause.kind, cause = cause.public(), "cannot {aim} yet");
            }
            last_problem = problem;
        }
    }
}
