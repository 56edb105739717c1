// The tiles, the chart and the table of rules.

import { barChart, ceilingOf } from './chart.js';
import { element, find, show, showChoices, unbroken } from './dom.js';
import { compact, duration, exact, percent } from './format.js';
import { ADMITTED, OUTCOMES, TURNED_AWAY, sum } from './history.js';
import { PagedList } from './list.js';

/** @import {History} from './history.js' */
/** @import {Policy, Rule, Status} from './types.js' */

const MINUTE_MS = 60_000;
const RULES_ON_A_PAGE = 25;

export const charted = find('#charted', HTMLSelectElement);
const list = new PagedList('rules', 'The policy has no rules.', RULES_ON_A_PAGE);

/**
 * @param {History} history
 * @param {Policy} policy
 * @param {Status} status
 * @param {number} nodes
 */
export function showTraffic(history, policy, status, nodes) {
  const { seconds, counts } = history.total('', MINUTE_MS);
  const rate = nodes > 1 ? `each second, on ${exact(nodes)} nodes` : 'each second';
  show(find('#request-rate'), compact(sum(counts) / (seconds || 1)), ' ', element('small', '', rate));
  const share = sum(counts, TURNED_AWAY) / (sum(counts) || 1);
  show(find('#refused-share'), percent(share), ' ', element('small', '', 'in the last minute'));

  const age = duration(Math.max(2000, status.now_ms - status.reloads.loaded_ms));
  const names = ruleNames(history, policy);
  const source = policy.path?.split(/[\\/]/).at(-1) ?? 'From the command line';
  show(find('#policy-source'), `${source}, loaded ${age} ago; counts are for five minutes`);
  showChoices(charted, [['', 'All requests'], ...names.map(choice)]);
  showChart(history);
  const rules = new Map(policy.rules.map((rule) => [rule.name, rule]));
  list.showAll(
    names,
    (name) => [name, rules.get(name)?.match ?? ''],
    (name) => ({ key: name, cells: ruleCells(name, rules.get(name), history) }),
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
function ruleNames(history, policy) {
  const [written, active] = [policy.rules.map((rule) => rule.name), history.rules().sort()];
  return [...new Set(written.length > RULES_ON_A_PAGE ? [...active, ...written] : [...written, ...active])];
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
    [...unbroken(limits), element('small', '', details.join(', '))],
    [rule ? rule.key.join(', ') || 'global' : ''],
    [barChart(history.bars(name), `${name}, by outcome`, [0])],
    [exact(sum(counts, ADMITTED))],
    rule?.shadow || counts.shadow
      ? [exact(counts.shadow ?? 0), element('small', '', 'shadow')]
      : [element('span', refused ? 'bad' : '', exact(refused))],
  ];
}
