//! Reading the files that a command is given.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use steward_core::artifacts::{Located, MAX_FILE_BYTES, read_artifacts};

use crate::exit::Failure;

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn BufRead + Send>, Failure> {
    if path == Path::new("-") {
        return Ok(Box::new(BufReader::new(io::stdin())));
    }
    if path.is_dir() {
        return Err(unusable(path, &io::ErrorKind::IsADirectory.into()));
    }
    Ok(Box::new(BufReader::new(File::open(path).map_err(|error| unusable(path, &error))?)))
}

/// Reads a file up to just past the size that the readers refuse.
pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let (mut bytes, mut input) = (Vec::new(), open(path)?.take(MAX_FILE_BYTES as u64 + 1));
    input.read_to_end(&mut bytes).map_err(|error| unusable(path, &error))?;
    Ok(bytes)
}

/// The artifacts in a file, of which there is at least one.
pub fn artifacts(path: &Path) -> Result<Vec<Located>, Failure> {
    match read_artifacts(&read(path)?) {
        Ok(artifacts) if artifacts.is_empty() => Err(Failure::bad_input("it holds no artifact")),
        read => read.map_err(Failure::bad_input),
    }
    .map_err(|failure| failure.at(path.display()))
}

/// A line of a file, as [`Failure::at`] takes it.
pub fn place(path: &Path, line: usize) -> String {
    format!("{}: line {line}", path.display())
}

pub fn unusable(path: &Path, error: &io::Error) -> Failure {
    Failure::bad_input(error.to_string().to_lowercase()).at(path.display())
}
