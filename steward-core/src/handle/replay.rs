//! Answering an attempt's calls from its order's tape, until it reaches the end or departs.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::answers::Kept;
use super::line::Line;
use super::permit::FromRecord;
use crate::Request;
use crate::engine::event::Entry;
use crate::engine::gate::{Call, Output, Repeat, resource_id};
use crate::engine::ids::Fingerprint;
use crate::engine::resume::{AnswersKept, EndReplay, Source, Tape, TapedCall};
use crate::engine::work::Depart;
use crate::engine::{Actor, GiveUp, Spent};
use crate::error::{Error, ensure, refusal};
use crate::store::Part;
use crate::sync::{Signal, lock, unless, yield_now};

/// How long a call that has come early waits for the others, in a program that makes parallel calls.
const GRACE: Duration = Duration::from_secs(3);
/// In any other program, it only lets whatever is ready run this many times.
const TURNS: usize = 4;

pub(super) struct Replay {
    tape: Arc<Tape>,
    /// The places that the calls after a checkpoint changed, apart from commands.
    written: HashSet<PathBuf>,
    progress: Mutex<Progress>,
    /// Fires when a call has been answered, or has stopped reading its answer.
    moved: Signal,
}

#[derive(Default)]
struct Progress {
    /// The places on the tape that have not been replayed, in all and by call.
    left: BTreeSet<usize>,
    by_call: HashMap<Fingerprint, VecDeque<usize>>,
    /// How many calls have been answered.
    answered: usize,
    /// How many calls are reading their answer from the store.
    reading: usize,
    /// The last record of answers that was read.
    cached: Option<(u64, Arc<Vec<Kept>>)>,
    /// The spending that is not charged again, until the first live call.
    spent: HashMap<(Arc<str>, u64), u32>,
    /// What of that came before the first call. It is charged after all if the attempt departs.
    spent_first: Vec<Spent>,
    departed: bool,
    /// Whether the end of a tape with no calls has been put on record.
    ended: bool,
}

/// An answer from the tape.
pub(super) struct Recorded {
    pub(super) answer: Kept<Output>,
    /// The record of the action that it came from.
    pub(super) action: Option<u64>,
    /// What the caller is told of it. An answer that came from the record the first time keeps
    /// the reason that it had then.
    pub(super) from: FromRecord,
}

impl Recorded {
    /// The answer to a call that does not go through the gate, which is always kept whole.
    pub(super) fn value(self) -> Kept {
        self.answer.map(|output| if let Output::Kept(value) = output { value } else { Value::Null })
    }
}

enum Next {
    Recorded(usize),
    /// It is not on the tape, or comes after a call that has not been made.
    Early,
    End,
}

impl Replay {
    pub(super) fn new(tape: Arc<Tape>) -> Self {
        let mut progress =
            Progress { left: (0..tape.calls.len()).collect(), ..Progress::default() };
        for (place, taped) in tape.calls.iter().enumerate() {
            progress.by_call.entry(taped.call).or_default().push_back(place);
        }
        for spending in &tape.spending {
            *progress.spent.entry(spending.clone()).or_default() += 1;
        }
        let calls = tape.calls.iter().filter(|_| tape.from_checkpoint);
        let changes = calls.filter_map(|it| it.request.as_ref());
        let changes = changes.filter(|it| it.repeat != Repeat::ReadOnly && !it.is_command());
        let written = changes.flat_map(|it| it.touched()).map(|(_, at, _)| at.into()).collect();
        Self { tape, written, progress: progress.into(), moved: Signal::default() }
    }

    fn next(&self, progress: &Progress, call: Fingerprint) -> Next {
        let in_format_1 =
            self.tape.effects_only.iter().map(|(id, it)| Fingerprint::of(&(id, it, call)));
        let place = in_format_1.chain([call]).find_map(|it| progress.by_call.get(&it)?.front());
        let calls = &self.tape.calls;
        match place.copied() {
            _ if progress.left.is_empty() => Next::End,
            Some(place)
                if !progress.left.range(..place).any(|it| precedes(&calls[*it], &calls[place])) =>
            {
                Next::Recorded(place)
            }
            Some(_) | None => Next::Early,
        }
    }

    /// Marks a place as replayed, unless a parallel call has, and tells how many are left.
    fn take(&self, place: usize) -> Option<usize> {
        let mut progress = lock(&self.progress);
        progress.left.remove(&place).then_some(())?;
        progress.by_call.get_mut(&self.tape.calls[place].call)?.pop_front();
        progress.answered += 1;
        Some(progress.left.len())
    }
}

