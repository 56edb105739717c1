//! A request as an access log may show it: what a replay needs, with a digest in place of each possible credential.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use percent_encoding::percent_decode_str;

use super::matcher::{Condition, Matcher};
use super::path::{Pattern, RequestPath};
use super::reputation::Reputation;
use super::rule::Rule;
use crate::identity::Identity;
use crate::request::{Identified, Request};
use crate::secret::secret_key;

/// A name that contains one of these may be that of a credential.
pub const CREDENTIAL_WORDS: [&str; 14] = [
    "auth", "basic", "bearer", "cookie", "cred", "jwt", "key", "pass", "pwd", "secret", "sess", "sig", "ticket",
    "token",
];
/// These describe the client's software or the message, whatever a policy does with them.
const PUBLIC_HEADERS: [&str; 5] =
    ["header.accept", "header.accept-language", "header.content-type", "header.origin", "header.user-agent"];
const LONGEST_SHOWN_VALUE: usize = 1024;

static DIGEST_KEY: LazyLock<[u8; 32]> = LazyLock::new(|| secret_key("weirgate access log"));

/// How a header, query parameter or cookie is shown.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Whole,
    UnlessSuspect,
    AsDigest,
}

/// What a policy reads from a request, and how to show each part.
#[derive(Clone)]
pub(super) struct Redaction {
    head: Vec<(String, Shown)>,
    /// The attributes that `identity` fills, and whether the name alone makes each a secret.
    identified: Vec<(String, bool)>,
    /// The headers with credentials that `identity` reads, and may copy into any attribute.
    credential_headers: Vec<String>,
    /// The path's captures that may be credentials, such as `token`, each with a pattern that has it.
    captures: Vec<(String, Pattern)>,
}

impl Redaction {
    /// `attributes` are all that the policy reads.
    pub(super) fn new(
        attributes: &[String],
        rules: &[Rule],
        exempt: &Matcher,
        reputation: Option<&Reputation>,
        identity: Option<&Identity>,
    ) -> Self {
        // A value that names a client, or that lets a request past a limit, may be all that proves who sent it.
        let keys = rules.iter().flat_map(|rule| rule.key.iter().chain(&rule.distinct));
        let keys = keys.chain(reputation.into_iter().flat_map(|reputation| &reputation.key));
        let escapes = || rules.iter().filter_map(|rule| rule.unless.as_ref()).chain([exempt]);
        let tested = escapes()
            .flat_map(|matcher| matcher.clauses.iter().flatten())
            .filter_map(|condition| if let Condition::Text(attribute, _) = condition { Some(attribute) } else { None });
        let proofs: HashSet<&str> = keys.chain(tested).map(|attribute| attribute.origin()).collect();
        let reads = || identity.into_iter().flat_map(Identity::reads);
        let shown = |name: &str| match () {
            () if reads().any(|read| read == name) => Shown::AsDigest,
            () if PUBLIC_HEADERS.contains(&name) => Shown::Whole,
            () if proofs.contains(name) || names_credential(name) => Shown::AsDigest,
            () => Shown::UnlessSuspect,
        };
        let names = || attributes.iter().map(String::as_str);
        let is_in_head = |name: &&str| ["header.", "query.", "cookie."].iter().any(|family| name.starts_with(family));
        let head = names().filter(is_in_head).filter(|name| *name != "header.user-agent");
        let patterns = || rules.iter().flat_map(Rule::captures).chain(escapes().flat_map(|matcher| &matcher.captures));
        let captures = names().filter_map(|name| name.strip_prefix("path.")).filter(|name| names_credential(name));
        let captures = captures.flat_map(|name| {
            let having = patterns().filter(move |pattern| pattern.position_of(name).is_some());
            having.map(move |pattern| (name.to_owned(), pattern.clone()))
        });
        let fills = identity.into_iter().flat_map(Identity::fills);
        Self {
            head: head.chain(["header.user-agent"]).map(|name| (name.to_owned(), shown(name))).collect(),
            // From a key file, `api_key` is only an id.
            identified: fills.map(|name| (name.to_owned(), name != "api_key" && names_credential(name))).collect(),
            credential_headers: reads().filter(|read| carries_credential(read)).map(str::to_owned).collect(),
            captures: captures.collect(),
        }
    }

    pub(super) fn each(&self, request: &Request<'_>, caller: Option<&Identified>, mut visit: impl FnMut(&str, &str)) {
        for name in ["method", "host"] {
            request.get(name).inspect(|value| visit(name, value));
        }
        request.get("path").inspect(|path| visit("path", &self.redact_path(path)));
        for (name, is_secret) in &self.identified {
            let Some(value) = caller.and_then(|caller| caller.get(name)) else { continue };
            let is_copied = self.credential_headers.iter().any(|header| request.get(header).as_deref() == Some(value));
            visit(name, &if *is_secret || is_copied { digest(value).into() } else { Cow::from(value) });
        }
        for (name, shown) in &self.head {
            let Some(value) = request.get(name).filter(|value| !value.is_empty()) else { continue };
            match shown {
                _ if value.len() > LONGEST_SHOWN_VALUE => visit(name, &digest(&value)),
                Shown::Whole => visit(name, &value),
                Shown::UnlessSuspect if !is_suspect(&value) => visit(name, &value),
                Shown::UnlessSuspect | Shown::AsDigest => visit(name, &digest(&value)),
            }
        }
        if request.is_preflight() {
            for name in ["header.origin", "header.access-control-request-method"] {
                if self.head.iter().all(|(shown, _)| shown != name) {
                    request.get(name).inspect(|value| visit(name, value));
                }
            }
        }
    }

