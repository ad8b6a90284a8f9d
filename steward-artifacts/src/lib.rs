//! The artifacts of the Steward protocol as plain data.
