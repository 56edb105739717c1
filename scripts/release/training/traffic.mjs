// Who calls, what for, and how much. The work is counted and not timed, so a busy machine makes the same profile.

/** @typedef {{ user: string, tier: string, ip: string, method: string, path: string }} Visit */

export const QUICK = process.argv.includes('--quick');
const CLIENTS = QUICK ? 200 : 3000;

/** @param {number} count how many of something the whole training has */
export const scaled = (count) => (QUICK ? Math.max(150, Math.ceil(count / 100)) : count);

let seed = 2027;

/** @param {number} bound */
export function below(bound) {
  seed = (seed * 48271) % 2147483647;
  return seed % bound;
}

/** @type {[share: number, method: string, path: () => string][]} */
const ROUTES = [
  [30, 'GET', () => `/items/${below(5000)}`],
  [20, 'GET', () => '/search'],
  [18, 'GET', () => '/'],
  [10, 'GET', () => `/api/v2/accounts/${below(900)}/orders`],
  [8, 'POST', () => '/items'],
  [4, 'PUT', () => `/items/${below(5000)}`],
  [5, 'POST', () => '/login'],
  [4, 'POST', () => `/reports/${below(50)}/export`],
  [1, 'GET', () => '/healthz'],
];
const BY_SHARE = ROUTES.flatMap((route) => Array.from({ length: route[0] }, () => route));

/** @returns {Visit} One crawler sends a tenth of all requests, and of the other clients a few send most. */
export function visit() {
  const client = below(10) === 0 ? 0 : below(1 + below(CLIENTS));
  const [, method, path] = BY_SHARE[below(BY_SHARE.length)];
  return {
    user: client % 3 ? `u${client}` : `customer-${client}@shop.example`,
    tier: client % 7 === 1 ? 'premium' : 'free',
    ip: client % 9 === 5 ? `2001:db8:${client.toString(16)}::1` : `198.18.${client >> 8}.${client & 255}`,
    method,
    path: path(),
  };
}

/**
 * Calls `step` with `count` visits in all, from several callers at once.
 * @param {number} count
 * @param {number} callers
 * @param {(visit: Visit) => Promise<unknown>} step
 */
export async function concurrently(count, callers, step) {
  let left = count;
  const caller = async () => {
    while (left-- > 0) await step(visit());
  };
  await Promise.all(Array.from({ length: callers }, caller));
}
