//! Unary gRPC on the listener's own HTTP/2, which costs far less than a second server stack would.

use bytes::{Buf, Bytes};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use hyper::body::Incoming;
use prost::encoding::{WireType, encode_key, encode_varint};
use prost::{Message, length_delimiter_len};
use tonic::{Code, Status};
use weirgate::{HOUR, MILLISECOND, MINUTE, Micros, SECOND};

use crate::net::body::Body;
use crate::net::listen::Client;
use crate::net::problem::Problem;

/// gRPC's usual limit.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// Each message starts with one byte that flags compression, and four of length.
const PREFIX_BYTES: usize = 5;
/// Room for an answer with its rate limit headers.
const INITIAL_CAPACITY: usize = 448;
const GRPC: &str = "application/grpc";
static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// How long the caller will wait, if it says.
pub fn timeout(headers: &HeaderMap) -> Option<Micros> {
    let (unit, digits) = headers.get(&TIMEOUT)?.as_bytes().split_last()?;
    let count: u64 = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(match unit {
        b'n' => count / 1_000,
        b'u' => count,
        b'm' => count.saturating_mul(MILLISECOND),
        b'S' => count.saturating_mul(SECOND),
        b'M' => count.saturating_mul(MINUTE),
        b'H' => count.saturating_mul(HOUR),
        _ => return None,
    })
}

/// Reads a call's one message.
pub async fn receive<M: Message + Default>(body: &mut Incoming, client: &Client) -> Result<M, Problem> {
    decode(client.read(body, PREFIX_BYTES + MAX_MESSAGE_BYTES).await?)
}

fn decode<M: Message + Default>(mut body: Bytes) -> Result<M, Problem> {
    match (body.try_get_u8(), body.try_get_u32()) {
        (Ok(0), Ok(length)) if length as usize == body.len() => {
            M::decode(body).map_err(|error| Problem::bad_request(format_args!("the message cannot be read: {error}")))
        }
        (Ok(1), _) => Err(Problem::new(StatusCode::NOT_IMPLEMENTED, "compressed messages are not supported")),
        _ => Err(Problem::bad_request("the body is not exactly one gRPC message")),
    }
}

/// A message as protobuf, after space for its prefix.
pub struct EncodedMessage(Vec<u8>);

impl<M: Message> From<M> for EncodedMessage {
    fn from(message: M) -> Self {
        let mut data = Vec::with_capacity(INITIAL_CAPACITY);
        data.extend_from_slice(&[0; PREFIX_BYTES]);
        message.encode_raw(&mut data);
        Self(data)
    }
}

impl EncodedMessage {
    /// Appends a message of two strings to the repeated field `tag`.
    pub fn push_pair(&mut self, tag: u32, first: &str, second: &str) {
        let start = |tag, length: usize, data: &mut Vec<u8>| {
            encode_key(tag, WireType::LengthDelimited, data);
            encode_varint(length as u64, data);
        };
        let size = |text: &str| 1 + length_delimiter_len(text.len()) + text.len();
        start(tag, size(first) + size(second), &mut self.0);
        for (tag, text) in [(1, first), (2, second)] {
            start(tag, text.len(), &mut self.0);
            self.0.extend_from_slice(text.as_bytes());
        }
    }

    /// Reuses the request's `headers` for the response, to save an allocation.
    pub fn into_response(mut self, mut headers: HeaderMap) -> Response<Body> {
        let length = (self.0.len() - PREFIX_BYTES) as u32;
        self.0[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        let mut trailers = HeaderMap::with_capacity(1);
        trailers.insert(Status::GRPC_STATUS, const { HeaderValue::from_static("0") });
        let mut response = Response::new(Body::Whole { data: self.0.into(), trailers: Some(Box::new(trailers)) });
        headers.clear();
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static(GRPC) });
        *response.headers_mut() = headers;
        response
    }
}

pub fn status(problem: Problem) -> Status {
    let code = match problem.status {
        StatusCode::UNAUTHORIZED => Code::Unauthenticated,
        StatusCode::FORBIDDEN => Code::PermissionDenied,
        StatusCode::REQUEST_TIMEOUT => Code::DeadlineExceeded,
        StatusCode::PAYLOAD_TOO_LARGE => Code::ResourceExhausted,
        StatusCode::NOT_IMPLEMENTED => Code::Unimplemented,
        StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
        _ => Code::InvalidArgument,
    };
    Status::new(code, problem.detail)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_are_read_in_every_unit() {
        let read = |text| timeout(&HeaderMap::from_iter([(TIMEOUT.clone(), HeaderValue::from_static(text))]));
        let cases = [("20m", 20_000), ("1500n", 1), ("7u", 7), ("2S", 2_000_000), ("1M", 60_000_000)];
        for (text, micros) in cases.into_iter().chain([("99999999999999999H", u64::MAX)]) {
            assert_eq!(read(text), Some(micros), "{text}");
        }
        assert_eq!(["", "m", "20", "-1S", "20x"].map(read), [None; 5]);
    }

    #[test]
    fn a_body_must_be_one_whole_plain_message() {
        let code = |body: &'static [u8]| decode::<u32>(body.into()).map_err(|problem| status(problem).code());
        assert_eq!(code(&[0, 0, 0, 0, 2, 8, 7]), Ok(7));
        assert_eq!(code(&[1, 0, 0, 0, 2, 8, 7]), Err(Code::Unimplemented));
        for body in [&[][..], &[0, 0], &[0, 0, 0, 0, 3, 8, 7], &[0, 0, 0, 0, 1, 8, 7], &[0, 0, 0, 0, 1, 8]] {
            assert_eq!(code(body), Err(Code::InvalidArgument), "{body:?}");
        }
    }
}
