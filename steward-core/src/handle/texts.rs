//! The text of each file as an attempt last had it, which shows what its next write adds.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::Value;

use crate::Request;
use crate::engine::gate::CONTENT;
use crate::engine::ids::Fingerprint;
use crate::policy::only_reads;
use crate::sync::lock;

/// Past this many bytes, the texts so far are forgotten. A write mostly follows its read closely.
const MAX_BYTES: usize = 32 << 20;
/// The log shows the hash of an addition, so it is cut too short to test guesses at a password with.
const KEPT_BITS: u32 = 20;

/// The texts by resource, and their size. `None` for an attempt whose edits are not guarded.
pub(super) struct Texts(Option<Mutex<(HashMap<String, String>, usize)>>);

fn content(request: &Request) -> Option<&str> {
    request.params.get(CONTENT)?.as_str()
}

impl Texts {
    pub(super) fn new(guarded: bool) -> Self {
        Self(guarded.then(Mutex::default))
    }

    /// Takes in a read, or a write that has an output. A file that could not be read counts as
    /// empty, since it is most likely new.
    pub(super) fn note(&self, request: &Request, output: Option<&Value>) {
        let (Some(all), [resource]) = (&self.0, &request.resources[..]) else { return };
        let text = match only_reads(&request.action) {
            true => output.map_or(Some(""), Value::as_str),
            false => output.and(content(request)),
        };
        let Some(text) = text else { return };
        let (texts, bytes) = &mut *lock(all);
        if *bytes > MAX_BYTES {
            (*texts, *bytes) = Default::default();
        }
        *bytes += resource.len() + text.len();
        let old = texts.insert(resource.clone(), text.to_owned());
        *bytes -= old.map_or(0, |old| resource.len() + old.len());
    }

    /// Stands for a write's file and for what it adds there, if it takes nothing away.
    pub(super) fn added_by(&self, request: &Request) -> Option<Fingerprint> {
        let (all, new, resource) =
            (self.0.as_ref()?, content(request)?, request.resources.first()?);
        let added = added(lock(all).0.get(resource)?, new)?;
        Some(Fingerprint::of(&(resource, Fingerprint::of(&added).short() % (1 << KEPT_BITS))))
    }
}

/// How many more of each byte `new` has than `old`, unless it has fewer of any. Counts do not depend
/// on where a text went in. Only letters and digits count, since a list gains a comma, or a last line
/// its end, only the second time.
fn added(old: &str, new: &str) -> Option<Vec<(u8, usize)>> {
    const BLOCK: usize = 64;
    let (mut old, mut new) = (old.as_bytes(), new.as_bytes());
    let start = old.chunks_exact(BLOCK).zip(new.chunks_exact(BLOCK)).take_while(|(a, b)| a == b);
    let start = start.count() * BLOCK;
    (old, new) = (&old[start..], &new[start..]);
    let end = old.rchunks_exact(BLOCK).zip(new.rchunks_exact(BLOCK)).take_while(|(a, b)| a == b);
    let end = end.count() * BLOCK;
    let mut counts = [0isize; 256];
    new[..new.len() - end].iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    old[..old.len() - end].iter().for_each(|byte| counts[usize::from(*byte)] -= 1);
    let is_text = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let counts = (0..=u8::MAX).zip(counts).filter(|(it, n)| *n != 0 && is_text(*it));
    let added: Option<Vec<_>> = counts.map(|(it, n)| Some((it, n.try_into().ok()?))).collect();
    added.filter(|added| !added.is_empty())
}
