'use strict';
const { Decision } = require('./decision.cjs');
const { expectOptions, flatten, openGate } = require('./translate.cjs');

/** @import { Attributes, LimiterOptions, Settlement } from './index.cjs' */

class Limiter {
  #gate;

  /** @param {LimiterOptions} options */
  constructor(options = {}) {
    expectOptions(options);
    this.#gate = openGate(options, undefined, true);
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
    return this.#gate.settle(ticket, JSON.stringify(settlement));
  }

  /** @param {string} ticket */
  async renew(ticket) {
    return this.#gate.renew(ticket);
  }

  metrics() {
    return this.#gate.metrics();
  }

  /**
   * @param {string | Attributes | undefined} request
   * @param {boolean} charge
   */
  async #decide(request, charge) {
    const answer = this.#gate.check(flatten(typeof request === 'string' ? { user: request } : request), charge);
    return new Decision(JSON.parse(typeof answer === 'string' ? answer : await answer), this.#gate);
  }
}

module.exports = { Limiter };
