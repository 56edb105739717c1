'use strict';
// Reads from an Express request only what the policy needs.
const { attributeText, flatten } = require('./translate.cjs');

/** @import { Application, Request } from 'express' */
/** @import { Engine, Needs } from './native.cjs' */

// Documentation addresses, one in each family, which only a setting that trusts everyone would trust.
const UNTRUSTED_ADDRESSES = ['203.0.113.77', '2001:db8:77::77'];
const BEYOND_ANY_HOP_COUNT = 1000;

class RequestReader {
  #engine;
  /** @type {Needs} */
  #needs;
  /** @type {unknown} the last `trust proxy` setting that was found safe */
  #checkedTrust;

  /** @param {Engine} engine */
  constructor(engine) {
    this.#engine = engine;
    this.#needs = engine.needs();
  }

  /**
   * Whether Express trusts some proxy. Throws if it trusts everyone, since clients could then name themselves.
   * @param {Application | undefined} app
   */
  trustsProxy(app) {
    const setting = app?.settings['trust proxy'];
    if (!setting) return false;
    if (setting !== this.#checkedTrust) {
      const trusts = app?.settings['trust proxy fn'];
      if (UNTRUSTED_ADDRESSES.some((address) => trusts(address, BEYOND_ANY_HOP_COUNT))) this.#engine.refuseOpenProxy('trust proxy');
      this.#checkedTrust = setting;
    }
    return true;
  }

  /**
   * Reads the request now, and returns the call that decides it.
   * @param {Request} req
   * @param {unknown} attributes
   * @param {string | undefined} earlier the text of the previous limiter's decision
   * @returns {() => NonNullable<ReturnType<Engine['admit']>>}
   */
  read(req, attributes, earlier) {
    const needs = this.#needs;
    let values = flatten(attributes);
    const user = needs.user && !(values && 'user' in Object(attributes)) ? signedInUser(req) : undefined;
    if (user != null) (values ??= []).push('user', attributeText('user', user));

    /** @type {string[] | undefined} */
    let headers;
    for (const name of needs.headers) {
      const value = req.headers[name];
      if (value !== undefined) (headers ??= []).push(name, String(value));
    }
    const client = !needs.ownProxies && this.trustsProxy(req.app) ? req.ip : undefined;
    const peer = req.socket.remoteAddress ?? '';
    const method = needs.method ? req.method : '';
    const target = needs.target ? (req.originalUrl ?? req.url) : '';
    return () => {
      const result = this.#engine.admit(needs.version, method, target, peer, client, headers, values, earlier);
      if (result !== null) return result;
      this.#needs = this.#engine.needs();
      return this.read(req, attributes, earlier)();
    };
  }
}

/**
 * Where Passport, express-jwt and express-oauth2-jwt-bearer leave the user.
 * @param {Request & { user?: any, auth?: any }} req
 */
function signedInUser({ user, auth }) {
  const id = (typeof user === 'object' ? (user?.id ?? user?._id ?? user?.sub) : user) ?? auth?.sub ?? auth?.payload?.sub;
  if (id === false || id === '') return undefined;
  // A MongoDB ObjectId, for example.
  return typeof id === 'object' && id?.toString && id.toString !== Object.prototype.toString ? String(id) : id;
}

/**
 * Express replaces the prototypes of each request and response, after which V8 gives both a new hidden class for every
 * property that is added, and misses its caches on every access. Deleting a property makes it keep an object as a
 * dictionary instead, which is much faster here and for the rest of the request.
 * @type {(req: { url?: string }, res: { sendDate?: boolean }) => void}
 */
function speedUpAccess(req, res) {
  const [{ url }, { sendDate }] = [req, res];
  delete req.url;
  delete res.sendDate;
  req.url = url;
  res.sendDate = sendDate;
}

module.exports = { RequestReader, speedUpAccess };
