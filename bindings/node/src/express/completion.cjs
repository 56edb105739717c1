'use strict';
// Tells the engine how a request ended, if it holds a slot or its outcome counts.
const { watchSignIn } = require('./sign-in.cjs');

/** @import { Request, Response } from 'express' */
/** @import { Options } from '../index.cjs' */
/** @import { HeldDecision } from '../native.cjs' */

// How long a handler keeps its slot after its client has left.
const ABANDONED_MS = 60_000;
const POLL_MS = 20;

/** @type {(held: HeldDecision, req: Request, res: Response, wasSuccessful: Options['requestWasSuccessful']) => void} */
function finishLater(held, req, res, wasSuccessful) {
  const bodySizes = held.countsBytes ? measureBodies(req, res) : undefined;
  const signInFailure = wasSuccessful ? undefined : watchSignIn(req, res);
  whenDone(res, async (status) => {
    const [read, written] = bodySizes?.() ?? [];
    let success, failure;
    try {
      if (status && wasSuccessful) success = Boolean(await wasSuccessful(req, res));
      failure = status && signInFailure?.();
      if (failure === 'failed') success = false;
      // With no outcome, the request stays counted under `count: 'failures'` and `count: 'successes'` alike.
      if (failure === 'doubtful') status = undefined;
    } catch (error) {
      // The response has gone, so Express cannot report it.
      process.emitWarning(`cannot tell whether a request succeeded: ${error}`, 'Weirgate');
      status = undefined;
    }
    try {
      held.finish(status, success, read, written, failure !== 'unconfirmed');
    } catch (error) {
      process.emitWarning(String(error), 'Weirgate');
    }
  });
}

/**
 * Returns a function that gives the sizes of the request's body and the response's, once they have ended.
 * @type {(req: Request, res: Response) => () => [number, number]}
 */
function measureBodies(req, res) {
  const { socket, headers } = req;
  let read = Number(headers['content-length'] ?? 0);
  // Unlike `on`, this does not start the stream, so the handler still gets all of it.
  if (!read) req.prependListener('data', (chunk) => (read += Buffer.byteLength(chunk)));

  let [start, end] = [socket.bytesWritten, /** @type {number | undefined} */ (undefined)];
  // A pipelined response gets the socket when the one before it has ended, and passes it on when it has finished.
  if (!res.socket) res.once('socket', () => (start = socket.bytesWritten));
  res.prependOnceListener('finish', () => (end = socket.bytesWritten));
  return () => {
    const sent = Math.max(0, (end ?? socket.bytesWritten ?? start) - start - headSize(res));
    const declared = req.method === 'HEAD' ? 0 : Number(res.getHeader('Content-Length') ?? Infinity);
    return [read, Math.min(declared, sent)];
  };
}

/**
 * The status line and the headers that the application set. The few that Node adds by itself cannot be seen.
 * @param {Response} res
 */
function headSize(res) {
  const lines = Object.entries(res.getHeaders()).flatMap(([name, values]) => [values].flat().map((it) => `${name}: ${it}`));
  return [`HTTP/1.1 ${res.statusCode} ${res.statusMessage}`, ...lines, '', ''].join('\r\n').length;
}

/**
 * Calls `done` when the handler has finished. Express does not stop a handler whose client has left,
 * so leaving must not free its slot.
 * @type {(res: Response, done: (status?: number) => void) => void}
 */
function whenDone(res, done) {
  res.once('close', () => {
    if (res.headersSent) return done(res.statusCode);
    // A closed response emits nothing when it is ended.
    let [waited, isPiped] = [0, false];
    res.once('pipe', () => (isPiped = true));
    const timer = setInterval(() => {
      const hasAnswered = res.writableEnded || res.headersSent || isPiped;
      if (!hasAnswered && (waited += POLL_MS) < ABANDONED_MS) return;
      clearInterval(timer);
      done(hasAnswered ? res.statusCode : undefined);
    }, POLL_MS).unref();
  });
}

module.exports = { finishLater };
