//! What a command reaches outside the directory. The card is the ceiling, and the grant decides.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use steward_core::policy::Verdict;
use steward_core::{ActError, Effect, Permit, Proposed};
use steward_sandbox::{Connection, Kept};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::session::Session;
use crate::directory::exec::Command;
use crate::directory::rules::{by_card, outside};
use crate::directory::{Directory, Root};
use crate::guard::real;
use crate::local::lock;

/// How long a connection is carried on after its command has ended, to deliver what that last sent.
const LINGER: Duration = Duration::from_secs(5);
/// The most notes on hosts, and the most hosts that one command may try.
const MAX_NOTES: usize = 5;
const MAX_HOSTS: usize = 1_000;

/// What a command starts with.
#[derive(Default)]
pub(super) struct Opened {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Those of the writable folders in which the grant does not let it delete outright.
    pub kept: Option<Arc<Kept>>,
    pub connections: Option<UnboundedSender<Connection>>,
}

pub(super) struct Outside {
    session: Arc<Session>,
    opened: Opened,
    has_network: bool,
    connections: UnboundedReceiver<Connection>,
    carried: JoinSet<std::io::Result<()>>,
    /// Whether each host that it has tried is permitted.
    hosts: HashMap<String, bool>,
    /// How many names had been looked up before it started.
    names: usize,
    /// Whether it may have done something that cannot be taken back.
    is_outward: bool,
    /// Those folders, and the effects that deleting there would have.
    kept: Option<(Arc<Kept>, Vec<Effect>)>,
    notes: Vec<String>,
}

impl Outside {
    /// Judges the paths on the card. If the Principal has to approve any, the request waits.
    pub async fn open(
        directory: &Directory,
        command: &Command,
        session: &Arc<Session>,
        permit: &Permit,
    ) -> Result<Self, ActError> {
        let effects = |root: &Root| {
            let of = |written, action| {
                let paths = root.listed(written).outside.into_iter();
                paths.map(move |path| (Effect::new(action, outside(&real(&path))), path))
            };
            let reads =
                of(&root.terms.readable, "read").map(|(effect, path)| (by_card(effect), path));
            Vec::from_iter(reads.chain(of(&root.terms.writable, "write")))
        };
        let (terms, is_service) = (&directory.0.terms, command.call.background);
        let listed = match terms.readable.is_empty() && terms.writable.is_empty() {
            true => Vec::new(),
            false => directory.blocking(effects).await.map_err(ActError::Failed)?,
        };
        let (sender, connections) = unbounded_channel();
        let mut opened =
            Opened { connections: (!is_service).then_some(sender), ..Opened::default() };
        let (mut asked, mut writes, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut kept, mut deletions) = (Vec::new(), Vec::new());
        for (effect, path) in listed {
            let mut effects = match effect.by_card {
                true => command.rules.on_whole(effect.clone()),
                false => command.rules.on_writable(&effect.resource, &directory.0.id),
            };
            let is_refused = |it: &mut Effect| {
                it.action == "delete" && command.rules.of_effect(it) != Verdict::Allow
            };
            let refused = Vec::from_iter(effects.extract_if(.., is_refused));
            match command.rules.of_all(&effects) {
                Verdict::Allow if effect.by_card => opened.readable.push(path),
                Verdict::Allow if !is_service => {
                    kept.extend(refused.first().map(|_| real(&path)));
                    deletions.extend(refused);
                    opened.writable.push(path);
                    writes.append(&mut effects);
                }
                Verdict::Confirm if !is_service => asked.append(&mut effects),
                _ => {
                    let refused =
                        effects.iter().find(|it| command.rules.of_effect(it) != Verdict::Allow);
                    notes.push(format!("the grant does not let it {}", refused.unwrap_or(&effect)));
                    let reads =
                        command.rules.on_whole(by_card(Effect::new("read", effect.resource)));
                    let may_read = command.rules.of_all(&reads) == Verdict::Allow;
                    opened.readable.extend(may_read.then_some(path));
                }
            }
        }
        let wanted =
            Vec::from_iter(lock(&session.wanted).extract_if(.., |(call, _)| *call == command.call));
        asked.extend(wanted.into_iter().map(|(_, effect)| effect));
        let is_outward = !writes.is_empty();
        if !asked.is_empty()
            || (is_outward && permit.propose(writes.clone(), None).await? != Proposed::Permitted)
        {
            return Err(permit.hold([asked, writes].concat(), String::new(), &Value::Null).await);
        }
        opened.kept = (!kept.is_empty()).then(|| Kept::new(kept).into());
        let kept = opened.kept.clone().map(|it| (it, deletions));
        let (carried, hosts, names) =
            (JoinSet::new(), HashMap::new(), session.network.names().len());
        Ok(Self {
            session: session.clone(),
            opened,
            has_network: terms.network,
            connections,
            carried,
            hosts,
            names,
            is_outward,
            kept,
            notes,
        })
    }

