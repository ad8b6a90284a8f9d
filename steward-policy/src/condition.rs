//! Conditions on a request's parameters.

use serde_json::Value;

use crate::Params;
use crate::error::Work;
use crate::pattern::Mode;
use crate::range::{Range, numbers_near};
use crate::text::{Scratch, fold, glob_matches, list, nfc, quote, reading_cost};
use crate::word::{hash, same};

const MAX_TEXT: usize = 4096;

#[derive(Debug)]
pub(crate) struct Condition {
    pub param: Box<str>,
    pub test: Test,
}

#[derive(Debug)]
pub(crate) enum Test {
    Range(Range),
    Bool(bool),
    Texts(Texts),
}

/// One or more globs, as written and with letter case ignored.
#[derive(Debug)]
pub(crate) struct Texts {
    exact: Globs,
    folded: Globs,
}

#[derive(Debug)]
pub(crate) struct Globs {
    /// Those without `*` come first.
    all: Vec<Box<str>>,
    /// The hash and position of each without `*`, sorted.
    literals: Vec<(u64, usize)>,
}

impl Globs {
    fn new(texts: impl Iterator<Item = Box<str>>) -> Self {
        let (mut all, wild): (Vec<_>, Vec<_>) = texts.partition(|text| !text.contains('*'));
        let mut literals: Vec<_> =
            all.iter().map(|text| hash(0, text.as_bytes())).zip(0..).collect();
        literals.sort_unstable();
        all.extend(wild);
        Self { all, literals }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.all.iter().map(|text| &**text)
    }

    /// How many have a `*`.
    pub fn wild(&self) -> usize {
        self.all.len() - self.literals.len()
    }

    fn matches(&self, text: &[u8], work: &mut Work) -> bool {
        let listed = || {
            let key = hash(0, text);
            let from = self.literals.partition_point(|(other, _)| *other < key);
            let mut alike = self.literals[from..].iter().take_while(|(other, _)| *other == key);
            alike.any(|(_, at)| same(self.all[*at].as_bytes(), text))
        };
        (!self.literals.is_empty() && listed())
            || self.all[self.literals.len()..]
                .iter()
                .any(|glob| glob_matches(glob.as_bytes(), text, work))
    }
}

impl Texts {
    pub fn globs(&self, mode: Mode) -> &Globs {
        if mode == Mode::Strict { &self.exact } else { &self.folded }
    }

    /// Given a glob for `text`, true means that every text which that glob matches is matched.
    pub fn matches(&self, text: &str, mode: Mode, work: &mut Work) -> bool {
        work.afford(4 + reading_cost(text))
            && match mode {
                Mode::Strict => self.exact.matches(nfc(text).as_bytes(), work),
                Mode::Loose => self.folded.matches(Scratch::default().fold(&nfc(text)), work),
            }
    }
}

impl Condition {
    pub fn new(param: &str, written: &steward_artifacts::Condition) -> Result<Self, String> {
        use steward_artifacts::Condition as Written;
        let test = match written {
            Written::Range(range) => Test::Range(Range::new(range)?),
            Written::Bool(value) => Test::Bool(*value),
            Written::Texts(texts) if texts.is_empty() => return Err("the list is empty".into()),
            Written::Texts(texts) if texts.iter().any(|text| text.len() > MAX_TEXT) => {
                return Err(format!("a text is longer than {MAX_TEXT} bytes"));
            }
            Written::Texts(texts) => {
                let exact = Globs::new(texts.iter().map(|text| nfc(text).into()));
                Test::Texts(Texts {
                    folded: Globs::new(exact.iter().map(|text| fold(text).into())),
                    exact,
                })
            }
        };
        Ok(Self { param: param.into(), test })
    }

    /// Whether one value, which is not taken apart if it is a list, meets the condition.
    #[inline]
    pub fn accepts(&self, value: &Value, mode: Mode, work: &mut Work) -> bool {
        match (&self.test, value) {
            (Test::Range(range), Value::Number(number)) => range.contains(number),
            (Test::Bool(wanted), Value::Bool(value)) => wanted == value,
            (Test::Texts(texts), Value::String(text)) => texts.matches(text, mode, work),
            _ => mode == Mode::Loose,
        }
    }

    /// The verdict on a list is the lowest over its elements: so giving takes all, restricting one.
    pub fn holds(&self, params: &Params, mode: Mode, work: &mut Work) -> bool {
        let values = elements(params, &self.param);
        work.afford(4 + values.len())
            && match mode {
                Mode::Strict => values.iter().all(|value| self.accepts(value, mode, work)),
                Mode::Loose => values.iter().any(|value| self.accepts(value, mode, work)),
            }
    }

    /// Whether every value that meets this condition plainly meets `other` too.
    pub fn implies(&self, other: &Self, mode: Mode, work: &mut Work) -> bool {
        match (&self.test, &other.test) {
            (Test::Range(inner), Test::Range(outer)) => inner.is_within(outer),
            (Test::Bool(a), Test::Bool(b)) => a == b,
            (Test::Texts(inner), Test::Texts(outer)) => {
                inner.exact.iter().all(|glob| outer.matches(glob, mode, work))
            }
            _ => false,
        }
    }

    /// A value that meets the condition, if it is easy to name one.
    pub fn example(&self) -> Value {
        match &self.test {
            Test::Range(range) => {
                numbers_near(range.edges()).find(|number| range.contains(number)).into()
            }
            Test::Bool(value) => (*value).into(),
            Test::Texts(texts) => texts.exact.iter().next().into(),
        }
    }

    /// The condition in words, with at most `most` of its texts.
    pub fn describe(&self, most: usize) -> String {
        let wanted = match &self.test {
            Test::Range(range) => range.to_string(),
            Test::Bool(value) => value.to_string(),
            Test::Texts(texts) => {
                let lead = if texts.exact.all.len() > 1 { "one of " } else { "" };
                format!("{lead}{}", list(texts.exact.iter().map(quote), most))
            }
        };
        format!("{} is {wanted}", self.param.escape_debug())
    }

    pub fn texts(&self) -> Option<&Texts> {
        if let Test::Texts(texts) = &self.test { Some(texts) } else { None }
    }
}

/// The values that a parameter stands for, never none. A missing one is `null`, which is unreadable.
#[inline]
pub(crate) fn elements<'a>(params: &'a Params, name: &str) -> &'a [Value] {
    // Among a few parameters, looking at each is quicker than the map's own search.
    let found = if params.len() <= 8 {
        params.iter().find(|(key, _)| same(key.as_bytes(), name.as_bytes())).map(|(_, value)| value)
    } else {
        params.get(name)
    };
    match found {
        Some(Value::Array(items)) if !items.is_empty() => items,
        value => std::slice::from_ref(value.unwrap_or(&Value::Null)),
    }
}
