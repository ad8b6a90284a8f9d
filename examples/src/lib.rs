//! Programs that use Steward through its public API alone. They are in `examples/`.
