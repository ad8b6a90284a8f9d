//! The tool sets, one a file. Each is a constructor of [`Tools`](crate::Tools).

mod arguments;
mod participant;
mod steward;
