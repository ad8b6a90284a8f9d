//! A directory with commands, and a shop. Both keep to the runner's contract, and often fail.

use serde_json::{Value, json};
use steward_core::{
    ActError, InDoubt, Lease, Permit, Reconciled, Repeat, Request, Resolution, Runner, Versions,
    async_trait,
};

use super::cast::MARK;
use super::scene::{Effect, Happening, Scene, code, notes, version};

pub struct Outside(pub Scene);

fn text<'a>(request: &'a Request, name: &str) -> &'a str {
    request.params.get(name).and_then(Value::as_str).unwrap_or_default()
}

fn part_of(request: &Request) -> &str {
    request.resources[0].split('/').nth(1).unwrap_or_default()
}

/// A runner has no use for its action's id, so only a permit's debug form shows it.
fn action_of(permit: &Permit) -> u64 {
    let digits: String = format!("{permit:?}").chars().filter(char::is_ascii_digit).collect();
    digits.parse().unwrap()
}

impl Outside {
    /// Replaces a file by what `edit` makes of it, once what it held is kept for an undo.
    async fn change(
        &self,
        permit: &Permit,
        path: &str,
        edit: impl Fn(&str) -> Result<String, ActError>,
    ) -> Result<(), ActError> {
        let (scene, action, request) = (&self.0, action_of(permit), permit.request());
        loop {
            let before = scene.truth().read(path);
            let after = edit(&before)?;
            let line = text(request, "line");
            let kept = json!({"path": path, "before": before, "after": after, "line": line});
            permit.keep_for_undo(&kept).await?;
            let edits = scene.truth().edits(path);
            permit
                .lease()
                .ensure_held()
                .await
                .inspect_err(|_| scene.world.count("effect: fenced"))?;
            if scene.truth().edits(path) == edits && scene.truth().read(path) == before {
                let expected = permit.seen().expected().get(path);
                if request.action == "write" || expected == Some(&version(&before)) {
                    permit.seen().note(path, version(&after));
                }
                scene.write(path, after);
                scene.truth().last_change.insert(part_of(request).to_owned(), action);
                return Ok(());
            }
        }
    }

    async fn carry_out(&self, permit: &Permit) -> Result<Value, ActError> {
        let (scene, request) = (&self.0, permit.request());
        let (path, part) = (&request.resources[0], part_of(request));
        match (request.action.as_str(), text(request, "program")) {
            ("read", _) => {
                let content = scene.truth().read(path);
                permit.seen().note(path, version(&content));
                return Ok(content.into());
            }
            ("write", _) => {
                let (content, forgiving) = (text(request, "content"), scene.world.seed % 4 < 2);
                let edit = |before: &str| {
                    if !(forgiving && before == content) {
                        let unchanged = permit.seen().ensure_unchanged(path, &version(before));
                        unchanged.inspect_err(|_| scene.world.count("break: conflict"))?;
                    }
                    Ok(content.to_owned())
                };
                self.change(permit, path, edit).await?;
            }
            ("exec", "generate") => {
                let edit = |before: &str| Ok(format!("{before}{}\n", text(request, "line")));
                self.change(permit, &notes(part), edit).await?;
                permit.seen().note_appended();
            }
            ("exec", "test") => {
                // It changes nothing, so there is nothing to put back.
                permit.keep_for_undo(&json!({})).await?;
                let mut truth = scene.truth();
                if request.params.contains_key("args") {
                    truth.last_check.insert(part.to_owned(), action_of(permit));
                }
                return Ok(json!({"success": truth.works(part), "stdout": MARK}));
            }
            _ => {
                let purpose = text(request, "purpose").to_owned();
                let amount = request.params.get("amount").and_then(Value::as_u64).unwrap_or(0);
                let idempotency_key = permit.idempotency_key().unwrap().to_owned();
                scene.send_out(Effect { purpose: purpose.clone(), amount, idempotency_key });
                return Ok(json!({"success": true, "purpose": purpose, "stdout": MARK}));
            }
        }
        Ok(json!({"success": true, "stdout": MARK}))
    }
}

#[async_trait]
impl Runner for Outside {
    async fn resolve(&self, request: &Request) -> Result<Resolution, String> {
        let mut resolution = Resolution::literal(request);
        resolution.local = request.action != "pay" && text(request, "program") != "push";
        if request.action == "write" {
            resolution.repeat = Repeat::Safe;
        }
        Ok(resolution)
    }

    async fn run(&self, permit: &Permit) -> Result<Value, ActError> {
        let (scene, world) = (&self.0, &self.0.world);
        let changes = permit.request().action != "read";
        world.sleep(world.roll(60)).await;
        if world.fault(if changes { 90 } else { 15 }) {
            world.count("break: 503");
            return Err(ActError::Failed(format!("503 {MARK}")));
        }
        if changes && world.fault(25) {
            world.count("break: timeout before the effect");
            return Err(ActError::Unknown(format!("timeout {MARK}")));
        }
        let output = self.carry_out(permit).await?;
        {
            let mut truth = scene.truth();
            let (turn, success) = (truth.happened.len(), output["success"] != false);
            truth.happened.insert(action_of(permit), Happening { turn, success });
        }
        world.sleep(world.roll(60)).await;
        if changes && world.fault(50) {
            world.count("break: timeout after the effect");
            return Err(ActError::Unknown(format!("timeout {MARK}")));
        }
        Ok(output)
    }

    async fn reconcile(&self, action: &InDoubt) -> Reconciled {
        if action.request.action != "pay" || self.0.world.seed.is_multiple_of(3) {
            return Reconciled::Unknown;
        }
        self.0.world.count("answer: the shop reconciles");
        let truth = self.0.truth();
        match truth.ledger.iter().find(|it| it.idempotency_key == action.idempotency_key) {
            Some(it) => Reconciled::Done(json!({"success": true, "purpose": it.purpose})),
            None => Reconciled::NotDone,
        }
    }

    async fn versions(&self, request: &Request) -> Result<Versions, String> {
        let part = part_of(request);
        let paths = match request.action.as_str() {
            "write" => request.resources.clone(),
            "exec" if text(request, "program") == "push" => vec![notes(part), code(part)],
            _ => Vec::new(),
        };
        let truth = self.0.truth();
        Ok(paths.into_iter().map(|path| (path.clone(), version(&truth.read(&path)))).collect())
    }

    fn stand_in(&self, _: &Request, success: bool) -> Value {
        json!({"success": success})
    }

    async fn undo(&self, kept: &Value, lease: &Lease) -> Result<(), String> {
        let (scene, text) = (&self.0, |name| kept[name].as_str().unwrap_or_default());
        let (path, line) = (text("path"), text("line"));
        if path.is_empty() {
            return Ok(());
        }
        loop {
            let edits = scene.truth().edits(path);
            lease.ensure_held().await.map_err(|error| error.to_string())?;
            if scene.truth().edits(path) == edits {
                break;
            }
        }
        let now = scene.truth().read(path);
        if now == text("after") {
            scene.write(path, text("before").to_owned());
        } else if now != text("before") && (line.is_empty() || now.contains(line)) {
            return Err(format!("{path} has changed since"));
        }
        Ok(())
    }
}
