'use strict';
const { inBatch } = require('./batch.cjs');
const { Decision } = require('./decision.cjs');
const { finishLater } = require('./express-ending.cjs');
const { engineOptions } = require('./express-options.cjs');
const { RequestReader, speedUpAccess } = require('./express-request.cjs');
const { native } = require('./native.cjs');
const { openGate } = require('./translate.cjs');

/** @import { Application, NextFunction, Request, Response } from 'express' */
/** @import { Options, RateLimitHandler } from './index.cjs' */
/** @import { Gate, Held, RawDecision } from './native.cjs' */

const EXPOSE = 'access-control-expose-headers';

let created = 0;

/** What the limiters that a request has met know about it. */
class Visit extends Decision {
  #gate;
  #earlier;
  /** @type {string[]} */
  #headers;

  /**
   * @param {RawDecision} raw
   * @param {Gate} gate
   * @param {Visit} [earlier]
   */
  constructor(raw, gate, earlier) {
    super(raw, gate, earlier);
    this.#gate = gate;
    this.#earlier = earlier;
    this.#headers = earlier ? native.stackHeaders(earlier.#headers, raw[8]) : raw[8];
  }

  /** @param {Request} req */
  static of(req) {
    const visit = req.rateLimit;
    return visit instanceof Visit ? visit : undefined;
  }

  /** @type {(visit: Visit | undefined, gate: Gate) => boolean} */
  static met = (visit, gate) => visit !== undefined && (visit.#gate === gate || Visit.met(visit.#earlier, gate));

  /** @type {(visit: Visit, res: Response) => void} */
  static writeHeaders = (visit, res) => {
    const headers = visit.#headers;
    for (let at = 0; at < headers.length; at += 2) {
      const [name, value] = [headers[at], headers[at + 1]];
      // The application's CORS middleware may have exposed headers of its own.
      const others = name.length === EXPOSE.length ? res.getHeader(EXPOSE) : undefined;
      res.setHeader(name, others ? native.stackHeaders([name, String(others)], [name, value])[1] : value);
    }
  };
}

/** @type {(options?: Options) => RateLimitHandler} */
function rateLimit(options = {}) {
  const rest = engineOptions(options);
  const { attributes, skip, handler, requestWasSuccessful } = options;
  const gate = openGate(rest, `express-${++created}`, attributes !== undefined);
  const reader = new RequestReader(gate);
  const enabled = gate.enabled();

  // A step waits for a promise only if it is given one, so the usual request makes none.

  /** @type {(req: Request, res: Response, next: NextFunction) => void} */
  function weirgate(req, res, next) {
    speedUpAccess(req, res);
    if (Visit.met(Visit.of(req), gate)) next();
    else proceed(skip?.(req, res), afterSkip, req, res, next);
  }

  /** @type {Step<unknown>} */
  function afterSkip(skipped, req, res, next) {
    if (skipped) next();
    else proceed(enabled ? attributes?.(req, res) : undefined, afterAttributes, req, res, next);
  }

  /** @type {Step<unknown>} */
  function afterAttributes(values, req, res, next) {
    // A closed socket has forgotten its address, so its request could not be counted as its client's.
    if (req.socket.destroyed && !req.socket.remoteAddress) return;
    inBatch(
      reader.read(req, values),
      (answer) => proceed(answer, afterDecision, req, res, next),
      (error) => next(asError(error)),
    );
  }

  /** @type {Step<string | Held>} */
  function afterDecision(answer, req, res, next) {
    const held = typeof answer === 'string' ? undefined : answer;
    if (held && res.destroyed) return held.finish();
    if (held) finishLater(held, req, res, requestWasSuccessful);

    /** @type {RawDecision} */
    const raw = JSON.parse(held ? held.text : String(answer));
    const visit = new Visit(raw, gate, Visit.of(req));
    req.rateLimit = visit;
    if (!res.headersSent) Visit.writeHeaders(visit, res);
    if (!visit.allowed) refuse(visit.status, raw[9], req, res, next);
    else if (visit.delayMs) setTimeout(() => (res.destroyed ? held?.finish() : next()), visit.delayMs);
    else next();
  }

  /** @type {(status: number, body: string, req: Request, res: Response, next: NextFunction) => void} */
  function refuse(status, body, req, res, next) {
    if (res.headersSent) return void res.end();
    res.statusCode = status;
    if (handler) proceed(handler(req, res, next), () => {}, req, res, next);
    else res.setHeader('Content-Type', 'application/problem+json').end(body);
  }

  // `app.use` takes anything with `handle` and `set` for an application, and tells it where it is mounted.
  // That is the only way to see a bad proxy setting at start-up and not at the first request.
  return Object.assign(weirgate, {
    handle: weirgate,
    set() {},
    emit: (/** @type {string} */ _, /** @type {Application} */ app) => void reader.trustsProxy(app),
    metrics: () => gate.metrics(),
  });
}

/**
 * @template T
 * @typedef {(value: T, req: Request, res: Response, next: NextFunction) => void} Step
 */

/** @type {<T>(value: T | PromiseLike<T>, step: Step<T>, req: Request, res: Response, next: NextFunction) => void} */
function proceed(value, step, req, res, next) {
  if (typeof (/** @type {any} */ (value)?.then) !== 'function') return step(/** @type {any} */ (value), req, res, next);
  Promise.resolve(value)
    .then((settled) => step(settled, req, res, next))
    .catch((error) => next(asError(error)));
}

/**
 * `next` with no error would admit the request.
 * @param {unknown} error
 */
function asError(error) {
  return error instanceof Error ? error : new Error('rate limiting failed', { cause: error });
}

module.exports = { rateLimit };
