//! `steward exec`.

mod console;
mod ending;
mod own_order;
mod policy;

use std::future::ready;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use steward_core::artifacts::{Id, ParticipantId, ResourceCard, WorkOrderId};
use steward_core::{ActError, Acted, Attempt, Error, Host, Pending, Principal, Reader, Request};
use tokio::signal::unix::{SignalKind, signal};

use self::console::Streams;
use self::ending::{End, FAILED};
use self::policy::Policy;
use super::orders;
use super::run::Terminal;
use crate::attach::{Attached, DIRECTORY};
use crate::context::Context;
use crate::exit::{Failure, Outcome};
use crate::{folders, output};

/// The longest `timeout` that a directory takes, in seconds.
const WEEK: u32 = 7 * 24 * 3600;

/// Run one command through the gate, so that its changes are judged and can be undone
#[derive(clap::Args)]
#[command(after_help = ending::HELP)]
pub struct Args {
    /// Run it under this participant's open order and grant
    #[arg(long = "as", value_name = "PARTICIPANT")]
    participant: Option<ParticipantId>,
    /// Run it under the policy, grant and directory in this file
    #[arg(long, value_name = "FILE", conflicts_with = "participant")]
    policy: Option<PathBuf>,
    /// Kill it after this long [default: a week]
    #[arg(long, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(WEEK)))]
    timeout: Option<u32>,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// A command that has an order to run under.
struct Job {
    attached: Attached,
    directory: ResourceCard,
    request: Request,
    order: WorkOrderId,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        // The usual statuses 1 and 2 would pass for the command's own.
        self.execute(context).await.map_err(|failure| failure.with(FAILED))
    }

    async fn execute(&self, context: &Context) -> Outcome {
        if context.json {
            return Err(Failure::bad_input("exec has no --json: standard output is the command's"));
        }
        let here = folders::current()?;
        let job = match &self.participant {
            Some(participant) => self.as_participant(participant, &here, context).await?,
            None => self.under_policy(&here, context).await?,
        };
        let outcome = self.carry_out(&job, context).await;
        // An attempt that was dropped has given its order back already. This takes that in.
        job.attached.host().reader().revision().await.ok();
        if let Err(failure) = job.attached.shutdown().await {
            output::warn(failure);
        }
        outcome
    }

    async fn as_participant(
        &self,
        participant: &ParticipantId,
        here: &Path,
        context: &Context,
    ) -> Result<Job, Failure> {
        let store = context.store_for_work().await?;
        let attached = Attached::open(store, &context.location()?, None).await?;
        let reader = attached.host().reader();
        let order = orders::next_of(&reader, participant).await?;
        let none = || Failure::failed(format_args!("{participant} has no open order"));
        let order = order.ok_or_else(none)?;
        let directory = directory_around(here, &reader).await?;
        Ok(Job { request: self.request(&directory, here)?, attached, directory, order })
    }

    async fn under_policy(&self, here: &Path, context: &Context) -> Result<Job, Failure> {
        let policy = Policy::new(self.policy.as_deref(), here)?;
        let request = self.request(&policy.directory, here)?;
        let relationship = folders::relationship_of(policy.folder())?;
        if context.named().is_some_and(|named| *named != relationship) {
            return Err(Failure::bad_input("with exec, a relationship is named only for --as"));
        }
        let location = context.location()?;
        let attached = Attached::open(location.open(&relationship).await?, &location, None).await?;
        let (host, words) = (attached.host(), &self.command);
        let order = own_order::open(host, relationship, &policy, &request, words).await?;
        Ok(Job { attached, directory: policy.directory, request, order })
    }

    /// The request that runs the command in the folder `here`.
    fn request(&self, directory: &ResourceCard, here: &Path) -> Result<Request, Failure> {
        let (id, top) = (&directory.resource_id, directory.path.as_deref().unwrap_or_default());
        let outside = || format!("the current folder is not in {id}, which is {top}");
        let inside = here.strip_prefix(top).map_err(|_| Failure::bad_input(outside()))?;
        let folder = match inside.to_str() {
            Some("") => id.to_string(),
            Some(inside) => format!("{id}/{inside}"),
            None => return Err(Failure::bad_input("the current folder's name is not UTF-8")),
        };
        Ok(Request::new("exec", folder)
            .param("program", self.command.first().cloned())
            .param("args", Vec::from_iter(self.command.iter().skip(1).cloned()))
            .param("timeout", self.timeout.unwrap_or(WEEK)))
    }

    /// An order starts no attempt while something of its waits for the Principal. So that is decided
    /// first, or else the command ends here.
    async fn clear_the_way(
        &self,
        principal: &Principal,
        order: &WorkOrderId,
    ) -> Result<Option<End>, Failure> {
        let mut pending = principal.pending().await?;
        pending.retain(|matter| matter.work_order_id.as_ref() == Some(order));
        for Pending { id, .. } in pending {
            if let Some(matter) = decide(principal, &id).await? {
                return Ok(Some(End::Waits(matter.into())));
            }
            if self.participant.is_none() && principal.assignment(order).await?.approvals.is_empty()
            {
                return Ok(Some(End::Denied(format!("{id} was not approved"))));
            }
        }
        Ok(None)
    }