    pub fn opened(&mut self) -> Opened {
        std::mem::take(&mut self.opened)
    }

    /// Answers the command's connections. Returns what the Principal has to approve, if that comes up
    /// while the command can still be stopped and run again.
    pub async fn until_approval_is_needed(
        &mut self,
        command: &Command,
        permit: &Permit,
    ) -> Vec<Effect> {
        while let Some(connection) = self.connections.recv().await {
            let Some(host) = self.session.network.destination(&connection).await else {
                connection.keep_inside();
                continue;
            };
            let name = match connection.address().port() {
                80 | 443 => format!("web/{host}"),
                port => format!("web/{host}:{port}"),
            };
            if !self.hosts.contains_key(&name) && self.hosts.len() < MAX_HOSTS {
                // Nobody can tell what a connection carries, so it counts as reading and writing.
                let aliases = [
                    host.clone(),
                    connection.address().ip().to_string(),
                    connection.address().to_string(),
                ];
                let on_host = |action| {
                    let is_stricter = |alias: &String| {
                        command.rules.restriction(action, alias)
                            < command.rules.restriction(action, &name)
                    };
                    let aliases = aliases.iter().map(|it| format!("web/{it}")).filter(is_stricter);
                    let aliases = aliases.map(|alias| by_card(Effect::new(action, alias)));
                    Vec::from_iter(
                        command
                            .rules
                            .on_whole(Effect::new(action, &name))
                            .into_iter()
                            .chain(aliases),
                    )
                };
                let effects = ["read", "write"].map(on_host).concat();
                let answer = match command.rules.of_all(&effects) {
                    _ if !self.has_network => Err("put `network: true` on the card".to_owned()),
                    Verdict::Deny => {
                        Err("that takes a grant that may read and write all of it".to_owned())
                    }
                    _ => permit.propose(effects.clone(), None).await.map_err(|it| it.to_string()),
                };
                let refusal = match answer {
                    Ok(Proposed::Permitted) => None,
                    Ok(Proposed::NeedsApproval) if !self.is_outward => return effects,
                    Ok(Proposed::NeedsApproval) => {
                        lock(&self.session.wanted)
                            .extend(effects.into_iter().map(|it| (command.call.clone(), it)));
                        Some(
                            "that needs approval, which is asked for if the command is run again"
                                .to_owned(),
                        )
                    }
                    Err(why) => Some(why),
                };
                self.is_outward |= refusal.is_none();
                self.hosts.insert(name.clone(), refusal.is_none());
                self.notes.extend(refusal.map(|why| format!("it could not reach {name}; {why}")));
            }
            if self.hosts.get(&name) == Some(&true) {
                while self.carried.try_join_next().is_some() {}
                let network = self.session.network.clone();
                self.carried.spawn(async move { network.forward(connection).await });
            } else if host == "localhost" {
                // Its own server may be about to listen there.
                connection.keep_inside();
            }
        }
        std::future::pending().await
    }

    /// Returns whether it may have done something outward and, unless it was a `success`, notes on
    /// what it was refused.
    pub fn close(mut self, command: &Command, success: bool) -> (bool, Vec<String>) {
        if !self.carried.is_empty() {
            tokio::spawn(tokio::time::timeout(LINGER, self.carried.join_all()));
        }
        let names =
            self.session.network.names().into_iter().skip(self.names).filter(|_| !self.has_network);
        self.notes.extend(
            names.map(|name| {
                format!("it could not reach web/{name}; put `network: true` on the card")
            }),
        );
        self.notes.truncate(if success { 0 } else { MAX_NOTES });
        if let Some((_, effects)) = self.kept.filter(|(kept, _)| kept.has_refused()) {
            let mut note = format!("the grant does not let it {}", effects[0]);
            if command.rules.of_all(&effects) == Verdict::Confirm {
                note += " without approval, which is asked for if the order runs the command again";
                lock(&self.session.wanted)
                    .extend(effects.into_iter().map(|it| (command.call.clone(), it)));
            }
            self.notes.push(note);
        }
        (self.is_outward, self.notes)
    }
}