    fn redact_path<'a>(&self, path: &'a str) -> Cow<'a, str> {
        if self.captures.is_empty() && !path.contains([';', '@']) && !words(path).any(is_token) {
            return path.into();
        }
        let parsed = RequestPath::new(path.into(), None);
        let captured: Vec<_> =
            self.captures.iter().filter_map(|(name, pattern)| pattern.capture(name, &parsed)).collect();
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let segments = path.split('/').map(|segment| {
            // Java's servers put the session there, as `;jsessionid=...`.
            let (name, parameters) = segment.split_once(';').unwrap_or((segment, ""));
            let is_captured = captured.iter().any(|value| decoded(value).eq_ignore_ascii_case(&decoded(name)));
            let has_password = name.contains(':') && name.contains('@');
            let name = if is_captured || has_password { digest(&decoded(name)) } else { redact_tokens(name) };
            if parameters.is_empty() { name } else { format!("{name};{}", digest(parameters)) }
        });
        segments.collect::<Vec<_>>().join("/").into()
    }
}

pub(super) fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Goes by a header's last word, so that `x-auth-token` and `x-session-id` do, and `x-auth-user` does not.
pub(super) fn carries_credential(header: &str) -> bool {
    header.trim_end_matches("-id").rsplit('-').next().is_some_and(names_credential)
}

/// Whether a value holds a token, or a URL's query or user.
fn is_suspect(value: &str) -> bool {
    value.contains(['?', '@']) || holds_token(value)
}

pub(crate) fn holds_token(text: &str) -> bool {
    words(text).any(is_token)
}

fn ends_word(character: char) -> bool {
    !character.is_ascii_alphanumeric() && character != '-' && character != '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(ends_word)
}

/// Whether a word looks random: 16 letters and digits in a row, a UUID, or as much URL-safe Base64.
fn is_token(word: &str) -> bool {
    let has = |text: &str, kind: fn(&u8) -> bool| text.as_bytes().iter().any(kind);
    let is_mixed = |run: &str| has(run, u8::is_ascii_digit) && has(run, u8::is_ascii_alphabetic);
    let is_hex = || word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let has_both_cases = || has(word, u8::is_ascii_uppercase) && has(word, u8::is_ascii_lowercase);
    word.len() >= 16
        && (word.split(['-', '_']).any(|run| run.len() >= 16 && is_mixed(run))
            || (word.len() >= 32 && (is_hex() || has_both_cases())))
}

fn redact_tokens(text: &str) -> String {
    let redact = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        if is_token(word) { digest(word) + &piece[word.len()..] } else { piece.to_owned() }
    };
    text.split_inclusive(ends_word).map(redact).collect()
}

/// Equal values get equal digests. The hash is keyed, so that a guess cannot be checked against the log.
fn digest(value: &str) -> String {
    format!("h-{}", hex::encode(&blake3::keyed_hash(&DIGEST_KEY, value.as_bytes()).as_bytes()[..8]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Peer, Policy};

    fn shown(policy: &str, target: &str, name: &str) -> String {
        let (policy, mut found) = (Policy::parse(policy).unwrap(), String::new());
        let request = Request::from_headers("GET", target, &[("host", "a")], Peer::Unknown);
        policy.each_redacted(&request, None, |known, value| found += if known == name { value } else { "" });
        found
    }

    #[test]
    fn a_path_loses_only_what_may_be_a_credential() {
        let policy = "rules: [{match: {path: '/hooks/{token}'}, key: path.token, limit: 1/s}]";
        for path in ["/", "/v1/models/gpt-4o-mini-2024-07-18", "/users/@ann/1234567890123456789", "/caf%C3%A9//x"] {
            assert_eq!(shown(policy, path, "path"), path);
        }
        for (path, secret) in [
            ("/hooks/{}", "Sesame"),
            ("/cart;{}/items", "jsessionid=abc"),
            ("/reset/{}.json", "4eC39HqLyjWDarjtT1zdp7dc"),
            ("/share/{}", "123e4567-e89b-12d3-a456-426614174000"),
            ("//{}/x", "ann:sesame@example.com"),
        ] {
            assert_eq!(shown(policy, &path.replace("{}", secret), "path"), path.replace("{}", &digest(secret)));
        }
    }

    #[test]
    fn a_trusted_header_gives_the_user_unless_it_is_a_credential() {
        for (header, user) in [("x-auth-request-user", "ann".to_owned()), ("x-api-key", digest("ann"))] {
            let policy =
                format!("{{trusted_proxies: 1, identity: {{headers: {{user: {header}}}}}, rules: [{{limit: 1/s}}]}}");
            let limiter = crate::Limiter::simulated(Policy::parse(&policy).unwrap(), crate::Clock::manual(0));
            let (headers, mut users) = ([(header, "ann")], Vec::new());
            let mut request = Request::from_headers("GET", "/", &headers, Peer::Unix);
            let caller = limiter.identify(&mut request);
            limiter.policy().each_redacted(&request, caller.as_ref(), |name, value| {
                users.extend((name == "user").then(|| value.to_owned()));
            });
            assert_eq!(users, [user]);
        }
    }

    #[test]
    fn a_parameter_is_shown_only_if_it_proves_nothing() {
        let policy = "
            exempt: [{query.e: a}]
            rules: [{match: {query.m: a, query.sig: a}, unless: {query.u: a}, key: query.k, limit: 1/s}]";
        let target = "/?e=a&m=a&sig=a&u=a&k=a&other=a";
        assert_eq!(shown(policy, target, "query.m"), "a");
        assert_eq!(shown(policy, target, "query.other"), "");
        assert_eq!(shown(policy, "/?m=/a?b=c", "query.m"), digest("/a?b=c"));
        for name in ["query.e", "query.sig", "query.u", "query.k"] {
            assert_eq!(shown(policy, target, name), digest("a"), "{name}");
        }
    }
}
