//! Servers of which any one can say where the data is: Sentinels, or the nodes of a cluster.

use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisError};

use super::{
    connector::Connector,
    fault::{Fault, with_timeout},
    stream::Stream,
    url::Address,
};

/// How long each server has to answer before the next is tried.
const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct SeedNodes {
    connector: Connector,
    addresses: Vec<Address>,
    /// An open connection to the first address.
    connection: Option<Stream>,
}

impl SeedNodes {
    pub fn new(connector: Connector, addresses: Vec<Address>) -> Self {
        Self { connector, addresses, connection: None }
    }

    /// Uses these addresses from now on. The open connection stays if its server is among them.
    pub fn replace(&mut self, mut addresses: Vec<Address>) {
        match addresses.iter().position(|address| *address == self.addresses[0]) {
            Some(present) => addresses.swap(0, present),
            None => self.connection = None,
        }
        self.addresses = addresses;
    }

    /// Tries each server in turn, until `parse` accepts an answer. `parse` also gets the address that answered.
    pub async fn query<A: FromRedisValue, T>(
        &mut self,
        command: &Cmd,
        parse: impl Fn(A, &Address) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut reported = Fault::transient("");
        for _ in 0..self.addresses.len() + usize::from(self.connection.is_some()) {
            let (address, kept) = (&self.addresses[0], self.connection.take());
            let attempt = async {
                let mut connection = match kept {
                    Some(connection) => connection,
                    None => self.connector.connect(address).await?,
                };
                let answer = A::from_redis_value(connection.query(command).await?).map_err(RedisError::from)?;
                Ok((parse(answer, address)?, connection))
            };
            match with_timeout(TIMEOUT, attempt).await {
                Ok((answer, connection)) => {
                    self.connection = Some(connection);
                    return Ok(answer);
                }
                // A permanent fault is the more useful one to report.
                Err(_) if reported.is_permanent => {}
                Err(fault) => reported = Fault { cause: format!("{address}: {}", fault.cause), ..fault },
            }
            self.addresses.rotate_left(1);
        }
        Err(reported)
    }
}
