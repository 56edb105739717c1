'use strict';
// Carries out an admission around a function that returns a web-standard `Response`.
const { report } = require('../middleware/completion.cjs');
const { AccountError } = require('../translate.cjs');
const { measureRequest, whenRead } = require('./bodies.cjs');

/** @import { Admission, Refusal } from '../index.cjs' */
/** @import { Middleware } from '../middleware/middleware.cjs' */
/** @import { WebExchange } from './exchange.cjs' */

/** @type {WeakMap<object, Admission[]>} by a request's latest decision, what each limiter that it has met said */
const admissions = new WeakMap();

/**
 * @param {InstanceType<typeof Middleware>} middleware
 * @param {InstanceType<typeof WebExchange>} exchange
 * @param {() => Promise<Response> | Response} handle
 * @returns {Promise<Response>}
 */
async function respond(middleware, exchange, handle) {
  let admission;
  try {
    admission = await middleware.admit(exchange);
  } catch (error) {
    if (error instanceof AccountError) return exchange.adopt(new Response(error.message, { status: error.statusCode }));
    throw error;
  }
  if (!admission) return handle();
  const all = (exchange.decision && admissions.get(exchange.decision)) ?? [];
  const isOutermost = all.push(admission) === 1;
  admissions.set(admission.decision, all);
  const received = admission.countsBytes ? measureRequest(exchange) : undefined;
  exchange.decision = admission.decision;

  let response;
  try {
    const { refusal } = admission;
    response = refusal ? exchange.adopt(await refuse(refusal, middleware.hooks.handler, exchange.args)) : await handle();
  } catch (error) {
    admission.finish({ status: 500, requestBytes: received?.() });
    throw error;
  }
  if (admission.needsFinish) response = await finishWith(response, admission, received, middleware, exchange);
  // A later limiter's headers cover the earlier ones too, so they are written last.
  return isOutermost && response ? withHeaders(response, all) : response;
}

/** @type {(refusal: Refusal, handler: Function | undefined, args: unknown[]) => Promise<Response>} */
async function refuse({ status, headers, body }, handler, args) {
  const type = headers['Content-Type'];
  if (!handler) return new Response(body || null, { status, headers: type ? { 'Content-Type': type } : {} });
  const own = await handler(...args);
  return own.status === 200 ? new Response(own.body, { status, headers: own.headers }) : own;
}

/**
 * Reports the outcome: at once, or when the body has been sent if a slot or a size depends on that.
 * @param {Response} response
 * @param {Admission} admission
 * @param {(() => number) | undefined} received
 * @param {InstanceType<typeof Middleware>} middleware
 * @param {InstanceType<typeof WebExchange>} exchange
 */
async function finishWith(response, admission, received, { hooks: { requestWasSuccessful } }, { args, request }) {
  const finish = (/** @type {number} */ responseBytes) =>
    report(admission, { requestBytes: received?.(), responseBytes }, async () => ({
      status: response?.status,
      success: requestWasSuccessful && Boolean(await requestWasSuccessful(args[0], response)),
    }));
  // No server reads the body of its answer to HEAD, nor one whose client has left.
  const isRead = request.method !== 'HEAD' && !request.signal.aborted;
  if (!((admission.holdsSlot || admission.countsBytes) && isRead && response?.body)) {
    await finish(0);
    return response;
  }
  return new Response(whenRead(response.body, request.signal, finish), response);
}

/** @type {(response: Response, admissions: Admission[]) => Response} */
function withHeaders(response, admissions) {
  const write = (/** @type {Response} */ to) => {
    for (const admission of admissions) admission.setHeaders(to.headers);
    return to;
  };
  try {
    return write(response);
  } catch {
    // The headers of a response from `fetch` or `Response.redirect` cannot be changed, and only trying tells.
    return write(new Response(response.body, response));
  }
}

module.exports = { respond };
