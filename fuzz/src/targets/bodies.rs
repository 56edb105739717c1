//! A request's body: JSON, forms, multipart, GraphQL, and compression. How it is cut into pieces changes nothing.

use std::sync::LazyLock;

use http::{HeaderValue, header::CONTENT_TYPE};
use weirgate::Policy;

use crate::{
    exchange::{Coding, exchange},
    input::Input,
    support::{policy, samples, simulated},
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(
        "{max_body: 100 kB, attributes: {account: body.email}, rules: [
          {name: logins, key: account, limit: 5/hour, count: failures},
          {name: nested, key: [body.user.name, body.params.0], limit: 5/hour},
          {name: calls, match: {body.method: 'eth_*'}, key: body.method, limit: 5/hour},
          {name: mutations, match: {body.query: '*mutation*'}, key: body.variables.id, limit: 5/hour},
          {name: items, match: {body.count: '*'}, cost: body.count, limit: 1000/hour}]}",
    )
});

pub fn run(input: &[u8]) {
    let mut input = Input(input);
    let (coding, size) = (Coding::take(&mut input), usize::from(input.byte()) + 1);
    let Ok(media_type) = HeaderValue::from_bytes(input.until(b'\n')) else { return };
    let (mut asked, answer) = (coding.message(input.0), Coding::Plain.message(b""));
    asked.headers.insert(CONTENT_TYPE, media_type);
    let [whole, cut] = [usize::MAX, size].map(|size| exchange(&simulated(&POLICY), "/", &asked, &answer, size));
    assert_eq!(whole, cut);
}

pub fn seeds() -> Vec<Vec<u8>> {
    const JSON: &str = r#"[{"email": "a", "user": {"name": "b"}, "count": 3}, {"method": "eth_a", "params": [1]}]"#;
    let part = |name, value| format!("--b\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n");
    let parts = part("\"email\"", "a") + &part("operations", JSON) + &part("count; filename=\"a\"", "1") + "--b--";
    let mut texts = vec![
        format!("application/json\n{JSON}"),
        format!("multipart/form-data; charset=utf-8; boundary=b\n{parts}"),
        "application/x-www-form-urlencoded\nemail=a%40b&user[name]=c+d&params[]=1&variables={\"id\":1}".into(),
        "application/graphql\nmutation { a }".into(),
    ];
    texts.extend(samples("crates/weirgate/tests/http/bodies").iter().map(|body| format!("application/json\n{body}")));
    let plain = texts.iter().map(|text| [&[0, 0], text.as_bytes()].concat());
    plain
        .chain(Coding::seeds(JSON.as_bytes()).map(|(coding, body)| [&[coding, 0, b'\n'], &body[..]].concat()))
        .collect()
}
