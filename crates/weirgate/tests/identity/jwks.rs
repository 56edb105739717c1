use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use jsonwebtoken::Algorithm::ES256;
use parking_lot::Mutex;
use serde_json::json;
use weirgate::Limiter;
use weirgate_testkit::wait_until;

use crate::support::*;

const ANN: &str = "user:ann";

/// Serves `keys`, or 503 if there are none. It answers nothing while they are locked.
struct Provider {
    keys: Mutex<Option<String>>,
    asked: AtomicUsize,
    address: String,
}

impl Provider {
    fn start(signers: &[&Signer]) -> (Arc<Self>, Limiter, Site) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let provider = Arc::new(Self { keys: Mutex::new(set_of(signers)), asked: AtomicUsize::new(0), address });
        let served = provider.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
                served.asked.fetch_add(1, SeqCst);
                let (status, body) = served.keys.lock().clone().map_or((503, String::new()), |keys| (200, keys));
                let _ = write!(socket, "HTTP/1.1 {status} \r\ncontent-length: {}\r\n\r\n{body}", body.len());
            }
        });
        let (site, url) = (Site::new(), format!("http://{}/keys?token=topsecret", provider.address));
        (provider, site.limiter(&format!("{{jwt: {{jwks: '{url}', audience: '*'}}}}"), &["user: ann"]), site)
    }
}

fn set_of(signers: &[&Signer]) -> Option<String> {
    let strange = [json!({"kty": "AKP", "pub": "AA"}), json!({"kty": "oct", "k": "c2VzYW1l"}), json!(7)];
    let keys: Vec<_> = strange.into_iter().chain(signers.iter().map(|signer| signer.jwk())).collect();
    (!signers.is_empty()).then(|| json!({"keys": keys}).to_string())
}

fn ann(signer: &Signer) -> String {
    signer.token(json!({"sub": "ann"}))
}

/// Lets `seconds` pass before each look, until `token` gives `expected`.
fn wait_for(limiter: &Limiter, seconds: u64, token: &str, expected: &str) {
    wait_until("the keys to be refreshed", || {
        limiter.clock().advance(Duration::from_secs(seconds));
        bearer(limiter, token) == expected
    });
}

#[test]
fn a_file_of_keys_is_searched_by_id_and_gives_no_secret() {
    let (one, two) = (Signer::new(ES256, "one"), Signer::new(jsonwebtoken::Algorithm::RS256, "two"));
    let site = Site::new().with("keys.json", set_of(&[&one, &two]).unwrap());
    let limiter = site.limiter("{jwt: {jwks: keys.json}}", &["user: ann"]);
    let tokens = [ann(&one), ann(&two), ann(&Signer::new(ES256, "one")), signed("sesame", json!({"sub": "ann"}))];
    assert_eq!(tokens.map(|token| bearer(&limiter, &token)), [ANN, ANN, "", ""]);
}

#[test]
fn a_new_key_is_fetched_and_a_withdrawn_one_ends_its_cached_tokens() {
    let (old, new) = (Signer::new(ES256, "old"), Signer::new(ES256, "new"));
    let ((provider, limiter, _site), cached) = (Provider::start(&[&old]), ann(&old));
    wait_for(&limiter, 11, &cached, ANN);
    *provider.keys.lock() = set_of(&[&old, &new]);
    wait_for(&limiter, 11, &ann(&new), ANN);
    assert_eq!(bearer(&limiter, &cached), ANN);
    *provider.keys.lock() = set_of(&[&new]);
    wait_for(&limiter, 301, &cached, "");
}

#[test]
fn a_provider_that_hangs_holds_up_no_request_or_reload() {
    let (known, unknown) = (Signer::new(ES256, "known"), Signer::new(ES256, "unknown"));
    let (provider, limiter, _site) = Provider::start(&[&known]);
    let hang = provider.keys.lock();
    limiter.clock().advance(Duration::from_secs(301));
    assert_eq!(bearer(&limiter, &ann(&unknown)), "");
    wait_until("the refresh to begin", || provider.asked.load(SeqCst) == 2);
    limiter.reload().unwrap();
    for _ in 0..50 {
        assert_eq!([bearer(&limiter, &ann(&unknown)), bearer(&limiter, &ann(&known))], ["", ANN]);
    }
    drop(hang);
    assert_eq!(provider.asked.load(SeqCst), 2);
}

#[test]
fn an_outage_neither_stops_a_start_nor_loses_keys() {
    let signer = Signer::new(ES256, "one");
    let (provider, limiter, _site) = Provider::start(&[]);
    let warning = format!("cannot get the keys at {}/keys: http status: 503; meanwhile", provider.address);
    assert_eq!(bearer(&limiter, &ann(&signer)), "");
    assert!(log().contains(&format!("{warning} its tokens count as anonymous")), "{}", log());
    *provider.keys.lock() = set_of(&[&signer]);
    wait_for(&limiter, 11, &ann(&signer), ANN);
    *provider.keys.lock() = None;
    wait_until("a refresh to fail", || {
        limiter.clock().advance(Duration::from_secs(301));
        bearer(&limiter, &ann(&signer)) == ANN && log().contains(&format!("{warning} the last ones stay"))
    });
    assert_eq!(bearer(&limiter, &ann(&signer)), ANN);
    assert!(!log().contains("topsecret"));
}