    async fn carry_out(&self, job: &Job, context: &Context) -> Outcome {
        let host = job.attached.host();
        if let Some(end) = self.clear_the_way(&host.principal(), &job.order).await? {
            return end.tell(host, context).await;
        }
        let streams = Streams::new().map_err(|it| Failure::failed(it).at("standard streams"))?;
        let console = streams.console().map_err(Failure::failed)?;
        job.attached.operate_only(&job.directory, console).await?;
        let attempt = match orders::begin(host, &job.order).await? {
            Ok(attempt) => attempt,
            Err(delay) => return End::NotStarted(delay).tell(host, context).await,
        };
        let work = async {
            tokio::select! {
                biased;
                signal = stop_signal() => signal.map(End::Stopped),
                end = Box::pin(act(host, &attempt, &job.request, &streams)) => end,
                () = attempt.cancelled() => Ok(End::Cancelled),
            }
        };
        let end = host.run_until(work).await??;
        let ended = match end {
            End::Cancelled => Ok(()),
            End::Waits(_) => attempt.leave().await,
            _ if self.participant.is_some() => attempt.leave().await,
            _ => own_order::close(host, attempt, &end).await,
        };
        // It is refused if the order was ended from elsewhere, or has a result to be verified.
        if let Err(error @ Error::Store(_)) = ended {
            output::warn(error);
        }
        end.tell(host, context).await
    }
}

/// The innermost managed directory that holds the folder `here`.
async fn directory_around(here: &Path, reader: &Reader) -> Result<ResourceCard, Failure> {
    let mut cards = reader.setup().await?.resources;
    cards.retain(|it| it.card.kind == DIRECTORY);
    let placed = || cards.iter().filter_map(|it| Some((it.card.path.as_deref()?, &*it.card)));
    let around = placed().filter(|(path, _)| here.starts_with(path));
    let innermost = around.max_by_key(|(path, _)| path.len()).map(|(_, card)| card.clone());
    innermost.ok_or_else(|| {
        let paths = Vec::from_iter(placed().map(|(path, _)| path).take(5)).join(", ");
        let paths = if paths.is_empty() { "it has none" } else { &paths };
        Failure::failed(format_args!(
            "the current folder is in no directory of the relationship: {paths}"
        ))
    })
}

/// Has the request carried out, and puts what it waits for to the person at the terminal.
async fn act(
    host: &Host,
    attempt: &Attempt,
    request: &Request,
    streams: &Streams,
) -> Result<End, Failure> {
    let (principal, request) = (host.principal(), as_asked(attempt, request).await);
    loop {
        let acted = streams.relay_during(attempt.act_unless(request.clone(), ready(()))).await;
        let id = match acted.map_err(|it| Failure::failed(it).at("the terminal"))? {
            Ok(Acted::Done(done)) => return End::of(done),
            Ok(Acted::Pending(id)) => id,
            Err(ActError::Denied(reason)) => return Ok(End::Denied(reason)),
            Err(error) => return Ok(End::Failed(error)),
        };
        if let Some(matter) = decide(&principal, &id).await? {
            return Ok(End::Waits(matter.into()));
        }
    }
}

/// Puts a matter to the person at the terminal, if there is one. Returns it if it still waits.
async fn decide(principal: &Principal, id: &Id) -> Result<Option<Pending>, Failure> {
    let waiting =
        async || principal.pending().await.map(|all| all.into_iter().find(|it| it.id == *id));
    let Some(matter) = waiting().await? else { return Ok(None) };
    let Some(mut terminal) = Terminal::beside_command() else { return Ok(Some(matter)) };
    terminal.ask(principal, &matter).await?;
    Ok(waiting().await?)
}

/// The request as an earlier `steward exec` made it, if that waits or is approved. Otherwise it
/// gets a new key: whoever types a command again means it to run again.
async fn as_asked(attempt: &Attempt, request: &Request) -> Request {
    for asked in &attempt.assignment().approvals {
        if let Ok(earlier) = attempt.approved(&asked.approval).await
            && (&earlier.action, &earlier.resources) == (&request.action, &request.resources)
            && earlier.params == request.params
        {
            return earlier;
        }
    }
    let (order, number) = (&attempt.order().work_order_id, attempt.assignment().attempt);
    // A store that was restored from a backup counts the same attempts again.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    request.clone().key(format!("{order}/{number}/{now}"))
}

/// Completes with the number of a signal that tells this process to end.
async fn stop_signal() -> Result<i32, Failure> {
    let next = async |kind: SignalKind| {
        signal(kind).map_err(Failure::failed)?.recv().await;
        Ok(kind.as_raw_value())
    };
    tokio::select! {
        number = next(SignalKind::interrupt()) => number,
        number = next(SignalKind::terminate()) => number,
        number = next(SignalKind::quit()) => number,
    }
}
