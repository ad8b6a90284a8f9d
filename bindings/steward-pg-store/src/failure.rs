//! Why a request failed, sorted by whether the server may have acted on it.

use std::error::Error;
use std::iter::successors;

use steward_core::StoreError;
use tokio_postgres::error::{Severity, SqlState};

pub(crate) enum Failure {
    /// The request was not sent, or the server answered that it did not carry it out.
    Refused(String),
    /// The connection broke or went silent. The request may have been carried out.
    Lost(String),
    Store(StoreError),
}

impl Failure {
    /// The same failure, met before the request itself was sent.
    pub(crate) fn before_sending(self) -> Self {
        match self {
            Self::Lost(cause) => Self::Refused(cause),
            other => other,
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(answer) = error.as_db_error() else {
            let causes = successors(Some(&error as &dyn Error), |&error| error.source());
            let causes: Vec<_> = causes.map(|cause| cause.to_string().to_lowercase()).collect();
            return Self::Lost(causes.join(": "));
        };
        // The detail is left out: it can quote a record.
        let cause = answer.message().replace('\n', " ");
        match answer.parsed_severity() {
            _ if *answer.code() == SqlState::UNIQUE_VIOLATION => Self::Store(StoreError::Damaged {
                place: "the table steward.relationships".to_owned(),
                cause: "it is behind the table steward.records".to_owned(),
            }),
            Some(Severity::Error) => Self::Refused(cause),
            _ => Self::Lost(cause),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
