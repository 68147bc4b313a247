//! Embeds the source of the Python runner, which is started as `python3 -m dorsal_runner SOCKET`. The crate only lists
//! the files. The Python code is in the `dorsal_runner` folder.
//!
//! The source ships inside the operator and the command-line tool, not in an image, so any image with Python and
//! pyarrow can run it. Invariant: the runner always has the same version as its worker.

macro_rules! files {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../dorsal_runner/", $name)))),+]
    };
}

/// The name of the folder that must hold [`FILES`]. Its parent must be on Python's module search path.
pub const PACKAGE: &str = "dorsal_runner";

/// Each file's name and content.
pub const FILES: [(&str, &str); 10] = files![
    "__init__.py",
    "__main__.py",
    "confinement.py",
    "function.py",
    "job.py",
    "map_reduce.py",
    "memory.py",
    "supervisor.py",
    "tables.py",
    "tracebacks.py"
];
