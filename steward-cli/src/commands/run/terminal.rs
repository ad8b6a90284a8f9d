//! Putting matters to the Principal at a terminal.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::termios::{QueueSelector, tcflush};
use steward_core::artifacts::Id;
use steward_core::{Error, Matter, Pending, Principal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::exit::Failure;
use crate::output::{self, Painted, STRONG};
use crate::views;

pub struct Terminal {
    /// Where answers are typed, until the first question.
    keys: Option<File>,
    /// The lines that are typed, from the first question on. `None` until then.
    lines: Option<Lines>,
    /// Whether there is a terminal, and its input has not ended.
    open: bool,
    /// Whether the last question was decided elsewhere, so that its answer may still be coming.
    overtaken: bool,
    asked: HashSet<Id>,
}

impl Terminal {
    pub fn new() -> Self {
        Self::reading(standard_input())
    }

    /// The terminal, if there is one, also where standard input is a command's. What has been typed
    /// so far was meant for that command.
    pub fn beside_command() -> Option<Self> {
        let keys = standard_input().or_else(|| File::open("/dev/tty").ok());
        let terminal = Some(Self::reading(keys)).filter(Self::is_open)?;
        tcflush(terminal.keys.as_ref()?, QueueSelector::IFlush).ok()?;
        Some(terminal)
    }

    fn reading(keys: Option<File>) -> Self {
        let open = keys.is_some() && io::stderr().is_terminal();
        Self { keys, lines: None, open, overtaken: false, asked: HashSet::new() }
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
        let mut matter = matter.matter.clone();
        while let Some(line) = self.read(prompt(&matter), principal, id).await? {
            let word = line.to_lowercase();
            let decided = match (&matter, word.as_str()) {
                (_, "") => break,
                (Matter::Escalation { .. }, _) => principal.answer(id, &line).await,
                (Matter::UnknownOutcome { .. }, word) => match word {
                    "y" | "yes" | "done" => principal.answer(id, "done").await,
                    "n" | "no" | "not-done" => principal.answer(id, "not-done").await,
                    "stopped" => principal.answer(id, word).await,
                    _ => continue,
                },
                // A yes or a no could mean either, and an `n` must not pay a second time.
                (Matter::PossibleRepeat { .. }, word) => match word {
                    "same" | "new" | "all-new" => principal.answer(id, word).await,
                    "reject" => principal.reject(id, "").await,
                    _ => continue,
                },
                (_, "y" | "yes") => principal.approve(id).await,
                (_, "n" | "no") => principal.reject(id, "").await,
                _ => continue,
            };
            match (decided, &mut matter) {
                (Err(Error::Refused(refusal)), _) => output::warn(refusal),
                (Ok(()), Matter::UnknownOutcome { running, .. }) if word == "stopped" => {
                    *running = false;
                }
                (decided, _) => return Ok(decided?),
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
        while self.lines.as_mut().is_some_and(|lines| lines.typed.try_recv().is_ok()) {}
        if let Some(keys) = self.keys.take() {
            self.lines = Some(Lines::read(keys).map_err(Failure::failed)?);
        }
        let Some(lines) = &mut self.lines else { return Ok(None) };
        write!(anstream::stderr(), "{} ", Painted(STRONG, prompt)).map_err(Failure::failed)?;
        tokio::select! {
            line = lines.typed.recv() => {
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

fn prompt(matter: &Matter) -> &'static str {
    match matter {
        Matter::UnknownOutcome { running: true, .. } => {
            "Did it happen? [y]es, `stopped` if its program is gone, or Enter for later:"
        }
        Matter::UnknownOutcome { .. } => "Did it happen? [y]es, [n]o, or Enter for later:",
        Matter::PossibleRepeat { .. } => "Type same, new, all-new or reject, or Enter for later:",
        Matter::Escalation { .. } => "Your answer, or Enter for later:",
        _ => "Approve? [y]es, [n]o, or Enter for later:",
    }
}

fn standard_input() -> Option<File> {
    let input = Some(io::stdin()).filter(IsTerminal::is_terminal)?;
    input.as_fd().try_clone_to_owned().ok().map(File::from)
}

/// The lines that a thread reads from a terminal. It takes no more once this is dropped.
struct Lines {
    typed: UnboundedReceiver<String>,
    _stop: PipeWriter,
}

impl Lines {
    fn read(mut keys: File) -> io::Result<Self> {
        let ((lines, typed), (stopped, _stop)) = (unbounded_channel(), io::pipe()?);
        let mut line = Vec::new();
        std::thread::spawn(move || {
            loop {
                let mut watched =
                    [PollFd::new(&stopped, PollFlags::IN), PollFd::new(&keys, PollFlags::IN)];
                match poll(&mut watched, None) {
                    Ok(_) if watched[0].revents().is_empty() => {}
                    Err(Errno::INTR) => continue,
                    _ => return,
                }
                let mut byte = [0];
                match (keys.read(&mut byte), byte) {
                    (Ok(1), [b'\n']) => {
                        lines.send(String::from_utf8_lossy(&line).trim().to_owned()).ok();
                        line.clear();
                    }
                    (Ok(1), [byte]) => line.push(byte),
                    _ => return,
                }
            }
        });
        Ok(Self { typed, _stop })
    }
}
