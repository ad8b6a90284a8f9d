//! What the Principal says along with a decision.

/// Words that follow a command's id, quoted or not, or that `--reason` gives.
#[derive(clap::Args)]
pub struct Words {
    /// Your words, for the record
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// The same, as an option
    #[arg(
        long,
        short = 'm',
        value_name = "TEXT",
        conflicts_with = "words",
        aliases = ["message", "note", "summary", "correction", "answer"]
    )]
    reason: Option<String>,
}

impl Words {
    pub fn text(self) -> String {
        self.reason.unwrap_or_else(|| self.words.join(" "))
    }
}
