//! The policies and requests of the cases about paths, in a form that every contender is built from.

pub const ACTIONS: [&str; 5] = ["read", "list", "write", "delete", "exec"];
pub const REQUESTS: usize = 512;

#[derive(Clone)]
pub struct Workload {
    /// Each rule gives some actions on some folders or patterns.
    pub allows: Vec<(Vec<&'static str>, Vec<String>)>,
    /// For each link of the chain, what it forbids to every action.
    pub forbids: Vec<Vec<String>>,
    pub requests: Vec<(&'static str, String)>,
}

/// A fixed sequence of choices.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }
}

fn texts<const N: usize>(items: [&str; N]) -> Vec<String> {
    items.map(String::from).into()
}

impl Workload {
    pub fn small() -> Self {
        let allows = vec![(ACTIONS.into(), texts(["repo/src", "repo/docs", "repo/tests"]))];
        Self::new(allows, vec![texts(["repo/src/secrets", "repo/docs/private", "repo/tests/keys"])])
    }

    pub fn deep(links: usize) -> Self {
        Self::new(
            Self::small().allows,
            (0..links).map(|n| vec![format!("repo/src/vault{n}")]).collect(),
        )
    }

    /// Each rule gives one action on one folder.
    pub fn rules(count: usize) -> Self {
        let allows =
            (0..count).map(|n| (vec![ACTIONS[n % 5]], vec![format!("repo/pkg{n}")])).collect();
        Self::new(allows, vec![(0..3).map(|n| format!("repo/pkg{n}/secrets")).collect()])
    }

    /// 20 patterns that give and 30 that forbid.
    pub fn wildcards() -> Self {
        let allows =
            (0..20).map(|n| (ACTIONS.into(), vec![format!("repo/svc-*/part{n}")])).collect();
        let forbid = |n: usize| {
            [format!("*.key{n}"), format!("token{n}-*"), format!("*secret{n}x*")][n % 3].clone()
        };
        Self::new(allows, vec![(0..30).map(forbid).collect()])
    }

    /// Six requests in ten are allowed. The rest are forbidden, outside, of another action, or climb out.
    fn new(allows: Vec<(Vec<&'static str>, Vec<String>)>, forbids: Vec<Vec<String>>) -> Self {
        let mut dice = Dice(1);
        let files = [
            "lib.rs",
            "README.md",
            "net/client.rs",
            "parser/tokens/mod.rs",
            "notes-2026.txt",
            "ui/App.tsx",
        ];
        let requests = (0..REQUESTS).map(|_| {
            let (actions, folders) = dice.pick(&allows);
            let (action, folder, file) = (
                *dice.pick(actions),
                dice.pick(folders).replace('*', "billing"),
                dice.pick(&files),
            );
            match dice.below(10) {
                0 => match dice.pick(&forbids.concat()) {
                    pattern if pattern.contains('*') => {
                        (action, format!("{folder}/{}", pattern.replace('*', "old")))
                    }
                    forbidden => (action, format!("{forbidden}/{file}")),
                },
                1 => (action, format!("{folder}-old/{file}")),
                2 => ("publish", format!("{folder}/{file}")),
                3 if dice.below(5) == 0 => (action, format!("{folder}/../../etc/{file}")),
                3 => (action, format!("mail/inbox/{file}")),
                _ => (action, format!("{folder}/{file}")),
            }
        });
        Self { requests: requests.collect(), allows, forbids }
    }

    /// A child that narrows every folder and restates the forbids, and one whose last folder is outside.
    pub fn children(&self) -> (Self, Self) {
        let mut inside = self.clone();
        inside
            .allows
            .iter_mut()
            .flat_map(|(_, folders)| folders)
            .for_each(|folder| folder.push_str("/net"));
        let mut outside = inside.clone();
        outside
            .allows
            .iter_mut()
            .flat_map(|(_, folders)| folders)
            .last()
            .into_iter()
            .for_each(|last| *last = "mail".into());
        (inside, outside)
    }

    pub fn folders(&self, action: &str) -> Vec<&String> {
        self.allows
            .iter()
            .filter(|(actions, _)| actions.contains(&action))
            .flat_map(|(_, folders)| folders)
            .collect()
    }

    pub fn has_wildcards(&self) -> bool {
        self.forbids.iter().flatten().any(|pattern| pattern.contains('*'))
    }
}
