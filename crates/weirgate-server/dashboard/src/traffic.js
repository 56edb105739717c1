// The tiles, the chart and the table of rules.

import { barChart, ceilingOf } from './chart.js';
import { element, find, show, showChoices, showRows } from './dom.js';
import { compact, duration, exact, percent } from './format.js';
import { ADMITTED, OUTCOMES, TURNED_AWAY, sum } from './history.js';

/** @import {History} from './history.js' */
/** @import {Policy, Rule, Status} from './types.js' */

const MINUTE_MS = 60_000;
const MOST_RULES = 100;

export const charted = find('#charted', HTMLSelectElement);

/**
 * @param {History} history
 * @param {Policy} policy
 * @param {Status} status
 */
export function showTraffic(history, policy, status) {
  const { seconds, counts } = history.total('', MINUTE_MS);
  show(find('#request-rate'), compact(sum(counts) / (seconds || 1)), ' ', element('small', '', 'each second'));
  const share = sum(counts, TURNED_AWAY) / (sum(counts) || 1);
  show(find('#refused-share'), percent(share), ' ', element('small', '', 'in the last minute'));
  show(find('#load'), percent(status.load));

  const age = duration(Math.max(2000, status.now_ms - status.reloads.loaded_ms));
  const names = shownRules(history, policy);
  const cut = names.length < policy.rules.length ? `; ${names.length} of ${exact(policy.rules.length)} rules` : '';
  show(find('#policy-source'), `${policy.path?.split('/').at(-1) ?? 'From the command line'}, loaded ${age} ago${cut}`);
  showChoices(charted, [['', 'All requests'], ...names.map(choice)]);
  showChart(history);
  const rules = new Map(policy.rules.map((rule) => [rule.name, rule]));
  showRows(
    find('#rules'),
    names.map((name) => ({ key: name, cells: ruleCells(name, rules.get(name), history) })),
    'The policy has no rules.',
  );
}

/**
 * @param {string} name
 * @returns {[string, string]}
 */
export const choice = (name) => [name, name];

/**
 * The policy's rules and any others that have decided, such as an Envoy configuration's. If they are many, those with
 * traffic come first.
 * @param {History} history
 * @param {Policy} policy
 */
function shownRules(history, policy) {
  const [written, active] = [policy.rules.map((rule) => rule.name), history.rules().sort()];
  const names = new Set(written.length > MOST_RULES ? [...active, ...written] : [...written, ...active]);
  return [...names].slice(0, MOST_RULES);
}

/** @param {History} history */
export function showChart(history) {
  const bars = history.bars(charted.value);
  const ceiling = ceilingOf(bars);
  const heights = [1, 0.5, 0];
  show(find('#scale'), ...heights.map((height) => element('span', '', compact(height * ceiling))));
  show(find('#chart'), barChart(bars, `${charted.value || 'All requests'}, by outcome`, heights));
  const { counts } = history.total(charted.value);
  const seen = OUTCOMES.filter((outcome) => counts[outcome] > 0 || outcome === 'allowed' || outcome === 'refused');
  show(find('#legend'), ...seen.map((outcome) => element('li', outcome, `${outcome} ${exact(counts[outcome] ?? 0)}`)));
}

/**
 * @param {string} name
 * @param {Rule | undefined} rule
 * @param {History} history
 */
function ruleCells(name, rule, history) {
  const { counts } = history.total(name);
  const refused = sum(counts, TURNED_AWAY);
  const limits = [...(rule?.limit ?? []), ...(rule?.concurrency == null ? [] : [`${rule.concurrency} at once`])];
  const tiers = Object.entries(rule?.tiers ?? {}).map(([tier, terms]) => `${tier} ${terms}`);
  const details = rule ? [rule.algorithm.replace('_', ' '), ...tiers] : [];
  return [
    [element('strong', '', name), element('small', '', rule ? (rule.match ?? 'every request') : 'not in the policy')],
    [limits.join(', '), element('small', '', details.join(', '))],
    [rule ? rule.key.join(', ') || 'global' : ''],
    [barChart(history.bars(name), `${name}, by outcome`, [0])],
    [exact(sum(counts, ADMITTED))],
    rule?.shadow || counts.shadow
      ? [exact(counts.shadow ?? 0), element('small', '', 'shadow')]
      : [element('span', refused ? 'bad' : '', exact(refused))],
  ];
}
