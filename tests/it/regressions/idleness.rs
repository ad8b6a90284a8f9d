//! A host that has nothing left to do says so without waiting for its clock.

use std::pin::pin;
use std::sync::atomic::Ordering;

use futures::FutureExt;
use futures::executor::block_on;
use steward_core::testing::Scripted;

use super::{Rig, buy};

#[test]
fn a_runner_that_cannot_reconcile_does_not_keep_the_host_waiting() {
    let rig = block_on(Rig::new());
    rig.times_out.store(true, Ordering::Relaxed);
    let host = block_on(rig.host());
    host.attach_participant("ann".parse().unwrap(), Scripted::new().act(buy()));
    let mut run = pin!(host.run());
    let digest = (0..500).find_map(|_| run.as_mut().now_or_never()).expect("it waits");
    assert_eq!(digest.unwrap().decisions_needed.len(), 1);
}
