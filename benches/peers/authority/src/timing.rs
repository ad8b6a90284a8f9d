//! Timing that holds up on a busy machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// One way to answer every question of a case.
pub struct Contender {
    pub name: &'static str,
    pub answers: Vec<bool>,
    pass: Box<dyn Fn()>,
}

impl Contender {
    pub fn new<T: 'static>(
        name: &'static str,
        questions: Vec<T>,
        ask: impl Fn(&T) -> bool + 'static,
    ) -> Self {
        let answers = questions.iter().map(&ask).collect();
        let pass = move || {
            for question in &questions {
                black_box(ask(black_box(question)));
            }
        };
        Self { name, answers, pass: Box::new(pass) }
    }

    fn time(&self, passes: u32) -> Duration {
        let start = Instant::now();
        (0..passes).for_each(|_| (self.pass)());
        start.elapsed()
    }
}

/// Nanoseconds a question for each contender: the best of many short rounds, taken in turn, so that
/// other work on the machine spoils some rounds of all and not all rounds of one.
pub fn race(contenders: &[Contender]) -> Vec<f64> {
    let round = Duration::from_millis(1);
    let passes = contenders.iter().map(|contender| {
        round.div_duration_f64(contender.time(1).min(contender.time(1))).ceil() as u32
    });
    let passes: Vec<u32> = passes.collect();
    let mut best = vec![f64::INFINITY; contenders.len()];
    let (start, mut rounds) = (Instant::now(), 0);
    while rounds < 20 || start.elapsed() < Duration::from_secs(2) {
        for (at, contender) in contenders.iter().enumerate() {
            let asked = f64::from(passes[at]) * contender.answers.len() as f64;
            // An untimed pass brings back into the caches what the others pushed out.
            (contender.pass)();
            best[at] = best[at].min(contender.time(passes[at]).as_nanos() as f64 / asked);
        }
        rounds += 1;
    }
    best
}
