//! Settled requests cost nothing, and can still be looked up.

use steward_core::Store;
use steward_core::conversation::Stage;

use super::*;
use crate::support::block_on;

#[test]
fn settled_requests_leave_the_snapshot_and_the_log_still_tells_of_them() {
    block_on(async {
        let (world, chat) = team().await;
        let (mut requests, mut sizes) = (Vec::new(), Vec::new());
        for _ in 0..2 {
            for _ in 0..350 {
                requests.push(answered(&world, &chat).await);
                chat.deliver(&arrives).await.unwrap();
            }
            sizes.push(world.store.load_cache("snapshot").await.unwrap().unwrap().len());
        }
        assert!(sizes[1] < sizes[0] * 21 / 20, "{sizes:?}");

        let world = world.restarted().await;
        let chat = world.principal.conversation("chat").await.unwrap();
        let (bob, oldest) = (inbox(&world, "bob"), &requests[0]);
        assert_eq!(bob.status(oldest).await.unwrap().stage, Stage::Concluded);
        bob.report(oldest, "Done in metres.").await.unwrap();
        assert_eq!(code(bob.report(oldest, "Done in feet.").await), Code::Conflict);
        assert_eq!(code(chat.accept(&requests[599]).await), Code::Ended);
        chat.accept(&requests[600]).await.unwrap();
        revision(&world).await;
    });
}
