'use strict';
// Tells the engine how a request ended, if it holds a slot or its outcome counts.

/** @import { Request, Response } from 'express' */
/** @import { Options } from './index.cjs' */
/** @import { HeldDecision } from './native.cjs' */

// How long a handler keeps its slot after its client has left.
const ABANDONED_MS = 60_000;

/** @type {(held: HeldDecision, req: Request, res: Response, wasSuccessful: Options['requestWasSuccessful']) => void} */
function finishLater(held, req, res, wasSuccessful) {
  const bytes = held.countsBytes ? countBytes(req, res) : undefined;
  whenDone(res, async (status) => {
    let success;
    try {
      if (status && wasSuccessful) success = Boolean(await wasSuccessful(req, res));
    } catch (error) {
      // The response has gone, so Express cannot report it. With no outcome, the request stays counted.
      process.emitWarning(`requestWasSuccessful threw: ${error}`, 'Weirgate');
      status = undefined;
    }
    try {
      held.finish(status, success, bytes?.read, bytes?.written);
    } catch (error) {
      process.emitWarning(String(error), 'Weirgate');
    }
  });
}

/** @type {(req: Request, res: Response) => { read: number, written: number }} */
function countBytes(req, res) {
  const declared = req.headers['content-length'];
  const bytes = { read: declared ? Number(declared) : req.readableLength, written: 0 };
  if (!declared) watch(req, 'push', (...chunk) => (bytes.read += size(...chunk)));
  for (const method of ['write', 'end']) watch(res, method, (...chunk) => (bytes.written += size(...chunk)));
  return bytes;
}

/** @type {(chunk?: any, encoding?: any) => number} */
function size(chunk, encoding) {
  return typeof chunk === 'string' ? Buffer.byteLength(chunk, encoding) : (chunk?.byteLength ?? 0);
}

/**
 * Calls `done` when the handler has finished. Express does not stop a handler whose client has left,
 * so leaving must not free its slot.
 * @type {(res: Response, done: (status?: number) => void) => void}
 */
function whenDone(res, done) {
  res.once('close', () => {
    if (res.headersSent) return done(res.statusCode);
    /** @type {NodeJS.Timeout | undefined} */
    let timer = setTimeout(() => end(undefined), ABANDONED_MS).unref();
    const end = (/** @type {number | undefined} */ status) => {
      if (timer) done(status);
      timer = void clearTimeout(timer);
    };
    for (const method of ['write', 'end']) watch(res, method, () => end(res.statusCode));
    watch(res, 'destroy', () => end(undefined));
  });
}

/**
 * Calls `before` with the arguments of each call of an object's method.
 * @type {(object: any, method: string, before: (...args: any[]) => unknown) => void}
 */
function watch(object, method, before) {
  const original = object[method];
  object[method] = (/** @type {unknown[]} */ ...args) => {
    before(...args);
    return Reflect.apply(original, object, args);
  };
}

module.exports = { finishLater };
