//! What Git in a confined program has to know of the user, whose home it does not see.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Local;

/// The user's settings that are passed on. None of them names a program or holds a login.
const KEYS: &str =
    r"^(user\.(name|email)|core\.(excludesfile|autocrlf|eol)|init\.defaultbranch|safe\.directory)$";

#[derive(Clone, Default)]
pub(crate) struct GitUser {
    /// In the form of a configuration file.
    pub settings: String,
    /// The content of the user's global ignore file.
    pub ignores: String,
}

impl GitUser {
    /// As it is for a repository in this folder. `git config` runs nothing that a repository names.
    pub fn of(folder: &Path, local: &Local) -> Self {
        let Ok(git) = local.machine().find("git", &local.guard().managed) else {
            return Self::default();
        };
        let mut git = Command::new(git);
        git.args(["config", "--null", "--show-scope", "--type=path", "--get-regexp", KEYS]);
        let listed = git.current_dir(folder).stdin(Stdio::null()).output();
        let listed = listed.map(|it| it.stdout).unwrap_or_default();
        let (listed, mut settings) = (String::from_utf8_lossy(&listed), String::new());
        let usual = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let usual = usual.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let mut ignores = usual.map(|folder| folder.join("git/ignore"));
        let mut fields = listed.split('\0');
        while let Some((scope, entry)) = fields.next().zip(fields.next()) {
            let entry = entry.split_once('\n').filter(|_| ["system", "global"].contains(&scope));
            match entry.and_then(|(key, value)| Some((key.split_once('.')?, value))) {
                Some((("core", "excludesfile"), file)) => ignores = Some(file.into()),
                Some(((section, key), value)) => {
                    let value =
                        value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
                    settings += &format!("[{section}]\n{key} = \"{value}\"\n");
                }
                None => {}
            }
        }
        let ignores = ignores.and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        Self { settings, ignores: String::from_utf8_lossy(&ignores).into_owned() }
    }

    /// The files to put in a folder that the program sees. The first is for `GIT_CONFIG_SYSTEM`.
    pub(super) fn files(&self, folder: &Path, home: &Path) -> [(PathBuf, String); 3] {
        let ignores = folder.join("gitignore");
        let settings = format!(
            "[include]\npath = /etc/gitconfig\n[core]\nexcludesFile = {ignores:?}\n{}",
            self.settings
        );
        // Libraries such as GitPython look only in the home.
        let own = (home.join(".gitconfig"), self.settings.clone());
        [(folder.join("gitconfig"), settings), (ignores, self.ignores.clone()), own]
    }
}
