//! What is kept of a program's output.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use crate::error::cause;
use crate::local::off_executor;

const STRUCK: &str = "[credential]";

/// The values of a program's credentials.
#[derive(Clone, Default)]
pub(crate) struct Secrets(pub Arc<[String]>);

impl Secrets {
    pub fn strike(&self, text: &str) -> String {
        let secrets = self.0.iter().filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, STRUCK))
    }

    /// The same for prose, in which a value too short to be a secret may well be an ordinary word.
    pub fn strike_long(&self, text: &str) -> String {
        let secrets = self.0.iter().filter(|secret| secret.len() >= 8);
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, STRUCK))
    }

    /// The same for a complaint that quotes a program's line, with the escapes of JSON or of Rust.
    pub fn strike_quoted(&self, text: &str) -> String {
        let forms = self.0.iter().flat_map(|secret| {
            let quoted = [serde_json::Value::from(&**secret).to_string(), format!("{secret:?}")];
            quoted.map(|it| it[1..it.len() - 1].to_owned()).into_iter().chain([secret.clone()])
        });
        Self(forms.collect()).strike_long(text)
    }
}

/// The start and the end of a stream, which a task reads as fast as it comes.
#[derive(Clone)]
pub(crate) struct Capture {
    kept: watch::Receiver<Kept>,
    secrets: Secrets,
    /// If it has an echo: whether each piece may be passed on, once that has been set.
    filter: Option<Arc<OnceLock<EchoFilter>>>,
}

pub(crate) type EchoFilter = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Default)]
struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    /// Why the rest could not be passed on, unless its reader merely left.
    echo_error: Option<String>,
}

impl Capture {
    /// How many bytes are kept at each end.
    const END: usize = 32 << 10;

    /// If it has an `echo`, the stream is copied there, and is closed when that is.
    pub fn start(
        mut stream: impl AsyncRead + Send + Unpin + 'static,
        secrets: Secrets,
        echo: Option<std::fs::File>,
    ) -> Self {
        let filter = echo.as_ref().map(|_| Arc::<OnceLock<EchoFilter>>::default());
        let shared = filter.clone();
        let mut echo = echo.map(tokio::fs::File::from_std);
        let (sender, kept) = watch::channel(Kept::default());
        tokio::spawn(async move {
            let mut buffer = Vec::with_capacity(Self::END);
            while !sender.is_closed() && stream.read_buf(&mut buffer).await.is_ok_and(|n| n > 0) {
                sender.send_modify(|kept| {
                    let (head, tail) =
                        buffer.split_at(buffer.len().min(Self::END - kept.head.len()));
                    kept.head.extend(head);
                    kept.tail.extend(tail);
                    kept.tail.drain(..kept.tail.len().saturating_sub(Self::END));
                    kept.total += buffer.len() as u64;
                });
                if let Some(filter) = shared.as_ref().and_then(|it| it.get()).cloned()
                    && off_executor(move || filter()).await != Ok(true)
                {
                    echo = None;
                }
                if let Some(echo) = &mut echo
                    && let Err(error) = echo.write_all(&buffer).await.and(echo.flush().await)
                {
                    let why = (error.kind() != ErrorKind::BrokenPipe).then(|| cause(error));
                    return sender.send_modify(|kept| kept.echo_error = why);
                }
                buffer.clear();
            }
        });
        Self { kept, secrets, filter }
    }

    pub fn has_echo(&self) -> bool {
        self.filter.is_some()
    }

    /// Stops the echo at the first piece after which `filter` says no. It may block.
    #[cfg(target_os = "linux")]
    pub fn filter_echo(&self, filter: &EchoFilter) {
        self.filter.iter().for_each(|it| drop(it.set(filter.clone())));
    }

    pub fn echo_error(&self) -> Option<String> {
        self.kept.borrow().echo_error.clone()
    }

    /// Completes when the stream has ended.
    pub async fn ended(&self) {
        self.kept.clone().wait_for(|_| false).await.ok();
    }

    /// Completes if the stream grows longer than `limit` bytes.
    pub async fn exceeds(&self, limit: u64) {
        if self.kept.clone().wait_for(|kept| kept.total > limit).await.is_err() {
            std::future::pending().await
        }
    }

    /// What is kept so far, with a line in place of what is not.
    pub fn text(&self) -> String {
        let kept = self.kept.borrow();
        let text = |bytes: &[u8]| self.secrets.strike(&String::from_utf8_lossy(bytes));
        let bytes: Vec<u8> = kept.head.iter().chain(&kept.tail).copied().collect();
        let omitted = kept.total - bytes.len() as u64;
        if omitted == 0 {
            return text(&bytes);
        }
        let (head, tail) = (text(&bytes[..Self::END]), text(&bytes[Self::END..]));
        // A secret that lay across a cut would not be recognised, so its length goes too.
        let margin = self.secrets.0.iter().map(String::len).max().unwrap_or(0);
        let head = &head[..head.floor_char_boundary(head.len().saturating_sub(margin))];
        let tail = &tail[tail.ceil_char_boundary(margin)..];
        format!("{head}\n[{} bytes left out]\n{tail}", omitted + 2 * margin as u64)
    }
}
