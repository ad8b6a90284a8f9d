//! A runner's callback for the end of an attempt.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Calls its function when it is dropped, so that no way of ending can miss it.
pub(crate) struct EndHook {
    call: Option<Box<dyn FnOnce(bool) + Send>>,
    /// What the function is told.
    pub(super) order_ended: bool,
}

impl EndHook {
    pub(crate) fn new(call: impl FnOnce(bool) + Send + 'static) -> Self {
        Self { call: Some(Box::new(call)), order_ended: false }
    }
}

impl Drop for EndHook {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            // A runner's panic must not take the journal's flush with it.
            catch_unwind(AssertUnwindSafe(|| call(self.order_ended))).ok();
        }
    }
}
