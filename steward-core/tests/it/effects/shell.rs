//! A runner whose commands are transactions. Each argument is one step of a script:
//!
//! | Word | Effect |
//! |---|---|
//! | `set:FILE=TEXT`, `add:FILE=TEXT`, `rm:FILE` | replaces, extends or deletes a file |
//! | `out:FILE=TEXT` | writes a file that the card allows |
//! | `count:FILE` | writes the number of this run, so that no two runs agree |
//! | `many:N` | writes N files |
//! | `web:HOST` | reaches a host, which it proposes at once |
//! | `outward` | makes the command an outward effect |

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use steward_core::policy::{Authority, Verdict};
use steward_core::{
    ActError, Effect, InDoubt, Lease, Permit, Proposed, Reconciled, Repeat, Request, Resolution,
    Runner, Versions, async_trait,
};

/// Each file that changes, with its old and its new content.
type Changes = Vec<(String, Option<String>, Option<String>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Point {
    BeforeProposing,
    AfterProposing,
}

#[derive(Default)]
pub struct Machine {
    pub files: BTreeMap<String, String>,
    /// The script of each run.
    pub runs: Vec<String>,
    /// Where the next command hangs, so that its process can be killed there.
    pub hangs: Option<Point>,
    /// The scope and authority of each permit.
    pub permits: Vec<(String, Authority)>,
    /// What each call of an `on_end` hook was told.
    pub ends: Vec<bool>,
    /// What `effect_verdicts` said of the last effects that were proposed.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Default)]
pub struct Shell(Arc<Mutex<Machine>>);

pub fn exec(script: &str) -> Request {
    let words: Vec<_> = script.split_whitespace().collect();
    Request::new("exec", "repo").param("program", "sh").param("args", words)
}

fn words(request: &Request) -> Vec<&str> {
    let args = request.params.get("args").and_then(Value::as_array).into_iter().flatten();
    args.filter_map(Value::as_str).collect()
}

impl Shell {
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }

    pub fn file(&self, name: &str) -> Option<String> {
        self.machine().files.get(&format!("repo/{name}")).cloned()
    }

    pub fn put(&self, name: &str, content: &str) {
        self.machine().files.insert(format!("repo/{name}"), content.into());
    }

    pub fn runs(&self) -> usize {
        self.machine().runs.len()
    }

    fn apply(&self, changes: &Changes) {
        let files = &mut self.machine().files;
        for (path, _, new) in changes {
            match new {
                Some(new) => files.insert(path.clone(), new.clone()),
                None => files.remove(path),
            };
        }
    }

    async fn reach(&self, point: Point) {
        if self.machine().hangs.take_if(|it| *it == point).is_some() {
            std::future::pending::<()>().await;
        }
    }

    /// Runs a script, and returns its changes without making them.
    async fn interpret(&self, permit: &Permit) -> Result<(Vec<Effect>, Changes), ActError> {
        let script = words(permit.request());
        self.machine().runs.push(script.join(" "));
        let (mut effects, mut changes) = (Vec::new(), Changes::new());
        for (verb, rest) in script.iter().filter_map(|word| word.split_once(':')) {
            let (name, text) = rest.split_once('=').unwrap_or((rest, ""));
            if verb == "web" {
                let host = vec![Effect::new("web", format!("web/{name}"))];
                match permit.propose(host.clone(), None).await? {
                    Proposed::Permitted => continue,
                    Proposed::NeedsApproval => {
                        return Err(permit.hold(host, String::new(), &Value::Null).await);
                    }
                }
            }
            let names = match verb {
                "many" => (0..name.parse().unwrap()).map(|n: u32| format!("many/{n}")).collect(),
                _ => vec![name.to_owned()],
            };
            for name in names {
                let old = self.file(&name);
                let new = match verb {
                    "rm" => None,
                    "add" => Some(old.clone().unwrap_or_default() + text),
                    "count" => Some(self.runs().to_string()),
                    _ => Some(text.to_owned()),
                };
                if old != new {
                    let action = if new.is_some() { "write" } else { "delete" };
                    let mut effect = Effect::new(action, format!("repo/{name}"));
                    effect.version = new
                        .as_ref()
                        .map(|it| format!("{:.40}", &*blake3::hash(it.as_bytes()).to_hex()));
                    (effect.by_card, effect.builds_on_old) = (verb == "out", verb == "add");
                    changes.push((effect.resource.clone(), old, new));
                    effects.push(effect);
                }
            }
        }
        Ok((effects, changes))
    }

    async fn command(&self, permit: &Permit) -> Result<Value, ActError> {
        let shell = self.clone();
        permit.on_end(move |order_ended| shell.machine().ends.push(order_ended));
        self.machine().permits.push((permit.scope(), permit.authority().clone()));
        let (effects, changes) = match permit.held().filter(|held| !held.is_null()) {
            Some(held) => serde_json::from_value(held.clone()).unwrap(),
            None => self.interpret(permit).await?,
        };
        self.reach(Point::BeforeProposing).await;
        self.machine().verdicts = effects.iter().map(permit.effect_verdicts()).collect();
        let kept = (!changes.is_empty()).then(|| json!(changes));
        if permit.propose(effects.clone(), kept.as_ref()).await? == Proposed::NeedsApproval {
            let line = |(path, _, new): &(_, _, Option<String>)| {
                format!("+++ {path}\n+{}\n", new.as_deref().unwrap_or_default())
            };
            let (diff, held) = (changes.iter().map(line).collect(), json!([effects, changes]));
            return Err(permit.hold(effects, diff, &held).await);
        }
        self.reach(Point::AfterProposing).await;
        self.apply(&changes);
        Ok(json!({"exit_code": 0}))
    }
}

#[async_trait]
impl Runner for Shell {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let (literal, local) = (Resolution::literal(request), !words(request).contains(&"outward"));
        let repeat = if request.action == "write" { Repeat::Safe } else { literal.repeat };
        Ok(Resolution { repeat, local, atomic: local && request.action == "exec", ..literal })
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let request = permit.request();
        if request.action == "exec" {
            return self.command(permit).await;
        }
        let (path, new) = (&request.resources[0], request.params["content"].as_str());
        let old = self.machine().files.get(path).cloned();
        let changes = vec![(path.clone(), old, new.map(str::to_owned))];
        permit.keep_for_undo(&json!(changes)).await?;
        permit.lease().ensure_held().await?;
        self.apply(&changes);
        Ok(Value::Null)
    }

    async fn versions(&self, _: &Request) -> Result<Versions, String> {
        Ok(self.file("script").map(|it| ("repo/script".to_owned(), it)).into_iter().collect())
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        let Some(kept) = action.kept.clone() else { return Reconciled::Unknown };
        self.apply(&serde_json::from_value(kept).unwrap());
        Reconciled::Done(json!({"exit_code": 0}))
    }

    async fn undo(&self, kept: &Value, _: &Lease) -> Result<(), String> {
        let changes: Changes = serde_json::from_value(kept.clone()).unwrap();
        for (path, old, new) in &changes {
            if ![old.as_ref(), new.as_ref()].contains(&self.machine().files.get(path)) {
                return Err(format!("{path} has changed since"));
            }
        }
        self.apply(&changes.into_iter().map(|(path, old, new)| (path, new, old)).collect());
        Ok(())
    }
}
