//! The Principal's side: sending, and collecting what comes back.

use std::sync::OnceLock;

use serde_json::json;
use steward_core::artifacts::{Delivery, GoalId, Id, ParticipantId};
use steward_core::conversation::{
    Aim, Brief, Conversation, Fate, Handoff, Portfolio, Return, Scope, Ticket,
};
use steward_core::{Code, Error, Principal};

use super::view;
use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use crate::words::Words;

/// The conversation in which the command speaks, about the whole portfolio.
const CONVERSATION: &str = "command-line";

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show the members of each open goal, and how they can be reached
    Members,
    /// Send a member a correction or a question; unlike `redirect`, this stops nothing
    Send(Box<Send>),
    /// Print the answers that have come back, each only once
    Collect {
        /// Stay until there is one
        #[arg(long)]
        wait: bool,
    },
    /// Accept an answer that you have collected
    Accept {
        /// The request
        request: String,
    },
}

#[derive(clap::Args)]
pub struct Send {
    /// A participant with an unfinished order
    member: ParticipantId,
    #[command(flatten)]
    message: Words,
    /// The goal, if the member works in several
    #[arg(long, value_name = "ID")]
    goal: Option<GoalId>,
    /// Deliver it with the member's next attempt
    #[arg(long, conflicts_with = "steer")]
    queue: bool,
    /// Deliver it to the attempt that is running now, or never
    #[arg(long)]
    steer: bool,
    /// The order to steer, if the member is at work on several
    #[arg(long, requires = "steer", value_name = "ID")]
    order: Option<String>,
    /// Why you ask
    #[arg(long, value_name = "TEXT", default_value = "Consider the Principal's message.")]
    purpose: String,
    /// What the member needs to know
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    background: String,
    /// What has to be kept to; repeats
    #[arg(long, value_name = "TEXT")]
    constraint: Vec<String>,
    /// What to start from; repeats
    #[arg(long, value_name = "TEXT")]
    input: Vec<String>,
    /// What would satisfy you; repeats
    #[arg(long, value_name = "TEXT")]
    acceptance: Vec<String>,
    /// What to send back
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    returns: String,
}

impl Verb {
    pub async fn run(self, context: &Context) -> Outcome {
        let principal = context.principal().await?;
        match self {
            Self::Members => {
                let portfolio = principal.portfolio().await?;
                let goals = portfolio.goals.iter().map(view::members);
                context.print(&portfolio, || view::list(goals, "no goal is open".to_owned()))
            }
            Self::Send(send) => send.run(context, &principal).await,
            Self::Collect { wait } => {
                collect(context, &conversation(&principal).await?, wait).await
            }
            Self::Accept { request } => {
                conversation(&principal).await?.accept(&request).await?;
                context.done("accepted", &request)
            }
        }
    }
}

async fn conversation(principal: &Principal) -> Result<Conversation, Error> {
    principal.converse(CONVERSATION, Scope::Portfolio).await
}

impl Send {
    async fn run(self, context: &Context, principal: &Principal) -> Outcome {
        let (goal_contract_id, aimed_at) = self.place(&principal.portfolio().await?)?;
        let brief = Brief {
            purpose: self.purpose,
            context: self.background,
            constraints: self.constraint,
            inputs: self.input,
            acceptance: self.acceptance,
            returns: self.returns,
        };
        let delivery = match (self.steer, self.queue) {
            (true, _) => Delivery::Steer,
            (false, true) => Delivery::Queue,
            (false, false) => Delivery::Inbox,
        };
        let handoff = Handoff { goal_contract_id, to: self.member, brief, delivery, aimed_at };
        let id = hand_off(&conversation(principal).await?, &self.message.text(), &handoff).await?;
        let said = || {
            format!("delivered {id} to {}; `steward inbox collect` prints the answer", handoff.to)
        };
        context.print(&json!({"id": id, "done": "delivered"}), said)
    }

    /// The one goal, and for a steer the one attempt, that the arguments leave.
    fn place(&self, portfolio: &Portfolio) -> Result<(GoalId, Option<Aim>), Failure> {
        let (who, mut places) = (&self.member, Vec::new());
        for outline in &portfolio.goals {
            let goal = &outline.goal_contract_id;
            let member = outline.members.iter().find(|it| it.participant_id == *who);
            match member.filter(|_| self.goal.as_ref().is_none_or(|it| it == goal)) {
                Some(member) if self.steer => {
                    let named =
                        |it: &&Aim| self.order.as_ref().is_none_or(|id| it.work_order_id == **id);
                    let aims = member.running.iter().filter(named);
                    places.extend(aims.map(|aim| (goal.clone(), Some(aim.clone()))));
                }
                Some(_) => places.push((goal.clone(), None)),
                None => {}
            }
        }
        let (kind, option) = match self.steer {
            true => ("running attempt", "--order"),
            false => ("unfinished order", "--goal"),
        };
        match (places.pop(), places.is_empty()) {
            (Some(place), true) => Ok(place),
            (Some(_), false) => Err(Failure::bad_input(format_args!(
                "{who} has more than one {kind}; pick with {option}"
            ))),
            (None, _) => Err(Failure::failed(format_args!(
                "{who} is no member with a fitting {kind}; `steward inbox members` shows who can be reached"
            ))),
        }
    }
}

async fn hand_off(chat: &Conversation, message: &str, handoff: &Handoff) -> Result<Id, Error> {
    loop {
        let turn = chat.say(message).await?;
        match turn.hand_off(handoff.clone()).await {
            // Another `send` spoke in between, which ended this turn.
            Err(error)
                if error.code() == Code::ConversationScopeUnavailable
                    && chat.turn().await?.is_some_and(|it| it.message() != turn.message()) => {}
            sent => return sent,
        }
    }
}

async fn collect(context: &Context, chat: &Conversation, wait: bool) -> Outcome {
    let failure = OnceLock::new();
    let print = |answer: &Ticket| {
        if failure.get().is_some() || output::is_closed() {
            return Fate::NotSent;
        }
        let answer = &mut answer.clone();
        answer.returned = Some(Return::Sent);
        match context.print(answer, || view::ticket(answer)) {
            Ok(_) if !output::is_closed() => Fate::Sent,
            Ok(_) => Fate::Unknown,
            Err(error) => {
                failure.get_or_init(|| error);
                Fate::Unknown
            }
        }
    };
    let mut moved = chat.deliver(&print).await?;
    while wait && moved.is_empty() {
        chat.answered().await?;
        moved = chat.deliver(&print).await?;
    }
    for Ticket { request_id: id, .. } in moved.iter().filter(|it| it.returned != Some(Return::Sent))
    {
        output::warn(format_args!(
            "{id} may not have been shown; `steward inbox status {id}` shows it"
        ));
    }
    if let Some(failure) = failure.into_inner() {
        return Err(failure);
    }
    if moved.is_empty() && !context.json {
        output::print("no new answer")?;
    }
    Ok(Exit::Done)
}
