//! Converts the loader's errors to the worker's [`Failure`], with a summary that quotes no value.

use dorsal_error::{Failure, FailureKind};

use crate::{LoadError, StoreError, without_folder_values};

/// For a message whose only values are those in the names of `key=value` folders.
pub fn failure_naming_files(kind: FailureKind, message: &str) -> Failure {
    kind.because(message).summarised(without_folder_values(message))
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        FailureKind::Invalid.because(&error).summarised(error.summary())
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Invalid(cause) | StoreError::NoMatch(cause) => FailureKind::Invalid.because(cause),
            StoreError::Unreachable(cause) => failure_naming_files(FailureKind::Unavailable, &cause),
        }
    }
}
