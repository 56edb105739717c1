//! A real Redis behind a proxy that changes its answers, in place of servers that cannot be installed for a test.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
    thread,
};

use redis::{FromRedisValue, Parser, Value};
use weirgate_testkit::redis::Redis;

/// Gets a command's words and a way to pass it on, and gives the reply as RESP.
type Answer = fn(&[Vec<u8>], &mut dyn FnMut() -> Value) -> Vec<u8>;

/// Returns the proxy's URL. It listens until the tests end.
pub fn imitate(server: &Redis, answer: Answer) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port());
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let serve = move |mut client: TcpStream| -> Option<()> {
        let mut server = TcpStream::connect(("127.0.0.1", port)).ok()?;
        let (mut commands, mut replies) = (Parser::new(), Parser::new());
        client.set_nodelay(true).ok()?;
        loop {
            let words = Vec::<Vec<u8>>::from_redis_value(commands.parse_value(&client).ok()?).ok()?;
            let mut pass_on = || {
                let _ = server.write_all(&redis::pack_command(&words));
                replies.parse_value(&server).unwrap_or(Value::Nil)
            };
            client.write_all(&answer(&words, &mut pass_on)).ok()?;
        }
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client)))));
    url
}

fn encode(value: &Value, number: fn(i64) -> Value) -> Vec<u8> {
    match value {
        Value::Int(plain) => match number(*plain) {
            Value::Int(same) => format!(":{same}\r\n").into(),
            other => encode(&other, number),
        },
        Value::BulkString(bytes) => [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat(),
        Value::Array(items) => {
            let encoded = items.iter().flat_map(|item| encode(item, number));
            format!("*{}\r\n", items.len()).bytes().chain(encoded).collect()
        }
        Value::ServerError(error) => format!("-{} {}\r\n", error.code(), error.details().unwrap_or_default()).into(),
        Value::Nil => b"$-1\r\n".into(),
        _ => b"+OK\r\n".into(),
    }
}

/// Dragonfly sends a script's floats as text, large ones with an exponent.
pub fn floats_as_text(_: &[Vec<u8>], pass_on: &mut dyn FnMut() -> Value) -> Vec<u8> {
    encode(&pass_on(), |number| {
        let text = if number > 1 << 40 { format!("{:e}", number as f64) } else { number.to_string() };
        Value::BulkString(text.into())
    })
}

pub fn numbers_as_nil(_: &[Vec<u8>], pass_on: &mut dyn FnMut() -> Value) -> Vec<u8> {
    encode(&pass_on(), |_| Value::Nil)
}

pub fn numbers_too_large(_: &[Vec<u8>], pass_on: &mut dyn FnMut() -> Value) -> Vec<u8> {
    encode(&pass_on(), |_| Value::Int(i64::MAX))
}

/// Redis Enterprise places a key by the pattern `.*\{(?<tag>.*)\}.*`, which finds its last tag.
pub fn shards_behind_one_endpoint(words: &[Vec<u8>], pass_on: &mut dyn FnMut() -> Value) -> Vec<u8> {
    let text = |word: &Vec<u8>| String::from_utf8_lossy(word).into_owned();
    let last_tag = |key: &Vec<u8>| Some(text(key).rsplit_once('}')?.0.rsplit_once('{')?.1.to_owned());
    if words[0] == b"CLUSTER" {
        return b"-ERR command is not allowed\r\n".into();
    }
    if words[0].starts_with(b"EVAL") {
        let keys = &words[3..][..text(&words[2]).parse().unwrap()];
        if keys.iter().any(|key| last_tag(key) != last_tag(&keys[0])) {
            return b"-CROSSSLOT Keys in request don't hash to the same slot\r\n".into();
        }
    }
    encode(&pass_on(), Value::Int)
}
