'use strict';
// Decides together the requests that arrive in one turn of the event loop. One at a time, each decision finds the
// processor's caches emptied by the request before it, and costs several times as much.
const { setImmediate } = require('node:timers');

/** @typedef {{ work: () => unknown, done: boolean, value: unknown, error: unknown }} Job */

/** @type {Job[]} */
let waiting = [];

/**
 * Runs `work` later in this turn, back to back with other callers', and then `resume` in the caller's own async context.
 * @type {<T>(work: () => T, resume: (value: T) => void, fail: (error: unknown) => void) => void}
 */
function inBatch(work, resume, fail) {
  /** @type {Job} */
  const job = { work, done: false, value: undefined, error: undefined };
  waiting.push(job);
  setImmediate(() => {
    if (!job.done) runWaiting();
    if (job.error) return fail(job.error);
    try {
      resume(/** @type {any} */ (job.value));
    } catch (error) {
      fail(error);
    }
  });
}

function runWaiting() {
  const jobs = waiting;
  waiting = [];
  for (const job of jobs) {
    job.done = true;
    try {
      job.value = job.work();
    } catch (error) {
      job.error = error;
    }
  }
}

module.exports = { inBatch };
