'use strict';
// What the process is: which application, and whether a test runner runs it.
const { existsSync, readFileSync, realpathSync } = process.getBuiltinModule('node:fs');
const { dirname, join, resolve } = process.getBuiltinModule('node:path');

const RUNNER = /[\\/]node_modules[\\/](\.bin[\\/])?(_?mocha|jasmine|ava)([\\/]|$)/;
/** The files that `node --test` picks, and those named as other runners' are. */
const TEST_FILE = /[\\/](tests?|__tests__)[\\/]|[\\/._-](test|spec)\.\w+$|[\\/]test-[^\\/]*$/;

/** It never goes by an environment variable alone, because a real server may have inherited that from a test. */
function isTestRun() {
  const script = process.argv[1] ?? '';
  // Jest runs each file in a realm of its own, to which Node's functions are foreign.
  const isJest = 'JEST_WORKER_ID' in process.env && !(existsSync instanceof Function);
  const isNodeTest = 'NODE_TEST_CONTEXT' in process.env && TEST_FILE.test(script);
  return isJest || isNodeTest || '__vitest_worker__' in globalThis || RUNNER.test(script);
}

/** The name in the nearest package.json, or else the path of the main script. */
function applicationName() {
  const given = resolve(process.argv[1] ?? '');
  // A launcher such as `next start` is not the application.
  const isOwn = process.argv[1] && !/[\\/]node_modules[\\/]/.test(given);
  const script = isOwn ? (existsSync(given) ? realpathSync(given) : given) : undefined;
  return (script && packageName(dirname(script))) ?? packageName(process.cwd()) ?? script;
}

/** @type {(folder: string) => string | undefined} */
function packageName(folder) {
  const file = join(folder, 'package.json');
  const name = existsSync(file) ? JSON.parse(new TextDecoder().decode(readFileSync(file))).name : undefined;
  if (name && typeof name === 'string') return name;
  return dirname(folder) === folder ? undefined : packageName(dirname(folder));
}

module.exports = { applicationName, isTestRun };
