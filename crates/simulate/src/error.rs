//! Why a simulation could not be run.

use oarsman_core::ApiError;

/// A fault in the input, which its message places, or a failure of the fake server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {name}: {cause}")]
    Unreadable {
        /// Its path.
        name: String,
        /// Why not.
        cause: String,
    },
    /// A file is no YAML or JSON, or a manifest in it would be refused.
    #[error("{file}:{line}: {cause}")]
    Invalid {
        /// The file's name.
        file: String,
        /// From 1.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// No file holds an object that can be simulated.
    #[error("the input has no {} to simulate{}", kinds.join(" or "), mention(skipped))]
    Empty {
        /// The kinds of workload that could be.
        kinds: Vec<String>,
        /// The kinds that were found.
        skipped: Vec<String>,
    },
    /// With the server's words.
    #[error("--live stores nothing, but a dry run needs the same right as the write: {0}")]
    MayNotDryRun(String),
    /// A request has failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

fn mention(skipped: &[String]) -> String {
    if skipped.is_empty() {
        String::new()
    } else {
        format!("; skipped: {}", skipped.join(", "))
    }
}
