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
pub(crate) struct Signal(Mutex<Option<Channel>>);

type Channel = (oneshot::Sender<()>, Shared<oneshot::Receiver<()>>);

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

/// Lets every other task that is ready run once.
pub(crate) async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}

/// Runs foreign code, and turns its panic into the panic's message.
pub(crate) async fn guarded<T>(work: impl Future<Output = T>) -> Result<T, String> {
    std::panic::AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        format!(
            "it panicked: {}",
            text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
        )
    })
}

/// Runs `work` unless `stop` comes first.
pub(crate) async fn unless<T>(
    stop: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> Option<T> {
    use futures_util::future::{Either, select};
    match select(std::pin::pin!(work), std::pin::pin!(stop)).await {
        Either::Left((done, _)) => Some(done),
        Either::Right(_) => None,
    }
}
