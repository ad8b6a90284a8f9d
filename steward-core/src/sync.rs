//! Waiting and locking that need no async runtime.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::Shared;

/// Locks `mutex`. No foreign code runs under these locks, so poison carries no information.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes everybody who was listening when something happened.
#[derive(Default)]
pub(crate) struct Signal(Mutex<Option<(oneshot::Sender<()>, Shared<oneshot::Receiver<()>>)>>);

impl Signal {
    /// Completes at the next [`notify`](Signal::notify) after this call, polled or not.
    pub(crate) fn listen(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        let mut channel = lock(&self.0);
        let (_, receiver) = channel.get_or_insert_with(|| {
            let (sender, receiver) = oneshot::channel();
            (sender, receiver.shared())
        });
        receiver.clone().map(drop)
    }

    pub(crate) fn notify(&self) {
        let channel = lock(&self.0).take();
        drop(channel);
    }
}
