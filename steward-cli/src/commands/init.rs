//! `steward init`.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use steward_core::Plain;

use crate::context::Context;
use crate::exit::{Failure, Outcome};
use crate::files;

const TEMPLATE: &str = include_str!("init.yaml");
const NAME: &str = "steward.yaml";

/// Write a commented run file that runs as it is
#[derive(clap::Args)]
pub struct Args {
    /// The file, or a folder to put steward.yaml in
    #[arg(default_value = NAME)]
    path: PathBuf,
}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let is_folder = self.path.is_dir()
            || self.path.to_string_lossy().ends_with('/')
            || (self.path.extension().is_none() && !self.path.exists());
        let path = if is_folder { self.path.join(NAME) } else { self.path };
        let unusable = |error| files::unusable(&path, &error);
        let folder =
            path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(unusable)?;
        // Files in different folders share the default store, so each gets its own relationship.
        let folder = folder.canonicalize().map_err(unusable)?;
        let mark = BuildHasherDefault::<DefaultHasher>::new().hash_one(&folder) >> 40;
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = name.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let name = Vec::from_iter(["rel"].into_iter().chain(name)).join("-");
        let text = TEMPLATE.replacen("rel-1", &format!("{name:.40}-{mark:06x}"), 1);

        let mut file = File::create_new(&path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Failure::failed("it exists already").at(path.display()),
            _ => unusable(error),
        })?;
        file.write_all(text.as_bytes()).map_err(unusable)?;
        let shown = Plain(path.display());
        context.print(&json!({"file": path.to_string_lossy()}), || {
            format!("wrote {shown}; try `steward run {shown}`")
        })
    }
}
