//! `steward export`.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use crate::context::Context;
use crate::exit::{Exit, Outcome};
use crate::{output, progress};

/// Write the relationship to standard output as one portable file
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub async fn run(self, context: &Context) -> Outcome {
        let store = context.store().await?;
        if io::stdout().is_terminal() {
            // The exact bytes hold participants' text, which a terminal would act on.
            let mut bundle = Vec::new();
            steward_core::export(&store, &mut bundle).await?;
            output::print(output::plain_json(String::from_utf8_lossy(&bundle).trim_end()))?;
            return Ok(Exit::Done);
        }
        let (spinner, mut out) = (progress::spinner("exporting"), Pipe { closed: false });
        let exported =
            steward_core::export(&store, BufWriter::with_capacity(1 << 16, &mut out)).await;
        drop(spinner);
        if out.closed {
            return Ok(Exit::Failed);
        }
        let audited = exported?;
        let records = output::count(audited.records, "record");
        output::remark(format_args!("exported {records}, head {}", audited.head));
        Ok(Exit::Done)
    }
}

/// Standard output, noting whether its reader has gone.
struct Pipe {
    closed: bool,
}

impl Pipe {
    fn note<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.closed |= error.kind() == ErrorKind::BrokenPipe)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.note(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.note(io::stdout().flush())
    }
}
