//! A terminal that a test types at and reads.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::until;

pub struct Screen {
    pub keys: File,
    end: File,
    shown: Arc<Mutex<Vec<u8>>>,
}

impl Screen {
    pub fn new() -> Self {
        let keys = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&keys).and_then(|()| unlockpt(&keys)).unwrap();
        let name = ptsname(&keys, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let end = rustix::fs::open(name, flags, Mode::empty()).unwrap().into();
        let (mut output, shown) = (keys.try_clone().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let screen = Self { keys, end, shown: shown.clone() };
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..length]);
            }
        });
        screen
    }

    /// The end that a program is given.
    pub fn end(&self) -> File {
        self.end.try_clone().unwrap()
    }

    /// What was shown since the last call, once that holds `text`.
    #[track_caller]
    pub fn upto(&self, text: &str) -> String {
        until(|| String::from_utf8_lossy(&self.shown.lock().unwrap()).contains(text));
        String::from_utf8_lossy(&std::mem::take(&mut *self.shown.lock().unwrap())).into_owned()
    }

    pub fn enter(&mut self, line: &str) {
        writeln!(self.keys, "{line}").unwrap();
    }
}
