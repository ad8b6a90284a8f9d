//! A private network with only a loopback, and a way out of it for single TCP connections.
//!
//! A program needs no proxy settings. Its `connect` is stopped and reported. To let it out, the host
//! connects to the real place, listens at the address that the program asked for, and lets the call
//! go on. Whatever a program does about that, it reaches only its own network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::AbortHandle;

use crate::call::Call;
use crate::dns::{Names, RANGE};
use crate::{Layout, Mount, Namespaces, netlink};

const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// How long a connection may take to arrive once its call has gone on.
const ARRIVAL: Duration = Duration::from_secs(5);

/// One loopback for several programs.
#[derive(Debug)]
pub struct Network {
    namespaces: Namespaces,
    names: Arc<Mutex<Names>>,
    name_server: AbortHandle,
    /// For changing addresses. It is held while the host listens, so that it accepts the right caller.
    netlink: tokio::sync::Mutex<OwnedFd>,
}

/// A TCP connection that a program waits to make. If this is dropped, it is denied.
#[derive(Debug)]
pub struct Connection {
    call: Call,
    address: SocketAddr,
}

fn socket(family: AddressFamily, kind: SocketType) -> rustix::io::Result<OwnedFd> {
    socket_with(family, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)
}

fn stream_socket(address: SocketAddr) -> rustix::io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    socket(family, SocketType::STREAM)
        .and_then(|it| sockopt::set_socket_reuseaddr(&it, true).map(|()| it))
}

fn lock(names: &Mutex<Names>) -> MutexGuard<'_, Names> {
    names.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Network {
    /// A new one. Unless it is `open`, no name resolves in it. Call this within a Tokio runtime.
    ///
    /// # Errors
    ///
    /// If this user may not make namespaces.
    pub fn new(open: bool) -> io::Result<Self> {
        let namespaces = Namespaces::new(true)?;
        let is_root = crate::unmapped_id().is_some();
        let (netlink, queries) = namespaces.within(|| {
            // Root's programs may use low ports on the host too.
            if is_root {
                let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::CLOEXEC;
                let setting = c"/proc/sys/net/ipv4/ip_unprivileged_port_start";
                let setting = rustix::fs::open(setting, flags, rustix::fs::Mode::empty());
                setting.and_then(|it| rustix::io::write(it, b"0")).ok();
            }
            let netlink = socket(AddressFamily::NETLINK, SocketType::RAW)?;
            Ok((netlink, socket(AddressFamily::INET, SocketType::DGRAM)?))
        })?;
        netlink::bring_up(&netlink)?;
        if open {
            netlink::add_address(&netlink, RANGE.0.into(), RANGE.1)?;
        }
        rustix::net::bind(&queries, &SocketAddr::from((NAME_SERVER, 53)))?;
        let (queries, names) =
            (UdpSocket::from_std(queries.into())?, Arc::<Mutex<Names>>::default());
        let known = names.clone();
        let name_server = tokio::spawn(async move {
            let mut query = [0; 512];
            while let Ok((length, caller)) = queries.recv_from(&mut query).await {
                let reply = lock(&known).reply(&query[..length], open);
                if let Some(reply) = reply {
                    queries.send_to(&reply, caller).await.ok();
                }
            }
        });
        let (name_server, netlink) = (name_server.abort_handle(), netlink.into());
        Ok(Self { namespaces, names, name_server, netlink })
    }

    /// The namespaces that its programs join.
    pub fn namespaces(&self) -> &Namespaces {
        &self.namespaces
    }

    /// Adds the files that send a program's lookups to a private network's name server.
    pub fn configure(layout: &mut Layout) {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let hosts = format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {host}");
        layout.put("/etc/hosts", Mount::Text(hosts));
        layout.put("/etc/resolv.conf", Mount::Text(format!("nameserver {NAME_SERVER}\n")));
    }

    /// The names that its programs have looked up, oldest first.
    pub fn names(&self) -> Vec<String> {
        lock(&self.names).asked.clone()
    }

    /// The host that a connection is for: a name, `localhost` or an address. `None` if it stays in
    /// this network, because something listens there or nothing does on the host's loopback.
    pub async fn destination(&self, connection: &Connection) -> Option<String> {
        let address = connection.address;
        match address.ip() {
            ip if ip.is_loopback() => {
                let bound = |socket| rustix::net::bind(socket, &address);
                // A low port cannot be tried, so something may listen there.
                let host = stream_socket(address).and_then(bound);
                matches!(host, Err(Errno::ADDRINUSE | Errno::ACCESS)).then_some(())?;
                let _turn = self.netlink.lock().await;
                let own = self.namespaces.within(|| stream_socket(address)).ok()?;
                bound(own).ok().map(|()| "localhost".to_owned())
            }
            ip if ip == RANGE.0 => None,
            IpAddr::V4(ip) => {
                Some(lock(&self.names).name_of(ip).cloned().unwrap_or(ip.to_string()))
            }
            IpAddr::V6(ip) => Some(format!("[{ip}]")),
        }
    }

    /// Lets a connection out to its [`destination`](Self::destination), and carries it until it ends.
    ///
    /// # Errors
    ///
    /// If it breaks, or the destination cannot be reached. The program gets that error too.
    pub async fn forward(&self, connection: Connection) -> io::Result<()> {
        let Connection { call, address } = connection;
        let name = match address.ip() {
            IpAddr::V4(ip) => lock(&self.names).name_of(ip).cloned(),
            IpAddr::V6(_) => None,
        };
        let outer = match name {
            Some(name) => TcpStream::connect((name, address.port())).await,
            None => TcpStream::connect(address).await,
        };
        let netlink = self.netlink.lock().await;
        let (mut outer, listener) = match outer
            .and_then(|it| Ok((it, self.listen(address, &netlink)?)))
        {
            Ok(ends) => ends,
            Err(error) => {
                call.finish(Err(Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH).into()));
                return Err(error);
            }
        };
        call.proceed();
        let (mut inner, _) = tokio::time::timeout(ARRIVAL, listener.accept()).await??;
        drop((listener, netlink));
        inner.set_nodelay(true).and(outer.set_nodelay(true))?;
        tokio::io::copy_bidirectional_with_sizes(&mut inner, &mut outer, 64 << 10, 64 << 10)
            .await
            .map(drop)
    }

    fn listen(&self, address: SocketAddr, netlink: &OwnedFd) -> io::Result<TcpListener> {
        let socket = self.namespaces.within(|| stream_socket(address))?;
        if rustix::net::bind(&socket, &address).is_err() {
            netlink::add_address(netlink, address.ip(), if address.is_ipv4() { 32 } else { 128 })?;
            rustix::net::bind(&socket, &address)?;
        }
        rustix::net::listen(&socket, 1)?;
        TcpListener::from_std(socket.into())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.name_server.abort();
    }
}

impl Connection {
    /// `None` for anything but TCP, which is left to the private network.
    pub(crate) fn of(call: Call) -> Option<Self> {
        let mut protocol = [0; 32];
        let named =
            rustix::fs::getxattr(call.descriptor(Some(0)), "system.sockprotoname", &mut protocol);
        let is_tcp = named.is_ok() && protocol.starts_with(b"TCP");
        match is_tcp.then(|| parse(&call.bytes(1, 24).ok()?)).flatten() {
            Some(address) => Some(Self { call, address }),
            None => {
                call.proceed();
                None
            }
        }
    }

    /// The address that the program asked for. For a name, that is one of the private network's.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Leaves it to the private network.
    pub fn keep_inside(self) {
        self.call.proceed();
    }
}

fn parse(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = address.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    let ip = match ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}
