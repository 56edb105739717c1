//! A prompt, and its answer or stream of events. How they are cut into pieces does not change what is charged.

use std::sync::LazyLock;

use weirgate::Policy;

use crate::{
    exchange::{Coding, exchange},
    input::Input,
    support::{policy, samples, simulated},
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    policy(
        "{llm: {prices: {m: {input: 1, cached_input: 0.10, output: 4}, 'large-*': {input: 900, output: 900}}}, rules: [
          {name: input, key: global, cost: input_tokens, limit: 10M/hour},
          {name: output, key: global, cost: output_tokens, limit: 10M/hour},
          {name: budget, key: global, cost: spend, limit: $500/month}]}",
    )
});

const PATHS: [&str; 6] = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1beta/models/m:streamGenerateContent",
    "/v1/embeddings",
    "/v1beta/models/m:batchEmbedContents",
];

pub fn run(input: &[u8]) {
    let mut input = Input(input);
    let (path, coding, size) = (input.choice(&PATHS), Coding::take(&mut input), usize::from(input.byte()) + 1);
    let (prompt, answer) = (Coding::Plain.message(input.until(0)), coding.message(input.0));
    let [whole, cut] = [usize::MAX, size].map(|size| {
        let limiter = simulated(&POLICY);
        let response = exchange(&limiter, path, &prompt, &answer, size);
        let remaining = |rule| limiter.inspect("all", Some(rule)).wait().unwrap().rules[0].limits[0].remaining;
        (response, ["input", "output", "budget"].map(remaining))
    });
    // How much of a corrupt stream can be read does depend on where it is cut.
    assert!(whole == cut || matches!(coding, Coding::Claimed(_)), "{whole:?} whole, and {cut:?} in pieces");
}

pub fn seeds() -> Vec<Vec<u8>> {
    const PROMPT: &str = r#"{"model": "m", "max_tokens": 9, "max_output_tokens": 9, "n": 2, "best_of": 2, "input": [1, 2],
        "generationConfig": {"maxOutputTokens": 9, "candidateCount": 2, "thinkingConfig": {"thinkingBudget": 9}},
        "messages": [{"content": [{"type": "text", "text": "a"}, {"image_url": {"url": "data:image/png;base64,AA"}}]}],
        "contents": [{"parts": [{"inlineData": {"data": "AA"}}]}], "tools": [{"name": "a"}]}"#;
    const ANSWERS: [&str; 4] = [
        r#"{"choices": [{"delta": {"content": "a\n"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9,
            "completion_tokens": 5, "total_tokens": 14, "prompt_tokens_details": {"cached_tokens": 2}}}"#,
        r#"{"delta": "a", "response": {"usage": {"input_tokens": 9, "output_tokens": 5}}, "error": {}}"#,
        r#"{"message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 2, "cache_creation_input_tokens": 3,
            "cache_creation": {"ephemeral_1h_input_tokens": 1}}}, "usage": {"output_tokens": 5}}"#,
        r#"[{"candidates": [{"text": "a", "finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 9,
            "candidatesTokenCount": 5, "thoughtsTokenCount": 1, "cachedContentTokenCount": 2}}]"#,
    ];
    let seed = |path: u8, coding, answer: &[u8]| [&[path, coding, 0], PROMPT.as_bytes(), b"\0", answer].concat();
    let mut seeds = Vec::new();
    for (path, answer) in (0..PATHS.len() as u8).zip(ANSWERS.iter().cycle()) {
        let events = format!(": a\r\nevent: b\ndata: {}\n\n", answer.replace('\n', "")).repeat(2);
        seeds.extend([seed(path, 0, answer.as_bytes()), seed(path, 0, events.as_bytes())]);
    }
    seeds.extend(samples("crates/weirgate/tests/http/llm").iter().map(|sample| seed(0, 0, sample.as_bytes())));
    seeds.extend(Coding::seeds(ANSWERS[0].as_bytes()).map(|(coding, answer)| seed(0, coding, &answer)));
    seeds
}
