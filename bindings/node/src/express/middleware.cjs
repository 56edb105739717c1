'use strict';
const { subscribe } = process.getBuiltinModule('node:diagnostics_channel');
const { isNativeError } = process.getBuiltinModule('node:util').types;
const { Decision } = require('../decision.cjs');
const { testRun } = require('../engine.cjs');
const { optionsJson } = require('../translate.cjs');
const { finishLater } = require('./completion.cjs');
const { refuseOnePerRequest, watchRequests } = require('./in-handler.cjs');
const { engineOptions } = require('./options.cjs');
const { read } = require('./property.cjs');
const { writeHeaders, writeRefusalHeaders } = require('./response.cjs');
const { Settings } = require('./settings.cjs');

/** @import { NextFunction, Request, Response } from 'express' */
/** @import { Options, RateLimitHandler } from '../index.cjs' */
/** @import { HeldDecision, RawDecision } from '../native.cjs' */
/** @import { Binding } from './settings.cjs' */

// A subscriber would keep each test file's modules in memory.
if (!testRun) {
  watchRequests();
  // So a long quota with nowhere to last stops a server, and not a script that only imports the application.
  subscribe('tracing:net.server.listen:asyncStart', Settings.startAll);
}

/** @type {WeakMap<Request, Binding> | undefined} the last limiter that skipped a request, once any has */
let skippedBy;

/** The decision in `req.rateLimit`. It covers every limiter that the request has met. */
class RequestDecision extends Decision {
  #binding;
  #earlier;
  #text;

  /**
   * @param {string} text
   * @param {RawDecision} raw the same, parsed
   * @param {Binding} binding
   * @param {RequestDecision} [earlier]
   */
  constructor(text, raw, binding, earlier) {
    super(raw, binding.engine, earlier);
    this.#binding = binding;
    this.#earlier = earlier;
    this.#text = text;
  }

  /** @param {Request} req */
  static of(req) {
    const decision = read(req, 'rateLimit');
    return decision instanceof RequestDecision ? decision : undefined;
  }

  /** @type {(decision: RequestDecision | undefined, limiter: Binding['owner']) => boolean} */
  static covers = (decision, limiter) =>
    decision !== undefined && (decision.#binding.owner === limiter || RequestDecision.covers(decision.#earlier, limiter));

  /** @type {(decision: RequestDecision | undefined) => Binding | undefined} */
  static binding = (decision) => decision && decision.#binding;

  /** @type {(decision: RequestDecision | undefined) => string | undefined} */
  static text = (decision) => decision && decision.#text;
}

/**
 * One request on its way through one limiter.
 * @typedef {{ req: Request, res: Response, next: NextFunction, binding: Binding, earlier: RequestDecision | undefined }} Call
 */

/** @type {(options?: Options) => RateLimitHandler} */
function rateLimit(options = {}) {
  const rest = engineOptions(options);
  const { attributes, skip, handler, requestWasSuccessful } = options;
  // Limits of one name count together, however often they are made.
  let checkFirstUse = options.name ? undefined : refuseOnePerRequest(optionsJson(rest));
  const settings = new Settings(rest, attributes !== undefined);

  // A step waits for a promise only if it is given one, so the usual request makes none.

  /** @type {(req: Request, res: Response, next: NextFunction) => void} */
  function weirgate(req, res, next) {
    const earlier = RequestDecision.of(req);
    if (RequestDecision.covers(earlier, settings)) return next();
    try {
      checkFirstUse = void checkFirstUse?.(res);
      const binding = settings.bindingFor(req, skippedBy?.get(req) ?? RequestDecision.binding(earlier));
      proceed(skip?.(req, res), afterSkip, { req, res, next, binding, earlier });
    } catch (error) {
      next(asError(error));
    }
  }

  /** @type {Step<unknown>} */
  function afterSkip(skipped, call) {
    const { req, res, next, binding } = call;
    if (skipped) {
      (skippedBy ??= new WeakMap()).set(req, binding);
      return next();
    }
    skippedBy?.delete(req);
    proceed(binding.enabled ? attributes?.(req, res) : undefined, afterAttributes, call);
  }

  /** @type {Step<unknown>} */
  function afterAttributes(values, call) {
    const { req, binding, earlier } = call;
    const socket = read(req, 'socket');
    const peer = socket.remoteAddress;
    // A closed socket has forgotten its address, so its request could not be counted as its client's.
    if (!peer && socket.destroyed) return;
    proceed(binding.reader.admit(req, peer ?? '', values, RequestDecision.text(earlier)), afterDecision, call);
  }

  /** @type {Step<string | HeldDecision>} */
  function afterDecision(result, call) {
    const { req, res, next, binding, earlier } = call;
    const held = typeof result === 'string' ? undefined : result;
    if (held && res.destroyed) return held.finish();
    if (held) finishLater(held, req, res, requestWasSuccessful);

    const text = held ? held.text : String(result);
    /** @type {RawDecision} */
    const raw = JSON.parse(text);
    const [headers, waitMs] = raw[10];
    const decision = new RequestDecision(text, raw, binding, earlier);
    req.rateLimit = decision;
    if (!read(res, 'headersSent')) writeHeaders(headers, res);
    if (!decision.allowed) refuse(text, call);
    else if (waitMs) setTimeout(() => (res.destroyed ? held?.finish() : next()), waitMs);
    else next();
  }

  /** @type {Step<string>} */
  function refuse(decision, call) {
    const { req, res, next, binding } = call;
    if (res.headersSent) return void res.end();
    const { status, headers, body } = binding.engine.refusal(decision, req.headers.accept, req.headers.origin);
    res.statusCode = status;
    writeRefusalHeaders(headers, res, handler !== undefined);
    if (handler) proceed(handler(req, res, next), () => {}, call);
    else res.end(body);
  }

  return Object.assign(weirgate, { metrics: () => settings.metrics() });
}

/**
 * @template T
 * @typedef {(value: T, call: Call) => void} Step
 */

/** @type {<T>(value: T | PromiseLike<T>, step: Step<T>, call: Call) => void} */
function proceed(value, step, call) {
  if (typeof (/** @type {any} */ (value)?.then) !== 'function') return step(/** @type {any} */ (value), call);
  Promise.resolve(value)
    .then((settled) => step(settled, call))
    .catch((error) => call.next(asError(error)));
}

/**
 * Application code may throw `undefined`, and passing that to `next` would admit the request.
 * @param {unknown} error
 */
function asError(error) {
  return isNativeError(error) || error instanceof Error ? error : new Error('rate limiting failed', { cause: error });
}

module.exports = { rateLimit };
