//! From a policy's text to a policy that runs.

use std::{collections::HashMap, path::Path, sync::Arc};

use crate::setting::Located;
use weirgate_core::{Fallback, HOUR, Label, MINUTE, Micros, parse_amount, parse_duration};

use super::{
    attribute::{Attribute, Names, Source, is_built_in},
    body::{BodyPolicy, read_max_body},
    compiled::{Origin, Policy},
    context::Context,
    index::RuleIndex,
    llm_spec::LlmSpec,
    matcher::Matcher,
    naming::Naming,
    refusal::{CustomRefusal, read_origin},
    reputation::Reputation,
    rule::Rule,
    rule_reader::{read_fallback, read_rule, read_slot_timeout, read_sync},
    spec::{PolicySpec, RuleSpec},
    value_checks::ValueChecks,
    values::{Matches, Scalar, check_name, optional},
    view::ClientSettings,
    yaml::{self, Environment},
};
use crate::{
    deployment::state_directory,
    identity::{Identity, KeySetFetches},
    key::{DEFAULT_IPV6_PREFIX, Family, KeyHasher},
    setting::{Mistake, from_json},
    store::{DEFAULT_MAX_MEMORY, DEFAULT_STORE_TIMEOUT, StoreSettings, check_url, rebase_url},
    watch::Stamp,
};

/// The largest policy, in MiB.
pub const MAX_POLICY_MIB: u64 = 4;

pub(crate) const MAX_RULES: usize = 10_000;
const DEFAULT_SLOT_TIMEOUT: Micros = MINUTE;
const DEFAULT_TICKET_TTL: Micros = HOUR;
const DEFAULT_PREFLIGHT_LIMIT: &str = "600/minute";
const LEAST_MAX_MEMORY: u64 = 1_000_000;

pub(super) fn read(
    text: &str,
    origin: Origin,
    environment: Environment<'_>,
    fetches: KeySetFetches,
) -> Result<Policy, Mistake> {
    if text.len() as u64 > MAX_POLICY_MIB << 20 {
        return Err(Mistake::new(format!("the policy is larger than the limit of {MAX_POLICY_MIB} MiB")));
    }
    Ok(Policy { text: text.into(), ..compile(yaml::read(text, environment)?, origin, fetches)? })
}

