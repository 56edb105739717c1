'use strict';
const { Decision } = require('./decision.cjs');
const { openEngine } = require('./engine.cjs');
const { attributeText, expectOptions, flatten } = require('./translate.cjs');

/** @import { Attributes, LimiterOptions, Settlement } from './index.cjs' */

class Limiter {
  #engine;

  /** @param {LimiterOptions} options */
  constructor(options = {}) {
    expectOptions(options);
    this.#engine = openEngine(options, { customAttributes: true });
  }

  /** @param {string | number | Attributes} [request] */
  check(request) {
    return this.#decide(request, true);
  }

  /** @param {string | number | Attributes} [request] */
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
   * @param {string | number | Attributes | undefined} request
   * @param {boolean} charge
   */
  async #decide(request, charge) {
    const isBare = request != null && typeof request !== 'object';
    const result = this.#engine.check(isBare ? ['', attributeText('key', request)] : flatten(request), charge);
    return new Decision(JSON.parse(typeof result === 'string' ? result : await result), this.#engine);
  }
}

module.exports = { Limiter };
