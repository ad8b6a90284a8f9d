//! How a runner finds out, just before it changes something, that it has been replaced.

use std::sync::Arc;

use super::line::Line;
use super::permit::ActError;
use crate::debug::debug;
use crate::engine::State;

/// An attempt's hold on its order. It comes from [`Permit::lease`](crate::Permit::lease).
///
/// A process can stall for so long that another takes its order up. A change that is safe to repeat
/// is then made again at once, and the stalled one must not land on top of what followed.
/// The default is for a change that belongs to no attempt, and is always held.
#[derive(Clone, Default)]
pub struct Lease(pub(super) Option<Arc<Line>>);

debug!(Lease);

impl Lease {
    /// Asks the store, and fails unless the attempt still has its order. It writes nothing.
    ///
    /// Look at what is to be replaced, call this, and then replace it only if it is still the same.
    pub async fn ensure_held(&self) -> Result<(), ActError> {
        let Some(line) = &self.0 else { return Ok(()) };
        let actor = line.live.actor.clone();
        let held = move |state: &State, _| state.attempt(&actor).map(drop);
        let held = line.noting_outage(line.shared.journal.view(false, held).await);
        let why = held.and_then(|held| Ok(held?));
        why.map_err(|why| ActError::Failed(format!("nothing was changed: {why}")))
    }
}
