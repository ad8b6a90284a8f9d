//! What a store across a network, and several hosts on it, ask of the driver.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use futures::future::pending;
use steward_core::{Attempt, Host, MemoryStore, Record, Store, StoreError, async_trait};

use crate::support::{World, block_on, card, order, relationship};

/// Reports some appends as failed. The list says of each whether it takes effect all the same.
struct Lossy(MemoryStore, Mutex<VecDeque<bool>>);

#[async_trait]
impl Store for Lossy {
    async fn append(&self, after: u64, records: &[Record]) -> Result<(), StoreError> {
        let lands = self.1.lock().unwrap().pop_front();
        if lands != Some(false) {
            self.0.append(after, records).await?;
        }
        lands.map_or(Ok(()), |_| Err(StoreError::Unavailable("the reply was lost".to_owned())))
    }

    async fn read(&self, after: u64, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.read(after, limit).await
    }

    async fn wait(&self, after: u64) -> Result<(), StoreError> {
        self.0.wait(after).await
    }
}

#[test]
fn spending_counts_once_whichever_failed_appends_took_effect() {
    for failures in 0..8 {
        block_on(async {
            let world = World::new().await;
            world.principal.register(card("clerk")).await.unwrap();
            world.submit(order("work", "clerk")).await;
            let store = Arc::new(Lossy(world.store.clone(), Mutex::default()));
            let host = Host::open(store.clone()).await.unwrap();
            let attempt = host.begin("work").await.unwrap();
            store.1.lock().unwrap().extend((0..3).map(|bit| failures >> bit & 1 == 1));
            for amount in [1, 10, 100, 1_000] {
                attempt.spend("tokens", amount).await.unwrap();
            }
            let digest = host.reader().digest().await.unwrap();
            assert_eq!(digest.spending["tokens"].spent, 1_111, "failures {failures:03b}");
        });
    }
}

#[test]
fn a_host_at_its_capacity_leaves_orders_to_another() {
    block_on(async {
        let mut relationship = relationship();
        relationship.work_policy.exclusive_writes = false;
        let world = World::under(relationship).await;
        world.principal.register(card("clerk")).await.unwrap();
        for number in 0..8 {
            world.submit(order(&format!("work-{number}"), "clerk")).await;
        }
        let (started, starts) = futures::channel::mpsc::unbounded();
        let host = async |capacity| {
            let builder = Host::builder(world.store.clone());
            let host = builder.capacity(NonZeroUsize::new(capacity).unwrap()).open().await.unwrap();
            let started = started.clone();
            host.attach_participant("clerk".parse().unwrap(), move |_: Attempt| {
                started.unbounded_send(capacity).unwrap();
                pending()
            });
            host
        };
        let (small, large) = (host(2).await, host(3).await);
        let five = starts.take(5).collect::<Vec<_>>();
        let mut by = small.run_until(large.run_until(five)).await.unwrap().unwrap();
        by.sort_unstable();
        assert_eq!(by, [2, 2, 3, 3, 3]);
        let digest = small.reader().digest().await;
        assert_eq!(digest.unwrap().work().map(|work| work.attempts).sum::<u32>(), 5);
    });
}
