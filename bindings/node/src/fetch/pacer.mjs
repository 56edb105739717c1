// Spaces one origin's requests so that its quota lasts: the same algorithm as pacer.rs in weirgate-client, which explains it.

/** @import { Quota } from './headers.mjs' */
/**
 * @typedef {object} Budget
 * @property {number} limit
 * @property {number} reported what the server last said remained
 * @property {number} remaining the same, less the requests sent since
 * @property {number} usage how far the quota falls for each of our requests
 * @property {number} resetAt
 * @property {number} refill what to assume after `resetAt`
 * @property {number} window
 */

const USAGE_DECAY = 0.9;
const UNKNOWN_LIMIT = Number.MAX_VALUE;

/** @type {(budget: Budget) => number} */
function pauseShare({ limit, remaining, usage }) {
  const scarcity = 1 - (2 * remaining) / limit;
  return Math.min(1, Math.max(0, (scarcity * (1 + usage)) / (1 + remaining)));
}

export class Pacer {
  #sent = 0;
  #lastSentAt = 0;
  #answered = 0;
  /** @type {Budget | undefined} */
  #budget;

  /** @param {number} maxDelay */
  readyAt(maxDelay) {
    if (!this.#budget) return -Infinity;
    const pause = Math.max(0, this.#budget.resetAt - this.#lastSentAt) * pauseShare(this.#budget);
    return this.#lastSentAt + Math.min(pause, maxDelay);
  }

  /**
   * Counts a request as sent, and returns its number.
   * @param {number} now
   */
  send(now) {
    const budget = this.#budget;
    if (budget) {
      if (now >= budget.resetAt) [budget.remaining, budget.resetAt] = [budget.refill, now + budget.window];
      budget.remaining = Math.max(0, budget.remaining - 1);
    }
    this.#lastSentAt = now;
    return ++this.#sent;
  }

  /**
   * @param {number} number the request that was answered
   * @param {Quota[]} quotas
   * @param {number | undefined} wait what a refusal asked for
   * @param {number} now
   * @param {number} longestWait the longest that the client would ever wait
   */
  learn(number, quotas, wait, now, longestWait) {
    if (number <= this.#answered) return;
    const [tightest] = quotas
      .filter((quota) => quota.reset <= longestWait)
      .map((quota) => this.#budgetFor(quota, number, now))
      .sort((a, b) => b.window * pauseShare(b) - a.window * pauseShare(a) || a.remaining - b.remaining);
    if (wait && wait <= longestWait) {
      const budget = tightest ?? this.#budgetFor({ limit: UNKNOWN_LIMIT, remaining: 0, reset: wait }, number, now);
      const refill = budget.limit * (wait / Math.max(budget.window, wait));
      this.#budget = { ...budget, remaining: 0, resetAt: now + wait, refill };
    } else {
      this.#budget = tightest;
    }
    this.#answered = number;
  }

  /** @type {(quota: Quota, number: number, now: number) => Budget} */
  #budgetFor = (quota, number, now) => {
    const old = this.#budget;
    const highestSeen = old && old.limit < UNKNOWN_LIMIT ? old.limit : 0;
    const limit = Math.max(1, quota.limit ?? Math.max(highestSeen, quota.remaining + 1));
    const usage =
      old?.limit === limit
        ? Math.max((old.reported - quota.remaining) / (number - this.#answered), old.usage * USAGE_DECAY, 1)
        : 1;
    const remaining = Math.max(0, quota.remaining - (this.#sent - number));
    const { reset } = quota;
    return { limit, reported: quota.remaining, remaining, usage, resetAt: now + reset, refill: limit, window: reset };
  };
}
