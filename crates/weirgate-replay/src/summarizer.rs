//! Adds decisions up by rule, by client and by time.

use weirgate::{Decision, Micros, Policy, Request};

use super::client::ClientId;
use super::client_counts::{ClientCounts, ClientTotals, MAX_CLIENTS};
use super::entry::Location;
use super::format::time::timestamp;
use super::input::Input;
use super::line::Line;
use super::output::count;
use super::privacy::printable;
use super::simulation::Simulation;
use super::summary::{ComparedClient, Comparison, DeniedClient, RuleTotals, Summary, describe_limits};

/// A decision, and the simulation that made it.
type Simulated<'a> = (&'a Simulation, &'a Decision);

pub struct Summarizer<'a> {
    inputs: &'a [Input],
    summary: Summary,
    comparison: Comparison,
    span: Option<(Micros, Micros)>,
    counts: ClientCounts,
    client: ClientId,
    /// How many requests met a rule with a key and named no client, and where the first is.
    without_client: Option<(u64, Location)>,
    /// Whether each line so far has had a host name in the place of an address.
    has_only_host_names: bool,
}

impl<'a> Summarizer<'a> {
    pub fn new(policy: &Policy, inputs: &'a [Input]) -> Self {
        let rules = policy.rules().map(|rule| RuleTotals {
            name: rule.name().into(),
            limit: describe_limits(rule.rates(), rule.concurrency()),
            shadow: rule.is_shadow(),
            ..RuleTotals::default()
        });
        let summary = Summary { rules: rules.collect(), ..Summary::default() };
        let (comparison, span, client) = Default::default();
        Self {
            inputs,
            summary,
            comparison,
            span,
            counts: ClientCounts::new(MAX_CLIENTS),
            client,
            without_client: None,
            has_only_host_names: true,
        }
    }

    pub fn add(&mut self, line: Line, request: &Request, simulated: Simulated, other: Option<Simulated>) {
        let (_, decision) = simulated;
        let other_decision = other.map(|(_, decision)| decision);
        self.count_request(line.entry.time, decision, other_decision);
        self.count_rules(simulated);

        let denied_by =
            |decision: &Decision| (!decision.allowed).then(|| decision.denied_by.first().copied().unwrap_or(""));
        let (denied_by, other_denied_by) = (denied_by(decision), other_decision.and_then(denied_by));
        let shadow = decision.limits.iter().find(|limit| decision.allowed && limit.shadow && limit.refused);
        let is_refused = denied_by.is_some() || other_denied_by.is_some() || shadow.is_some();

        let rules = [Some(simulated), other].into_iter().flatten();
        let rules =
            rules.flat_map(|(simulation, decision)| simulation.applied(decision).map(move |rule| (simulation, rule)));
        let rule = self.client.identify(rules, line, request);
        if rule.is_some() && !self.client.is_known {
            self.without_client.get_or_insert((0, line.entry.location)).0 += 1;
        }
        self.has_only_host_names = self.has_only_host_names && line.host_name().is_some();
        if let Some(client) = self.counts.count(&self.client.text, is_refused).filter(|_| is_refused) {
            client.denied += u64::from(denied_by.is_some());
            client.denied_by_other += u64::from(other_denied_by.is_some());
            client.shadow_denied += u64::from(shadow.is_some());
            let label = client.label.get_or_insert_default();
            if label.name.is_empty() {
                label.name = self.client.name(rule, line, self.inputs);
            }
            let shadow = shadow.filter(|_| client.denied == 0).map(|limit| limit.rule);
            label.rule = denied_by.or(shadow).unwrap_or(label.rule);
            label.other_rule = other_denied_by.unwrap_or(label.other_rule);
        }
    }

    fn count_request(&mut self, time: Micros, decision: &Decision, other: Option<&Decision>) {
        let summary = &mut self.summary;
        self.span.get_or_insert((time, time)).1 = time;
        summary.requests += 1;
        summary.denied += u64::from(!decision.allowed);
        summary.degraded += u64::from(decision.degraded);
        summary.delayed += u64::from(decision.delay_ms > 0);
        summary.longest_delay_ms = summary.longest_delay_ms.max(decision.delay_ms);
        let step = summary.timeline.at(time);
        step.requests += 1;
        step.denied += u64::from(!decision.allowed);
        if let Some(other) = other {
            step.denied_by_other += u64::from(!other.allowed);
            self.comparison.denied += u64::from(!other.allowed);
            self.comparison.newly_denied += u64::from(decision.allowed && !other.allowed);
            self.comparison.newly_allowed += u64::from(!decision.allowed && other.allowed);
        }
    }

