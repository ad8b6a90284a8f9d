//! Finds a path or text that matches a few sets of globs and none of many others.
//!
//! The globs run side by side as automata. Two things keep that small. Only characters that a wanted
//! glob asks for are tried, and one that no glob mentions: any other could only suit the unwanted
//! globs better. And a state is dropped if one was seen with the wanted globs at the same places and
//! the unwanted ones at fewer.

use std::collections::{HashMap, HashSet};

use super::unicode::{Tail, spellings};
use crate::error::{TooComplex, Work};
use crate::pattern::Mode;
use crate::text::fold_char;

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Char(char),
    Star,
    /// A `**` at the start of a segment; always followed by `Skipping`.
    Deep,
    /// A `**` inside a segment.
    Skipping,
    End,
}

/// What the word so far ends in. A path is spelled with a `/` after each segment, the last included.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Ending {
    #[default]
    Nothing,
    Slash,
    Dot,
    TwoDots,
    Name,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Progress {
    /// One place for each wanted set.
    places: Vec<u32>,
    ending: Ending,
    tail: Tail,
}

#[derive(Default)]
pub(super) struct Words {
    is_path: bool,
    program: Vec<(Token, Mode)>,
    /// Where each glob of each wanted set starts.
    wanted: Vec<Vec<u32>>,
    unwanted: Vec<u32>,
    /// Whether characters may be tried that NFC would combine or reorder.
    combining: bool,
}

impl Words {
    pub fn new(is_path: bool) -> Self {
        Self { is_path, ..Self::default() }
    }

