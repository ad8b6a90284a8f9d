//! Spans for `tracing`. Without that feature they vanish, and their fields are not evaluated.

/// Runs a future inside a span, whose parent is the span that is current when it is first polled.
#[cfg(feature = "tracing")]
macro_rules! in_span {
    ($work:expr, $($span:tt)+) => {
        async { tracing::Instrument::instrument($work, tracing::info_span!($($span)+)).await }
    };
}

#[cfg(not(feature = "tracing"))]
macro_rules! in_span {
    ($work:expr, $($span:tt)+) => {
        $work
    };
}

/// Logs an event in the current span.
macro_rules! event {
    ($($event:tt)+) => {
        #[cfg(feature = "tracing")]
        tracing::info!($($event)+);
    };
}

pub(crate) use {event, in_span};
