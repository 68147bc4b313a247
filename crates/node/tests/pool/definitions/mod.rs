//! Tables and views that SQL makes, and the columns that manifests change.

mod manifests;
mod races;
mod random;
mod rights;
