'use strict';
const { inBatch } = require('./batch.cjs');
const { Decision } = require('./decision.cjs');
const { finishLater } = require('./express-completion.cjs');
const { engineOptions } = require('./express-options.cjs');
const { RequestReader, speedUpAccess } = require('./express-request.cjs');
const { openEngine } = require('./translate.cjs');

/** @import { Application, NextFunction, Request, Response } from 'express' */
/** @import { Options, RateLimitHandler } from './index.cjs' */
/** @import { Engine, HeldDecision, RawDecision } from './native.cjs' */

const EXPOSE = 'Access-Control-Expose-Headers';

let created = 0;

/** The decision in `req.rateLimit`. It covers every limiter that the request has met. */
class RequestDecision extends Decision {
  /** @type {Engine[]} */
  #engines;
  #text;

  /**
   * @param {string} text
   * @param {RawDecision} raw the same, parsed
   * @param {Engine} engine
   * @param {RequestDecision} [earlier]
   */
  constructor(text, raw, engine, earlier) {
    super(raw, engine, earlier);
    this.#engines = earlier ? [...earlier.#engines, engine] : [engine];
    this.#text = text;
  }

  /** @param {Request} req */
  static of(req) {
    const decision = req.rateLimit;
    return decision instanceof RequestDecision ? decision : undefined;
  }

  /** @type {(decision: RequestDecision | undefined, engine: Engine) => boolean} */
  static covers = (decision, engine) => decision !== undefined && decision.#engines.includes(engine);

  /** @type {(decision: RequestDecision | undefined) => string | undefined} */
  static text = (decision) => decision && decision.#text;
}

/** @type {(options?: Options) => RateLimitHandler} */
function rateLimit(options = {}) {
  const rest = engineOptions(options);
  const { attributes, skip, handler, requestWasSuccessful } = options;
  const engine = openEngine(rest, `express-${++created}`, attributes !== undefined);
  const reader = new RequestReader(engine);
  const enabled = engine.enabled();

  // A step waits for a promise only if it is given one, so the usual request makes none.

  /** @type {(req: Request, res: Response, next: NextFunction) => void} */
  function weirgate(req, res, next) {
    speedUpAccess(req, res);
    if (RequestDecision.covers(RequestDecision.of(req), engine)) next();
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
      reader.read(req, values, RequestDecision.text(RequestDecision.of(req))),
      (result) => proceed(result, afterDecision, req, res, next),
      (error) => next(asError(error)),
    );
  }

  /** @type {Step<string | HeldDecision>} */
  function afterDecision(result, req, res, next) {
    const held = typeof result === 'string' ? undefined : result;
    if (held && res.destroyed) return held.finish();
    if (held) finishLater(held, req, res, requestWasSuccessful);

    const text = held ? held.text : String(result);
    /** @type {RawDecision} */
    const raw = JSON.parse(text);
    const [headers, body, waitMs] = raw[10];
    const decision = new RequestDecision(text, raw, engine, RequestDecision.of(req));
    req.rateLimit = decision;
    if (!res.headersSent) writeHeaders(headers, res);
    if (!decision.allowed) refuse(decision.status, body, req, res, next);
    else if (waitMs) setTimeout(() => (res.destroyed ? held?.finish() : next()), waitMs);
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
    metrics: () => engine.metrics(),
  });
}

/** @type {(headers: string[], res: Response) => void} */
function writeHeaders(headers, res) {
  for (let at = 0; at < headers.length; at += 2) {
    const [name, value] = [headers[at], headers[at + 1]];
    // The application's CORS middleware may have exposed headers of its own.
    const exposed = name === EXPOSE ? res.getHeader(name) : undefined;
    if (!exposed) res.setHeader(name, value);
    else if (!String(exposed).includes(value)) res.setHeader(name, `${exposed}, ${value}`);
  }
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
 * Application code may throw `undefined`, and passing that to `next` would admit the request.
 * @param {unknown} error
 */
function asError(error) {
  return error instanceof Error ? error : new Error('rate limiting failed', { cause: error });
}

module.exports = { rateLimit };
