//! Text from outside, made safe for a terminal.

use std::fmt::{self, Write};

/// Shows a value on one line, with control characters and those that reorder or hide text spelled
/// out, so that a participant's words cannot redraw a terminal or pass for another line.
///
/// ```
/// # use steward_core::Plain;
/// assert_eq!(Plain("ok\n\u{1b}[2J").to_string(), r"ok\n\u{1b}[2J");
/// ```
#[derive(Debug)]
pub struct Plain<T>(pub T);

impl<T: fmt::Display> fmt::Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(f), "{}", self.0)
    }
}

struct Escaping<'a, 'b>(&'a mut fmt::Formatter<'b>);

impl Write for Escaping<'_, '_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut from = 0;
        for (at, found) in text.match_indices(misleads) {
            write!(self.0, "{}{}", &text[from..at], found.escape_default())?;
            from = at + found.len();
        }
        self.0.write_str(&text[from..])
    }
}

fn misleads(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}'
        )
}
