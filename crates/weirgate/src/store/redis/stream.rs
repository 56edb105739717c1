//! Commands out and replies in, over a socket with or without TLS. No method blocks.
//!
//! redis-rs encodes and parses. Its own connections cannot change runtime, or check a certificate against another name.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, Read, Write},
    task::{Context, Poll},
};

use redis::{Cmd, Parser, Value};
use rustls::ClientConnection;

use super::{fault::Fault, socket::Socket};

pub(super) struct Stream {
    channel: Channel,
    parser: Parser,
    /// Encoded commands, of which the first `written` bytes have left.
    outgoing: Vec<u8>,
    written: usize,
}

struct Channel {
    socket: Socket,
    tls: Option<Box<ClientConnection>>,
    /// Why the last read gave nothing. The parser does not pass it on whole.
    read_error: Option<io::Error>,
}

impl Stream {
    pub fn new(socket: Socket, tls: Option<ClientConnection>) -> Self {
        let channel = Channel { socket, tls: tls.map(Box::new), read_error: None };
        Self { channel, parser: Parser::new(), outgoing: Vec::new(), written: 0 }
    }

    /// See [`Socket::watch`].
    pub fn watch(&mut self, task: &mut Context<'_>) -> Result<bool, Fault> {
        Ok(self.channel.socket.watch(task)?)
    }

    /// Adds a command to those that [`flush`](Self::flush) writes.
    pub fn push(&mut self, command: &Cmd) {
        command.write_packed_command(&mut self.outgoing);
    }

    /// Writes as much as the socket takes.
    pub fn flush(&mut self) -> Result<(), Fault> {
        match self.write_outgoing() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn write_outgoing(&mut self) -> io::Result<()> {
        while self.written < self.outgoing.len() {
            match self.channel.write(&self.outgoing[self.written..])? {
                0 => return Ok(()),
                length => self.written += length,
            }
        }
        self.outgoing.clear();
        self.written = 0;
        self.channel.flush()
    }

    /// The next reply, if all of it has arrived.
    pub fn next_reply(&mut self) -> Result<Option<Value>, Fault> {
        match (self.parser.parse_value(&mut self.channel), self.channel.read_error.take()) {
            (Ok(reply), _) => Ok(Some(reply)),
            (_, Some(error)) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            (_, Some(error)) => Err(error.into()),
            (Err(error), None) => Err(error.into()),
        }
    }

    /// Fails if the server has closed the connection. Only for when no reply is due.
    pub fn check_open(&mut self) -> Result<(), Fault> {
        let _ = self.channel.read(&mut [0]);
        match self.channel.read_error.take() {
            Some(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            _ => Err(io::Error::from(ErrorKind::UnexpectedEof).into()),
        }
    }

    /// Waits for the next reply, which may be one of Redis's errors.
    pub async fn reply(&mut self) -> Result<Value, Fault> {
        poll_fn(|task| {
            self.watch(task)?;
            // A server that turns a client away says why before it closes, so its reply matters more than a failed write.
            let flushed = self.flush();
            match (flushed, self.next_reply()) {
                (Err(fault), _) if fault.is_permanent => Poll::Ready(Err(fault)),
                (_, Ok(Some(reply))) => Poll::Ready(Ok(reply)),
                (_, Err(fault)) | (Err(fault), _) => Poll::Ready(Err(fault)),
                // Reading may have finished the TLS handshake, and that frees the commands to leave.
                (Ok(()), Ok(None)) => self.flush().map(|()| Poll::Pending)?,
            }
        })
        .await
    }

    /// Sends a command and waits for its answer.
    pub async fn query(&mut self, command: &Cmd) -> Result<Value, Fault> {
        self.push(command);
        Ok(self.reply().await?.extract_error()?)
    }
}

impl Read for Channel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.socket).read(buffer),
            None => self.socket.read(buffer),
        };
        self.read_error = Some(match result {
            Ok(0) => ErrorKind::UnexpectedEof.into(),
            Ok(length) => return Ok(length),
            Err(error) => error,
        });
        Err(ErrorKind::WouldBlock.into())
    }
}

impl Write for Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.socket).write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}
