//! A name server that looks nothing up. Each name gets a made-up address, by which a connection is
//! known to be for that name. The messages are those of RFC 1035.

use std::collections::HashMap;
use std::net::Ipv4Addr;

/// The range that RFC 2544 keeps for tests. Its first address is the network's own.
pub(crate) const RANGE: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 1), 15);
const MAX_NAMES: usize = 60_000;
const HEADER: usize = 12;
/// The type and class of a question about an IPv4 address.
const ADDRESS: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;

/// The names that were asked about.
#[derive(Debug, Default)]
pub(crate) struct Names {
    pub asked: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Names {
    pub fn name_of(&self, address: Ipv4Addr) -> Option<&String> {
        self.asked.get(address.to_bits().checked_sub(RANGE.0.to_bits() + 1)? as usize)
    }

    /// The reply to a query. Unless names `exist`, it says that there is no such name.
    pub fn reply(&mut self, query: &[u8], exist: bool) -> Option<Vec<u8>> {
        let (mut labels, mut rest) = (Vec::new(), query.get(HEADER..)?);
        while let length @ 1.. = usize::from(*rest.split_off_first()?) {
            labels.push(std::str::from_utf8(rest.split_off(..length)?).ok()?.to_ascii_lowercase());
        }
        let (kind, name) = (rest.split_off(..4)?, labels.join("."));
        let plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let is_host = !name.is_empty() && name.chars().all(plain) && !name.ends_with(".arpa");
        if is_host && self.asked.len() < MAX_NAMES && !self.numbers.contains_key(&name) {
            self.numbers.insert(name.clone(), self.asked.len() as u32);
            self.asked.push(name.clone());
        }
        let number = self.numbers.get(&name).filter(|_| exist);
        let code = if number.is_some() { 0 } else { NO_SUCH_NAME };
        let number = number.filter(|_| kind == ADDRESS);
        let header = [0x85, 0x80 | code, 0, 1, 0, u8::from(number.is_some()), 0, 0, 0, 0];
        let mut reply = [&query[..2], &header, &query[HEADER..query.len() - rest.len()]].concat();
        if let Some(number) = number {
            let address = (RANGE.0.to_bits() + 1 + number).to_be_bytes();
            // It points back at the question's name, and holds for a minute.
            reply.extend(
                [&[0xc0, HEADER as u8][..], &ADDRESS, &[0, 0, 0, 60, 0, 4], &address].concat(),
            );
        }
        Some(reply)
    }
}
