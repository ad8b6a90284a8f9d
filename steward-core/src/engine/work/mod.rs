//! Work orders, from being issued to being accepted.

mod amend;
mod attempt;
mod ending;
mod issue;
mod lease;
mod order;
mod pace;
mod progress;
mod recovery;
mod reported;
mod result;
mod route;
mod schedule;
mod verify;

pub(crate) use amend::OrderAmended;
pub use attempt::{Assignment, Begin, GiveUp};
pub(crate) use attempt::{AttemptEnded, AttemptStarted, Stop};
pub(crate) use ending::OrderEnded;
pub use ending::{AwaitOrder, Cancel, Concluded};
pub(crate) use issue::{OrderIssued, ensure_stated};
pub(crate) use lease::LeaseRenewed;
pub use lease::{DeclareLost, RenewLease};
pub(crate) use order::{Order, Pace, Phase, Run};
pub(crate) use pace::{AttemptParked, AttemptQueued, AttemptResumed};
pub use pace::{Park, Resume, Wait};
pub use progress::Progress;
pub(crate) use progress::ProgressReported;
pub(crate) use recovery::OrderRecovered;
pub use reported::AwaitReport;
pub use result::Report;
pub(crate) use result::{Claim, ResultRejected, ResultReported};
pub use schedule::{Dispatch, Tick};
pub(crate) use verify::{ResultVerified, VerificationOrdered};
pub use verify::{Verification, Verify};
