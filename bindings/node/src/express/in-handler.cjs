'use strict';
// Notices `rateLimit()` being called for each request, which would give each a limit of its own.
const { executionAsyncId } = process.getBuiltinModule('node:async_hooks');
const { subscribe } = process.getBuiltinModule('node:diagnostics_channel');
const { ServerResponse } = process.getBuiltinModule('node:http');

/** @type {object | undefined} the response to the request that arrived last */
let latest;
let latestAsyncId = -1;
/** @type {Map<string, WeakRef<object>>} by its options, the response for which a limiter was made */
const madeFor = new Map();

function watchRequests() {
  subscribe('http.server.request.start', (/** @type {any} */ { response }) => {
    latest = response;
    latestAsyncId = executionAsyncId();
  });
}

/**
 * To be called when a limiter is made. It returns a function to call with the limiter's first request.
 * @type {(options: string) => (res: object) => void}
 */
function refuseOnePerRequest(options) {
  if (latest && executionAsyncId() === latestAsyncId) note(options, latest);
  const arrivedBefore = latest && new WeakRef(latest);
  let isSameTurn = true;
  void Promise.resolve().then(() => (isSameTurn = false));
  return (res) => {
    if (res instanceof ServerResponse && (isSameTurn || arrivedBefore?.deref() === res)) note(options, res);
  };
}

/**
 * Once is no mistake: a serverless function may build its application during its first request.
 * @type {(options: string, res: object) => void}
 */
function note(options, res) {
  const first = madeFor.get(options);
  if (!first) madeFor.set(options, new WeakRef(res));
  else if (first.deref() !== res) {
    throw new Error(
      'rateLimit() was called while a request was being handled, so each request would get a new limit: ' +
        'call it once, at start-up, and pass the result to `app.use` or to a route',
    );
  }
}

module.exports = { refuseOnePerRequest, watchRequests };
