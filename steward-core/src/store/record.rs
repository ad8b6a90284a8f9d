//! One line of the log, and the hash chain that ties it to the lines before.

use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const OPENING: &str = "{\"rev\":";
const HASH_KEY: &str = ",\"hash\":\"";
const CLOSING: &str = "\"}";
const HEX: usize = 64;

/// One record: a JSON object on one line, `{"rev":N,...,"hash":"..."}`.
///
/// The hash is BLAKE3 of the previous record's hash, in hexadecimal, followed by this line up to
/// the comma before `"hash"`.
#[derive(Clone)]
pub struct Record {
    revision: u64,
    /// The line. If this process made it, the head that it was hashed after comes first, so that a
    /// store can check the chain without hashing it again.
    text: Arc<str>,
    start: usize,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Record {}

impl std::hash::Hash for Record {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Record").field(&self.as_str()).finish()
    }
}

impl Record {
    /// Takes back a line that [`as_str`](Record::as_str) gave, or `None` if it does not begin and
    /// end as a record does. Only [`follows`](Record::follows) shows that it is unaltered.
    pub fn parse(line: &str) -> Option<Self> {
        let (digits, _) = line.strip_prefix(OPENING)?.split_once(',')?;
        let rest = line.strip_suffix(CLOSING)?;
        let (body, hex) = rest.split_at_checked(rest.len().checked_sub(HEX)?)?;
        if !body.ends_with(HASH_KEY) || line.contains('\n') {
            return None;
        }
        hex.parse::<Head>().ok()?;
        Some(Self { revision: digits.parse().ok()?, text: line.into(), start: 0 })
    }

    /// Makes the record after `previous`. `fields` writes its members, each led by a comma.
    pub(crate) fn seal(
        revision: u64,
        previous: &Head,
        buffer: &mut Vec<u8>,
        fields: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>,
    ) -> std::io::Result<Self> {
        buffer.clear();
        buffer.extend_from_slice(&previous.0);
        write!(buffer, "{OPENING}{revision}")?;
        fields(buffer)?;
        let head = Head::of(blake3::hash(buffer));
        buffer.extend_from_slice(HASH_KEY.as_bytes());
        buffer.extend_from_slice(&head.0);
        buffer.extend_from_slice(CLOSING.as_bytes());
        let text = str::from_utf8(buffer).map_err(std::io::Error::other)?;
        Ok(Self { revision, text: text.into(), start: HEX })
    }

    /// Its place in the log, from 1.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The hash that it states, which stands for the whole log up to here.
    pub fn head(&self) -> Head {
        let rest = &self.text.as_bytes()[..self.text.len() - CLOSING.len()];
        rest.last_chunk().copied().map_or(Head::EMPTY, Head)
    }

    /// The line, without a line ending.
    pub fn as_str(&self) -> &str {
        &self.text[self.start..]
    }

    /// Whether this is, unaltered, the record that was written after `previous`.
    pub fn follows(&self, previous: &Head) -> bool {
        if self.start > 0 {
            return self.text.as_bytes().starts_with(&previous.0);
        }
        let body = self.text.len() - HASH_KEY.len() - HEX - CLOSING.len();
        let mut hasher = blake3::Hasher::new();
        hasher.update(&previous.0).update(&self.text.as_bytes()[..body]);
        Head::of(hasher.finalize()) == self.head()
    }
}

/// The hash of a log's last record: 64 lowercase hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Head([u8; HEX]);

impl Head {
    /// The head of an empty log, which the first record follows.
    pub const EMPTY: Self = Self([b'0'; HEX]);

    fn of(hash: blake3::Hash) -> Self {
        let mut digits = [0; HEX];
        digits.copy_from_slice(hash.to_hex().as_bytes());
        Self(digits)
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        <[u8; HEX]>::try_from(text.as_bytes())
            .ok()
            .filter(|digits| digits.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')))
            .map(Self)
            .ok_or("a head is 64 lowercase hexadecimal digits")
    }
}

impl TryFrom<String> for Head {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Head> for String {
    fn from(head: Head) -> Self {
        head.to_string()
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
