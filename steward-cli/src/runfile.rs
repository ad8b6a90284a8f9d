//! A run file on disk: its artifacts with their lines, and its paths resolved.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use steward_core::artifacts::{Artifact, Effect, Id, Located, ResourceCard};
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
            (Code::NeedsTakeover, _) => return Failure::needs_takeover(refusal),
            (Code::Revoked | Code::Fenced, _) | (Code::Ended, None) => Failure::failed(refusal),
            _ => Failure::bad_input(refusal),
        };
        failure.at(self.place(refusal.subject.as_ref()))
    }
}

/// Refuses a restriction on `move` alone. A directory judges a move as its parts, so no comparison
/// would show a later file to lift it. A class or another kind of resource can give the word a meaning.
pub fn ensure_moves_are_held(path: &Path, artifacts: &[Located]) -> Result<(), Failure> {
    let defines = |it: &Located| match &it.artifact {
        Artifact::Resource(card) => card.kind != DIRECTORY,
        Artifact::Relationship(it) => {
            it.action_classes.keys().any(|name| name.eq_ignore_ascii_case("move"))
        }
        _ => false,
    };
    if artifacts.iter().any(defines) {
        return Ok(());
    }
    for Located { artifact, line } in artifacts {
        let (listed, rules) = match artifact {
            Artifact::Grant(it) => (&it.forbidden_actions, &it.rules),
            Artifact::Relationship(it) => {
                (&it.standing_authority.always_confirm, &it.standing_authority.rules)
            }
            _ => continue,
        };
        let restrictions = rules.iter().filter(|it| it.effect != Effect::Allow);
        for actions in restrictions.map(|it| &it.actions).chain([listed]) {
            let names = |name: &str| actions.iter().any(|it| it.eq_ignore_ascii_case(name));
            if names("move") && !["*", "read", "write", "delete"].into_iter().any(names) {
                let cause = "grants do not name `move`: a move is judged as \
                             reading and deleting its source and writing its target, so restrict \
                             `delete` or `write`";
                return Err(Failure::bad_input(cause).at(files::place(path, *line)));
            }
        }
    }
    Ok(())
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

/// A path as a record holds it.
pub fn text(path: PathBuf) -> Result<String, Failure> {
    let unrecordable = |path: std::ffi::OsString| {
        Failure::bad_input("only a path in UTF-8 can be recorded").at(path.display())
    };
    path.into_os_string().into_string().map_err(unrecordable)
}
