//! A run file on disk: its artifacts with their lines, and its paths resolved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use steward_core::artifacts::{Artifact, Id, Located, ResourceCard};
use steward_core::{Code, Refusal};

use crate::attach::DIRECTORY;
use crate::exit::Failure;
use crate::files;

/// Where a file's artifacts stand in it.
pub struct Source {
    path: PathBuf,
    lines: HashMap<Id, usize>,
    /// The line of an artifact that has no id.
    nameless: Option<usize>,
}

impl Source {
    pub fn new(path: &Path, artifacts: &[Located]) -> Self {
        let lines = artifacts.iter().filter_map(|it| Some((it.artifact.id()?, it.line))).collect();
        let nameless = artifacts.iter().find(|it| it.artifact.id().is_none()).map(|it| it.line);
        Self { path: path.into(), lines, nameless }
    }

    /// The file, and the line of the artifact if it is known.
    pub fn place(&self, id: Option<&Id>) -> String {
        match id.map_or(self.nameless, |id| self.lines.get(id).copied()) {
            Some(line) => files::place(&self.path, line),
            None => self.path.display().to_string(),
        }
    }

    /// The file is at fault, unless what stands in its way is a decision of the Principal's.
    pub fn blame(&self, refusal: &Refusal) -> Failure {
        let failure = match (refusal.code, &refusal.subject) {
            (Code::Revoked | Code::NeedsTakeover | Code::Fenced, _) | (Code::Ended, None) => {
                Failure::failed(refusal)
            }
            _ => Failure::bad_input(refusal),
        };
        failure.at(self.place(refusal.subject.as_ref()))
    }
}

/// The folder that a file's paths are relative to, and the file's own path in it.
pub fn locate(path: &Path) -> Result<(String, String), Failure> {
    // What comes through a pipe has no folder of its own.
    let parent = path.parent().filter(|it| path.is_file() && !it.as_os_str().is_empty());
    let folder = parent.unwrap_or(Path::new(".")).canonicalize();
    let folder = folder.map_err(|error| files::unusable(path, &error))?;
    let file = folder.join(path.file_name().filter(|_| path.is_file()).unwrap_or("-".as_ref()));
    Ok((text(folder)?, text(file)?))
}

/// Makes a resource's path absolute and free of links, so that the record says what it really is.
/// A card's other paths are relative to that one or to the folder, which is recorded too.
pub fn resolve(artifact: &mut Artifact, folder: &str) -> Result<(), Failure> {
    let Artifact::Resource(ResourceCard { path: Some(path), kind, .. }) = artifact else {
        return Ok(());
    };
    if path.is_empty() {
        return Err(Failure::bad_input("its path is empty; `.` is the file's own folder"));
    }
    let joined = match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => Path::new(folder).join(&*path),
    };
    *path = text(match joined.canonicalize() {
        Err(error) if kind == DIRECTORY => return Err(files::unusable(&joined, &error)),
        real => real.unwrap_or(joined),
    })?;
    Ok(())
}

fn text(path: PathBuf) -> Result<String, Failure> {
    let unrecordable = |path: std::ffi::OsString| {
        Failure::bad_input("only a path in UTF-8 can be recorded").at(path.display())
    };
    path.into_os_string().into_string().map_err(unrecordable)
}
