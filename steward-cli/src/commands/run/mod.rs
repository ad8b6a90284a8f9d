//! `steward run`.

mod standing;
mod terminal;
mod work;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use steward_core::artifacts::{GoalStatus, Located, RelationshipStatus};
use steward_core::{Code, Error, Principal, RunFile, Store};
use tokio::signal::unix::{SignalKind, signal};

use self::standing::{Scope, Standing};
pub(super) use self::terminal::Terminal;
use self::work::Shift;
use crate::attach::{self, Attached};
use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, FAINT, Painted};
use crate::runfile::{self, Source};
use crate::{files, progress, views};

/// Admit a run file and work on it; run again, it resumes
#[derive(clap::Args)]
pub struct Args {
    /// The run file
    #[arg(default_value = "steward.yaml")]
    file: PathBuf,
    /// Stay for decisions that are made from another process
    #[arg(long)]
    wait: bool,
    /// Ask for approval of the file's changes, though they were rejected before
    #[arg(long)]
    ask_again: bool,
    /// Run at most this many orders here at once, and leave the rest to other workers
    #[arg(long, value_name = "N")]
    capacity: Option<NonZeroUsize>,
}

struct Loaded {
    file: Arc<RunFile>,
    source: Source,
    scope: Scope,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let loaded = self.load(context)?;
        let store = self.store(&loaded, context).await?;
        let attached = Attached::open(store.clone(), &context.location()?, self.capacity).await?;
        let outcome = tokio::select! {
            outcome = self.carry_out(context, &loaded, &attached, &store) => outcome,
            stopped = stop_signal() => stopped,
        };
        let released = attached.shutdown().await;
        outcome.and_then(|exit| released.map(|()| exit))
    }

    /// Admits a run file for another command. `None` if its changes wait for approval.
    pub(super) async fn admitted(
        file: &Path,
        context: &Context,
    ) -> Result<Option<Attached>, Failure> {
        let args = Self { file: file.into(), wait: false, ask_again: false, capacity: None };
        let loaded = args.load(context)?;
        let store = args.store(&loaded, context).await?;
        let attached = Attached::open(store, &context.location()?, None).await?;
        let admitted =
            args.admit(&loaded, &attached.host().principal(), &mut Terminal::new()).await?;
        Ok(admitted.then_some(attached))
    }

    async fn store(&self, loaded: &Loaded, context: &Context) -> Result<Arc<dyn Store>, Failure> {
        Ok(match loaded.file.relationship() {
            Some(relationship) => context.store_of(&relationship.relationship_id).await?,
            None if context.chosen().await?.is_some() => context.store_for_work().await?,
            None => {
                let cause =
                    format!("it states no relationship, and {} has none", context.location()?);
                return Err(Failure::bad_input(cause).at(self.file.display()));
            }
        })
    }

    fn load(&self, context: &Context) -> Result<Loaded, Failure> {
        let _spinner = progress::spinner("reading");
        let mut artifacts = files::artifacts(&self.file)?;
        runfile::ensure_moves_are_held(&self.file, &artifacts)?;
        let (source, mut scope) = (Source::new(&self.file, &artifacts), Scope::default());
        let (folder, path) = runfile::locate(&self.file)?;
        let location = context.location()?;
        for Located { artifact, line } in &mut artifacts {
            scope.add(artifact);
            runfile::resolve(artifact, &folder)
                .and_then(|()| attach::try_out(artifact, &folder, &location))
                .map_err(|failure| failure.at(files::place(&self.file, *line)))?;
        }
        let artifacts = artifacts.into_iter().map(|it| it.artifact);
        let file = RunFile::new(artifacts).map_err(|it| source.blame(&it))?.at(&path, &folder);
        Ok(Loaded { file: Arc::new(file), source, scope })
    }

    async fn carry_out(
        &self,
        context: &Context,
        loaded: &Loaded,
        attached: &Attached,
        store: &dyn Store,
    ) -> Outcome {
        let (principal, mut terminal) = (attached.host().principal(), Terminal::new());
        let (digest, standing) = if self.admit(loaded, &principal, &mut terminal).await? {
            attached.refresh().await?;
            let (scope, terminal) = (&loaded.scope, &mut terminal);
            Shift { attached, store, scope, terminal, wait: self.wait }.work().await?
        } else {
            (principal.digest().await?, Standing::Waiting)
        };
        context.print(&digest, || views::digest(&digest))?;
        Ok(match standing {
            _ if digest.goal_status == GoalStatus::Revoked && is_revoked(&principal).await? => {
                Exit::Failed
            }
            Standing::Done => Exit::Done,
            Standing::Failed => {
                output::remark(Painted(FAINT, loaded.scope.after_failure(&digest)));
                Exit::Failed
            }
            Standing::Stalled(cause) => {
                if let Some(help) = super::inbox::awaited(&principal, &digest).await? {
                    output::remark(Painted(FAINT, help));
                    return Ok(Exit::Waiting);
                }
                let help = "nothing here runs that participant; --wait stays for it";
                return Err(Failure::failed(format_args!("{cause}; {help}")));
            }
            Standing::Waiting => {
                let help = if digest.decisions_needed.is_empty() {
                    "`steward resume`, or `steward project resume ID`, lets the work go on; then \
                     run this again"
                } else {
                    "`steward pending` shows what waits for you; decide, then run this again"
                };
                output::remark(Painted(FAINT, help));
                Exit::Waiting
            }
        })
    }

    /// Returns whether the file is admitted. If not, it waits for approval.
    async fn admit(
        &self,
        loaded: &Loaded,
        principal: &Principal,
        terminal: &mut Terminal,
    ) -> Result<bool, Failure> {
        let (mut file, mut shown) = (loaded.file.clone(), Vec::new());
        let on_disk = || self.file.is_file().then(|| files::read(&self.file).ok());
        let text = on_disk();
        if self.ask_again {
            file = Arc::new(RunFile::clone(&file).ask_again());
        }
        loop {
            let spinner = progress::spinner("admitting");
            let admission = principal.admit(file.clone()).await.map_err(|error| match error {
                Error::Refused(refusal)
                    if refusal.code == Code::Ended && refusal.subject.is_none() =>
                {
                    Failure::failed(format_args!("{refusal}; --ask-again asks anew"))
                        .at(self.file.display())
                }
                Error::Refused(refusal) => loaded.source.blame(&refusal),
                error @ Error::Store(_) => error.into(),
            })?;
            drop(spinner);
            let waits_for = admission.waits_for.as_ref().map(tracing::field::display);
            tracing::info!(amendments = admission.amendments.len(), waits_for, "read the run file");
            if admission.amendments != shown {
                shown = admission.amendments;
                // A question shows those that need approval itself.
                let asks = admission.waits_for.is_some() && terminal.is_open();
                let unasked = shown.iter().filter(|it| !(asks && it.needs_approval));
                unasked.for_each(|it| output::remark(views::notice(it)));
            }
            let Some(approval) = admission.waits_for else { return Ok(true) };
            match principal.pending().await?.iter().find(|it| it.id == approval) {
                Some(matter) if terminal.would_ask(matter) => {
                    terminal.ask(principal, matter).await?
                }
                Some(_) if self.wait => {
                    output::remark(format_args!("waiting for {approval}"));
                    principal.settled(&approval).await?;
                }
                Some(_) => return Ok(false),
                None => {}
            }
            // Asking again for a text that is gone would withdraw the request for the new one.
            if on_disk() != text {
                let cause = "it was edited while this waited; run it again";
                return Err(Failure::failed(cause).at(self.file.display()));
            }
            file = loaded.file.clone();
        }
    }
}

async fn is_revoked(principal: &Principal) -> Result<bool, Error> {
    Ok(principal.relationship().await?.is_some_and(|it| it.status == RelationshipStatus::Revoked))
}

/// Completes on Ctrl-C, or when the process is told to end.
pub(super) async fn stop_signal() -> Outcome {
    let listen = |kind| signal(kind).map_err(Failure::failed);
    let (mut interrupt, mut end) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = end.recv() => {}
    }
    output::remark("\nstopped; run this again to resume");
    Ok(Exit::Stopped)
}
