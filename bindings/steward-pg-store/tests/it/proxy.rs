//! A link to the server that can lose what passes through it.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::server::{Server, url};

/// What happens to the next request that holds a given text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The connection is cut before the server gets it.
    Request,
    /// The connection is cut once the server has answered.
    Reply,
    /// The server gets it, and the client never hears from this connection again.
    Silence,
}

pub struct Proxy {
    pub url: String,
    plan: Arc<Mutex<Option<(&'static str, Loss)>>>,
}

impl Proxy {
    pub async fn before(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url(listener.local_addr().unwrap().port());
        let (port, proxy) = (server.port, Self { url, plan: Arc::default() });
        let plan = Arc::clone(&proxy.plan);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, Arc::clone(&plan)));
            }
        });
        proxy
    }

    pub fn lose(&self, text: &'static str, loss: Loss) {
        *self.plan.lock().unwrap() = Some((text, loss));
    }

    pub fn has_struck(&self) -> bool {
        self.plan.lock().unwrap().is_none()
    }
}

async fn relay(
    mut client: TcpStream,
    port: u16,
    plan: Arc<Mutex<Option<(&'static str, Loss)>>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut up, mut down, mut loss) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let request = &up[..read?];
                let holds = |text: &str| request.windows(text.len()).any(|it| it == text.as_bytes());
                loss = loss.or(plan.lock().unwrap().take_if(|plan| holds(plan.0)).map(|plan| plan.1));
                if request.is_empty() || loss == Some(Loss::Request) {
                    return Ok(());
                }
                server.write_all(request).await?;
            }
            read = server.read(&mut down) => match (read?, loss) {
                (0, _) | (_, Some(Loss::Reply)) => return Ok(()),
                (_, Some(_)) => {}
                (len, None) => client.write_all(&down[..len]).await?,
            },
        }
    }
}
