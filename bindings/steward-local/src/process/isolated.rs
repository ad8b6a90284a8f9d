//! A program in namespaces, where it sees only what it may reach.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::Dir;
use steward_core::artifacts::ParticipantCard;
use steward_sandbox::{
    Connection, Kept, Layout, Mount, Namespaces, Network, Overlay, Renames, Sandbox, StartError,
    unmapped_id,
};
use tokio::sync::mpsc::UnboundedSender;

use super::access::{Access, Opening, Right};
use super::child::{Child, Family};
use super::launch::{Launch, Terms};
use super::limits::Limited;
use super::scratch::Scratch;
use crate::Local;
use crate::error::cause;
use crate::guard::{entries, real};

/// Where a program finds its home and the user's settings for Git.
const OWN: &str = "/run/steward";

/// What a command has besides its [`Access`].
pub(crate) struct View<'a> {
    pub network: &'a Network,
    pub connections: Option<UnboundedSender<Connection>>,
    pub renames: Arc<Mutex<Renames>>,
    pub kept: Option<Arc<Kept>>,
    /// These take the place of whatever else is there.
    pub mounts: Vec<(PathBuf, Mount)>,
    /// The host's folder that is its home.
    pub home: PathBuf,
    /// Its caches outside the directory. One in the user's home is in its own as well.
    pub caches: &'a [PathBuf],
    /// The host's folders that count towards its limit on disk space.
    pub measured: Vec<PathBuf>,
}

impl Launch<'_> {
    pub fn start_in(
        self,
        view: Option<View>,
        secret: impl Fn(&str) -> Option<String>,
    ) -> Result<Child, String> {
        let own = view.iter().flat_map(|it| &it.mounts).map(|(place, _)| place.clone());
        let (own, is_watched) =
            (Vec::from_iter(own), view.as_ref().is_some_and(|it| it.connections.is_some()));
        let mut child = self.start_by(secret, |launch, streams, _| {
            launch.isolate(view, streams).map(Family::Isolated)
        })?;
        if let Some(bounds) = &mut child.process.bounds {
            bounds.writable.extend(own);
            bounds.offline &= !is_watched;
        }
        Ok(child)
    }

    fn isolate(
        mut self,
        view: Option<View>,
        [input, output, error]: [OwnedFd; 3],
    ) -> io::Result<Limited> {
        let (limits, home) = (&self.terms.limits, Path::new(OWN).join("home"));
        let temporary = u64::from(limits.memory_mb.min(limits.disk_mb)) << 20;
        let mut layout = self.access.layout(temporary);
        layout.put(
            &home,
            view.as_ref()
                .map_or(Mount::Temporary(temporary), |it| Mount::Writable(it.home.clone())),
        );
        // A tool may insist on making a folder or a lock in its home.
        for (_, place) in &self.local.machine().variables {
            let place = real(place.as_ref());
            if layout.around(&place).is_none() {
                layout.put(place, Mount::Temporary(temporary));
            }
        }
        self.usually("HOME", &home);
        self.usually("TMPDIR", "/tmp");
        self.usually("PWD", self.folder);
        for (file, text) in self.git.into_iter().flat_map(|git| git.files(OWN.as_ref(), &home)) {
            self.usually("GIT_CONFIG_SYSTEM", &file);
            layout.put(file, Mount::Text(text));
        }

        let renames = view.as_ref().map(|it| it.renames.clone()).unwrap_or_default();
        let kept = view.as_ref().and_then(|it| it.kept.clone());
        let (own, host);
        let (network, connections, measured) = match view {
            Some(View {
                network, connections, mounts, measured, home: own_home, caches, ..
            }) => {
                // A tool looks for its cache in the home that it is given.
                let own_home = Dir::open_ambient_dir(own_home, cap_std::ambient_authority())?;
                for cache in caches {
                    let below = std::env::home_dir().and_then(|it| cache.strip_prefix(it).ok());
                    let (fences, cache) = (
                        [
                            &self.access.guard.frozen,
                            &self.access.guard.managed,
                            &self.access.hidden,
                        ],
                        real(cache),
                    );
                    let is_plain =
                        !fences.iter().any(|it| it.cover(&cache) || it.lie_within(&cache));
                    if let Some(below) =
                        below.filter(|it| is_plain && own_home.create_dir_all(it).is_ok())
                    {
                        layout.put(home.join(below), Mount::Writable(cache));
                    }
                }
                mounts.into_iter().for_each(|(path, mount)| layout.put(path, mount));
                (Some(network), connections, measured)
            }
            None if self.terms.network => (None, None, Vec::new()),
            None => {
                own = Network::new(false)?;
                (Some(&own), None, Vec::new())
            }
        };
        // A program starts in its folder even if it may read nothing there.
        let is_missing = |(place, mount): (&Path, &Mount)| {
            place != self.folder && matches!(mount, Mount::Temporary(_) | Mount::Hidden)
        };
        if self.folder != "/" && layout.around(self.folder).is_none_or(is_missing) {
            layout.put(self.folder, Mount::Hidden);
        }
        let namespaces = match network {
            Some(network) => {
                Network::configure(&mut layout);
                network.namespaces()
            }
            None => {
                host = Namespaces::on_host_network()?;
                &host
            }
        };
        let input = match self.console {
            Some(console) => console.input.try_clone()?.into(),
            None if self.listens => input,
            None => File::open("/dev/null")?.into(),
        };
        let sandbox = Sandbox {
            namespaces,
            layout,
            cat: self.local.machine().cat().map_err(io::Error::other)?,
            program: self.program,
            args: self.args,
            env: self.env.into_iter().collect(),
            folder: self.folder,
            streams: [input.as_fd(), output.as_fd(), error.as_fd()],
            // There is room above the limit, so that a program which passes it is told so.
            processes: u64::from(limits.processes) + 64,
            file_size: u64::from(limits.disk_mb) << 20,
            connections,
            renames,
            kept,
        };
        match sandbox.start() {
            Ok(running) => Ok(Limited::new(running, limits.clone(), measured)),
            Err(StartError::Program(error)) => Err(error),
            Err(StartError::Sandbox(part, error)) => {
                Err(io::Error::other(format!("cannot {part}: {}", cause(error))))
            }
        }
    }
}

