'use strict';
// Notices a limiter being made for each request, which would give each a limit of its own.
const { executionAsyncId } = process.getBuiltinModule('node:async_hooks');
const { subscribe } = process.getBuiltinModule('node:diagnostics_channel');
const { ServerResponse } = process.getBuiltinModule('node:http');
const { testRun } = require('./engine.cjs');

/** @type {object | undefined} the response to the request that arrived last */
let latest;
let latestAsyncId = -1;
/** @type {Map<string, WeakRef<object>>} by its options, the response for which a limiter was made */
const madeFor = new Map();

// A subscriber would keep each test file's modules in memory.
if (!testRun) {
  subscribe('http.server.request.start', (/** @type {any} */ { response }) => {
    latest = response;
    latestAsyncId = executionAsyncId();
  });
}

/**
 * To be called when a limiter is made. It returns a function to call with the response to the limiter's first request.
 * @type {(maker: string, options: string) => (res?: object) => void}
 */
function refuseOnePerRequest(maker, options) {
  if (latest && executionAsyncId() === latestAsyncId) note(maker, options, latest);
  const arrivedBefore = latest && new WeakRef(latest);
  let isSameTurn = true;
  void Promise.resolve().then(() => (isSameTurn = false));
  return (res = latest) => {
    if (res instanceof ServerResponse && (isSameTurn || arrivedBefore?.deref() === res)) note(maker, options, res);
  };
}

/**
 * Throws only the second time, because a serverless function may build its application during its first request.
 * @type {(maker: string, options: string, res: object) => void}
 */
function note(maker, options, res) {
  const first = madeFor.get(options);
  if (!first) madeFor.set(options, new WeakRef(res));
  else if (first.deref() !== res) {
    throw new Error(
      `${maker} was called while a request was being handled, so each request would get a new limit: ` +
        'call it once, at start-up, and use the result for every request',
    );
  }
}

module.exports = { refuseOnePerRequest };
