//! `steward mcp`.

mod stdio;

use std::path::PathBuf;
use std::time::Duration;

use steward_core::artifacts::{Artifact, ParticipantId, WorkOrderId};
use steward_core::{Attempt, Host};
use steward_mcp::{Gateway, Tools};

use super::orders::{self, NotStarted};
use super::run;
use crate::attach::{Attached, DIRECTORY};
use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use crate::secrets::Masked;

/// How often cards that another process changed are taken up.
const PULSE: Duration = Duration::from_secs(1);

/// Serve MCP on standard input and output, to a client that is the Steward or a participant
#[derive(clap::Args)]
pub struct Args {
    /// A run file to admit first; without one, it works from the record
    file: Option<PathBuf>,
    /// The client is this participant, and takes up its next order
    #[arg(long = "as", value_name = "PARTICIPANT")]
    participant: Option<ParticipantId>,
    /// The client takes up this order
    #[arg(long, value_name = "ID", conflicts_with = "participant")]
    order: Option<WorkOrderId>,
    /// The client also answers the participant's inbox, even with no order
    #[arg(long, requires = "participant")]
    inbox: bool,
    /// Take an answer at the client's own prompt for your decision on an approval
    #[arg(long)]
    trust_prompts: bool,
    /// How long a call waits for you before the client is told to call again [default: 45]
    #[arg(long, value_name = "SECONDS")]
    patience: Option<u32>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let attached = match &self.file {
            None => {
                let store = context.store_for_work().await?;
                Attached::open(store, &context.location()?, None).await?
            }
            Some(file) => match run::Args::admitted(file, context).await? {
                Some(attached) => attached,
                None => {
                    output::remark("the file's changes wait for you; `steward pending` shows them");
                    return Ok(Exit::Waiting);
                }
            },
        };
        let outcome = tokio::select! {
            outcome = Box::pin(self.serve(&attached)) => outcome,
            stopped = run::stop_signal() => stopped,
        };
        // An attempt that was dropped has given its order back already. This takes that in.
        attached.refresh().await.ok();
        let released = attached.shutdown().await;
        outcome.and_then(|exit| released.map(|()| exit))
    }

    async fn serve(&self, attached: &Attached) -> Outcome {
        let host = attached.host();
        attached.refresh().await?;
        let order = self.order(host).await?;
        let session = async {
            let mut gateway = match (&order, &self.participant) {
                (Some(order), _) => match orders::begin(host, order).await? {
                    Ok(attempt) => self.participant(attached, &attempt).await?,
                    Err(delay) => return cannot_start(delay),
                },
                (None, Some(member)) => Gateway::member(Tools::inbox(&host.inbox(member)?)),
                (None, None) => {
                    let steward = host.steward();
                    let verbs = Tools::steward(&steward).and(Tools::projects(&steward));
                    Gateway::steward(verbs.bindable(&steward))
                }
            };
            if let Some(seconds) = self.patience {
                gateway = gateway.patience(Duration::from_secs(seconds.into()));
            }
            if self.trust_prompts {
                gateway = gateway.trust_prompts(host.principal());
            }
            gateway.serve(stdio::input(), stdio::output()).await.map_err(Failure::failed)?;
            Ok(Exit::Done)
        };
        let follow_cards = async {
            loop {
                tokio::time::sleep(PULSE).await;
                // Whatever is wrong with the store, the client's next call reports it.
                attached.refresh().await.ok();
            }
        };
        tokio::select! {
            outcome = host.run_until(session) => outcome?,
            never = follow_cards => never,
        }
    }

    /// The order that the client is to work on, if it is to work on one.
    async fn order(&self, host: &Host) -> Result<Option<WorkOrderId>, Failure> {
        let reader = host.reader();
        let (found, lack) = match (&self.order, &self.participant) {
            (Some(order), _) => {
                let found = orders::find(&reader, |work| work.work_order_id == *order).await?;
                (found, format!("{order} is no open order"))
            }
            (None, Some(it)) => {
                (orders::next_of(&reader, it).await?, format!("{it} has no open order"))
            }
            (None, None) => return Ok(None),
        };
        if found.is_none() && !self.inbox { Err(Failure::failed(lack)) } else { Ok(found) }
    }

    async fn participant(
        &self,
        attached: &Attached,
        attempt: &Attempt,
    ) -> Result<Gateway, Failure> {
        let (reader, mut verbs) = (attached.host().reader(), Tools::participant(attempt));
        if let Some(grant) = &attempt.order().authority_grant_id
            && let Artifact::Grant(grant) = reader.show(grant).await?
            && grant.delegation_depth > 0
        {
            verbs = verbs.and(Tools::delegation(attempt)).and(Tools::adoption(attempt));
        }
        if reader.resources().await?.iter().any(|card| card.kind == DIRECTORY) {
            verbs = verbs.and(Tools::acting(attempt));
        }
        if self.inbox {
            verbs = verbs.and(Tools::inbox(&attempt.inbox()));
        }
        Ok(Gateway::participant(attempt, verbs, attached.servers().await))
    }
}

fn cannot_start(NotStarted { reason, waits }: NotStarted) -> Outcome {
    if !waits {
        return Err(Failure::failed(reason));
    }
    output::remark(format_args!("{}; decide, then connect again", Masked(reason)));
    Ok(Exit::Waiting)
}
