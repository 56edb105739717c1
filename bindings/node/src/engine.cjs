'use strict';
// Opens engines, with all that the native part needs to know about this application.
const { subscribe } = process.getBuiltinModule('node:diagnostics_channel');
const { applicationName, isTestRun } = require('./application.cjs');
const { native } = require('./native.cjs');
const { closeWhenStopped } = require('./stopping.cjs');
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
  if (!testRun) closeWhenStopped();
  return new native.Engine(optionsJson(options), { ...setup, application, testRun }, memory);
}

/**
 * Calls `start` whenever a server begins to listen. So a long quota with nowhere to last stops a server, and not a script
 * that only imports the application.
 * @param {() => void} start
 */
function onListen(start) {
  // A subscriber would keep each test file's modules in memory.
  if (!testRun) subscribe('tracing:net.server.listen:asyncStart', start);
}

/** @type {Set<WeakRef<Engine>>} */
const unstarted = new Set();
const collected = new FinalizationRegistry((/** @type {WeakRef<Engine>} */ engine) => unstarted.delete(engine));
onListen(() => unstarted.forEach((engine) => unstarted.delete(engine) && engine.deref()?.start()));

/**
 * Opens an engine's store: now if one is named, and otherwise when a server listens or at the first decision.
 * @param {Engine} engine
 */
function startWithServer(engine) {
  if (engine.store()) return engine.start();
  const reference = new WeakRef(engine);
  unstarted.add(reference);
  collected.register(engine, reference);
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

module.exports = { advanceClock, forgetMemory, onListen, openEngine, startWithServer, testRun };
