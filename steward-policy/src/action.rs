//! Action names, classes of them, and the set that a rule covers.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::pattern::{is_under, keep_tops};
use crate::text::{fold, quote};

pub(crate) const MAX_ACTION: usize = 256;
const READ_CLASS: &str = "read_scoped_project_files";

fn built_in(class: &str) -> &'static [&'static str] {
    match class {
        READ_CLASS => &["read", "list", "analyze"],
        "run_reversible_diagnostics" => &["diagnostics"],
        "publish_external_content" => &["publish"],
        "spend_money" => &["purchase"],
        "destructive_or_irreversible_action" => &["delete"],
        _ => &[],
    }
}

/// Whether an action changes nothing: it is `read`, `list`, `analyze` or below one of them, or names
/// the built-in class of those three.
pub fn only_reads(action: &str) -> bool {
    normalize(action).is_some_and(|action| {
        built_in(READ_CLASS)
            .iter()
            .chain([&READ_CLASS])
            .any(|name| name_covers(name, action.as_bytes()))
    })
}

/// Whether the action of a request is valid and, if so, whether it has capitals.
#[inline(always)]
pub(crate) fn glance(action: &[u8]) -> Option<bool> {
    const INVALID: u8 = 1;
    const CAPITAL: u8 = 2;
    const DOT: u8 = 4;
    const KINDS: [u8; 256] = {
        let (mut kinds, mut byte) = ([0; 256], 0);
        while byte < 256 {
            kinds[byte] = match byte as u8 {
                b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => 0,
                b'A'..=b'Z' => CAPITAL,
                b'.' => DOT,
                _ => INVALID,
            };
            byte += 1;
        }
        kinds
    };
    if action.len() > MAX_ACTION {
        return None;
    }
    // With a dot imagined at either end, an empty part shows as two dots in a row.
    let (mut seen, mut doubled, mut last) = (0, 0, DOT);
    for byte in action {
        let kind = KINDS[usize::from(*byte)];
        (seen, doubled, last) = (seen | kind, doubled | (kind & last), kind);
    }
    (seen & INVALID == 0 && (doubled | last) & DOT == 0).then_some(seen & CAPITAL != 0)
}

/// The action of a request in lower case, if it is valid.
pub(crate) fn normalize(action: &str) -> Option<Cow<'_, str>> {
    glance(action.as_bytes())
        .map(|capitals| if capitals { fold(action) } else { Cow::Borrowed(action) })
}

/// A name as a rule writes it. `*` becomes the empty name, which is above all others.
fn parse(written: &str) -> Result<Box<str>, String> {
    if written == "*" {
        return Ok(Box::default());
    }
    normalize(written.strip_suffix(".*").unwrap_or(written)).map(Box::from).ok_or_else(|| {
        format!(
            "{} is not an action; write `*`, or a dotted name of letters, digits, `_` and `-`",
            quote(written)
        )
    })
}

#[inline(always)]
pub(crate) fn name_covers(name: &str, action: &[u8]) -> bool {
    name.is_empty() || is_under(action, name.as_bytes(), b'.')
}

/// The names that cover an action, but for the empty one.
pub(crate) fn lineage(action: &[u8]) -> impl Iterator<Item = &[u8]> {
    (1..=action.len())
        .filter(|end| action.get(*end).is_none_or(|next| *next == b'.'))
        .map(|end| &action[..end])
}

/// A name as people write it.
pub(crate) fn shown(name: &str) -> &str {
    if name.is_empty() { "*" } else { name }
}

/// The classes and members that a relationship adds to the built-in ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Classes(BTreeMap<Box<str>, BTreeSet<Box<str>>>);

impl Classes {
    pub fn add(&mut self, class: &str, members: &[String]) -> Result<(), String> {
        let name = normalize(class)
            .ok_or_else(|| format!("{} is not a name for a class", quote(class)))?;
        if members.is_empty() {
            return Err(format!("the class {name} has no members"));
        }
        let known = self.0.entry(name.into()).or_default();
        for member in members {
            known.insert(parse(member)?);
        }
        Ok(())
    }

    pub fn absorb(&mut self, other: &Self) {
        for (class, members) in &other.0 {
            self.0.entry(class.clone()).or_default().extend(members.iter().cloned());
        }
    }

    fn members(&self, class: &str) -> impl Iterator<Item = &str> + use<'_> {
        built_in(class)
            .iter()
            .copied()
            .chain(self.0.get(class).into_iter().flatten().map(|member| &**member))
    }
}

/// The actions that a rule covers.
#[derive(Debug, PartialEq)]
pub(crate) struct Actions {
    /// The names that were written, then the members of the classes among them.
    names: Vec<Box<str>>,
    written: usize,
    /// Positions in `names` in sorted order, where there are too many to try each.
    sorted: Vec<usize>,
}

impl Actions {
    pub fn parse(written: &[String], classes: &Classes) -> Result<Self, String> {
        let mut names = Vec::with_capacity(written.len());
        for name in written {
            names.push(parse(name)?);
        }
        // Members join the end of the list, so those that are classes are expanded in their turn.
        let (mut added, mut next) = (BTreeSet::new(), 0);
        while let Some(name) = names.get(next) {
            let members = classes.members(name).filter(|member| added.insert(*member));
            names.extend(members.map(Box::from));
            next += 1;
        }
        let mut sorted = if names.len() > 12 { (0..names.len()).collect() } else { Vec::new() };
        sorted.sort_unstable_by_key(|at| &names[*at]);
        Ok(Self { names, written: written.len(), sorted })
    }

    pub fn all() -> Self {
        Self { names: vec![Box::default()], written: 1, sorted: Vec::new() }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.names.iter().map(|name| &**name)
    }

    /// The names without the members of classes.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.names().take(self.written)
    }

    /// The names that no other covers, each once.
    pub fn tops(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.names().collect();
        keep_tops(&mut names, b'.');
        names
    }

    #[inline(always)]
    pub fn covers(&self, action: &[u8]) -> bool {
        if self.sorted.is_empty() {
            self.names().any(|name| name_covers(name, action))
        } else {
            self.search(action)
        }
    }

    fn search(&self, action: &[u8]) -> bool {
        let has = |name: &[u8]| {
            self.sorted.binary_search_by(|at| self.names[*at].as_bytes().cmp(name)).is_ok()
        };
        self.names[self.sorted[0]].is_empty() || lineage(action).any(has)
    }
}
