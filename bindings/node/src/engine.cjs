'use strict';
// Opens engines, with all that the native part needs to know about this application.
const { applicationName, isTestRun } = require('./application.cjs');
const { native } = require('./native.cjs');
const { closeOnSigterm } = require('./stopping.cjs');
const { optionsJson } = require('./translate.cjs');

/** @import { Engine, Setup } from './native.cjs' */

const testRun = isTestRun();
// A runner loads this module again for each test file, and may run many files in one process.
const memory = new native.Memory(testRun);
/** @type {string | undefined} */
let application;

/** @type {(options: object, setup: Setup) => Engine} */
function openEngine(options, setup) {
  application ??= applicationName();
  if (!testRun) closeOnSigterm();
  return new native.Engine(optionsJson(options), { ...setup, application, testRun }, memory);
}

function forgetMemory() {
  memory.forget();
}

/** @param {number} milliseconds */
function advanceClock(milliseconds) {
  if (!Number.isFinite(milliseconds) || milliseconds < 0) {
    throw new TypeError('advanceClock takes a number of milliseconds, 0 or more');
  }
  memory.advanceClock(milliseconds);
}

module.exports = { advanceClock, forgetMemory, openEngine, testRun };
