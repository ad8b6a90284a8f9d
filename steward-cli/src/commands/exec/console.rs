//! This process's standard streams, as a command gets them.
//!
//! A command never gets the user's own terminal, through which it could type into their shell or
//! go on reading after it has ended. It gets a pseudo-terminal, and a thread copies between the two.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios, tcgetattr, tcgetpgrp,
    tcgetwinsize, tcsetattr, tcsetwinsize,
};
use steward_local::Console;
use tokio::signal::unix::{SignalKind, signal};

use crate::output;

/// How soon to look again whether the keyboard is ours, while another program has it.
const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// More than a pseudo-terminal holds. It bounds the last copy, should something still be writing.
const LEFT_OVER: usize = 1 << 20;

pub struct Streams {
    /// Standard input, output and error.
    own: [File; 3],
    /// `None` if none of them is a terminal.
    pty: Option<Pty>,
}

struct Pty {
    /// The end that this process reads and writes. It never blocks.
    near: File,
    /// The command's end.
    far: OwnedFd,
    /// The user's terminal, for what the command shows.
    screen: File,
    /// The user's terminal, if it is standard input.
    keys: Option<File>,
    /// Whether the command gets each key as it is pressed. In a pipeline or in the background, the
    /// user's terminal stays as it is, and the command gets whole lines.
    raw: bool,
}

impl Streams {
    pub fn new() -> io::Result<Self> {
        let copy = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
        let own = [copy(&io::stdin())?, copy(&io::stdout())?, copy(&io::stderr())?];
        Ok(Self { pty: Pty::new(&own)?, own })
    }

    /// The streams for the command.
    pub fn console(&self) -> io::Result<Console> {
        let [input, output, error] = self.own.each_ref().map(|own| match &self.pty {
            Some(pty) if own.is_terminal() => pty.far.try_clone(),
            _ => own.as_fd().try_clone_to_owned(),
        });
        Ok(Console::new(input?, output?, error?))
    }

    /// Connects the user's terminal to the command's until `work` completes or is dropped.
    pub async fn relay_during<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        let Some(pty) = &self.pty else { return Ok(work.await) };
        let (mut resized, mut work) = (signal(SignalKind::window_change())?, std::pin::pin!(work));
        let _raw = pty.keys.as_ref().filter(|_| pty.raw).map(RawMode::enter).transpose()?;
        let _relay = Relay::start(pty)?;
        loop {
            // A terminal that has no size is no reason to stop.
            tcgetwinsize(&pty.screen).and_then(|size| tcsetwinsize(&pty.near, size)).ok();
            tokio::select! {
                output = &mut work => return Ok(output),
                _ = resized.recv() => {}
            }
        }
    }
}

impl Pty {
    fn new([input, output, error]: &[File; 3]) -> io::Result<Option<Self>> {
        let Some(screen) = [output, error, input].into_iter().find(|it| it.is_terminal()) else {
            return Ok(None);
        };
        let near = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&near, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&near, true)?;
        grantpt(&near).and_then(|()| unlockpt(&near))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let far = rustix::fs::open(ptsname(&near, Vec::new())?, flags, Mode::empty())?;

        let raw = input.is_terminal() && output.is_terminal() && is_in_foreground(input);
        let mut settings = if raw { tcgetattr(input)? } else { tcgetattr(&far)? };
        if !raw {
            // The user's terminal echoes and ends lines itself.
            settings.local_modes.remove(LocalModes::ECHO);
            settings.output_modes.remove(OutputModes::OPOST);
        }
        tcsetattr(&far, OptionalActions::Now, &settings)?;
        let keys = input.is_terminal().then(|| input.try_clone()).transpose()?;
        Ok(Some(Self { near: near.into(), far, screen: screen.try_clone()?, keys, raw }))
    }
}

/// Whether this process can read and set a terminal without being stopped for it.
fn is_in_foreground(terminal: &File) -> bool {
    tcgetpgrp(terminal).ok().is_none_or(|group| group == rustix::process::getpgrp())
}

/// Keeps a terminal raw until it is dropped.
struct RawMode<'a> {
    terminal: &'a File,
    before: Termios,
}