pub(super) fn compile(spec: Option<PolicySpec>, origin: Origin, fetches: KeySetFetches) -> Result<Policy, Mistake> {
    let Some(mut spec) = spec.filter(|spec| spec.rules.is_some() || spec.block.is_some()) else {
        return Err(Mistake::new("the policy has no `rules:`; the least is `rules: [{limit: 100/minute}]`"));
    };
    let file = if let Origin::File(path) = &origin { Some(path.as_path()) } else { None };
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let llm = spec.llm.take().map(LlmSpec::of).transpose()?.flatten();
    let declared = spec.attributes.iter().flat_map(|declared| &declared.0).filter(|(_, source)| source.is_none());
    let is_own = |name: &&str| !is_built_in(name) && (llm.is_none() || LlmSpec::fills().all(|filled| filled != *name));
    let declared: Vec<_> = declared.map(|(name, _)| name.text()).filter(is_own).collect();
    let copied_headers = spec.identity.as_ref().map(|identity| identity.copied_headers()).unwrap_or_default();
    let identity =
        spec.identity.take().map(|it| Identity::new(it, folder, &declared, llm.is_some(), fetches)).transpose()?;
    let identified = identity.iter().flat_map(|identity| identity.fills()).map(str::to_owned);
    let mut context = Context {
        names: Names::new(spec.attributes.as_ref(), identified)?,
        namespace: spec.namespace.as_ref().map_or("", |word| word.text()),
        folder,
        files: identity.iter().flat_map(|identity| identity.files()).map(Stamp::of).collect(),
        hasher: KeyHasher::seeded(),
        ipv6_prefix: optional(&spec.ipv6_prefix, read_prefix)?.unwrap_or(DEFAULT_IPV6_PREFIX),
        slot_timeout: read_slot_timeout(&spec.slot_timeout, DEFAULT_SLOT_TIMEOUT)?,
        fallback: read_fallback(&spec.on_store_failure, Fallback::Local)?,
        refusal: CustomRefusal::new(spec.refusal.as_ref(), &CustomRefusal::default())?,
        sync: read_sync(&spec.sync, 0)?,
    };

    if llm.is_some() {
        context.names.filled_from_body(LlmSpec::fills());
    }
    let (rules, sourced) = read_rules(spec.rules.as_deref().unwrap_or_default(), &mut context)?;
    if let Some(identity) = &identity {
        let mut checks = ValueChecks::new(&rules);
        let tiers = rules.iter().flat_map(|rule| rule.tiers.keys()).map(|tier| &**tier);
        identity.check_values(tiers, &mut |fields| checks.check(fields))?;
    }
    context.names.close_body();
    let llm = llm.map(|llm| llm.read(&mut context)).transpose()?;
    for ((rule, attributes), written) in rules.iter().zip(&sourced).zip(spec.rules.iter().flatten()) {
        let checked = llm.as_ref().map_or(Ok(()), |llm| llm.check(rule, attributes));
        checked.map_err(|cause| Mistake::at(written, format!("rule `{}`: {cause}", rule.name())))?;
    }
    let preflight = read_preflight(spec.preflight.as_ref(), rules.len() as u32, &mut context)?;
    let mut matcher =
        |matches: &Option<Matches>| Matcher::new(matches.as_ref().unwrap_or(&Matches::default()), None, &mut context);
    let (exempt, block) = (matcher(&spec.exempt)?, matcher(&spec.block)?);
    let reputation = spec.reputation.as_ref().map(|spec| Reputation::new(spec, &mut context)).transpose()?;
    let store = read_store(&spec, &rules, file, folder)?;
    let trusted_proxies = match &spec.trusted_proxies {
        Some(setting) => {
            setting.value.clone().with_files(|file| context.watch(file)).map_err(|cause| Mistake::at(setting, cause))?
        }
        None => Default::default(),
    };

    // An operator may ban any address or user, whatever the rules count by.
    let application_attributes = context.names.of_application();
    let mut attributes = context.names.used.clone();
    let listed = spec.attributes.iter().flat_map(|declared| &declared.0).map(|(name, _)| name.text());
    let listed =
        listed.chain(identity.iter().flat_map(Identity::fills)).map(|name| context.names.known(name)).collect();
    let has_names = spec.client_names.unwrap_or(true);
    let naming = Naming::new(has_names, listed, identity.as_ref(), &copied_headers, context.ipv6_prefix);
    let limits_by_user = attributes.contains("user");
    attributes.extend(["ip", "user", trusted_proxies.attribute()].map(str::to_owned));
    attributes.extend(identity.iter().flat_map(|identity| identity.reads()).map(str::to_owned));
    Ok(Policy {
        index: RuleIndex::new(&rules.iter().map(|rule| rule.matcher.as_ref()).collect::<Vec<_>>()),
        rule_refusals: rules.iter().filter_map(|rule| Some((rule.name(), rule.refusal.clone()?))).collect(),
        refusal: context.refusal,
        cors: spec.cors.iter().flat_map(|origins| origins.iter()).map(read_origin).collect::<Result<_, _>>()?,
        body: BodyPolicy::new(sourced),
        max_body: read_max_body(&spec.max_body)?,
        application_attributes,
        llm,
        rules,
        preflight,
        exempt,
        block,
        reputation,
        namespace: context.namespace.to_owned(),
        address_bans: Family::of_bans(context.namespace, "ip"),
        user_bans: Family::of_bans(context.namespace, "user"),
        clients: ClientSettings { trusted_proxies, identity: identity.map(Arc::new), ipv6_prefix: context.ipv6_prefix },
        naming,
        ticket_ttl: optional(&spec.ticket_ttl, parse_duration)?.unwrap_or(DEFAULT_TICKET_TTL),
        store,
        load_source: spec.load_source,
        hasher: context.hasher,
        files: context.files,
        fallback: context.fallback,
        sync: context.sync,
        headers: spec.headers.unwrap_or_default(),
        docs_url: optional(&spec.docs_url, read_url)?,
        attributes: attributes.into_iter().collect(),
        limits_by_user,
        redaction: Default::default(),
        text: Arc::default(),
        fingerprint: Default::default(),
        origin,
    })
}

