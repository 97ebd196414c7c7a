//! How a command ends.

use std::{fmt::Display, io, path::Path};

use lab_driver::run::RunError;

pub(crate) const HELP: &str = "\
Exit codes: 0 holds or only measured, 1 fails, 2 bad usage or input, 3 inconclusive, \
4 the lab or its host broke, 130 interrupted.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Fails = 1,
    BadInput = 2,
    Inconclusive = 3,
    Broke = 4,
    Interrupted = 130,
}

impl Exit {
    /// The exit code of a command with both results. A failure outweighs missing evidence.
    pub(crate) fn worst(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |exit| match exit {
            Self::Success => 0,
            Self::Inconclusive => 1,
            Self::Fails => 2,
            Self::BadInput => 3,
            Self::Broke => 4,
            Self::Interrupted => 5,
        })
    }
}

pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

pub(crate) type Outcome = Result<Exit, Failure>;

impl Failure {
    pub(crate) fn bad_input(message: impl Display) -> Self {
        Self { exit: Exit::BadInput, message: message.to_string() }
    }

    pub(crate) fn in_file(path: &Path, problem: impl Display) -> Self {
        Self::bad_input(format!("{}: {problem}", path.display()))
    }

    pub(crate) fn broke(message: impl Display) -> Self {
        Self { exit: Exit::Broke, message: message.to_string() }
    }
}

impl From<RunError> for Failure {
    fn from(error: RunError) -> Self {
        let exit = match error {
            RunError::Interrupted => Exit::Interrupted,
            RunError::OtherKept => Exit::BadInput,
            _ if error.is_bad_input() => Exit::BadInput,
            _ => Exit::Broke,
        };
        Self { exit, message: error.with_causes() }
    }
}

impl From<lab_agent::Error> for Failure {
    fn from(error: lab_agent::Error) -> Self {
        Self::broke(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::broke(error)
    }
}
