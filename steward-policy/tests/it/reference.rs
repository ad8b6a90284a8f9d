//! What a grant means, written to be read and not to be quick. It shares no code with the crate.

use serde_json::Value;
use steward_artifacts::{AuthorityGrant, Condition, Effect, Rule};
use steward_policy::{Params, Verdict, Witness};
use unicode_normalization::UnicodeNormalization;

/// A text as it is and with letter case ignored.
#[derive(Clone)]
pub struct Text([Vec<char>; 2]);

impl Text {
    fn new(text: &str) -> Self {
        let exact: Vec<char> = text.nfc().collect();
        let folded =
            exact.iter().map(|c| c.to_string().to_lowercase().to_uppercase().to_lowercase());
        Self([exact.clone(), folded.collect::<String>().chars().collect()])
    }

    fn matches(&self, text: &Self, loose: bool) -> bool {
        glob(&self.0[usize::from(loose)], &text.0[usize::from(loose)])
    }
}

fn glob(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['*', rest @ ..] => glob(rest, text) || (!text.is_empty() && glob(pattern, &text[1..])),
        [c, rest @ ..] => text.first() == Some(c) && glob(rest, &text[1..]),
    }
}

/// The segments of a path or pattern, if it is valid.
pub fn segments(path: &str) -> Option<Vec<Text>> {
    let kept: Vec<&str> = path.split('/').filter(|segment| !["", "."].contains(segment)).collect();
    let valid = !kept.is_empty()
        && !kept.contains(&"..")
        && !path.chars().any(|c| c == '\\' || c.is_control());
    valid.then(|| kept.into_iter().map(Text::new).collect())
}

pub fn covers(pattern: &[Text], path: &[Text], loose: bool) -> bool {
    fn from_start(pattern: &[Text], path: &[Text], loose: bool) -> bool {
        match pattern {
            [] => true,
            [first, rest @ ..] if first.0[0] == ['*', '*'] => {
                (0..=path.len()).any(|skip| from_start(rest, &path[skip..], loose))
            }
            [first, rest @ ..] => {
                !path.is_empty()
                    && first.matches(&path[0], loose)
                    && from_start(rest, &path[1..], loose)
            }
        }
    }
    (0..if loose { path.len() } else { 1 }).any(|start| from_start(pattern, &path[start..], loose))
}

pub fn meets(condition: &Condition, value: &Value, loose: bool) -> bool {
    match (condition, value) {
        (Condition::Bool(wanted), Value::Bool(value)) => wanted == value,
        (Condition::Texts(texts), Value::String(value)) => {
            texts.iter().any(|text| Text::new(text).matches(&Text::new(value), loose))
        }
        (Condition::Range(range), Value::Number(number)) => {
            let x = number.as_f64().unwrap();
            range.min.is_none_or(|min| x >= min)
                && range.max.is_none_or(|max| x <= max)
                && range.above.is_none_or(|above| x > above)
                && range.below.is_none_or(|below| x < below)
        }
        _ => loose,
    }
}

pub fn names(written: &str, action: &str) -> bool {
    let (name, action) = (written.to_lowercase(), action.to_lowercase());
    let name = name.trim_end_matches(".*");
    let members: &[&str] = match name {
        "read_scoped_project_files" => &["read", "list", "analyze"],
        "spend_money" => &["purchase"],
        _ => &[],
    };
    name == "*"
        || format!("{action}.").starts_with(&format!("{name}."))
        || members.iter().any(|member| names(member, &action))
}

type Patterns = Option<Vec<Vec<Text>>>;

fn patterns(written: &Option<Vec<String>>) -> Patterns {
    written.as_ref().map(|all| all.iter().map(|pattern| segments(pattern).unwrap()).collect())
}

fn reach(patterns: &Patterns, path: &[Text], loose: bool) -> bool {
    patterns.as_ref().is_none_or(|all| all.iter().any(|pattern| covers(pattern, path, loose)))
}

pub struct Grant {
    pub scope: Patterns,
    pub rules: Vec<(Rule, Patterns)>,
}

impl Grant {
    pub fn new(grant: &AuthorityGrant) -> Self {
        let short = [
            Rule::allow(grant.allowed_actions.iter().flatten()),
            Rule::forbid(&grant.forbidden_actions),
        ];
        let rules =
            short.iter().chain(&grant.rules).map(|rule| (rule.clone(), patterns(&rule.resources)));
        Self { scope: patterns(&grant.resource_scope), rules: rules.collect() }
    }

    fn has(
        &self,
        effect: Effect,
        loose: bool,
        action: &str,
        path: &[Text],
        params: &Params,
    ) -> bool {
        self.rules.iter().any(|(rule, patterns)| {
            rule.effect == effect
                && reach(patterns, path, loose)
                && rule.actions.iter().any(|name| names(name, action))
                && rule.conditions.iter().all(|(name, condition)| {
                    meets(condition, params.get(name).unwrap_or(&Value::Null), loose)
                })
        })
    }

    pub fn in_scope(&self, path: &[Text]) -> bool {
        reach(&self.scope, path, false)
    }

    /// Whether a request without lists gets past line 2.
    pub fn gives(&self, action: &str, path: &[Text], params: &Params) -> bool {
        self.in_scope(path)
            && [Effect::Allow, Effect::Confirm]
                .iter()
                .any(|effect| self.has(*effect, false, action, path, params))
    }

    /// Lines 3 to 5, for a request without lists.
    pub fn restricts(&self, action: &str, path: &[Text], params: &Params) -> Verdict {
        if self.has(Effect::Forbid, true, action, path, params) {
            Verdict::Deny
        } else if self.has(Effect::Confirm, true, action, path, params) {
            Verdict::Confirm
        } else {
            Verdict::Allow
        }
    }

    pub fn on(&self, action: &str, path: &[Text], params: &Params) -> Verdict {
        if self.gives(action, path, params) {
            self.restricts(action, path, params)
        } else {
            Verdict::Deny
        }
    }
}

/// The lowest verdict over the grants of a chain.
pub fn lowest(chain: &[Grant], action: &str, path: &[Text], params: &Params) -> Verdict {
    chain.iter().map(|grant| grant.on(action, path, params)).min().unwrap()
}

/// Every way to take one element of each list.
pub fn expand(params: &Params) -> Vec<Params> {
    let mut all = vec![params.clone()];
    for (name, value) in params {
        if let Some(items) = value.as_array().filter(|items| !items.is_empty()) {
            let with = |base: &Params, item: &Value| {
                base.clone().into_iter().chain([(name.clone(), item.clone())]).collect()
            };
            all = all.iter().flat_map(|base| items.iter().map(|item| with(base, item))).collect();
        }
    }
    all
}

/// The verdict of a chain that has not expired.
pub fn verdict(chain: &[Grant], request: &Witness) -> Verdict {
    let Some(path) = segments(&request.resource) else { return Verdict::Deny };
    expand(&request.params)
        .iter()
        .map(|params| lowest(chain, &request.action, &path, params))
        .min()
        .unwrap()
}

pub fn chain(grants: &[AuthorityGrant]) -> Vec<Grant> {
    grants.iter().map(Grant::new).collect()
}
