use weirgate::{Headers, Peer, Request, Value, parse_address};

/// An HTTP request as a framework describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestHead<'a> {
    /// Such as `GET`.
    pub method: &'a str,
    /// The whole path and query, still percent-encoded: `/search?q=1`.
    pub target: &'a str,
    /// The start of `target` that leads to the router or servlet, such as `/api`. A policy's paths may leave it out.
    pub mount: &'a str,
    /// The address at the other end of the connection, with or without a port. Empty for a Unix socket.
    pub peer: &'a str,
    /// The client's address according to the framework's proxy setting, if that is on.
    pub client: Option<&'a str>,
    /// Those of [`Needs::headers`](crate::Needs::headers) that the request has. A name may repeat. For the
    /// method OPTIONS, add [`PREFLIGHT_HEADERS`](crate::PREFLIGHT_HEADERS), and pass the method whatever is needed.
    pub headers: &'a [(&'a str, &'a str)],
}

impl RequestHead<'_> {
    #[inline]
    pub(crate) fn request(&self) -> Request<'_> {
        let peer = match parse_address(self.peer) {
            Some(address) => Peer::Ip(address),
            None if self.peer.is_empty() => Peer::Unix,
            None => Peer::Unknown,
        };
        let mut request = Request::from_headers(self.method, self.target, self, peer);
        if !self.mount.is_empty() {
            request.set_mount(self.mount);
        }
        request
    }
}

impl Headers for RequestHead<'_> {
    fn each<'s>(&'s self, visit: &mut dyn FnMut(&'s str, &'s [u8])) {
        self.headers.iter().for_each(|(name, value)| visit(name, value.as_bytes()));
    }
}

/// Reads a flat list, in which Node and Java pass headers: name, value, name, value.
pub fn pairs(flat: &[String]) -> impl Iterator<Item = (&str, &str)> {
    flat.as_chunks().0.iter().map(|[name, value]| (name.as_str(), value.as_str()))
}

/// Reads such a list as attributes.
pub fn values(flat: &[String]) -> impl Iterator<Item = (&str, Value<'_>)> {
    pairs(flat).map(|(name, value)| (name, value.into()))
}
