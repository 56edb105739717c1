//! Opens a stream to a server, and logs in.

use std::sync::Arc;

use super::{
    fault::Fault,
    socket::Socket,
    stream::Stream,
    tls::Tls,
    url::{Address, Login, RedisUrl},
};

#[derive(Clone)]
pub(super) struct Connector {
    login: Login,
    tls: Option<Arc<Tls>>,
}

impl Connector {
    pub fn new(url: &RedisUrl) -> Result<Self, String> {
        let tls = url.tls.as_ref().map(|files| Tls::new(files, &url.addresses)).transpose()?;
        Ok(Self { login: url.login.clone(), tls: tls.map(Arc::new) })
    }

    pub fn with_login(&self, login: Login) -> Self {
        Self { login, tls: self.tls.clone() }
    }

    pub async fn connect(&self, address: &Address) -> Result<Stream, Fault> {
        let tls = self.tls.as_ref().map(|tls| tls.connect(address)).transpose()?;
        let mut stream = Stream::new(Socket::connect(address).await?, tls);
        let Login { username, password, database } = &self.login;
        if username.is_some() || password.is_some() {
            stream.push(redis::cmd("AUTH").arg(username).arg(password.as_deref().unwrap_or_default()));
            match stream.reply().await?.extract_error().map_err(Fault::from) {
                // The server's own words may quote the password.
                Err(fault) if fault.is_permanent => return Err(Fault::permanent("the password or user name is wrong")),
                result => drop(result?),
            }
        }
        if *database > 0 {
            stream.query(redis::cmd("SELECT").arg(database)).await?;
        }
        Ok(stream)
    }
}
