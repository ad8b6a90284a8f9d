//! Getting the answer to one request: from the tape, or from the engine, however often that takes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::{Either, select};
use serde_json::Value;

use super::gate::{Gate, Passage};
use super::line::Waiter;
use super::ordinal::Ordinal;
use super::permit::{Done, FromRecord, Permit};
use crate::artifacts::{Health, Id};
use crate::driver::follow::Follower;
use crate::engine::event::Entry;
use crate::engine::gate::{ActionPermitted, Exit, Inspected, Output, is_background, resource_id};
use crate::engine::ids::Serial;
use crate::engine::text::cut_at;
use crate::engine::{Ask, GiveUp, Probed, Ruling};
use crate::error::{Code, Refusal, refusal};
use crate::sync::guarded;
use crate::trace::{event, in_span};
use crate::{Error, Repeat, Request, Resolution, Runner};

/// How a request is taken through the gate.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Check,
    Pass,
    Act,
    /// The host runs this one of the order's checks.
    OrderCheck(u32),
    /// The host only has it approved, so it is still pending afterwards.
    CheckApproval(u32),
    /// The host starts again the service that this action started.
    Restart(u64),
}

impl Mode {
    fn has_runner(self) -> bool {
        !matches!(self, Self::Check | Self::Pass)
    }
}

/// How many bytes of the first request, and of its output, the refusal of a used key shows.
const SHOWN: usize = 2 << 10;

impl Gate {
    pub(super) async fn rule(
        &self,
        request: Request,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let request = Arc::new(request);
        let ruling = async {
            let passage = self.answer(&request, resolver, mode, stop).await;
            match &passage {
                Ok(Passage::AlreadyDone(done)) => self.0.texts.note(&request, Some(&done.output)),
                Err(_) => self.0.texts.note(&request, None),
                Ok(_) => {}
            }
            event!(ruling = ?passage.as_ref().map(|passage| match passage {
                Passage::Permit(_) => "permitted".to_owned(),
                Passage::AlreadyDone(done) => format!("already done as {}", done.evidence),
                Passage::Pending(id) => format!("waits for {id}"),
                Passage::Denied(reason) => format!("denied: {reason}"),
            }));
            passage
        };
        in_span!(
            ruling,
            "gate",
            action = ?crate::artifacts::mask_secrets(&request.action),
            resources = ?crate::artifacts::mask_secrets(&request.resources.join(" ")),
        )
        .await
    }

    /// Answers from the tape, or else asks the engine.
    async fn answer(
        &self,
        request: &Arc<Request>,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let line = &self.0;
        let path = request.resources.first().filter(|_| resolver.is_none());
        let attached = path.and_then(|path| line.shared.runner(path));
        let resolver = resolver.or(attached.as_deref());
        let may_be_live = line.may_read_live(request)
            && !resolve(request, resolver, mode)
                .await
                .is_ok_and(|it| it.repeat != Repeat::ReadOnly);
        let recorded = match line.replayed(|| request.fingerprint(), may_be_live).await {
            Err(Error::Refused(refusal)) => return Ok(Passage::Denied(refusal.message)),
            recorded => recorded?,
        };
        let Some(recorded) = recorded else {
            let passage = self.answer_live(request, resolver, mode, stop).await;
            let passage = match line.noting_outage(passage) {
                Err(Error::Store(error)) if line.is_unsure_of(request.fingerprint()) => {
                    Err(refusal!(OutcomeUnknown, "an earlier try may have been made; {error}")
                        .into())
                }
                passage => passage,
            };
            let refused = match &passage {
                Ok(Passage::Denied(why)) => (Code::Forbidden, why.clone()),
                // What the caller does next can depend on this as on any other failure.
                Err(Error::Store(error)) => (Code::Failed, error.to_string()),
                Err(Error::Refused(it)) if it.code == Code::OutcomeUnknown => {
                    (it.code, it.message.clone())
                }
                Ok(_) | Err(Error::Refused(_)) => return passage,
            };
            line.keep(|| request.fingerprint(), None, false, Err(refused));
            return passage;
        };
        let evidence = recorded.action.map(|seq| Serial::Action.text(seq)).unwrap_or_default();
        if let (Ok(output), Some(action)) = (&recorded.answer, recorded.action)
            && mode == Mode::Act
            && request.is_exec()
            && is_background(&request.params)
            && !matches!(output, Output::Kept(it) if Exit::of(it).is_some_and(|it| !it.success))
        {
            line.services.note_replayed(request, action);
        }
        match recorded.answer {
            Ok(output) => Ok(already_done(request, resolver, evidence, output, recorded.from)),
            Err((Code::Forbidden, why)) => Ok(Passage::Denied(why)),
            Err((code, why)) => Err(Refusal::new(code, why).into()),
        }
    }

