//! Why the command stops. The exit statuses are those of `env` and `timeout`.

use std::io;
use std::path::Path;

pub struct Failure {
    pub status: i32,
    pub message: String,
}

impl Failure {
    pub fn own(message: impl Into<String>) -> Self {
        Self { status: 125, message: message.into() }
    }

    pub fn refusal(message: String) -> Self {
        Self { status: 126, message }
    }

    pub fn cannot_run(program: &Path, error: &io::Error) -> Self {
        let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Self { status, message: format!("cannot run {}: {error}", program.display()) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::own(error.to_string())
    }
}

impl From<lexopt::Error> for Failure {
    fn from(error: lexopt::Error) -> Self {
        Self::own(format!("{error}\n  see `ravelin --help`"))
    }
}