impl<'a> RawMode<'a> {
    fn enter(terminal: &'a File) -> io::Result<Self> {
        let before = tcgetattr(terminal)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(terminal, OptionalActions::Drain, &raw)?;
        output::set_raw(true);
        Ok(Self { terminal, before })
    }
}

impl Drop for RawMode<'_> {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        tcsetattr(self.terminal, OptionalActions::Drain, &self.before).ok();
        output::set_raw(false);
    }
}

/// The thread that copies. Dropping this waits until all that the command wrote is shown.
struct Relay(Option<(PipeWriter, JoinHandle<io::Result<()>>)>);

impl Relay {
    fn start(pty: &Pty) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let copier = Copier {
            near: pty.near.try_clone()?,
            screen: pty.screen.try_clone()?,
            keys: pty.keys.as_ref().map(File::try_clone).transpose()?,
            raw: pty.raw,
            typed: Vec::new(),
        };
        Ok(Self(Some((stop, std::thread::Builder::new().spawn(move || copier.run(&stopped))?))))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            if let Ok(Err(error)) = thread.join() {
                output::warn(format_args!("the terminal: {error}"));
            }
        }
    }
}

struct Copier {
    near: File,
    screen: File,
    /// `None` once there is nothing more to read.
    keys: Option<File>,
    raw: bool,
    /// What the command's terminal has had no room for yet.
    typed: Vec<u8>,
}

impl Copier {
    fn run(mut self, stopped: &PipeReader) -> io::Result<()> {
        loop {
            let keys = self.keys.as_ref().filter(|it| self.typed.is_empty() && self.may_read(it));
            let room = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
            let mut watched = vec![
                PollFd::new(stopped, PollFlags::IN),
                PollFd::new(&self.near, PollFlags::IN | room),
            ];
            watched.extend(keys.map(|keys| PollFd::new(keys, PollFlags::IN)));
            let patience = (self.keys.is_some() && keys.is_none()).then_some(&GLANCE);
            match poll(&mut watched, patience) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            let is_ready = |at: usize| watched.get(at).is_some_and(|it| !it.revents().is_empty());
            let (is_stopped, has_keys) = (is_ready(0), is_ready(2));
            if is_stopped {
                let mut shown = 0;
                while let length @ 1.. = self.show()
                    && shown < LEFT_OVER
                {
                    shown += length;
                }
                return Ok(());
            }
            if has_keys {
                self.take_keys()?;
            }
            if !self.typed.is_empty() {
                let written = self.near.write(&self.typed).unwrap_or(0);
                self.typed.drain(..written);
            }
            self.show();
        }
    }

    /// A pager further down a pipeline has the keyboard while it keeps the terminal raw.
    fn may_read(&self, keys: &File) -> bool {
        let takes_lines = |it: Termios| it.local_modes.contains(LocalModes::ICANON);
        self.raw || (is_in_foreground(keys) && tcgetattr(keys).is_ok_and(takes_lines))
    }

    fn take_keys(&mut self) -> io::Result<()> {
        let Some(mut keys) = self.keys.as_ref().filter(|it| self.may_read(it)) else {
            return Ok(());
        };
        let mut buffer = [0; 4096];
        match keys.read(&mut buffer) {
            Ok(0) if !self.raw && keys.is_terminal() => {
                self.typed.push(tcgetattr(&self.near)?.special_codes[SpecialCodeIndex::VEOF]);
            }
            Ok(length @ 1..) => self.typed.extend(&buffer[..length]),
            Err(it) if matches!(it.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            Ok(_) | Err(_) => self.keys = None,
        }
        Ok(())
    }

    /// Shows some of what the command has written, and tells how much.
    fn show(&mut self) -> usize {
        let mut buffer = [0; 16 << 10];
        let length = self.near.read(&mut buffer).unwrap_or(0);
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            match self.screen.write(rest) {
                Ok(written @ 1..) => rest = &rest[written..],
                Err(it) if matches!(it.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
                    poll(&mut [PollFd::new(&self.screen, PollFlags::OUT)], None).ok();
                }
                // The command must not block on a terminal that is gone.
                Ok(_) | Err(_) => break,
            }
        }
        length
    }
}
