//! A lease runs out after as much time as it says, whatever the time of day does.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::executor::block_on;
use steward_core::artifacts::Timestamp;
use steward_core::testing::Scripted;

use super::Rig;

#[test]
fn a_clock_that_jumps_back_does_not_prolong_a_dead_workers_lease() {
    let rig = block_on(Rig::new());
    drop(block_on(block_on(rig.host()).begin("job")));
    let host = block_on(rig.host());
    host.attach_participant("ann".parse().unwrap(), Scripted::new());
    let mut run = pin!(host.run());
    let ended = (0..40).find_map(|second| {
        if second == 5 {
            rig.clock.set(Timestamp::EPOCH);
        }
        rig.clock.advance(Duration::from_secs(1));
        (0..50).find_map(|_| run.as_mut().now_or_never())
    });
    assert_eq!(ended.expect("the lease is 30 seconds").unwrap().completed.len(), 1);
}
