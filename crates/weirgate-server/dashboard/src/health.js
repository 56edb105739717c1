// The store's state, and whatever needs attention.

import { element, find, show } from './dom.js';
import { bytes, duration, exact } from './format.js';

/** @import {Histogram, Status} from './types.js' */

/** @param {Status} status */
export function showHealth({ version, metrics, store, reloads }) {
  show(find('#version'), version);
  show(find('#store-health'), store.outage ? element('span', 'bad', 'Unreachable') : element('span', 'good', 'Healthy'));
  const notices = [
    ['The store cannot be reached, so each rule follows its on_store_failure.', store.outage],
    [
      'The store has been full, so some clients may have started afresh.',
      store.evicted ? `${exact(store.evicted)} keys were evicted. Raise max_memory, or maxmemory in Redis.` : null,
    ],
    ['The last reload failed, so the policy before it is still in force.', reloads.error],
    ['Traffic and top clients are not counted.', metrics ? null : 'The server was started with --no-metrics.'],
  ];
  show(
    find('#notices'),
    ...notices.flatMap(([title, cause]) =>
      title && cause ? [element('div', 'notice', element('strong', '', title), element('pre', '', cause))] : [],
    ),
  );
  const facts = [
    ['Place', store.name],
    ['Counters held', store.keys === null ? null : exact(store.keys)],
    ['Size', store.bytes === null ? null : bytes(store.bytes)],
    ['Evicted', exact(store.evicted)],
    ['Errors', exact(store.errors)],
    ['Latency', latency(store.latency)],
  ];
  show(
    find('#store'),
    ...facts.flatMap(([name, value]) =>
      name && value ? [element('tr', '', element('td', '', name), element('td', '', value))] : [],
    ),
  );
}

/** @param {Histogram} histogram */
function latency({ buckets, beyond, sum }) {
  const calls = buckets.reduce((calls, [, count]) => calls + count, beyond);
  if (calls === 0) return null;
  let within = 0;
  const [bound] = buckets.find(([, count]) => (within += count) >= 0.99 * calls) ?? [];
  return `${duration((1000 * sum) / calls)} on average${bound ? `, 99% within ${duration(1000 * bound)}` : ''}`;
}
