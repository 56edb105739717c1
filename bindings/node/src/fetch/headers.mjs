// Reads Retry-After and every generation of rate limit headers. A malformed field counts as absent.
// Times are in milliseconds.

/** @typedef {{ limit?: number, remaining: number, reset: number }} Quota */
/** @typedef {{ retryAfter?: number, wait?: number, quotas: Quota[] }} LimitHeaders */
/** @typedef {{ name: string, values: Map<string, number | undefined> }} Item */

// X-RateLimit-Reset is a delay, Unix seconds or Unix milliseconds, told apart by size.
const LEAST_UNIX_SECONDS = 1e9;
const LEAST_UNIX_MILLIS = 1e12;
// Date is cut to whole seconds and has travelled, so a correct clock is up to this far ahead of it.
const DATE_LAG = 2000;
// A separator, or a run of anything else in which quoted strings are kept whole.
const TOKENS = /[,;]|(?:"(?:[^"\\]|\\.)*"?|[^,;"])+/g;

/**
 * @param {Headers} headers
 * @param {number} unixTime
 * @returns {LimitHeaders}
 */
export function readLimitHeaders(headers, unixTime) {
  const sent = date(headers.get('date')) ?? unixTime;
  const now = unixTime >= sent && unixTime < sent + DATE_LAG ? unixTime : sent;
  const retryAfter = readRetryAfter(headers.get('retry-after'), now);
  const quotas = number(headers.get('age')) ? [] : readQuotas(headers, now);
  const resets = quotas.filter((quota) => quota.remaining < 1).map((quota) => quota.reset);
  return { retryAfter, wait: retryAfter ?? (resets.length ? Math.max(...resets) : undefined), quotas };
}

/** @type {(text: string | null, now: number) => number | undefined} */
function readRetryAfter(text, now) {
  const seconds = number(text);
  if (seconds !== undefined) return seconds * 1000;
  const time = date(text);
  return time === undefined ? undefined : Math.max(0, time - now);
}

/** @type {(headers: Headers, now: number) => Quota[]} */
function readQuotas(headers, now) {
  const limits = items(headers.get('ratelimit'));
  const policies = new Map(items(headers.get('ratelimit-policy')).map(({ name, values }) => [name, values]));
  // RateLimit: "min";r=12;t=20 (drafts 8 to 11) or "min";a=12;w=20 (draft 12)
  const named = limits.flatMap(({ name, values }) => {
    const policy = policies.get(name);
    const reset = values.get('w') ?? values.get('t') ?? policy?.get('w');
    return quota(policy?.get('q'), values.get('a') ?? values.get('r'), reset);
  });
  // RateLimit: limit=90, remaining=12, reset=20 (draft 7)
  const members = new Map(limits.map(({ name }) => pair(name)));
  const dictionary = quota(members.get('limit'), members.get('remaining'), members.get('reset'));
  const forms = [named, dictionary, separateQuota(headers, 'ratelimit', now), separateQuota(headers, 'x-ratelimit', now)];
  return forms.find((found) => found.length) ?? [];
}

/** @type {(headers: Headers, prefix: string, now: number) => Quota[]} */
function separateQuota(headers, prefix, now) {
  // Envoy lists its policies after the limit.
  const [limit, remaining, reset] = ['limit', 'remaining', 'reset'].map((suffix) =>
    number(headers.get(`${prefix}-${suffix}`)?.split(/[,;]/)[0]),
  );
  if (reset === undefined || reset < LEAST_UNIX_SECONDS) return quota(limit, remaining, reset);
  const resetAt = reset < LEAST_UNIX_MILLIS ? reset * 1000 : reset;
  return quota(limit, remaining, Math.max(0, resetAt - now) / 1000);
}

/** @type {(limit?: number, remaining?: number, seconds?: number) => Quota[]} */
function quota(limit, remaining, seconds) {
  return remaining === undefined || seconds === undefined ? [] : [{ limit, remaining, reset: seconds * 1000 }];
}

/** @type {(field: string | null) => Item[]} */
function items(field) {
  /** @type {Item[]} */
  const found = [];
  let previous = ',';
  for (const token of field?.match(TOKENS) ?? []) {
    if (previous === ',') found.push({ name: token.trim().replaceAll('"', '').toLowerCase(), values: new Map() });
    else if (previous === ';') found.at(-1)?.values.set(...pair(token));
    previous = token;
  }
  return found;
}

/** @type {(text: string) => [string, number | undefined]} */
function pair(text) {
  const [key, value] = text.trim().split('=');
  return [key, number(value)];
}

/** @type {(text?: string | null) => number | undefined} */
function number(text) {
  return text && /^\s*\d+(\.\d*)?\s*$/.test(text) ? Number(text) : undefined;
}

/** @type {(text: string | null) => number | undefined} */
function date(text) {
  // Date.parse would take almost anything, and reads the zoneless asctime form as local time.
  if (!text || !/^[A-Z][a-z]+,? .* \d\d:\d\d:\d\d (GMT|\d{4})$/.test(text)) return undefined;
  return Date.parse(text.endsWith('GMT') ? text : `${text} GMT`) || undefined;
}
