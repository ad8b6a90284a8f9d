//! The program that a card's `command` names.

use std::path::{Path, PathBuf};

use steward_core::artifacts::{ParticipantCard, ResourceCard};

use super::access::{Access, Right};
use super::child::Child;
use super::launch::{Launch, Terms};
use super::machine::{is_program, package};
use crate::Local;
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
        self.named(local.base()).filter(script).for_each(|file| guard.freeze(&file));
        self.find(local).iter().for_each(|program| guard.freeze(program));
        self.served(local).into_iter().for_each(|folder| guard.managed.insert(folder));
    }

    /// The arguments that could be paths, the value in `--name=value` among them.
    fn named(&self, base: &Path) -> impl Iterator<Item = PathBuf> {
        let words = self.command.iter().skip(1).filter_map(|arg| match arg.starts_with('-') {
            true => Some(arg.split_once('=')?.1),
            false => Some(arg.as_str()),
        });
        let words = words.filter(|word| word.len() < 4096 && !word.contains('\n'));
        words.map(move |word| base.join(word))
    }

    fn served(&self, local: &Local) -> Option<PathBuf> {
        Some(real(&on_card(local.base(), self.path.as_ref()?)))
    }

    /// A bare name is looked up on the host's PATH; any other is a path.
    pub(crate) fn find(&self, local: &Local) -> Result<PathBuf, String> {
        let name = self.command.first().ok_or("its card has no `command`")?;
        if !name.contains('/') {
            return local.machine().find(name, None);
        }
        let path = on_card(local.base(), name);
        let missing = format!("{} is not a file that can be run", path.display());
        Some(path).filter(|path| is_program(path)).ok_or(missing)
    }

    pub(crate) fn start(&self, local: &Local) -> Result<Child, String> {
        let (program, guard, terms) = (self.find(local)?, local.guard(), &self.terms);
        let (base, machine, served) = (local.base(), local.machine(), self.served(local));
        let mut access = Access::new(&guard);
        machine.needs_of(&program).iter().for_each(|path| access.named(path));
        for file in self.named(base).filter(|path| path.is_file()) {
            access.named(package(&real(&file)));
        }
        access.on_card(base, &terms.readable, &terms.writable);
        if let Some(folder) = &served {
            [Right::Read, Right::Write].into_iter().for_each(|right| access.inside(folder, right));
            access
                .rules
                .extend((!guard.sealed.cover(folder)).then(|| (folder.clone(), Right::List)));
        }
        let gated = terms.writable.iter().find(|path| {
            let path = real(&on_card(base, path));
            guard.managed.cover(&path) && served.as_ref().is_none_or(|it| !path.starts_with(it))
        });
        if let Some(path) = gated {
            return Err(format!(
                "`writable` names {path:?} in a managed directory, which only the gate changes"
            ));
        }
        let (program, args) = (&program, &self.command[1..]);
        Launch {
            machine,
            terms,
            program,
            args,
            folder: base,
            untrusted: None,
            listens: true,
            access,
        }
        .start(|reference| local.secret(reference))
    }
}
