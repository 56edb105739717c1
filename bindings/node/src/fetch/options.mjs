/** @import { Clock, FetchOptions } from './index.mjs' */

// setTimeout fires at once for anything longer.
const LONGEST_TIMER = 2 ** 31 - 1;

/** @type {Required<FetchOptions>} */
const DEFAULTS = {
  retries: 5,
  baseDelayMs: 500,
  maxDelayMs: 30_000,
  deadlineMs: 120_000,
  pace: true,
  fetch: (request, init) => fetch(request, init),
  random: Math.random,
  clock: { now: () => performance.now(), unixTime: Date.now, sleep },
};

/** @type {(options: FetchOptions) => Required<FetchOptions>} */
export function withDefaults(options) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    const kind = typeof Reflect.get(DEFAULTS, name);
    if (kind === 'undefined') throw new TypeError(`unknown option \`${name}\`; expected ${Object.keys(DEFAULTS).join(', ')}`);
    if (typeof value !== kind) throw new TypeError(`option \`${name}\` must be of type ${kind}`);
    if (typeof value === 'number' && !(value >= 0 && value <= LONGEST_TIMER)) {
      throw new RangeError(`option \`${name}\` must be between 0 and ${LONGEST_TIMER}`);
    }
  }
  return { ...DEFAULTS, ...Object.fromEntries(given) };
}

/** @type {Clock['sleep']} */
function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = () => {
      clearTimeout(timer);
      reject(signal.reason);
    };
    const timer = setTimeout(() => {
      signal.removeEventListener('abort', abort);
      resolve();
    }, Math.ceil(ms));
    signal.addEventListener('abort', abort, { once: true });
  });
}
