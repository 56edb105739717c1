'use strict';

/** @import { Engine, RawDecision } from './native.cjs' */
/** @import { Settlement } from './index.cjs' */

class Decision {
  #engine;
  /** @type {Decision | undefined} the previous limiter's decision, which settles its own ticket */
  #earlier;
  #resetAt;

  /**
   * @param {RawDecision} raw
   * @param {Engine} engine
   * @param {Decision} [earlier]
   */
  constructor(raw, engine, earlier) {
    this.#engine = engine;
    this.#earlier = earlier;
    this.allowed = raw[0] === 200;
    this.status = raw[0];
    this.degraded = raw[1];
    this.delayMs = raw[2];
    this.retryAfterMs = raw[3];
    this.deniedBy = raw[4];
    this.ticket = raw[5] ?? undefined;
    this.limits = raw[6].map((it) => ({ name: it[0], rule: it[1], limit: it[2], remaining: it[3], resetMs: it[4], shadow: it[5] }));
    const binding = raw[7] === null ? undefined : this.limits[raw[7]];
    this.limit = binding?.limit;
    this.remaining = binding?.remaining;
    this.#resetAt = binding && Date.now() + binding.resetMs;
  }

  get used() {
    return this.limit === undefined ? undefined : this.limit - (this.remaining ?? 0);
  }

  get resetTime() {
    return this.#resetAt === undefined ? undefined : new Date(this.#resetAt);
  }

  /**
   * @param {Settlement} settlement
   * @returns {Promise<boolean>}
   */
  async settle(settlement) {
    const earlier = (await this.#earlier?.settle(settlement)) ?? false;
    if (!this.ticket || this.ticket === this.#earlier?.ticket) return earlier;
    return (await this.#engine.settle(this.ticket, JSON.stringify(settlement))) || earlier;
  }
}

module.exports = { Decision };
