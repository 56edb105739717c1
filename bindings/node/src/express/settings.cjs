'use strict';
// Gives a route's limiter the store, proxies and other settings of its application's. Routers are often built before
// the application, so this waits until a request arrives or a server starts.
const { openEngine } = require('../engine.cjs');
const { optionsJson } = require('../translate.cjs');
const { RequestReader } = require('./request.cjs');

/** @import { Request } from 'express' */
/** @import { LimiterOptions } from '../index.cjs' */
/** @import { Engine } from '../native.cjs' */

/**
 * A limiter's engine under one set of inherited settings.
 * @typedef {object} Binding
 * @property {Engine} engine
 * @property {boolean} enabled
 * @property {InstanceType<typeof RequestReader>} reader
 * @property {Settings} owner
 * @property {LimiterOptions} handsOn the settings for the limiters that a request meets after this one
 */

let created = 0;
/** @type {Settings[]} the limiters that name a store or proxies */
const sources = [];
/** @type {Set<Settings>} the limiters whose store has yet to be opened */
const unstarted = new Set();

/** One `rateLimit()`, and an engine for each limiter that it inherits from. */
class Settings {
  #options;
  #setup;
  /** @type {Binding} */
  #alone;
  /** @type {Binding | undefined} for requests that have met no limiter before this one */
  #first;
  /** @type {Map<Binding, Binding>} */
  #after = new Map();
  /** @type {object | undefined} the application in which it first ran */
  #app;

  /**
   * @param {LimiterOptions} options
   * @param {boolean} customAttributes
   */
  constructor(options, customAttributes) {
    this.#options = options;
    this.#setup = { customAttributes, formerName: `express-${++created}` };
    this.#alone = this.#bind(undefined, false);
    const { engine } = this.#alone;
    if (engine.store()) engine.start();
    else unstarted.add(this);
    if (this.#store || options.trustedProxies != null) sources.push(this);
  }

  /** The store that it names, unless that is memory. */
  get #store() {
    const store = this.#alone.engine.store();
    return store && !/^\s*memory/i.test(store) ? store : undefined;
  }

  /** Opens every limiter's store, and throws if one cannot be used. */
  static startAll() {
    const source = sources.find((source) => source.#store);
    for (const limiter of unstarted) (source ? limiter.#bind(source.#options, false) : limiter.#alone).engine.start();
    unstarted.clear();
  }

  /**
   * @param {Request} req
   * @param {Binding | undefined} earlier that of the last limiter that the request has met
   */
  bindingFor(req, earlier) {
    if (!earlier) return (this.#first ??= this.#bindFirst(req));
    let binding = this.#after.get(earlier);
    if (!binding) this.#after.set(earlier, (binding = this.#bindOnUse(req, earlier.handsOn)));
    return binding;
  }

  metrics() {
    return (this.#first ?? [...this.#after.values()][0] ?? this.#alone).engine.metrics();
  }

  /**
   * With `app.use('/api', ...)`, a request for `/login` never meets the application's limiter. The route's then takes
   * Redis and the proxies' addresses from the process's other limiters, unless they are known to serve another
   * application. A count of hops is not taken, because in the wrong application it would believe any client.
   * @param {Request} req
   */
  #bindFirst(req) {
    const isForPart = req.route || req.baseUrl;
    const others = isForPart ? sources.filter((it) => it !== this && [undefined, rootOf(req.app)].includes(it.#app)) : [];
    const onRedis = others.find((source) => /^\s*(redis|valkey)/i.test(source.#store ?? ''));
    const addresses = others.map((source) => source.#options.trustedProxies).find(isAddressList);
    if (!onRedis && !addresses) return this.#bindOnUse(req, undefined);
    return this.#bindOnUse(req, { ...(onRedis && onRedis.#options), trustedProxies: addresses ?? [] });
  }

  /**
   * @param {Request} req
   * @param {LimiterOptions | undefined} inherited
   */
  #bindOnUse(req, inherited) {
    this.#app ??= rootOf(req.app);
    unstarted.delete(this);
    return this.#bind(inherited, Boolean(req.route));
  }

  /**
   * @param {LimiterOptions | undefined} inherited
   * @param {boolean} isOnRoute
   * @returns {Binding}
   */
  #bind(inherited, isOnRoute) {
    // Switching one limit off must not switch off another.
    const defaults = inherited && optionsJson({ ...inherited, enabled: undefined });
    const engine = !defaults && this.#alone ? this.#alone.engine : openEngine(this.#options, { ...this.#setup, defaults });
    const handsOn = isOnRoute ? { ...inherited } : { ...inherited, ...this.#options };
    return { engine, enabled: engine.enabled(), reader: new RequestReader(engine), owner: this, handsOn };
  }
}

/** @type {(app: any) => object} */
function rootOf(app) {
  return app?.parent ? rootOf(app.parent) : app;
}

/** @param {unknown} proxies */
function isAddressList(proxies) {
  return Array.isArray(proxies) || (typeof proxies === 'string' && !/^\s*\d+\s*$/.test(proxies));
}

module.exports = { Settings };
