//! Where this machine keeps its programs, and what they need in order to run.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::guard::{Places, entries};

/// What any program may read. `/proc` as a whole would show other processes' command lines.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /dev/zero /dev/random \
    /dev/urandom /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /sys/devices/system/cpu \
    /sys/fs/cgroup /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs \
    /etc/pki/tls/openssl.cnf /etc/pki/ca-trust";

/// How the names in `/etc` begin that programs need. Others there hold passwords and keys.
const ETC: &str = "alternatives ca-certificates crypto-policies debian_version fonts gai.conf \
    gitattributes gitconfig group host java ld.so locale localtime mime.types nsswitch.conf \
    os-release passwd perl protocols python resolv.conf services terminfo timezone";

/// What an installation keeps beside its folder of programs. The folder around them is not opened
/// whole, since it may be a home or hold tokens.
const INSTALLED: &str = "bin conf include installs lib lib64 libexec plugins pyenv.d pyvenv.cfg \
    rbenv.d share shims version versions";

/// For each tool that finds its files through the user's home, which a child does not have: the
/// variable that says where they are, their usual place, and the parts that hold no login.
const HOMES: [(&str, &str, &str); 3] = [
    ("GOPATH", "go", "bin pkg"),
    ("CARGO_HOME", ".cargo", "bin config config.toml git registry"),
    ("RUSTUP_HOME", ".rustup", "settings.toml toolchains"),
];

/// The host's own PATH and toolchains, looked up once.
pub(crate) struct Machine {
    /// The absolute entries of PATH, each as written and with its links resolved.
    path: Vec<(PathBuf, PathBuf)>,
    /// The variables that lead tools to their files.
    pub variables: Vec<(&'static str, OsString)>,
    /// The real paths that every program may read.
    pub readable: Vec<PathBuf>,
    /// The paths by which programs know those, where they pass a link.
    pub ways: Vec<PathBuf>,
    cat: OnceLock<Result<PathBuf, String>>,
}

impl Machine {
    pub fn survey() -> Self {
        let path =
            std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let path: Vec<_> = std::env::split_paths(&path)
            .filter(|entry| entry.is_absolute())
            .filter_map(|entry| Some((entry.clone(), entry.canonicalize().ok()?)))
            .collect();

        let mut wanted: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
        wanted.extend(entries(Path::new("/etc")).filter(|entry| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            ETC.split_whitespace().any(|start| name.starts_with(start))
        }));
        wanted.extend(path.iter().flat_map(|(_, real)| installation(real)));
        let mut variables = Vec::new();
        for (variable, usual, parts) in HOMES {
            let home = std::env::var_os(variable).map(PathBuf::from);
            let home = home.or_else(|| Some(std::env::home_dir()?.join(usual)));
            if let Some(home) = home.filter(|home| home.is_dir()) {
                wanted.extend(parts.split_whitespace().map(|part| home.join(part)));
                variables.push((variable, home.into()));
            }
        }

        wanted.extend(path.iter().map(|(entry, _)| entry.clone()));
        let found = real_paths(wanted.into_iter().collect());
        let ways = found.iter().filter(|(way, real)| way != real).map(|it| it.0.clone()).collect();
        let mut readable = Vec::from_iter(found.into_iter().map(|(_, real)| real));
        readable.sort_unstable();
        readable.dedup_by(|later, earlier| later.starts_with(earlier));
        Self { path, variables, readable, ways, cat: OnceLock::new() }
    }

    /// The system's own `cat`, which serves as an init process.
    pub fn cat(&self) -> Result<&Path, String> {
        let system = || {
            ["/bin/cat", "/usr/bin/cat"].map(PathBuf::from).into_iter().find(|it| is_program(it))
        };
        let found = self
            .cat
            .get_or_init(|| system().map_or_else(|| self.find("cat", &Places::default()), Ok));
        found.as_deref().map_err(String::clone)
    }

    /// The entries of PATH, less those within places whose content is not to be trusted.
    pub fn path(&self, not_in: &Places) -> impl Iterator<Item = &PathBuf> {
        self.path.iter().filter(|(_, real)| !not_in.cover(real)).map(|(entry, _)| entry)
    }

    pub fn find(&self, name: &str, not_in: &Places) -> Result<PathBuf, String> {
        let found = self.path(not_in).map(|entry| entry.join(name)).find(|it| is_program(it));
        found.ok_or_else(|| format!("there is no program {name:?} on the host's PATH"))
    }

    /// The paths that this program needs beyond those that every program may read.
    pub fn needs_of(&self, program: &Path, managed: &Places) -> Vec<PathBuf> {
        let Ok(real) = program.canonicalize() else { return Vec::new() };
        let known = |path: &Path| {
            self.readable.iter().any(|it| path.starts_with(it)) && !managed.cover(path)
        };
        let mut wanted = vec![package(&real).to_owned()];
        // A virtual environment's interpreter is a link, and needs what is at both of its ends.
        for folder in [program.parent(), real.parent()].into_iter().flatten() {
            if folder.ends_with("bin") && !known(folder) {
                wanted.extend(installation(folder));
            }
        }
        wanted.retain(|it| it.canonicalize().is_ok_and(|real| !known(&real)));
        wanted
    }
}

/// Those that exist, each with its real path. Most share a folder, whose way is followed only once.
fn real_paths(paths: BTreeSet<PathBuf>) -> Vec<(PathBuf, PathBuf)> {
    let mut folders = HashMap::new();
    let mut real = |path: &'_ PathBuf| {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return path.canonicalize().ok();
        };
        let folder = folders.entry(folder.to_owned()).or_insert_with(|| folder.canonicalize().ok());
        let path = folder.as_ref()?.join(name);
        if path.symlink_metadata().ok()?.is_symlink() {
            path.canonicalize().ok()
        } else {
            Some(path)
        }
    };
    paths.into_iter().filter_map(|path| real(&path).map(|real| (path, real))).collect()
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// A file or, if npm installed it, all that it may import.
pub(super) fn package(file: &Path) -> &Path {
    file.ancestors().filter(|folder| folder.ends_with("node_modules")).last().unwrap_or(file)
}

/// A folder of programs, and what was installed with them.
fn installation(programs: &Path) -> Vec<PathBuf> {
    let usual = ["bin", "shims"].iter().any(|name| programs.ends_with(name));
    let mut found = vec![programs.to_owned()];
    if let Some(prefix) = programs.parent().filter(|_| usual) {
        // In a home and its `.local`, the other names are the user's own data.
        let personal =
            prefix.ends_with(".local") || Some(prefix) == std::env::home_dir().as_deref();
        let parts = if personal { "lib" } else { INSTALLED };
        found.extend(parts.split_whitespace().map(|part| prefix.join(part)));
        // Go keeps its sources and tools beside its programs, or in `go` there.
        let roots = [prefix.to_owned(), prefix.join("go")].into_iter().filter(|_| !personal);
        found.extend(roots.filter(|root| root.join("src/runtime").is_dir()));
    }
    found
}
