//! The two requests that set up a private network's loopback, as `rtnetlink(7)` describes them.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

/// The loopback is the first interface of every network.
const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
const HEADER: usize = 16;

pub(crate) fn bring_up(socket: &OwnedFd) -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    request(socket, libc::RTM_NEWLINK, 0, &[[0; 4], LOOPBACK, up, up].concat())
}

/// Makes all the addresses with this prefix the network's own.
pub(crate) fn add_address(socket: &OwnedFd, address: IpAddr, prefix: u8) -> io::Result<()> {
    let (family, bytes) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let start = [family as u8, prefix, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE];
    let attribute = [4 + bytes.len() as u16, libc::IFA_LOCAL].map(u16::to_ne_bytes).concat();
    let body = [&start[..], &LOOPBACK, &attribute, &bytes].concat();
    request(socket, libc::RTM_NEWADDR, libc::NLM_F_CREATE | libc::NLM_F_REPLACE, &body)
}

fn request(socket: &OwnedFd, kind: u16, flags: i32, body: &[u8]) -> io::Result<()> {
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
    rustix::io::write(socket, &message)?;
    let mut reply = [0; 256];
    rustix::io::read(socket, &mut reply)?;
    match reply[HEADER..].first_chunk().map(|code| i32::from_ne_bytes(*code)) {
        Some(code @ ..0) => Err(io::Error::from_raw_os_error(-code)),
        _ => Ok(()),
    }
}