    /// Asks the engine. A command first needs the services running that replay only seemed to start.
    async fn answer_live(
        &self,
        request: &Arc<Request>,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let mut stop = std::pin::pin!(stop);
        // Boxed, since every call would otherwise carry this large future.
        if matches!(mode, Mode::Act | Mode::OrderCheck(_))
            && request.is_exec()
            && self.0.services.any_stopped()
            && let Some(id) = Box::pin(self.restart_services(&mut stop)).await?
        {
            return Ok(Passage::Pending(id));
        }
        self.await_ruling(request, resolver, mode, stop).await
    }

    pub(super) async fn await_ruling(
        &self,
        request: &Arc<Request>,
        resolver: Option<&dyn Runner>,
        mode: Mode,
        stop: impl Future<Output = ()>,
    ) -> Result<Passage, Error> {
        let (line, mut stop) = (&self.0, std::pin::pin!(stop));
        let (_call, mut waiter) = (line.live.call(), Waiter::new(line));
        let (mut probed, mut awaited, mut ordinal, mut inspected) = (false, None, None, None);
        let adds = line.texts.added_by(request);
        let (journal, mut uninspected) = (&line.shared.journal, None);
        loop {
            let (turn, grown) = (waiter.turn(), journal.inner.changed.listen());
            // A link can be moved while the Principal thinks, so each ruling resolves afresh.
            let resolution = match uninspected.take() {
                Some(why) => Err(why),
                None => resolve(request, resolver, mode).await,
            };
            let mut ask = Ask::new(request.clone(), resolution, !mode.has_runner());
            (ask.probed, ask.awaited, ask.inspected) = (probed, awaited.clone(), inspected.take());
            (ask.after_outage, ask.adds) = (line.live.outage.load(Relaxed), adds);
            if let Mode::OrderCheck(index) | Mode::CheckApproval(index) = mode {
                (ask.check, ask.approval_only) = (Some(index), mode == Mode::CheckApproval(index));
            } else if let Mode::Restart(action) = mode {
                ask.restarts = Some(action);
            } else if let Some(identity) = ask.identity() {
                ask.nth = Some(ordinal.get_or_insert_with(|| line.ordinals.lend(identity)).nth);
                line.save_answers();
            }
            let ruling = waiter.submit(ask.clone()).await;
            probed &= matches!(ruling, Ok(Ruling::Inspect(_)));
            let passage = match ruling {
                Ok(Ruling::Permitted(terms)) => {
                    let mut permit = Permit::new(line.clone(), ask, terms, ordinal);
                    permit.load_held().await?;
                    Passage::Permit(permit)
                }
                Ok(Ruling::Replayed(id, settled)) => {
                    let output = journal.output(settled).await?;
                    ordinal.into_iter().for_each(Ordinal::keep);
                    already_done(request, resolver, id.to_string(), output, FromRecord::Repeated)
                }
                Ok(Ruling::Ready(order)) => Passage::Pending(order),
                Ok(Ruling::Denied(reason)) => Passage::Denied(reason),
                Ok(Ruling::KeyTaken(id, settled)) => {
                    Passage::Denied(self.first_use(&id, settled).await?)
                }
                Err(Error::Refused(refusal)) => Passage::Denied(refusal.message),
                Err(error @ Error::Store(_)) => return Err(error),
                Ok(Ruling::Pending(id) | Ruling::Busy(id)) if mode == Mode::Check => {
                    Passage::Pending(id)
                }
                Ok(Ruling::Pending(id)) => {
                    // A caller who has stopped must not use a decision that came at the same time.
                    match select(&mut stop, std::pin::pin!(waiter.wait(turn, true))).await {
                        Either::Left(_) => return Ok(Passage::Pending(id)),
                        Either::Right((waited, _)) => waited?,
                    }
                    awaited = Some(id);
                    continue;
                }
                // That may be a permit of its own that never reached it, which only its end settles.
                Ok(Ruling::Busy(id)) if ask.after_outage => {
                    line.submit(GiveUp::Released).await?;
                    Passage::Denied(format!(
                        "the store failed while {id} was under way, so this attempt is over; the \
                         next one learns what became of it"
                    ))
                }
                Ok(Ruling::Busy(_)) => {
                    Follower::default().next(journal, grown).await?;
                    continue;
                }
                Ok(Ruling::Queued) => {
                    waiter.wait(turn, false).await?;
                    continue;
                }
                Ok(Ruling::Probe(card)) => {
                    self.probe(card.resource_id.clone().into()).await?;
                    probed = true;
                    continue;
                }
                Ok(Ruling::Inspect(approval)) => {
                    match self.inspect(request, resolver, approval).await? {
                        Ok(found) => inspected = Some(Arc::new(found)),
                        Err(why) => uninspected = Some(why),
                    }
                    continue;
                }
            };
            return Ok(waiter.done(passage));
        }
    }