/// Whether `later` would have had another answer, or left another world, had it come first.
fn precedes(earlier: &TapedCall, later: &TapedCall) -> bool {
    let Some((one, other)) = earlier.request.as_ref().zip(later.request.as_ref()) else {
        return false;
    };
    let reach = |call: &Call, path: &str| {
        let path = if call.is_command() { resource_id(path) } else { path };
        let segments = path.split('/').filter(|it| !matches!(*it, "" | "."));
        segments.map(str::to_lowercase).collect::<Vec<_>>()
    };
    let overlap = |(_, path, _): (&str, &str, bool)| {
        let path = reach(one, path);
        other.touched().any(|(_, it, _)| reach(other, it).iter().zip(&path).all(|(a, b)| a == b))
    };
    earlier.during.1 < later.during.0
        && (one.repeat != Repeat::ReadOnly || other.repeat != Repeat::ReadOnly)
        && one.touched().any(overlap)
}

struct Reading<'a>(&'a Replay);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        lock(&self.0.progress).reading -= 1;
        self.0.moved.notify();
    }
}

impl Line {
    pub(super) fn is_replaying(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| !lock(&replay.progress).left.is_empty())
    }

    pub(super) fn replayed_calls(&self) -> usize {
        self.replay.as_ref().map_or(0, |replay| lock(&replay.progress).answered)
    }

    /// Whether it had answers to replay, and has got through them.
    pub(super) fn has_replayed(&self) -> bool {
        self.replay.as_ref().is_some_and(|it| !it.tape.calls.is_empty()) && !self.is_replaying()
    }

    pub(crate) fn has_departed(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| lock(&replay.progress).departed)
    }

    /// Whether an earlier try at a request, by this pass, may have been made.
    pub(super) fn is_unsure_of(&self, call: Fingerprint) -> bool {
        lock(&self.live.unsure).contains(&call)
            || self.replay.as_ref().is_some_and(|it| it.tape.unsure.contains(&call))
    }

    /// Whether a request that only reads is live even during replay, if the tape does not have it.
    ///
    /// That is so where the tape has effects only. It is also so from a checkpoint, where a program
    /// reads its settings again, unless the tape writes the same place.
    pub(super) fn may_read_live(&self, request: &Request) -> bool {
        let Some(replay) = self.replay.as_ref().filter(|_| self.is_replaying()) else {
            return false;
        };
        let is_written =
            |own: &String| Path::new(own).ancestors().any(|it| replay.written.contains(it));
        replay.tape.effects_only.is_some()
            || (replay.tape.from_checkpoint && !request.resources.iter().any(is_written))
    }

    /// The same for a call that does not go through the gate, and that changes nothing.
    pub(super) fn replays_effects_only(&self) -> bool {
        self.replay.as_ref().is_some_and(|it| it.tape.effects_only.is_some())
    }

    /// Whether the same spending was reported at this point before.
    pub(super) fn has_spent(&self, spent: &Spent) -> bool {
        let Some(replay) = &self.replay else { return false };
        let mut progress = lock(&replay.progress);
        let times = progress
            .spent
            .get_mut(&(spent.name.as_str().into(), spent.amount))
            .filter(|it| **it > 0);
        let known = times.map(|times| *times -= 1).is_some();
        if known && progress.left.len() == replay.tape.calls.len() {
            progress.spent_first.push(spent.clone());
        }
        known
    }

    /// The answer that the tape has for a call, or `None` if the call is live. If the attempt has
    /// departed with it, the call does not happen, and this is an error.
    pub(super) async fn replayed(
        &self,
        call: impl FnOnce() -> Fingerprint,
        may_be_live: bool,
    ) -> Result<Option<Recorded>, Error> {
        let Some(replay) = &self.replay else { return Ok(None) };
        let call = if self.is_replaying() { call() } else { Fingerprint::ERASED };
        loop {
            let moved = replay.moved.listen();
            let (next, reading) = {
                let mut progress = lock(&replay.progress);
                let next = replay.next(&progress, call);
                let over = progress.departed || (self.live.is_over() && !matches!(next, Next::End));
                ensure!(!over, StaleAttempt, "attempt {} is over", self.live.number);
                match next {
                    Next::End => (progress.spent, progress.cached) = Default::default(),
                    Next::Recorded(_) => progress.reading += 1,
                    Next::Early => {}
                }
                (next, progress.reading > 0)
            };
            let place = match next {
                Next::Recorded(place) => place,
                Next::Early if !may_be_live => {
                    if !self.others_come(replay, moved, reading).await {
                        self.depart().await?;
                    }
                    continue;
                }
                Next::Early => return Ok(None),
                Next::End => {
                    self.end_empty_replay(replay);
                    return Ok(None);
                }
            };
            let (_reading, taped) = (Reading(replay), &replay.tape.calls[place]);
            let Some(recorded) = self.noting_outage(self.read(replay, taped.source).await)? else {
                self.depart().await?;
                continue;
            };
            let Some(left) = replay.take(place) else { continue };
            match (taped.nth, taped.source) {
                (Some(nth), _) => self.ordinals.take(call, nth),
                (None, Source::Effect { .. }) => self.ordinals.lend(call).keep(),
                (None, Source::Kept { .. }) => {}
            }
            if left == 0 {
                self.end_replay(true);
            }
            return Ok(Some(recorded));
        }
    }

    /// Waits for the calls that should have come first, and tells whether any has.
    async fn others_come(
        &self,
        replay: &Replay,
        moved: impl Future<Output = ()>,
        reading: bool,
    ) -> bool {
        let patience = async {
            match () {
                () if reading => std::future::pending().await,
                () if replay.tape.parallel => self.shared.journal.inner.clock.sleep(GRACE).await,
                () => {
                    for _ in 0..TURNS {
                        yield_now().await;
                    }
                }
            }
        };
        unless(patience, moved).await.is_some() || lock(&replay.progress).reading > 0
    }

    /// `None` if the record no longer has the answer whole.
    async fn read(&self, replay: &Replay, source: Source) -> Result<Option<Recorded>, Error> {
        let journal = &self.shared.journal;
        let (record, index, action) = match source {
            Source::Kept { record, index, action } => (record, index, action),
            Source::Effect { action, settled, repeated } => {
                let output = journal.output(settled).await?;
                if !repeated && matches!(output, Output::Missing { .. }) {
                    return Ok(None);
                }
                let from = if repeated { FromRecord::Repeated } else { FromRecord::Replayed };
                return Ok(Some(Recorded { answer: Ok(output), action: Some(action), from }));
            }
        };
        let cached = lock(&replay.progress).cached.clone().filter(|(of, _)| *of == record);
        let answers = match cached {
            Some((_, answers)) => answers,
            None => {
                let stored = journal.known_record(record).await?;
                let plain = Entry::read(&stored)?.event::<AnswersKept>().is_some_and(|it| !it.kept);
                let answers = match stored.part(Part::Payload) {
                    None if plain => vec![Ok(Value::Null)],
                    json => json.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(),
                };
                lock(&replay.progress).cached.insert((record, Arc::new(answers))).1.clone()
            }
        };
        let from = FromRecord::Replayed;
        Ok(answers.get(index).map(|it| Recorded {
            answer: it.clone().map(Output::Kept),
            action,
            from,
        }))
    }

    fn end_replay(&self, whole: bool) {
        let attempt = self.live.actor.clone();
        self.shared.journal.post(Actor::Kernel, EndReplay { attempt, whole });
    }

    /// A tape can have nothing to give, as when all that it holds is a write that may not have happened.
    fn end_empty_replay(&self, replay: &Replay) {
        if replay.tape.calls.is_empty()
            && !std::mem::replace(&mut lock(&replay.progress).ended, true)
        {
            self.end_replay(true);
        }
    }

    /// Leaves the record early, which makes the attempt void.
    ///
    /// Nothing would start an attempt that was begun by hand again. So if that has been given nothing
    /// from the past, it simply goes on in the present.
    ///
    /// If the store has failed it, it got an answer that is not on record. Then it only gives its
    /// order back, and the next attempt replays.
    pub(super) async fn depart(&self) -> Result<(), Error> {
        let Some(replay) = &self.replay else { return Ok(()) };
        let outage = self.live.outage.load(Relaxed);
        {
            let mut progress = lock(&replay.progress);
            for spent in std::mem::take(&mut progress.spent_first) {
                self.shared.journal.post(Actor::Kernel, spent);
            }
            if !outage && !self.live.hosted && progress.left.len() == replay.tape.calls.len() {
                self.end_replay(false);
                progress.left.clear();
                replay.moved.notify();
                return Ok(());
            }
            if !std::mem::replace(&mut progress.departed, true) {
                let (journal, by) = (&self.shared.journal, self.live.actor.clone());
                if outage { journal.post(by, GiveUp::Released) } else { journal.post(by, Depart) }
            }
        }
        self.told.store(true, Relaxed);
        replay.moved.notify();
        self.shared.journal.sync().await?;
        let number = self.live.number;
        let next = if outage { "replays" } else { "continues" };
        Err(refusal!(
            StaleAttempt,
            "attempt {number} did not do what was on record, so it is void; the next one {next}"
        )
        .into())
    }
}
