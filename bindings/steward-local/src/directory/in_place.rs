//! A command without a copy-on-write view. It changes the real files, so it may write only where its
//! grant allows every change.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use steward_core::artifacts::Confinement;
use steward_core::policy::Verdict;
use steward_core::{ActError, Effect, Permit};

use super::exec::{Command, Started, Withheld};
use super::git::{git_folder, git_settings};
use super::job::Job;
use super::place::resource;
use super::route::Route;
use super::rules::{Rules, by_card, outside};
use super::scan::Scope;
use super::{Directory, Root};
use crate::guard::{Places, real};
use crate::process::{Access, Child, Launch, Right, Terms};

const WRITES: &str = "without user namespaces, a command writes only under the card's `writable` and \
    `cache`, and makes nothing new beside what is protected or unreadable, such as Git's settings";

fn allows_every_change(rules: &Rules, resource: &str) -> bool {
    let allows = |action| {
        rules.allows_all(action, resource)
            && rules.of_effect(&Effect::new(action, resource)) == Verdict::Allow
    };
    allows("write") && allows("delete")
}

impl Directory {
    pub(super) async fn run_in_place(
        &self,
        job: Job,
        command: Arc<Command>,
        permit: &Permit,
    ) -> Result<Value, ActError> {
        if command.call.background {
            return Err(ActError::Failed(
                "`background` needs a confined command with user namespaces".to_owned(),
            ));
        }
        let asked = command.clone();
        let look = move |root: &Root| root.writable_in_place(&asked.rules);
        let (places, closed) = self.blocking(look).await.map_err(ActError::Failed)?;
        let written = Scope { places: places.clone(), as_git: true };
        let watch = self.watch_within(permit, written.clone(), written).await?;
        let (asked, folder) = (command.clone(), job.path.clone());
        let start = move |root: &Root, route: &Route| {
            let withheld = root.withheld(&asked.rules);
            let started = Started::from(root.start_in_place(route, &asked, &places, &withheld)?);
            Ok((started, withheld))
        };
        let run = async {
            let (mut started, withheld) = self.follow(job, permit, start).await?;
            let mut ran = started.finish(&command.call).await?;
            self.0.explain(&mut ran, &folder, &withheld);
            let confined = self.0.terms.confinement == Confinement::Kernel;
            if !ran.success && confined {
                ran.notes.extend(closed);
                ran.notes
                    .extend(ran.stderr.contains("ermission denied").then(|| WRITES.to_owned()));
            }
            let look =
                move |root: &Root| root.ensure_nothing_appeared(&withheld.unreadable, &command);
            if confined && let Err(why) = self.blocking(look).await.flatten() {
                (ran.stdout, ran.stderr, ran.notes) = (String::new(), String::new(), vec![why]);
            }
            Ok(json!(ran))
        };
        let outcome = run.await;
        watch.finish(permit).await;
        outcome
    }
}

impl Root {
    /// The places in the directory that a command may change, and a hint for each thing that its card
    /// gives and its grant does not.
    fn writable_in_place(&self, rules: &Rules) -> (Vec<PathBuf>, Vec<String>) {
        if self.terms.confinement == Confinement::None {
            return (vec![PathBuf::new()], Vec::new());
        }
        let mut listed = self.listed(&self.terms.writable);
        listed.inside.extend(self.checks.then(PathBuf::new));
        let (open, closed): (Vec<_>, Vec<_>) = listed
            .inside
            .into_iter()
            .partition(|it| allows_every_change(rules, &resource(&self.id, it)));
        let closed = closed.iter().map(|it| resource(&self.id, it));
        let elsewhere = listed
            .outside
            .iter()
            .map(|it| outside(&real(it)))
            .filter(|it| !self.opens_outside(rules, it));
        let hint = |name| {
            format!(
                "it may not change {name}: without user namespaces, that takes a grant with no rule against \
                 writing or deleting, or the folder under `cache` on the card"
            )
        };
        let mut hints = Vec::from_iter(closed.chain(elsewhere).map(hint));
        if self.terms.network && !has_network(rules) {
            hints.push(
                "it has no network: without user namespaces, that takes a grant \
                 that may read and write all of `web`"
                    .to_owned(),
            );
        }
        (open, hints)
    }

    fn opens_outside(&self, rules: &Rules, place: &str) -> bool {
        rules.of_all(&rules.on_writable(place, &self.id)) == Verdict::Allow
    }

    fn start_in_place(
        &self,
        route: &Route,
        command: &Command,
        writable: &[PathBuf],
        withheld: &Withheld,
    ) -> Result<Child, ActError> {
        let (guard, rules) = (self.local.guard(), &command.rules);
        let mut access = Access::new(&guard);
        let places = || writable.iter().chain(&self.cache.inside).map(|it| self.path.join(it));
        self.cache.inside.iter().for_each(|it| access.prepare_folder(&self.path.join(it)));
        places().for_each(|place| access.prepare(&place));

        let unreadable = withheld.unreadable.places.iter().map(|it| self.path.join(it));
        let mut fenced = Places::from_iter(
            unreadable
                .chain(withheld.repositories().flat_map(|it| it.stores()).filter(|it| it.exists())),
        );
        let git = git_folder(&self.path, &guard)
            .filter(|_| withheld.unreadable.around(".git".as_ref()).is_none());
        for place in [&self.path].into_iter().chain(&git) {
            access.inside(place, Right::Read, &fenced);
        }
        if rules.of_touch(&steward_core::Touch::new("read", &self.id)) == Verdict::Allow {
            access.inside(&self.path, Right::List, &Places::default());
        }
        // If it could write what it cannot read, it could give that another name.
        git.iter().flat_map(|it| git_settings(it)).for_each(|it| fenced.insert(it));
        git.iter()
            .filter(|it| !it.starts_with(&self.path))
            .for_each(|_| fenced.insert(self.path.join(".git")));
        places()
            .filter(|it| real(it) == *it)
            .for_each(|place| access.inside(&place, Right::Write, &fenced));

        let readable = self.listed(&self.terms.readable).outside.into_iter();
        readable
            .filter(|it| {
                rules.of_all(&rules.on_whole(by_card(Effect::new("read", outside(&real(it))))))
                    == Verdict::Allow
            })
            .for_each(|it| access.named(&it));
        let elsewhere = self.listed(&self.terms.writable).outside.into_iter();
        elsewhere
            .filter(|it| self.opens_outside(rules, &outside(&real(it))))
            .for_each(|it| access.writable(&it));
        let terms =
            &Terms { network: self.terms.network && has_network(rules), ..self.terms.clone() };
        self.launch(route, command, access, |launch| {
            Launch { terms, ..launch }.start_in_group(|it| command.secret(self, it))
        })
    }
}

fn has_network(rules: &Rules) -> bool {
    ["read", "write"].iter().all(|action| rules.allows_all(action, "web"))
}
