//! What the search has to know of Unicode to spell every valid text and no other.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::is_nfc;

use crate::text::{CASED_END, fold_char};

/// The other characters that fold to something with `folded` in it.
pub(super) fn spellings(folded: char) -> &'static [char] {
    static ALL: LazyLock<BTreeMap<char, Vec<char>>> = LazyLock::new(|| {
        let mut all = BTreeMap::<char, Vec<char>>::new();
        let cased =
            ('A'..CASED_END).filter(|c| !c.to_lowercase().eq([*c]) || !c.to_uppercase().eq([*c]));
        for c in cased.filter(|c| !fold_char(*c).eq([*c]) && Tail::default().then(*c).is_some()) {
            fold_char(c).for_each(|part| all.entry(part).or_default().push(c));
        }
        all
    });
    ALL.get(&folded).map_or(&[], Vec::as_slice)
}

/// As much of a text in NFC as decides what may follow it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Tail {
    starter: Option<char>,
    /// The combining class of the last character.
    class: u8,
}

impl Tail {
    /// The tail after `c`, if the text is then still in NFC.
    pub fn then(self, c: char) -> Option<Self> {
        let class = canonical_combining_class(c);
        // A mark in between keeps `c` from combining with the starter, unless its class is lower.
        let partner = self.starter.filter(|_| self.class == 0 || self.class < class);
        let in_order = class == 0 || self.class <= class;
        let starter = if class == 0 { Some(c) } else { self.starter };
        (in_order && is_nfc(&partner.into_iter().chain([c]).collect::<String>()))
            .then_some(Self { starter, class })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_letter_that_folds_is_a_spelling_of_each_part_of_its_folding() {
        for (part, letter) in
            [('a', 'A'), ('k', 'K'), ('é', 'É'), ('s', 'ß'), ('s', 'ſ'), ('σ', 'ς')]
        {
            assert!(spellings(part).contains(&letter), "{letter}");
        }
        // The kelvin sign is not in NFC, and a letter is no other spelling of itself.
        assert!(!spellings('k').contains(&'\u{212a}') && !spellings('k').contains(&'k'));
    }

    #[test]
    fn a_tail_accepts_exactly_the_texts_in_nfc() {
        let letters = "esǰéǖậ0\u{301}\u{302}\u{33f}\u{323}\u{327}\u{344}\u{345}α\u{212a}\u{1100}\u{1161}\u{11a8}가\u{b47}\u{b3e}";
        let mut open = vec![(String::new(), Tail::default())];
        while let Some((text, tail)) = open.pop() {
            for c in letters.chars() {
                let longer = format!("{text}{c}");
                assert_eq!(tail.then(c).is_some(), is_nfc(&longer), "{longer:?}");
                open.extend(
                    tail.then(c).filter(|_| longer.chars().count() < 4).map(|tail| (longer, tail)),
                );
            }
        }
    }
}
