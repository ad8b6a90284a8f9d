//! A request that needs the Principal's word. That word holds only for what the Principal saw.

use std::borrow::Cow;

use super::ask::{Ask, Prepared, Ruling};
use super::judge::Judgement;
use super::repeat::Twin;
use super::request::{Canonical, Repeat};
use super::seen::Versions;
use crate::artifacts::Id;
use crate::engine::approval::{Approval, ApprovalAsked, Stage, Subject};
use crate::engine::command::Tx;
use crate::engine::event::MAX_RECORD;
use crate::engine::ids::{Fingerprint, Serial};
use crate::engine::text::{payload, remark};
use crate::engine::work::Order;
use crate::error::Refusal;

/// How many changed resources a message names.
const NAMED: usize = 20;

/// What a request depends on, as it is now.
#[derive(Default)]
pub(crate) struct Inspected {
    pub(crate) versions: Versions,
    /// Those of them that differ from when the request was approved.
    pub(crate) changed: Vec<String>,
}

impl Inspected {
    fn changes(&self) -> String {
        match self.changed.split_at_checked(NAMED) {
            _ if self.changed.is_empty() => "what it depends on".to_owned(),
            Some((first, rest @ [_, ..])) => {
                format!("{} and {} more", first.join(", "), rest.len())
            }
            _ => self.changed.join(", "),
        }
    }
}

pub(super) enum Approved {
    /// It may go ahead, with this approval if it needs one.
    By(Option<Id>),
    /// In this approval, the Principal said that it is the same as this action.
    AsSame(Id, u64),
    Not(Ruling),
}

impl Ask {
    /// Stands for exactly this request by this order, with exactly these consequences.
    pub(super) fn approval_key(&self, order: &Order) -> Fingerprint {
        let Prepared { request, resolution, identity, .. } = &*self.prepared;
        let mut params = Canonical::default();
        resolution.params.iter().for_each(|resolved| params.object(resolved));
        let hash = identity.unwrap_or_else(|| request.fingerprint());
        Fingerprint::of(&(
            order.id(),
            order.counts.revision,
            hash,
            &resolution.touches,
            params.finish(),
        ))
    }

    /// Whether it was made from the content that it replaces, so that it is wrong for any other.
    pub(crate) fn is_file_change(&self) -> bool {
        let call = &self.prepared.call;
        call.repeat != Repeat::ReadOnly && !call.is_outward() && !call.is_command()
    }

    /// Finds the approval that the request needs, or asks for it. `unsure` says that an earlier
    /// try may have changed what it depends on.
    pub(super) fn approved(
        &self,
        tx: &mut Tx,
        judgement: &Judgement,
        twin: Option<Twin>,
        unsure: bool,
    ) -> Result<Approved, Refusal> {
        let (order, _) = tx.attempt(tx.by)?;
        let needed = judgement.confirm || twin.is_some();
        if !needed && tx.data.unspent.under(order.seq).next().is_none() {
            return Ok(Approved::By(None));
        }
        let (key, retried) = (self.approval_key(order), order.past.retried);
        let known = tx.approval_for(&key).map(|(seq, it)| (seq, it.clone()));
        let answered = |it: &Approval| it.earlier.is_some() && it.is(&Stage::Approved, tx.at);
        if !needed && !known.as_ref().is_some_and(|(_, it)| answered(it)) {
            return Ok(Approved::By(None));
        }
        let mut why = Vec::from_iter(judgement.confirm.then(|| judgement.reason.clone()));
        if let Some((seq, known)) = known {
            let id: Id = Serial::Approval.id(seq)?;
            let denial = match &known.stage {
                Stage::Pending if tx.at < known.expires_at => {
                    return Ok(Approved::Not(Ruling::Pending(id)));
                }
                Stage::Approved if tx.at < known.expires_at => {
                    match self.use_approval(tx, seq, &known, twin, unsure)? {
                        Ok(approved) => return Ok(approved),
                        Err(void) => why.insert(0, format!("{id} is void, because {void}")),
                    }
                    None
                }
                Stage::Pending | Stage::Approved => {
                    tx.lapse(seq, "it expired")?;
                    return self.approved(tx, judgement, twin, unsure);
                }
                // A rejection stands for as long as the order and the request are the same, so
                // neither a restart nor persistence asks the Principal twice. Only a retry does.
                Stage::Rejected(_) if seq < retried => None,
                Stage::Rejected(why) if why.is_empty() => {
                    Some(format!("the Principal rejected {id}"))
                }
                Stage::Rejected(why) => Some(format!("the Principal rejected {id}: {why}")),
                Stage::Lapsed(why) if self.awaited.as_ref() == Some(&id) => {
                    Some(format!("{id} is void, because {why}"))
                }
                Stage::Used | Stage::Lapsed(_) => None,
            };
            if let Some(denial) = denial {
                return self.deny(tx, &denial, None).map(Approved::Not);
            }
        }
        self.seek_approval(tx, key, why, twin, unsure).map(Approved::Not)
    }

