'use strict';
// Reads from an Express request only what the policy needs.
const { native } = require('../native.cjs');
const { attributeText, flatten } = require('../translate.cjs');
const { read } = require('./property.cjs');

/** @import { Application, Request } from 'express' */
/** @import { Engine, Needs } from '../native.cjs' */

const PREFLIGHT_HEADERS = native.preflightHeaders();
// Documentation addresses, one in each family, which only a setting that trusts everyone would trust.
const UNTRUSTED_ADDRESSES = ['203.0.113.77', '2001:db8:77::77'];
const BEYOND_ANY_HOP_COUNT = 100;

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
   * Asks the engine to decide a request.
   * @param {Request} req
   * @param {string} peer
   * @param {unknown} attributes
   * @param {string | undefined} earlier the text of the previous limiter's decision
   * @returns {NonNullable<ReturnType<Engine['admit']>>}
   */
  admit(req, peer, attributes, earlier) {
    const needs = this.#needs;
    let values = flatten(attributes);
    const user = needs.user && !(values && 'user' in Object(attributes)) ? signedInUser(req) : undefined;
    if (user != null) (values ??= []).push('user', attributeText('user', user));

    const method = read(req, 'method') ?? '';
    const given = read(req, 'headers');
    /** @type {string[] | undefined} */
    let headers;
    for (const name of method === 'OPTIONS' ? new Set([...needs.headers, ...PREFLIGHT_HEADERS]) : needs.headers) {
      const value = given[name];
      if (value !== undefined) (headers ??= []).push(name, String(value));
    }
    const client = !needs.ownProxies && this.#trustsProxy(read(req, 'app')) ? req.ip : undefined;
    const target = needs.target ? (req.originalUrl ?? req.url) : '';
    // The first releases of Express 4 have no `baseUrl`.
    const mount = needs.target ? (req.baseUrl ?? target.slice(0, -req.url.length)) : '';
    const result = this.#engine.admit(needs.version, method, target, mount, peer, client, headers, values, earlier);
    if (result !== null) return result;
    this.#needs = this.#engine.needs();
    return this.admit(req, peer, attributes, earlier);
  }

  /**
   * Whether Express trusts some proxy. Throws if it trusts everyone, since clients could then name themselves.
   * @param {Application | undefined} app
   */
  #trustsProxy(app) {
    const setting = app?.get('trust proxy');
    if (!app || !setting) return false;
    if (setting !== this.#checkedTrust) {
      if (UNTRUSTED_ADDRESSES.some((address) => believes(app, address))) this.#engine.refuseOpenProxy('trust proxy');
      this.#checkedTrust = setting;
    }
    return true;
  }
}

/**
 * Whether `req.ip` would be the address that a client wrote, after passing any number of strangers.
 * @type {(app: Application, stranger: string) => boolean}
 */
function believes(app, stranger) {
  const [claimed, socket] = ['198.51.100.77', { remoteAddress: stranger }];
  const headers = { 'x-forwarded-for': claimed + `, ${stranger}`.repeat(BEYOND_ANY_HOP_COUNT) };
  const { request } = /** @type {Application & { request: object }} */ (app);
  const properties = Object.getOwnPropertyDescriptors({ app, headers, socket, connection: socket });
  return Object.create(request, properties).ip === claimed;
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

module.exports = { RequestReader };
