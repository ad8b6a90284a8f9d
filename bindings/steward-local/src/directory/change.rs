//! A write, a deletion or a move, with all that has to be checked and kept around it.

use std::sync::Arc;

use serde_json::Value;
use steward_core::{ActError, Permit};

use super::files::written;
use super::job::{self, Job, Verb};
use super::route::Route;
use super::{Directory, Root};

impl Directory {
    pub(super) async fn change(&self, job: Job, permit: &Permit) -> Result<Value, ActError> {
        let (verb, seen) = (job.verb, permit.seen().clone());
        let content = Arc::new(match verb {
            Verb::Write => {
                job.encoding.decode(job::content(permit.request()).map_err(ActError::Failed)?)?
            }
            _ => Vec::new(),
        });
        if permit.may_be_undone() {
            let content = content.clone();
            let plan = move |root: &Root, route: &Route| {
                Ok(match verb {
                    Verb::Write => root.plan_write(route, &content),
                    Verb::Move => root.plan_move(route),
                    _ => root.plan_delete(route),
                })
            };
            self.follow(job.clone(), permit, plan).await?.keep(permit).await?;
        }
        if verb == Verb::Write {
            return self.write(job, permit, content).await;
        }
        let change = move |root: &Root, route: &Route| {
            root.exclusively(|| {
                root.ensure_unchanged(&seen, None, &[])?;
                let folders = root.missing_folders(&route.target);
                let outcome =
                    if verb == Verb::Move { root.rename(route) } else { root.delete(route) };
                root.note_left(&seen);
                root.note_folders(&seen, &folders);
                outcome
            })
        };
        self.follow(job, permit, change).await
    }

    async fn write(
        &self,
        job: Job,
        permit: &Permit,
        bytes: Arc<Vec<u8>>,
    ) -> Result<Value, ActError> {
        let (waiting, output, seen) = (Arc::new(()), written(bytes.len()), permit.seen().clone());
        let caller = Arc::downgrade(&waiting);
        let draft = move |root: &Root, route: &Route| {
            let write = root.draft(route, &bytes, &seen)?;
            Ok(Some((write, root.fence(vec![route.path.clone()], caller))))
        };
        let mut next = self.follow(job.clone(), permit, draft).await?;
        while let Some((mut write, fence)) = next {
            permit.lease().ensure_held().await?;
            let seen = permit.seen().clone();
            let publish = move |root: &Root, route: &Route| {
                let published = root.publish(route, &mut write, &fence, &seen)?;
                Ok((!published).then(|| (write, root.fence_again(fence))))
            };
            next = self.follow(job.clone(), permit, publish).await?;
        }
        Ok(output)
    }
}
