//! Small universes of requests, searched in full.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;
use steward_policy::Params;

use crate::reference::{Grant, Text, covers, meets, names, segments};

pub struct Universe {
    paths: Vec<(String, Vec<Text>)>,
    values: Vec<Value>,
}

/// Every way to join up to `most` of the pieces.
pub fn joined(pieces: &[&str], most: usize, between: &str) -> Vec<String> {
    let mut all: Vec<String> = pieces.iter().map(|piece| piece.to_string()).collect();
    if most > 1 {
        let rests = joined(pieces, most - 1, between);
        all.extend(
            pieces
                .iter()
                .flat_map(|first| rests.iter().map(move |rest| format!("{first}{between}{rest}"))),
        );
    }
    all
}

/// For the vocabulary of the exported strategies.
pub static USUAL: LazyLock<Universe> = LazyLock::new(|| {
    let below = joined(&["a", "b", "A", "ab", "a.md", "B.MD", ".env", "é", "z"], 2, "/");
    let tops = ["p", "q", "P", "a", "z", "a.md", ".env"];
    let deep = ["p", "q", "z"]
        .iter()
        .flat_map(|top| below.iter().map(move |below| format!("{top}/{below}")));
    Universe::new(
        tops.map(String::from).into_iter().chain(deep),
        joined(&["a", "b", "A", "z"], 2, ""),
    )
});

impl Universe {
    pub fn new(paths: impl IntoIterator<Item = String>, texts: Vec<String>) -> Self {
        let numbers = (-1..14).map(|half| Value::from(f64::from(half) / 2.0));
        let others = [Value::Null, true.into(), false.into(), "".into()];
        Self {
            paths: paths
                .into_iter()
                .filter_map(|path| Some((path.clone(), segments(&path)?)))
                .collect(),
            values: others
                .into_iter()
                .chain(numbers)
                .chain(texts.into_iter().map(Value::from))
                .collect(),
        }
    }

    /// The first request that passes `test`. Of the actions, paths or values that nothing in the
    /// grants tells apart, one stands for all.
    pub fn find<'a>(
        &self,
        grants: impl IntoIterator<Item = &'a Grant> + Clone,
        mut test: impl FnMut(&str, &[Text], &Params) -> bool,
    ) -> Option<String> {
        let rules: Vec<_> = grants.clone().into_iter().flat_map(|grant| &grant.rules).collect();
        let scopes = grants.into_iter().map(|grant| &grant.scope);
        let patterns: Vec<_> = scopes.chain(rules.iter().map(|(_, on)| on)).flatten().collect();
        let actions = [
            "read",
            "write",
            "git",
            "git.push",
            "git.push.force",
            "purchase",
            "spend_money",
            "zzz",
        ];
        let actions = distinct(&actions, |action| {
            rules
                .iter()
                .flat_map(|(rule, _)| &rule.actions)
                .map(|name| names(name, action))
                .collect()
        });
        let paths = distinct(&self.paths, |(_, path)| {
            let reaches = |loose| {
                patterns
                    .iter()
                    .map(move |any| any.iter().any(|pattern| covers(pattern, path, loose)))
            };
            reaches(false).chain(reaches(true)).collect()
        });
        let mut all_params = vec![Params::new()];
        for name in ["amount", "to", "force"] {
            let conditions = || rules.iter().filter_map(|(rule, _)| rule.conditions.get(name));
            let values = distinct(&self.values, |value| {
                conditions()
                    .flat_map(|condition| [false, true].map(|loose| meets(condition, value, loose)))
                    .collect()
            });
            let with = |base: &Params, value: &Value| {
                base.clone().into_iter().chain([(name.into(), value.clone())]).collect()
            };
            all_params = all_params
                .iter()
                .flat_map(|base| values.iter().map(|value| with(base, value)))
                .collect();
        }
        actions.iter().find_map(|action| {
            paths.iter().find_map(|(text, path)| {
                let params = all_params.iter().find(|params| test(action, path, params))?;
                Some(format!("{action} on {text} with {params:?}"))
            })
        })
    }
}

fn distinct<T>(items: &[T], signature: impl Fn(&T) -> Vec<bool>) -> Vec<&T> {
    let mut seen = HashSet::new();
    items.iter().filter(|item| seen.insert(signature(item))).collect()
}