    /// Finds what a request depends on, and what of that has changed since its `approval` was asked.
    async fn inspect(
        &self,
        request: &Request,
        resolver: Option<&dyn Runner>,
        approval: Option<Id>,
    ) -> Result<Result<Inspected, String>, Error> {
        let Some(runner) = resolver else { return Ok(Ok(Inspected::default())) };
        let versions = match guarded(runner.versions(request)).await.and_then(|it| it) {
            Ok(versions) => versions,
            Err(why) => return Ok(Err(why)),
        };
        let (journal, mut changed) = (&self.0.shared.journal, Vec::new());
        let Some(id) = approval else { return Ok(Ok(Inspected { versions, changed })) };
        if let Some(shown) = journal.whole(id.as_str()).await?.map(|it| it.versions) {
            let new = versions.keys().filter(|it| !shown.contains_key(*it));
            let old = shown.iter().filter(|(it, version)| versions.get(*it) != Some(version));
            changed.extend(old.map(|(it, _)| it).chain(new).cloned());
        } else {
            // Format 1 kept no versions.
            let asked = Serial::Approval.revision(id.as_str()).unwrap_or(0);
            let asked = Entry::read(&journal.known_record(asked).await?)?.at;
            let own = request.resources.iter().filter(|it| !versions.contains_key(*it));
            for resource in versions.keys().chain(own.filter(|_| !versions.is_empty())) {
                if guarded(runner.changed_since(resource, asked)).await != Ok(false) {
                    changed.push(resource.clone());
                }
            }
        }
        Ok(Ok(Inspected { versions, changed }))
    }

    /// Tells of the request that a key was first used for, and of its outcome.
    async fn first_use(&self, id: &Id, settled: u64) -> Result<String, Error> {
        let journal = &self.0.shared.journal;
        let permit =
            journal.known_record(Serial::Action.revision(id.as_str()).unwrap_or(0)).await?;
        let request = Entry::read(&permit)?.event::<ActionPermitted>().map(|it| it.request);
        let request = request.map(|it| format!("{it} {}", Value::Object(it.params.clone())));
        let output = match journal.output(settled).await? {
            Output::Kept(output) => {
                format!("with the output {}", cut_at(&output.to_string(), SHOWN))
            }
            Output::Assumed | Output::Missing { .. } => {
                "and its output is not on record".to_owned()
            }
        };
        let request = cut_at(&request.unwrap_or_default(), SHOWN);
        Ok(format!("{id} used its key for another request: {request}; that was done, {output}"))
    }

    async fn probe(&self, id: Id) -> Result<(), Error> {
        let shared = &self.0.shared;
        let Some(runner) = shared.runner(id.as_str()) else { return Ok(()) };
        let health = shared.inquire(runner.probe()).await.unwrap_or(Health::Unknown);
        shared.journal.submit(shared.journal.inner.crew.actor(), Probed { id, health }).await
    }
}

/// An answer from the record. It is there for the reason `from`, unless its output needs a stand-in.
fn already_done(
    request: &Request,
    runner: Option<&dyn Runner>,
    evidence: String,
    output: Output,
    from: FromRecord,
) -> Passage {
    let stand_in = |success| runner.map_or(Value::Null, |it| it.stand_in(request, success));
    let (output, from) = match output {
        Output::Kept(output) => (output, from),
        Output::Assumed => (stand_in(true), FromRecord::Assumed),
        Output::Missing { success } => (stand_in(success), FromRecord::OutputLost),
    };
    Passage::AlreadyDone(Done { evidence, output, from_record: Some(from) })
}

async fn resolve(
    request: &Request,
    resolver: Option<&dyn Runner>,
    mode: Mode,
) -> Result<Resolution, String> {
    let mut ids = request.resources.iter().map(|path| resource_id(path));
    let first = ids.next();
    if mode.has_runner() && ids.any(|id| Some(id) != first) {
        return Err("one action cannot span two managed resources".to_owned());
    }
    let mut resolution = match resolver {
        Some(runner) => guarded(runner.resolve(request)).await??,
        None => Resolution::literal(request),
    };
    if let Mode::OrderCheck(_) = mode {
        // Whoever names a check means it to be run for every result.
        resolution.repeat = Repeat::Safe;
    }
    Ok(resolution)
}
