//! Checks and stand-ins for authors of bindings.