/// What decides a place in a layout. At one path, a later case wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Outside(Right),
    Managed,
    Inside(Right),
    Kept,
    Sealed,
}

impl Access<'_> {
    fn layout(&self, temporary: u64) -> Layout {
        let (guard, (served, kept), top) = (self.guard, &self.served, Path::new("/"));
        let mut claims = Vec::new();
        for Opening { path, right, inside } in &self.openings {
            let places = if path == top { entries(top).collect() } else { vec![path.clone()] };
            let claim = || if *inside { Claim::Inside(*right) } else { Claim::Outside(*right) };
            let is_open = |it: &PathBuf| {
                (*inside || !guard.managed.cover(it)) && !it.starts_with("/proc") && it != "/dev"
            };
            claims.extend(places.into_iter().filter(is_open).map(|place| (place, claim())));
        }
        for folder in served {
            claims.push((folder.clone(), Claim::Inside(Right::Write)));
            for place in kept.within(folder) {
                // A mount point cannot be moved, so nothing else can take the kept place's name.
                let way = place
                    .ancestors()
                    .skip(1)
                    .take_while(|it| it.starts_with(folder) && !kept.cover(it));
                claims.extend(way.map(|it| (it.to_owned(), Claim::Inside(Right::Write))));
                claims.push((place.clone(), Claim::Kept));
            }
        }
        claims.retain(|(path, _)| !guard.sealed.cover(path));
        let inside: Vec<_> = claims
            .iter()
            .filter(|it| matches!(it.1, Claim::Inside(_)))
            .map(|it| it.0.clone())
            .collect();
        let managed =
            guard.managed.within(top).filter(|it| !inside.iter().any(|open| it.starts_with(open)));
        claims.extend(managed.map(|it| (it.clone(), Claim::Managed)));
        claims.extend(guard.sealed.within(top).map(|it| (it.clone(), Claim::Sealed)));
        for place in self.hidden.within(top) {
            let is_writable = |way: &&Path| {
                self.openings.iter().any(|it| it.right == Right::Write && way.starts_with(&it.path))
            };
            claims.extend(
                place
                    .ancestors()
                    .skip(1)
                    .take_while(is_writable)
                    .map(|it| (it.to_owned(), Claim::Outside(Right::Write))),
            );
            claims.push((place.clone(), Claim::Sealed));
        }
        claims.sort_unstable();

        let mut layout = Layout::new(temporary);
        for (path, claim) in claims {
            let around = layout.around(&path).map(|(_, mount)| mount);
            let is_shown = matches!(around, Some(Mount::ReadOnly(_) | Mount::Writable(_)));
            let mount = match claim {
                Claim::Outside(Right::Write) | Claim::Inside(Right::Write) => {
                    Mount::Writable(path.clone())
                }
                Claim::Outside(_) | Claim::Inside(_) if !is_shown && !path.is_symlink() => {
                    Mount::ReadOnly(path.clone())
                }
                Claim::Kept if is_shown => Mount::ReadOnly(path.clone()),
                Claim::Managed | Claim::Sealed if is_shown => Mount::Hidden,
                _ => continue,
            };
            layout.put(path, mount);
        }
        self.ways.iter().for_each(|way| layout.follow(way));
        layout
    }
}

/// Finds out whether programs can have namespaces here, and a copy-on-write view of this folder.
pub(crate) fn probe(local: &Local, folder: Option<&Path>) -> Result<(), String> {
    let (guard, cat) = (local.guard(), local.machine().cat()?);
    // The overlay cannot copy what belongs to a user or a group that the namespace does not know.
    let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let owner = folder.and_then(|it| it.metadata().ok()).map_or(own, |it| (it.uid(), it.gid()));
    if owner != own && unmapped_id().is_none() {
        return Err("it belongs to another user or group".to_owned());
    }
    if folder.is_some_and(|it| Scratch::area().starts_with(it)) {
        return Err("TMPDIR lies in it".to_owned());
    }
    let terms = Terms::from(&ParticipantCard::new("probe").map_err(|it| it.to_string())?);
    let launch =
        Launch { folder: "/".as_ref(), ..Launch::new(local, &terms, cat, Access::new(&guard)) };
    let network =
        Network::new(false).map_err(|it| format!("cannot make namespaces: {}", cause(it)))?;
    let scratch = Scratch::new().map_err(cause)?;
    let overlay = |folder: &Path| {
        let (upper, work) = (scratch.folder("upper")?, scratch.folder("work")?);
        io::Result::Ok((
            folder.to_owned(),
            Mount::Overlay(Overlay { lower: vec![folder.to_owned()], upper, work }),
        ))
    };
    let mounts = Vec::from_iter(folder.map(overlay).transpose().map_err(cause)?);
    let (home, measured) = (scratch.folder("home").map_err(cause)?, Vec::new());
    let view = View {
        network: &network,
        connections: None,
        renames: Arc::default(),
        kept: None,
        mounts,
        home,
        caches: &[],
        measured,
    };
    let prefix = format!("cannot start {}: ", cat.display());
    launch.start_in(Some(view), |_| None).map(drop).map_err(|why| why.replace(&prefix, ""))
}
