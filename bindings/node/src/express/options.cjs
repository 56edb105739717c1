'use strict';
const { expectOptions } = require('../translate.cjs');

/** @import { Options } from '../index.cjs' */

const HOOKS = ['attributes', 'skip', 'handler', 'requestWasSuccessful'];

/** What to write in place of express-rate-limit's options. */
const REPLACEMENTS = new Map([
  ['windowMs', "limit: '100/15m'"],
  ['max', "limit: '100/15m'"],
  ['keyGenerator', 'attributes: (req) => ({ user: ... })'],
  ['identifier', 'name'],
  ['ipv6Subnet', 'ipv6Prefix'],
  ['message', 'handler'],
  ['statusCode', 'handler'],
  ['legacyHeaders', 'headers'],
  ['standardHeaders', 'headers'],
  ['skipSuccessfulRequests', "count: 'failures'"],
  ['skipFailedRequests', "count: 'successes'"],
  ['passOnStoreError', "onStoreFailure: 'allow'"],
]);

/**
 * Checks the options that only Express has, and returns the rest.
 * @type {(options: Options) => object}
 */
function engineOptions(options) {
  expectOptions(options);
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (REPLACEMENTS.has(name)) throw new TypeError(`unknown option \`${name}\`; use \`${REPLACEMENTS.get(name)}\``);
    if (HOOKS.includes(name) && typeof value !== 'function') throw new TypeError(`option \`${name}\` must be a function`);
  }
  return Object.fromEntries(given.filter(([name]) => !HOOKS.includes(name)));
}

module.exports = { engineOptions };
