//! Where each server leaves the address of a connection's other end.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::Extensions;

use crate::{Limiter, Peer, Request};

pub(super) fn of(extensions: &Extensions) -> Peer {
    if let Some(peer) = extensions.get::<Peer>() {
        return *peer;
    }
    #[cfg(feature = "axum")]
    if let Some(info) = extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return info.0.into();
    }
    #[cfg(feature = "tonic")]
    if let Some(address) =
        extensions.get::<tonic::transport::server::TcpConnectInfo>().and_then(|info| info.remote_addr)
    {
        return address.into();
    }
    #[cfg(all(feature = "tonic", unix))]
    if extensions.get::<tonic::transport::server::UdsConnectInfo>().is_some() {
        return Peer::Unix;
    }
    extensions.get::<SocketAddr>().map_or(Peer::Unknown, |address| (*address).into())
}

pub(super) fn warn_if_unidentified(request: &Request<'_>, limiter: &Limiter) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.load(Relaxed)
        && limiter.policy().trusted_proxies().client(request).is_none()
        && !WARNED.swap(true, Relaxed)
    {
        tracing::warn!(
            "the server gave no peer address, so anonymous clients share one counter: serve axum with \
             `into_make_service_with_connect_info::<SocketAddr>()`, turn on weirgate's `tonic` feature for tonic, \
             or add a `weirgate::Peer` extension (logged once)"
        );
    }
}
