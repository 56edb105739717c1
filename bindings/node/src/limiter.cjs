'use strict';
const { Decision } = require('./decision.cjs');
const { expectOptions, flatten, openEngine } = require('./translate.cjs');

/** @import { Attributes, LimiterOptions, Settlement } from './index.cjs' */

class Limiter {
  #engine;

  /** @param {LimiterOptions} options */
  constructor(options = {}) {
    expectOptions(options);
    this.#engine = openEngine(options, undefined, true);
  }

  /** @param {string | Attributes} [request] */
  check(request) {
    return this.#decide(request, true);
  }

  /** @param {string | Attributes} [request] */
  peek(request) {
    return this.#decide(request, false);
  }

  /**
   * @param {string} ticket
   * @param {Settlement} settlement
   */
  async settle(ticket, settlement = {}) {
    return this.#engine.settle(ticket, JSON.stringify(settlement));
  }

  /** @param {string} ticket */
  async renew(ticket) {
    return this.#engine.renew(ticket);
  }

  metrics() {
    return this.#engine.metrics();
  }

  /**
   * @param {string | Attributes | undefined} request
   * @param {boolean} charge
   */
  async #decide(request, charge) {
    const result = this.#engine.check(flatten(typeof request === 'string' ? { user: request } : request), charge);
    return new Decision(JSON.parse(typeof result === 'string' ? result : await result), this.#engine);
  }
}

module.exports = { Limiter };
