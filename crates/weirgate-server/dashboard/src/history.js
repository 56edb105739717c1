/** @import {Counts, Point} from './types.js' */

export const SPAN_MS = 300_000;
export const BARS = 60;
const BAR_MS = SPAN_MS / BARS;

export const ADMITTED = ['allowed', 'delayed', 'degraded', 'unchecked', 'shadow'];
export const TURNED_AWAY = ['refused', 'unavailable', 'blocked', 'banned', 'unauthenticated'];
export const OUTCOMES = [...ADMITTED, ...TURNED_AWAY];

/** @typedef {{seconds: number, counts: Counts}} Total */

/**
 * @param {Counts} counts
 * @param {string[]} [outcomes]
 */
export const sum = (counts, outcomes = OUTCOMES) => outcomes.reduce((sum, outcome) => sum + (counts[outcome] ?? 0), 0);

/** The last five minutes of traffic, by the server's clock. */
export class History {
  /** @type {Point[]} */
  #points = [];

  get latest() {
    return this.#points.at(-1)?.time_ms ?? 0;
  }

  /** @param {Point[]} points */
  extend(points) {
    this.#points.push(...points.filter((point) => point.time_ms > this.latest));
    this.#points = this.#since(SPAN_MS);
  }

  /** The rules that have had traffic. */
  rules() {
    return [...new Set(this.#points.flatMap((point) => Object.keys(point.rules)))];
  }

  /**
   * @param {string} rule Empty for whole requests.
   * @param {number} [spanMs]
   */
  total(rule, spanMs = SPAN_MS) {
    return total(this.#since(spanMs), rule);
  }

  /**
   * Oldest first. Bars start at fixed times, so that only the last one changes.
   * @param {string} rule Empty for whole requests.
   */
  bars(rule) {
    const barOf = (/** @type {number} */ time) => Math.floor(time / BAR_MS);
    const grouped = Map.groupBy(this.#points, (point) => barOf(this.latest) - barOf(point.time_ms));
    return Array.from({ length: BARS }, (_, place) => total(grouped.get(BARS - 1 - place) ?? [], rule));
  }

  /** @param {number} spanMs */
  #since(spanMs) {
    return this.#points.filter((point) => point.time_ms > this.latest - spanMs);
  }
}

/**
 * @param {Point[]} points
 * @param {string} rule
 * @returns {Total}
 */
function total(points, rule) {
  /** @type {Total} */
  const total = { seconds: 0, counts: {} };
  for (const point of points) {
    total.seconds += point.span_ms / 1000;
    const counts = rule ? Object.hasOwn(point.rules, rule) && point.rules[rule] : point.requests;
    for (const [outcome, count] of Object.entries(counts)) total.counts[outcome] = (total.counts[outcome] ?? 0) + count;
  }
  return total;
}
