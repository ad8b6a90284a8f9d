//! Putting matters to the Principal at a terminal.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use steward_core::artifacts::Id;
use steward_core::{Error, Matter, Pending, Principal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::exit::Failure;
use crate::output::{self, Painted, STRONG};
use crate::views;

pub struct Terminal {
    /// The lines that are typed, from the first question on. `None` until then.
    lines: Option<UnboundedReceiver<String>>,
    /// Whether there is a terminal, and its input has not ended.
    open: bool,
    /// Whether the last question was decided elsewhere, so that its answer may still be coming.
    overtaken: bool,
    asked: HashSet<Id>,
}

impl Terminal {
    pub fn new() -> Self {
        let open = io::stdin().is_terminal() && io::stderr().is_terminal();
        Self { lines: None, open, overtaken: false, asked: HashSet::new() }
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Whether this is still to be asked. What was left for later is not asked twice.
    pub fn would_ask(&self, matter: &Pending) -> bool {
        self.open && !self.asked.contains(&matter.id)
    }

    /// Asks until the matter is decided, here or elsewhere, or left for later.
    pub async fn ask(&mut self, principal: &Principal, matter: &Pending) -> Result<(), Failure> {
        let id = &matter.id;
        self.asked.insert(id.clone());
        if std::mem::take(&mut self.overtaken)
            && self.read("Press Enter to see the next request.", principal, id).await?.is_none()
        {
            return Ok(());
        }
        output::remark(format_args!("\n{}", views::pending(matter)?));
        let prompt = match matter.matter {
            Matter::UnknownOutcome { .. } => "Did it happen? [y]es, [n]o, or Enter for later:",
            Matter::Escalation { .. } => "Your answer, or Enter for later:",
            _ => "Approve? [y]es, [n]o, or Enter for later:",
        };
        while let Some(line) = self.read(prompt, principal, id).await?.filter(|it| !it.is_empty()) {
            let yes = match line.to_lowercase().as_str() {
                "y" | "yes" => Some(true),
                "n" | "no" => Some(false),
                _ => None,
            };
            let decided = match (&matter.matter, yes) {
                (Matter::Escalation { .. }, _) => principal.answer(id, &line).await,
                (_, None) => continue,
                (Matter::UnknownOutcome { .. }, Some(true)) => principal.answer(id, "done").await,
                (Matter::UnknownOutcome { .. }, _) => principal.answer(id, "not-done").await,
                (_, Some(true)) => principal.approve(id).await,
                (_, Some(false)) => principal.reject(id, "").await,
            };
            match decided {
                Err(Error::Refused(refusal)) => output::warn(refusal),
                decided => return Ok(decided?),
            }
        }
        Ok(())
    }

    /// The next line, or `None` if input has ended or the matter no longer waits.
    async fn read(
        &mut self,
        prompt: &str,
        principal: &Principal,
        matter: &Id,
    ) -> Result<Option<String>, Failure> {
        // What was typed before a question was shown is no answer to it.
        while self.lines.as_mut().is_some_and(|lines| lines.try_recv().is_ok()) {}
        write!(anstream::stderr(), "{} ", Painted(STRONG, prompt)).map_err(Failure::failed)?;
        tokio::select! {
            line = self.lines.get_or_insert_with(listen).recv() => {
                self.open = line.is_some();
                Ok(line)
            }
            settled = principal.settled(matter) => {
                settled?;
                output::remark(format_args!("\n{matter} no longer waits"));
                self.overtaken = true;
                Ok(None)
            }
        }
    }
}

/// A read of the terminal cannot be called off, so it has a thread that nobody waits for.
fn listen() -> UnboundedReceiver<String> {
    let (typed, lines) = unbounded_channel();
    std::thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|it| typed.send(it.trim().to_owned()))
    });
    lines
}