    /// Asks for a match of one of the globs, or of none. Loose ones are already folded.
    pub fn add<'a>(&mut self, globs: impl IntoIterator<Item = &'a str>, mode: Mode, wanted: bool) {
        let mut starts = Vec::new();
        for glob in globs {
            starts.push(self.program.len() as u32);
            self.combining |= wanted && !glob.is_ascii();
            let token = |c| if c == '*' { Token::Star } else { Token::Char(c) };
            let mut tokens = Vec::new();
            if self.is_path {
                let anywhere = (mode == Mode::Loose && !glob.is_empty()).then_some("**");
                for segment in anywhere.into_iter().chain(glob.split_terminator('/')) {
                    match segment {
                        "**" => tokens.extend([Token::Deep, Token::Skipping]),
                        _ => tokens.extend(segment.chars().chain(['/']).map(token)),
                    }
                }
            } else {
                tokens.extend(glob.chars().map(token));
                tokens.dedup_by(|a, b| *a == Token::Star && *b == Token::Star);
            }
            self.program.extend(tokens.into_iter().chain([Token::End]).map(|token| (token, mode)));
        }
        if wanted { self.wanted.push(starts) } else { self.unwanted.extend(starts) }
    }

    pub fn find(&self, work: &mut Work) -> Result<Option<String>, TooComplex> {
        work.spend(100 + 4 * self.program.len())?;
        let filler = self.filler()?;
        // Each step of the search is its parent and the character between them.
        let mut trail: Vec<(usize, char)> = Vec::new();
        let mut seen = HashMap::<Progress, Vec<Vec<u32>>>::new();
        let starts = combinations(&self.wanted, work)?.into_iter().rev();
        work.spend(starts.len().saturating_mul(30 + 2 * self.unwanted.len()))?;
        let mut stack: Vec<_> = starts
            .map(|places| (Progress { places, ..Progress::default() }, self.unwanted.clone(), None))
            .collect();
        while let Some((progress, threats, step)) = stack.pop() {
            let threatened = threats.iter().any(|at| self.is_end(*at));
            if threatened && self.is_path {
                continue;
            }
            let rivals = seen.entry(progress.clone()).or_default();
            work.spend(40 + rivals.len() * (1 + threats.len() / 2))?;
            if rivals.iter().any(|rival| is_subset(rival, &threats)) {
                continue;
            }
            rivals.push(threats.clone());
            let here = step.map(|step| {
                trail.push(step);
                trail.len()
            });
            let here = here.unwrap_or(0);
            let complete = !self.is_path || progress.ending == Ending::Slash;
            if complete && !threatened && progress.places.iter().all(|at| self.is_end(*at)) {
                return Ok(Some(self.spell(&trail, here)));
            }
            let floor = stack.len();
            for c in self.worth_trying(&progress.places, filler) {
                work.spend(20 + 10 * progress.places.len())?;
                let Some((ending, tail)) = self.append(&progress, c) else { continue };
                let choices: Vec<_> =
                    progress.places.iter().map(|at| self.advance(&[*at], c)).collect();
                if choices.iter().any(Vec::is_empty) {
                    continue;
                }
                let mut next = self.advance(&threats, c);
                next.sort_unstable();
                next.dedup();
                for places in combinations(&choices, work)? {
                    work.spend(30 + 2 * (threats.len() + next.len()))?;
                    stack.push((Progress { places, ending, tail }, next.clone(), Some((here, c))));
                }
            }
            stack[floor..].reverse();
        }
        Ok(None)
    }

    fn spell(&self, trail: &[(usize, char)], end: usize) -> String {
        let step = |at: usize| at.checked_sub(1).map(|at| trail[at]);
        let backwards: Vec<char> =
            std::iter::successors(step(end), |(parent, _)| step(*parent)).map(|(_, c)| c).collect();
        backwards[usize::from(self.is_path)..].iter().rev().collect()
    }

    /// A character that no glob mentions in any letter case, and that nothing combines with.
    fn filler(&self) -> Result<char, TooComplex> {
        let literal =
            |(token, _): &(Token, Mode)| if let Token::Char(c) = token { Some(*c) } else { None };
        let mentioned: HashSet<char> =
            self.program.iter().filter_map(literal).flat_map(fold_char).collect();
        let letters = if self.combining { "" } else { "xyzqw" };
        let mut spare =
            letters.chars().chain('0'..='9').chain("_-+~".chars()).chain('\u{4e00}'..='\u{9fa5}');
        spare.find(|c| !mentioned.contains(c)).ok_or(TooComplex)
    }

    /// The characters to try next, those that make the plainest word first.
    fn worth_trying(&self, places: &[u32], filler: char) -> Vec<char> {
        let (mut chars, mut respelled) = (Vec::new(), Vec::new());
        for place in places {
            let mut at = *place as usize;
            loop {
                match self.program[at] {
                    (Token::Star, _) => at += 1,
                    (Token::Deep, _) => at += 2,
                    (Token::Char(c), mode) => {
                        chars.push(c);
                        if mode == Mode::Loose {
                            respelled.extend(spellings(c));
                        }
                        break;
                    }
                    (Token::Skipping | Token::End, _) => break,
                }
            }
        }
        chars.extend(self.is_path.then_some('/').into_iter().chain([filler]).chain(respelled));
        let mut tried = HashSet::new();
        chars.retain(|c| tried.insert(*c));
        chars
    }

    /// How the word ends after `c`, unless `c` would make it invalid or not normal.
    fn append(&self, progress: &Progress, c: char) -> Option<(Ending, Tail)> {
        let ending = match (progress.ending, c) {
            _ if !self.is_path => Ending::Nothing,
            (Ending::Name, '/') => Ending::Slash,
            (_, '/') => return None,
            (Ending::Nothing | Ending::Slash, '.') => Ending::Dot,
            (Ending::Dot, '.') => Ending::TwoDots,
            _ => Ending::Name,
        };
        Some((ending, if self.combining { progress.tail.then(c)? } else { progress.tail }))
    }

    /// Every place that is reached from `places` by `c`.
    fn advance(&self, places: &[u32], c: char) -> Vec<u32> {
        let mut reached = Vec::new();
        for at in places {
            if self.program[*at as usize].1 == Mode::Strict {
                self.step(*at, c, &mut reached);
            } else if c.is_ascii() {
                self.step(*at, c.to_ascii_lowercase(), &mut reached);
            } else {
                reached.extend(fold_char(c).fold(vec![*at], |places, part| {
                    let mut next = Vec::new();
                    places.into_iter().for_each(|at| self.step(at, part, &mut next));
                    next
                }));
            }
        }
        reached
    }

    fn step(&self, at: u32, c: char, reached: &mut Vec<u32>) {
        let in_segment = !self.is_path || c != '/';
        match self.program[at as usize].0 {
            Token::Char(wanted) => reached.extend((wanted == c).then_some(at + 1)),
            Token::Star => {
                self.step(at + 1, c, reached);
                reached.extend(in_segment.then_some(at));
            }
            Token::Deep => {
                self.step(at + 2, c, reached);
                reached.push(at + 1);
            }
            Token::Skipping => reached.push(if in_segment { at } else { at - 1 }),
            // A pattern covers all below what it matches; a text has to stop.
            Token::End => reached.extend(self.is_path.then_some(at)),
        }
    }

    fn is_end(&self, at: u32) -> bool {
        matches!(
            self.program[at as usize..],
            [(Token::End, _), ..] | [(Token::Star, _), (Token::End, _), ..]
        )
    }
}

fn is_subset(small: &[u32], large: &[u32]) -> bool {
    let mut large = large.iter();
    small.iter().all(|item| large.find(|other| *other >= item) == Some(item))
}

/// Every way to take one place from each list.
fn combinations(choices: &[Vec<u32>], work: &mut Work) -> Result<Vec<Vec<u32>>, TooComplex> {
    choices.iter().try_fold(vec![Vec::new()], |ways, places| {
        work.spend((ways.len() * places.len()).saturating_mul(20 + choices.len()))?;
        Ok(ways
            .iter()
            .flat_map(|way| places.iter().map(move |place| [way, &[*place][..]].concat()))
            .collect())
    })
}
