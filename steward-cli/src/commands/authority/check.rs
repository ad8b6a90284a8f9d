//! `steward authority check`.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use steward_core::Plain;
use steward_core::artifacts::{Id, Timestamp, mask_secrets};
use steward_core::policy::{Authority, Params, Verdict};

use crate::context::Context;
use crate::exit::{Exit, Failure, Outcome};
use crate::files;
use crate::output::{self, BAD, GOOD, Painted, WAITING};

/// The longest line of requests, in bytes.
const MAX_LINE: u64 = 16 << 20;
/// How much output is gathered before it is written.
const BATCH: usize = 64 << 10;

/// Judge a request under a chain of grants; exits 0 to allow, 1 to deny and 3 to confirm
#[derive(clap::Args)]
pub struct Args {
    /// The widest grant, or a relationship for its standing policy
    #[arg(value_name = "GRANT")]
    root: PathBuf,
    /// The grants below it, one a file
    #[arg(value_name = "NARROWER")]
    chain: Vec<PathBuf>,
    /// The action, such as `write`
    #[arg(long, required_unless_present = "requests")]
    action: Option<String>,
    /// The resource, such as `repo/notes/a.md`; repeat it for a call that touches several
    #[arg(long, required_unless_present = "requests")]
    resource: Vec<String>,
    /// A parameter; a value that is not JSON is a text
    #[arg(long, value_name = "K=V")]
    param: Vec<String>,
    /// The time, such as 2030-01-01T12:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    /// Judge each line `{"action", "resource", "params"}` of this file, and exit 0
    #[arg(long, value_name = "FILE", conflicts_with_all = ["action", "resource", "param"])]
    requests: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `action` and `resource`")]
struct Request {
    action: String,
    resource: Resources,
    params: Option<Params>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`resource` is a text or a list of texts")]
enum Resources {
    One(String),
    Several(Vec<String>),
}

#[derive(Serialize)]
struct Judgment<'a> {
    verdict: Verdict,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_by: Option<&'a Id>,
}

impl Args {
    pub fn run(self, context: &Context) -> Outcome {
        let narrow = |above, path: &PathBuf| super::below(&above, path).map(|(_, chain)| chain);
        let authority = self.chain.iter().try_fold(super::root(&self.root)?, narrow)?;
        let at = self.at.unwrap_or_else(|| SystemTime::now().into());
        if let Some(path) = &self.requests {
            return judge_all(context, &authority, path, at);
        }
        let request = Request {
            action: self.action.unwrap_or_default(),
            resource: Resources::Several(self.resource),
            params: Some(params(&self.param)?),
        };
        let judgment = judge(&authority, request, at);
        output::print(judgment.line(context)?)?;
        Ok(match judgment.verdict {
            Verdict::Allow => Exit::Done,
            Verdict::Confirm => Exit::Waiting,
            Verdict::Deny => Exit::Failed,
        })
    }
}

fn params(pairs: &[String]) -> Result<Params, Failure> {
    let mut params = Params::new();
    for pair in pairs {
        let (name, text) =
            pair.split_once('=').ok_or_else(|| Failure::bad_input("--param takes NAME=VALUE"))?;
        let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        if params.insert(name.to_owned(), value).is_some() {
            let help =
                format!("--param {name} is repeated; write a list as '{name}=[\"a\", \"b\"]'");
            return Err(Failure::bad_input(help));
        }
    }
    Ok(params)
}

fn judge(authority: &Authority, request: Request, at: Timestamp) -> Judgment<'_> {
    let resources = match &request.resource {
        Resources::One(resource) => std::slice::from_ref(resource),
        Resources::Several(resources) => resources,
    };
    let params = request.params.unwrap_or_default();
    let check = |resource: &str| authority.check(&request.action, resource, &params, at);
    let decisions = resources.iter().map(|resource| check(resource));
    // No resource at all is judged as the empty path, which is denied.
    let decision = decisions.min_by_key(|it| it.verdict()).unwrap_or_else(|| check(""));
    Judgment {
        verdict: decision.verdict(),
        reason: mask_secrets(&decision.to_string()).into_owned(),
        decided_by: decision.decided_by(),
    }
}

impl Judgment<'_> {
    fn line(&self, context: &Context) -> Result<String, Failure> {
        let style = match self.verdict {
            Verdict::Allow => GOOD,
            Verdict::Confirm => WAITING,
            Verdict::Deny => BAD,
        };
        if context.json {
            return output::json(self);
        }
        Ok(format!("{:7}  {}", Painted(style, self.verdict), Plain(&self.reason)))
    }
}

fn judge_all(context: &Context, authority: &Authority, path: &Path, at: Timestamp) -> Outcome {
    let (mut input, mut line, mut batch) = (files::open(path)?, String::new(), Vec::new());
    let mut gathered = 0;
    for number in 1.. {
        let bad = |cause: &dyn std::fmt::Display| {
            Failure::bad_input(cause).at(files::place(path, number))
        };
        line.clear();
        let length = input.by_ref().take(MAX_LINE).read_line(&mut line).map_err(|it| bad(&it))?;
        if length as u64 == MAX_LINE {
            return Err(bad(&"the line is longer than 16 MiB"));
        }
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            let request = serde_json::from_str(text).map_err(|error| {
                bad(&error.to_string().replace(" at line 1 column", " at column"))
            })?;
            batch.push(judge(authority, request, at).line(context)?);
            gathered += batch.last().map_or(0, String::len);
        }
        if gathered > BATCH || (length == 0 && gathered > 0) {
            output::print(std::mem::take(&mut batch).join("\n"))?;
            gathered = 0;
        }
        if length == 0 || output::is_closed() {
            break;
        }
    }
    Ok(Exit::Done)
}