    fn count_rules(&mut self, (simulation, decision): Simulated) {
        let rules = &mut self.summary.rules;
        for limits in decision.limits.chunk_by(|left, right| left.rule == right.rule) {
            if let Some(rule) = simulation.rule(limits[0].rule) {
                rules[rule.position].requests += 1;
                rules[rule.position].denied += u64::from(limits.iter().any(|limit| limit.refused));
            }
        }
        // A block or a ban refuses without asking a limit.
        for name in decision.denied_by.iter().filter(|name| decision.limits.iter().all(|limit| limit.rule != **name)) {
            let position = rules.iter().position(|rule| rule.name == *name).unwrap_or_else(|| {
                rules.push(RuleTotals { name: name.to_string(), ..RuleTotals::default() });
                rules.len() - 1
            });
            rules[position].requests += 1;
            rules[position].denied += 1;
        }
    }

    /// The lists of clients are whole, but for those that do not fit `search`.
    pub fn finish(self, other_policy: Option<String>, search: Option<&str>) -> Summary {
        let Self { mut summary, comparison, counts, span, inputs, without_client, has_only_host_names, .. } = self;
        summary.warnings.extend(without_client.map(|(lines, first)| {
            let (lines, all, first) = (count(lines), count(summary.requests), first.describe(inputs));
            format!("{lines} of {all} requests have no address or user that replay can find, so they count as one client, first {first}")
        }));
        summary.warnings.extend(has_only_host_names.then(|| {
            "every line has a host name in the place of the client's address. If that is your server's name, its \
             clients count as one: name the columns with --line-format"
                .into()
        }));
        let wanted = search.unwrap_or_default().trim().to_lowercase();
        let is_found = |name: &str, rule: &str| [name, rule].iter().any(|text| text.to_lowercase().contains(&wanted));
        let (start, end) = span.unwrap_or_default();
        let most_denied = counts.ranked(|client| client.denied + client.shadow_denied);
        let most_denied = most_denied.into_iter().map(|(client, label)| DeniedClient {
            client: label.name.clone(),
            requests: client.requests,
            denied: client.denied,
            shadow_denied: client.shadow_denied,
            rule: label.rule,
        });
        let most_denied: Vec<_> = most_denied.filter(|client| is_found(&client.client, client.rule)).collect();
        let [newly, more] = [|client: &ClientTotals| client.denied == 0, |client: &ClientTotals| client.denied > 0]
            .map(|among| {
                refused_more(&counts, among).filter(|client| is_found(&client.client, client.rule)).collect::<Vec<_>>()
            });
        let compare = other_policy.map(|policy| Comparison {
            policy,
            allowed: summary.requests - comparison.denied,
            clients_newly_denied: counts.count_where(|client| client.denied == 0 && client.denied_by_other > 0),
            clients_no_longer_denied: counts.count_where(|client| client.denied > 0 && client.denied_by_other == 0),
            newly_denied_clients_total: newly.len() as u64,
            newly_denied_clients: newly,
            more_denied_clients_total: more.len() as u64,
            more_denied_clients: more,
            ..comparison
        });
        Summary {
            allowed: summary.requests - summary.denied,
            start: to_the_second(start),
            end: to_the_second(end),
            clients: counts.count_where(|_| true),
            clients_denied: counts.count_where(|client| client.denied > 0),
            clients_estimated: !counts.is_exact(),
            most_denied_total: most_denied.len() as u64,
            most_denied,
            search: search.map(printable),
            compare,
            ..summary
        }
    }
}

fn refused_more(counts: &ClientCounts, among: fn(&ClientTotals) -> bool) -> impl Iterator<Item = ComparedClient> {
    let added =
        |client: &ClientTotals| if among(client) { client.denied_by_other.saturating_sub(client.denied) } else { 0 };
    counts.ranked(added).into_iter().map(|(client, label)| ComparedClient {
        client: label.name.clone(),
        requests: client.requests,
        denied_before: client.denied,
        denied_after: client.denied_by_other,
        rule: label.other_rule,
    })
}

fn to_the_second(time: Micros) -> String {
    format!("{:.0}", timestamp(time))
}
