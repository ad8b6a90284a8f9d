//! Standard input and output for a server whose every call crosses them.
//!
//! Tokio's own hand each read and write to another thread. A client's pipes need not be.

use std::os::fd::AsFd;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe::{Receiver, Sender};

pub fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    match std::io::stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdin()),
    }
}

pub fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    match std::io::stdout().as_fd().try_clone_to_owned().and_then(Sender::from_owned_fd) {
        Ok(pipe) => Box::new(pipe),
        Err(_) => Box::new(tokio::io::stdout()),
    }
}
