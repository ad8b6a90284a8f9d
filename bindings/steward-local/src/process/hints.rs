//! Telling from a program's complaints which of its bounds it has met.

use std::path::{Component, Path, PathBuf};

/// The most hints about paths.
const MAX_HINTS: usize = 5;

const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
const CLOSED: [&str; 6] =
    ["no such file", "not found", "permission denied", "not permitted", "enoent", "eacces"];
const OFFLINE: [&str; 6] = [
    "name resolution",
    "name or service not known",
    "network is unreachable",
    "could not resolve",
    "eai_again",
    "getaddrinfo enotfound",
];

/// A path that a program says it could not reach.
pub(crate) struct Complaint {
    pub path: PathBuf,
    /// Whether it could see the path, and not change it.
    pub read_only: bool,
}

impl Complaint {
    /// Those in the output of a program that ran in `folder`. The disk is not asked, so that a hint
    /// does not tell what is there.
    pub fn all_in(output: &str, folder: &Path) -> Vec<Self> {
        let mut found = Vec::<Self>::new();
        for line in output.lines().filter(|line| line.len() < 4096) {
            let read_only = has_any(line, &READ_ONLY);
            if !read_only && !has_any(line, &CLOSED) {
                continue;
            }
            let words = line.split(|it: char| it.is_whitespace() || "'\"`‘’:,()[]".contains(it));
            // A shell starts its complaints with its own path.
            let is_speaker = |word: &str| word.contains("bin/") && line.starts_with(word);
            for word in words.filter(|word| !word.is_empty() && !is_speaker(word)) {
                let path = without_dots(&folder.join(word));
                if !found.iter().any(|known| known.path == path) && found.len() < 1_000 {
                    found.push(Self { path, read_only });
                }
            }
        }
        found
    }
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}

/// What a confined program was given.
pub(super) struct Bounds {
    pub folder: PathBuf,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Whether it has no network, and nobody is told of the hosts that it tries.
    pub offline: bool,
}

impl Bounds {
    /// A sentence for each complaint that these bounds explain.
    pub fn hints(&self, output: &str) -> Vec<String> {
        let among = |places: &[PathBuf], path: &Path| places.iter().any(|it| path.starts_with(it));
        let own = ["/dev", "/proc", "/run/steward"].map(PathBuf::from);
        let hint = |Complaint { path, read_only }| {
            // Any word of the line could be a name in its folder.
            let is_word = path.parent() == Some(&self.folder) && path.extension().is_none();
            let (key, verb) = match () {
                () if is_word || among(&own, &path) || among(&self.writable, &path) => return None,
                () if read_only => ("writable", "change"),
                () if among(&self.readable, &path) => return None,
                () => ("readable", "read"),
            };
            Some(format!(
                "it may not {verb} {}; list that under `{key}` on the card",
                path.display()
            ))
        };
        let paths = Complaint::all_in(output, &self.folder).into_iter().filter_map(hint);
        let offline = (self.offline && has_any(output, &OFFLINE))
            .then(|| "it has no network; put `network: true` on the card".to_owned());
        paths.take(MAX_HINTS).chain(offline).collect()
    }
}
