//! Taking denied entries out of what a listing tool returns.

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;

/// What an empty listing reads as, so that "nothing" and "nothing for you" look the same.
const EMPTY: &str = "(no entries)";

/// How to find the entries in a tool's text. Whatever is not an entry, such as a total, is dropped.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Listing {
    /// One a line.
    Lines(Line),
    /// A JSON list of objects, with the keys of their names and of the lists below them.
    Tree { name: String, children: String },
}

/// A regular expression whose one group is the entry's path.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Line(Regex);

impl TryFrom<String> for Line {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        match Regex::new(&pattern) {
            Ok(regex) if regex.captures_len() == 2 => Ok(Self(regex)),
            Ok(_) => Err("`lines` needs exactly one group, around the entry's path".into()),
            Err(error) => Err(format!("`lines` is not a regular expression: {error}")),
        }
    }
}

impl Listing {
    /// `text` with only the entries whose paths `shown` accepts.
    pub(super) fn filter(&self, text: &str, shown: &dyn Fn(&str) -> bool) -> String {
        match self {
            Self::Lines(Line(regex)) => {
                let entry = |line| Some(regex.captures(line)?.get(1)?.as_str());
                let kept: Vec<_> =
                    text.split('\n').filter(|line| entry(line).is_some_and(shown)).collect();
                if kept.is_empty() { EMPTY.to_owned() } else { kept.join("\n") }
            }
            Self::Tree { name, children } => {
                let mut entries = serde_json::from_str(text).unwrap_or_default();
                prune(&mut entries, "", (name, children), shown);
                format!("{:#}", Value::Array(entries))
            }
        }
    }
}

fn prune(entries: &mut Vec<Value>, above: &str, keys: (&str, &str), shown: &dyn Fn(&str) -> bool) {
    entries.retain_mut(|entry| {
        let path = entry.get(keys.0).and_then(Value::as_str).map(|name| format!("{above}{name}"));
        let Some(path) = path.filter(|path| shown(path)) else { return false };
        match entry.get_mut(keys.1) {
            Some(Value::Array(below)) => prune(below, &format!("{path}/"), keys, shown),
            Some(other) => *other = Value::Null,
            None => {}
        }
        true
    });
}
