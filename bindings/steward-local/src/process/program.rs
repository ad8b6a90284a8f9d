//! The program that a card's `command` names.

use std::path::{Path, PathBuf};

use steward_core::artifacts::{ParticipantCard, ResourceCard};

use super::access::Access;
use super::child::Child;
use super::git_user::GitUser;
use super::launch::{Launch, Terms};
use super::machine::{is_program, package};
use crate::Local;
use crate::directory::{git_folder, git_settings};
use crate::guard::{Guard, real};
use crate::local::on_card;

/// A card's `command` and its bounds. A reference to either kind of card converts into one.
#[derive(Clone, Debug)]
pub struct Program {
    pub(crate) id: String,
    pub(crate) command: Vec<String>,
    /// The folder that it serves.
    path: Option<String>,
    terms: Terms,
}

impl From<&ParticipantCard> for Program {
    fn from(card: &ParticipantCard) -> Self {
        let (id, command) = (card.participant_id.to_string(), card.command.clone());
        Self { id, command, path: None, terms: card.into() }
    }
}

impl From<&ResourceCard> for Program {
    fn from(card: &ResourceCard) -> Self {
        let (id, command) = (card.resource_id.to_string(), card.command.clone());
        Self { id, command, path: card.path.clone(), terms: card.into() }
    }
}

impl Program {
    pub(crate) fn enrol(&self, local: &Local, guard: &mut Guard) {
        // A script that is not there yet must not be supplied by somebody else.
        let script = |it: &PathBuf| it.is_file() || (it.extension().is_some() && !it.exists());
        let writable: Vec<_> =
            self.terms.writable.iter().map(|it| real(&on_card(local.base(), it))).collect();
        // A file that the card gives it to write is data, unless that would take in its own script.
        let is_data = |file: &PathBuf, is_option: bool| {
            let file = real(file);
            writable.iter().any(|it| {
                file == *it
                    || (is_option && file.starts_with(it) && !real(local.base()).starts_with(it))
            })
        };
        for (file, is_option) in self.named(local.base()) {
            if script(&file) && !is_data(&file, is_option) {
                guard.freeze(&file);
            }
        }
        self.served(local).into_iter().for_each(|folder| guard.managed.insert(folder));
        self.find(local, guard).iter().for_each(|program| guard.freeze(program));
    }

    /// The arguments that could be paths, and whether each is the value of a long option.
    fn named(&self, base: &Path) -> impl Iterator<Item = (PathBuf, bool)> {
        let words = self.command.windows(2).filter_map(|pair| match pair[1].starts_with('-') {
            true => Some((pair[1].split_once('=')?.1, true)),
            false => Some((pair[1].as_str(), pair[0].starts_with("--") && !pair[0].contains('='))),
        });
        let words = words.filter(|(word, _)| word.len() < 4096 && !word.contains('\n'));
        words.map(move |(word, is_option)| (base.join(word), is_option))
    }

    fn served(&self, local: &Local) -> Option<PathBuf> {
        Some(real(&on_card(local.base(), self.path.as_ref()?)))
    }

    /// A bare name is looked up on the host's PATH, but not where an order could have put a program.
    /// Any other name is a path.
    pub(crate) fn find(&self, local: &Local, guard: &Guard) -> Result<PathBuf, String> {
        let name = self.command.first().ok_or("its card has no `command`")?;
        if !name.contains('/') {
            return local.machine().find(name, &guard.managed);
        }
        let path = on_card(local.base(), name);
        let missing = format!("{} is not a file that can be run", path.display());
        Some(path).filter(|path| is_program(path)).ok_or(missing)
    }

    /// Finds the program, and opens what it needs and the files that it names. A program with a `view`
    /// of a folder gets what lies there from that.
    pub(crate) fn open(
        &self,
        local: &Local,
        access: &mut Access,
        view: Option<&Path>,
    ) -> Result<PathBuf, String> {
        let program = self.find(local, access.guard)?;
        let mut needs = local.machine().needs_of(&program, &access.guard.managed);
        access.follow(&program);
        access.follow(local.base());
        for (file, _) in self.named(local.base()) {
            access.follow(&file);
            needs.extend(file.is_file().then(|| package(&real(&file)).to_owned()));
        }
        needs.retain(|path| view.is_none_or(|folder| !real(path).starts_with(folder)));
        needs.iter().for_each(|path| access.named(path));
        Ok(program)
    }

    pub(crate) fn start(&self, local: &Local) -> Result<Child, String> {
        let (guard, terms) = (local.guard(), &self.terms);
        let (base, served, mut access) = (local.base(), self.served(local), Access::new(&guard));
        let program = self.open(local, &mut access, None)?;
        let is_served = |path: &&String| {
            served.as_ref().is_some_and(|it| real(&on_card(base, path)).starts_with(it))
        };
        terms
            .writable
            .iter()
            .filter(is_served)
            .for_each(|it| access.prepare(&real(&on_card(base, it))));
        access.on_card(base, &terms.readable, &terms.writable);
        let git = served.as_ref().map(|folder| {
            let repository = git_folder(folder, &guard);
            let settings = repository.iter().flat_map(|it| git_settings(it));
            let pointer = Some(folder.join(".git")).filter(|it| it.is_file());
            access.serve(folder, settings.chain(pointer));
            repository
                .iter()
                .filter(|it| !it.starts_with(folder))
                .for_each(|it| access.serve(it, []));
            GitUser::of(folder, local)
        });
        let gated = terms.writable.iter().find(|path| {
            let path = real(&on_card(base, path));
            guard.managed.cover(&path) && served.as_ref().is_none_or(|it| !path.starts_with(it))
        });
        if let Some(path) = gated {
            return Err(format!(
                "`writable` names {path:?} in a managed directory, which only the gate changes"
            ));
        }
        let (args, folder, git) = (&self.command[1..], &real(base), git.as_ref());
        Launch { args, folder, git, listens: true, ..Launch::new(local, terms, &program, access) }
            .start(|reference| local.secret(reference))
    }
}