    /// Uses an approval if all is as the Principal saw it. If not, it lapses, for the inner reason.
    fn use_approval(
        &self,
        tx: &mut Tx,
        seq: u64,
        known: &Approval,
        twin: Option<Twin>,
        unsure: bool,
    ) -> Result<Result<Approved, String>, Refusal> {
        let id: Id = Serial::Approval.id(seq)?;
        if let Some(action) = known.earlier.filter(|_| known.same) {
            return Ok(Ok(Approved::AsSame(id, action)));
        }
        let Some(inspected) = self.inspected() else {
            return Ok(Ok(Approved::Not(Ruling::Inspect(Some(id)))));
        };
        let masked = matches!(&*known.subject, Subject::Action { request, .. } if !request.altered.is_empty());
        let void = match known.versions {
            _ if twin.is_some_and(|it| known.earlier.is_none() || it.newest > seq) => {
                "it did not show an effect that this may repeat".to_owned()
            }
            // Format 1 showed a request with its secrets masked, and that could hide more.
            None if masked => "it did not show the whole request".to_owned(),
            // Nor did it keep versions, so the runner has gone by the time of each change.
            None if !inspected.changed.is_empty() => {
                format!("{} may have changed after it was asked for", inspected.changes())
            }
            Some(versions) if versions != Fingerprint::of(&inspected.versions) => {
                let void = format!("{} changed after it was asked for", inspected.changes());
                // If an earlier try may have been made, nobody can say that nothing was done.
                if self.is_file_change() && !unsure {
                    tx.lapse(seq, &void)?;
                    let denial = format!("conflict: {void}, so nothing was done; read it again");
                    let conflict = inspected.changed.first().map(String::as_str);
                    return self.deny(tx, &denial, conflict).map(|it| Ok(Approved::Not(it)));
                }
                void
            }
            Some(_) | None => return Ok(Ok(Approved::By(Some(id)))),
        };
        tx.lapse(seq, &void)?;
        Ok(Err(void))
    }

    /// `None` until the driver has looked. A read depends on nothing.
    pub(super) fn inspected(&self) -> Option<&Inspected> {
        static NOTHING: Inspected = Inspected { versions: Versions::new(), changed: Vec::new() };
        if self.identity().is_none() { Some(&NOTHING) } else { self.inspected.as_deref() }
    }

    fn seek_approval(
        &self,
        tx: &mut Tx,
        key: Fingerprint,
        mut why: Vec<String>,
        twin: Option<Twin>,
        unsure: bool,
    ) -> Result<Ruling, Refusal> {
        let Some(Inspected { versions, .. }) = self.inspected() else {
            return Ok(Ruling::Inspect(None));
        };
        let (order, _) = tx.attempt(tx.by)?;
        let outdated = |(resource, version): &(&String, &String)| {
            tx.seen(order, resource).is_some_and(|seen| **seen != ***version)
        };
        if self.is_file_change()
            && !unsure
            && let Some((resource, _)) = versions.iter().find(outdated)
        {
            let denial = format!("conflict: {resource} changed after it was read; read it again");
            return self.deny(tx, &denial, Some(resource));
        }
        let earlier = twin.map(|twin| Serial::Action.id::<Id>(twin.action)).transpose()?;
        let adds = self.adds.is_some() && self.prepared.call.local;
        let repeats = if adds { "it adds the same text as" } else { "it may repeat" };
        why.extend(earlier.iter().map(|it| format!("{repeats} {it}, from before a break")));
        why.extend(
            self.approved_alike(tx, order)
                .map(|it| format!("{it}, for a request like it, is approved and unused")),
        );
        let subject =
            Subject::Action { order: order.id().clone(), request: self.prepared.call.clone() };
        // The Principal approves only what can be shown in full.
        let whole = payload(&self.whole(Cow::Borrowed(versions)));
        let Some(whole) = whole.filter(|json| json.get().len() <= MAX_RECORD) else {
            let denial = format!("it needs approval, but has over {MAX_RECORD} bytes to show");
            return self.deny(tx, &denial, None);
        };
        self.drop_awaited(tx)?;
        let asked = ApprovalAsked {
            key,
            subject: subject.into(),
            reason: remark(&why.join("; ")).into(),
            earlier,
            versions: Some(Fingerprint::of(versions)),
            held: None,
            whole: Some(whole),
        };
        match tx.emit(asked) {
            Ok(seq) => Ok(Ruling::Pending(Serial::Approval.id(seq)?)),
            Err(refusal) => self.deny(tx, &format!("it needs approval, but {refusal}"), None),
        }
    }

    /// An unused approval of the same action on the same resources, in other words.
    fn approved_alike(&self, tx: &Tx, order: &Order) -> Option<String> {
        let alike = |seq: &u64| {
            tx.data.approvals.get(seq).is_some_and(|it| {
                it.is(&Stage::Approved, tx.at)
                    && matches!(&*it.subject, Subject::Action { request, .. } if request.touched().eq(self.prepared.call.touched()))
            })
        };
        let mut unspent = tx.data.unspent.under(order.seq).map(|(seq, ())| seq);
        unspent.rfind(alike).map(|seq| Serial::Approval.text(seq))
    }

    /// Takes back an approval that the request has outlived, so that it cannot serve another.
    pub(super) fn drop_awaited(&self, tx: &mut Tx) -> Result<(), Refusal> {
        let awaited = self.awaited.as_ref().and_then(|id| tx.approval(id.as_str()).ok());
        match awaited.filter(|(_, it)| it.order() == tx.by.order()) {
            Some((seq, _)) => tx.lapse(seq, "its request changed or no longer needs it"),
            None => Ok(()),
        }
    }
}
