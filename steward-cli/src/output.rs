//! Writing for people and for scripts. Results go to standard output, all else to standard error.
//!
//! Text that a participant or a file supplied must pass through [`Masked`], [`Plain`] or [`json`].

use std::borrow::Cow;
use std::fmt::{self, Display, Write as _};
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use steward_core::Plain;

use crate::exit::Failure;
use crate::secrets::Masked;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WAITING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

static CLOSED: AtomicBool = AtomicBool::new(false);
static RAW: AtomicBool = AtomicBool::new(false);

/// A value in a style, which is dropped unless it is written to a terminal.
pub struct Painted<T>(pub Style, pub T);

impl<T: Display> Display for Painted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.1.fmt(f)?;
        write!(f, "{:#}", self.0)
    }
}

/// Prints `text` and a line ending. A reader that has gone is no error, and leaves the exit status
/// what it would have been.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut out = anstream::stdout().lock();
    match out.write_all(format!("{text}\n").as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed)
        }
        Err(error) => return Err(Failure::failed(error).at("standard output")),
        Ok(()) => {}
    }
    Ok(())
}

/// Whether nobody reads standard output any more, so that a long listing can stop.
pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Says whether the terminal is raw, and so does not go back to the margin after a line.
pub fn set_raw(raw: bool) {
    RAW.store(raw && std::io::stderr().is_terminal(), Ordering::Relaxed);
}

/// Prints a line on standard error.
pub fn remark(text: impl Display) {
    let end = if RAW.load(Ordering::Relaxed) { "\r\n" } else { "\n" };
    // There is nowhere left to report a failure to.
    anstream::stderr().write_all(format!("{text}{end}").as_bytes()).ok();
}

/// `value` as JSON on one line.
pub fn json(value: &impl Serialize) -> Result<String, Failure> {
    let text = serde_json::to_string(value).map_err(Failure::failed)?;
    Ok(plain_json(&text).into_owned())
}

/// The same JSON, with the characters escaped that JSON allows and a terminal would act on.
pub fn plain_json(json: &str) -> Cow<'_, str> {
    let beyond_ascii = |character| character >= '\u{7f}';
    if !json.contains(beyond_ascii) {
        return json.into();
    }
    let (mut plain, mut shown) = (String::with_capacity(json.len()), String::new());
    for character in json.chars() {
        shown.clear();
        if beyond_ascii(character) {
            write!(shown, "{}", Plain(character)).ok();
        }
        if shown.starts_with('\\') {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(plain, "\\u{unit:04x}").ok();
            }
        } else {
            plain.push(character);
        }
    }
    plain.into()
}

/// A count with its noun, such as `1 record` and `2 records`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// Prints one line on standard error about something that did not stop the command.
pub fn warn(text: impl Display) {
    remark(format_args!("{} {}", Painted(WAITING, "warning:"), Masked(text)));
}