/// Also returns, for each rule, its attributes that depend on the body or have a source.
fn read_rules(
    specs: &[Located<RuleSpec>],
    context: &mut Context<'_>,
) -> Result<(Vec<Rule>, Vec<Vec<Attribute>>), Mistake> {
    if let Some(spec) = specs.get(MAX_RULES) {
        return Err(Mistake::at(spec, format!("a policy has at most {MAX_RULES} rules")));
    }
    let (mut rules, mut key_numbers, mut names) = (Vec::new(), HashMap::new(), HashMap::new());
    let mut sourced = Vec::new();
    for (number, spec) in (0..).zip(specs) {
        let name = match &spec.value.name {
            Some(name) => check_name(name).map(|()| name.text())?,
            None if specs.len() == 1 => Label::DEFAULT.name,
            None => return Err(Mistake::at(spec, "this rule needs a `name`, which its counters are known by")),
        };
        let mut rule = read_rule(spec, name, context)?;
        rule.group.tag = number;
        let has_capture = rule.key.iter().any(|attribute| attribute.source == Source::Capture);
        rule.key_number = if has_capture { number } else { *key_numbers.entry(rule.key.clone()).or_insert(number) };

        // Names in a header ignore letter case.
        for label in rule.counters().into_iter().map(|counter| counter.label.name).chain([name]) {
            if *names.entry(label.to_ascii_lowercase()).or_insert(number) != number {
                return Err(Mistake::at(spec, format!("the name `{label}` is used twice: give each rule its own")));
            }
        }
        rules.push(rule);
        sourced.push(context.names.take_sourced());
    }
    Ok((rules, sourced))
}

/// Anyone can make a request look like a preflight, so preflights have a limit too. `number` follows the last rule's.
fn read_preflight(rate: Option<&Scalar>, number: u32, context: &mut Context<'_>) -> Result<Option<Rule>, Mistake> {
    if rate.is_some_and(|rate| rate.is("unlimited")) {
        return Ok(None);
    }
    let limit = rate.map_or(DEFAULT_PREFLIGHT_LIMIT, Scalar::text);
    let spec = from_json(serde_json::json!({"key": "ip", "limit": limit, "algorithm": "token_bucket", "cost": 1}))?;
    let misplaced = |mistake: Mistake| rate.map_or(mistake.clone(), |rate| rate.mistake(&mistake));
    let mut rule = read_rule(&spec, "preflight", context).map_err(misplaced)?;
    (rule.group.tag, rule.key_number) = (number, number);
    Ok(Some(rule))
}

fn read_store(spec: &PolicySpec, rules: &[Rule], file: Option<&Path>, folder: &Path) -> Result<StoreSettings, Mistake> {
    let max_memory = |text: &str| match parse_amount(text).map_err(|error| error.to_string())? {
        ..LEAST_MAX_MEMORY => Err("`max_memory` must be at least 1 MB: write it like 256 MB".to_owned()),
        bytes => Ok(usize::try_from(bytes).unwrap_or(isize::MAX as usize)),
    };
    Ok(StoreSettings {
        url: optional(&spec.store, |url| check_url(url).map(|()| rebase_url(url, folder)))?,
        durable: rules.iter().any(Rule::may_have_quota),
        policy_path: file.map(Path::to_owned),
        state_folder: state_directory(),
        prefix: spec.store_prefix.as_ref().map(|word| word.text().to_owned()),
        max_memory: optional(&spec.max_memory, max_memory)?.unwrap_or(DEFAULT_MAX_MEMORY),
        timeout: optional(&spec.store_timeout, parse_duration)?.unwrap_or(DEFAULT_STORE_TIMEOUT),
    })
}

fn read_prefix(text: &str) -> Result<u8, &'static str> {
    let prefix = text.trim().trim_start_matches('/').parse().ok().filter(|prefix| (16..=128).contains(prefix));
    prefix.ok_or("`ipv6_prefix` is a number of bits from 16 to 128, such as 64")
}

fn read_url(text: &str) -> Result<String, &'static str> {
    let is_url = text.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some() || text.starts_with('/'));
    is_url.then(|| text.to_owned()).ok_or("`docs_url` must be a URL, such as https://example.com/limits")
}
