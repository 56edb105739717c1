'use strict';
// A user may be signed in after the point where limits run. In Fastify and NestJS, a limit that counts by user waits for
// them. Where it cannot, the application is warned.
const { carriesPassword } = require('./sign-in.cjs');

/** @import { Middleware } from './middleware.cjs' */
/** @import { ServerExchange } from './respond.cjs' */
/** @typedef {InstanceType<typeof Middleware>[]} Limits */

/** A route's limits, by when they decide. */
class Stages {
  /** @param {Limits} limits */
  constructor(limits) {
    this.all = limits;
    this.early = limits.filter((limit) => !limit.waitsForUser);
    this.late = limits.filter((limit) => limit.waitsForUser);
  }

  /**
   * Whether the late limits must wait. A request with a password never waits: a correct guess would then count under its
   * user, and pass however many wrong guesses its address had made.
   * @param {ServerExchange} exchange
   */
  mustWait(exchange) {
    return this.late.some((limit) => limit.waitsForUser?.()) && exchange.user == null && !carriesPassword(exchange.args[0]);
  }
}

let hasWarned = false;

/**
 * Whether to look for a user again once the request has been handled. Only a token is taken for a sign-in that came too
 * late, because a request with a password or a cookie may itself begin a session.
 * @type {(authorization: string | null | undefined, exchange: { user: unknown }) => boolean}
 */
function mayMissUser(authorization, exchange) {
  return !hasWarned && Boolean(authorization) && /^bearer /i.test(String(authorization)) && exchange.user == null;
}

/** @param {{ user: unknown }} exchange one that had no user when its limit ran */
function warnIfUserCame({ user }) {
  if (hasWarned || user == null) return;
  hasWarned = true;
  process.emitWarning(
    'a limit runs before your authentication, so it counts signed-in users by their address: add it after your ' +
      "authentication, or give it `key: 'ip'` if you mean to count addresses",
    'Weirgate',
  );
}

module.exports = { mayMissUser, Stages, warnIfUserCame };
