//! Sends one request through the tower layer, to an application whose answer is given.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io::Read,
    net::Ipv4Addr,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use flate2::{Compression, read};
use http::{HeaderMap, HeaderValue, header::CONTENT_ENCODING};
use http_body::Frame;
use http_body_util::BodyExt;
use weirgate::{
    Limiter, Peer,
    http::{Body, RateLimitLayer},
};

use crate::input::Input;

pub struct Message {
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// How a body is sent.
#[derive(Clone, Copy)]
pub enum Coding {
    Plain,
    /// It is compressed here.
    Applied(&'static str),
    /// It is only said to be compressed.
    Claimed(&'static str),
}

impl Coding {
    pub fn take(input: &mut Input<'_>) -> Self {
        use Coding::{Applied, Claimed, Plain};
        let (gzip, deflate, zstd) = (Applied("gzip"), Applied("deflate"), Applied("zstd"));
        input.choice(&[Plain, gzip, deflate, zstd, Claimed("gzip"), Claimed("deflate"), Claimed("zstd"), Claimed("br")])
    }

    pub fn message(self, text: &[u8]) -> Message {
        let (mut headers, mut body) = (HeaderMap::new(), Vec::new());
        match self {
            Self::Applied("gzip") => drop(read::GzEncoder::new(text, Compression::fast()).read_to_end(&mut body)),
            Self::Applied("deflate") => drop(read::ZlibEncoder::new(text, Compression::fast()).read_to_end(&mut body)),
            Self::Applied(_) => body = zstd::bulk::compress(text, 1).unwrap(),
            Self::Plain | Self::Claimed(_) => body = text.into(),
        }
        if let Self::Applied(name) | Self::Claimed(name) = self {
            headers.insert(CONTENT_ENCODING, HeaderValue::from_static(name));
        }
        Message { headers, body: body.into() }
    }

    /// `text` as each [`Claimed`](Self::Claimed) coding would truly have it, after the byte that chooses the coding.
    pub fn seeds(text: &[u8]) -> [(u8, Bytes); 4] {
        let applied = |name| Self::Applied(name).message(text).body;
        // One stored block, and an empty last one.
        let brotli = [&((text.len() as u32 - 1) << 4 | 1 << 20).to_le_bytes()[..3], text, &[3]].concat();
        [(4, applied("gzip")), (5, applied("deflate")), (6, applied("zstd")), (7, brotli.into())]
    }
}

struct Pieces(VecDeque<Bytes>);

impl Pieces {
    fn of(body: &Bytes, size: usize) -> Self {
        Self(body.chunks(size).map(|piece| body.slice_ref(piece)).collect())
    }
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }
}

/// Both bodies go in pieces of `size`, and must arrive unchanged. Returns the response's status and its `RateLimit`.
pub fn exchange(
    limiter: &Limiter,
    path: &str,
    asked: &Message,
    answer: &Message,
    size: usize,
) -> (u16, Option<HeaderValue>) {
    let application = tower::service_fn(async |request: http::Request<Body<Pieces>>| {
        assert_eq!(request.into_body().collect().await.unwrap().to_bytes(), asked.body);
        let mut response = http::Response::new(Pieces::of(&answer.body, size));
        *response.headers_mut() = answer.headers.clone();
        Ok::<_, Infallible>(response)
    });
    let mut request = http::Request::post(path).body(Pieces::of(&asked.body, size)).unwrap();
    *request.headers_mut() = asked.headers.clone();
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let (layer, peer) = (RateLimitLayer::new(limiter.clone()), Peer::Ip(Ipv4Addr::new(192, 0, 2, 1).into()));
        let (head, body) = layer.run(request, peer, application).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        assert!(if head.status == 200 { body == answer.body } else { head.status.is_client_error() }, "{head:?}");
        (head.status.as_u16(), head.headers.get("ratelimit").cloned())
    })
}
