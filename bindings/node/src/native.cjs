'use strict';
// Loads the native part. Bundlers rewrite `require`, and in an ES module leave none for Node's own modules, so the
// package asks `process` for those.
const { existsSync } = process.getBuiltinModule('node:fs');
const { createRequire } = process.getBuiltinModule('node:module');
const { dirname, join, resolve } = process.getBuiltinModule('node:path');
const { findBuild } = require('./platform.cjs');

/**
 * A decision's JSON, as `encoded.rs` in weirgate-host writes it. Fields that only the engine reads are `unknown` here.
 * @typedef {[name: string, rule: string, limit: number, remaining: number, resetMs: number, shadow: boolean,
 *   ...unknown[]]} RawLimit
 * @typedef {[status: number, degraded: boolean, delayMs: number, retryAfterMs: number | null, deniedBy: string[],
 *   ticket: string | null, limits: RawLimit[], binding: number | null, now: unknown, hidden: unknown,
 *   http: [headers: (string | number)[], waitMs: number]]} RawDecision
 *
 * @typedef {{ text: string, countsBytes: boolean,
 *   finish(status?: number, success?: boolean, read?: number, written?: number, mayClear?: boolean): void }} HeldDecision
 * @typedef {{ version: number, headers: string[], method: boolean, target: boolean, user: boolean,
 *   limitsByUser: boolean, ownProxies: boolean }} Needs
 * @typedef {{ application?: string, testRun?: boolean, customAttributes: boolean, instance?: string, route?: string,
 *   formerName?: string, defaults?: string }} Setup `instance` is given for HTTP requests, and only for them
 * @typedef {{ forget(): void, advanceClock(milliseconds: number): void }} Memory
 *
 * Attributes and headers cross as flat lists: name, value, name, value.
 * @typedef {object} Engine
 * @property {() => boolean} enabled
 * @property {() => void} start
 * @property {() => string | null} store
 * @property {() => Needs} needs
 * @property {(setting: string) => void} refuseOpenProxy
 * @property {(version: number, method: string, target: string, mount?: string, peer?: string, client?: string,
 *   headers?: string[], attributes?: string[], earlier?: string) => string | HeldDecision | Promise<string | HeldDecision> | null} admit
 *   null if `version` is out of date
 * @property {(decision: string, accept?: string, origin?: string) =>
 *   { status: number, headers: string[], contentType?: string, body: string }} refusal
 * @property {(attributes: string[] | undefined, charge: boolean) => string | Promise<string>} check
 * @property {(ticket: string, settlement: string) => boolean | Promise<boolean>} settle
 * @property {(ticket: string) => boolean | Promise<boolean>} renew
 * @property {(attributes: string[], timeout?: number | string) => Waiter} waiter
 * @property {(attributes: string[] | undefined, length: number | string) => unknown} pause
 * @property {() => string[]} rules
 *
 * A step gives a decision's text, or the milliseconds to sleep before the next step.
 * @typedef {{ step(): string | number | Promise<string | number>, stepSync(): string | number, cancel(): void }} Waiter
 *
 * @typedef {object} Native
 * @property {() => void} closeAll
 * @property {() => void} leaveAll
 * @property {(engines: Engine[], action: string, attributes: string[] | undefined, options: string) => string | Promise<string>} call
 * @property {(engines: Engine[]) => string} metrics
 * @property {new (options: string, setup: Setup, memory: Memory) => Engine} Engine
 * @property {new (isPrivate: boolean) => Memory} Memory
 * @property {(number: number) => string} sharedText the text that a number stands for in a decision's headers
 * @property {() => string[]} preflightHeaders
 */

/** The package's folder. In a bundle this file is elsewhere, so the installed package is looked for. */
function packageFolder() {
  const here = typeof __dirname === 'string' ? dirname(__dirname) : undefined;
  const starts = [dirname(resolve(process.argv[1] ?? '.')), process.cwd()];
  const paths = starts.flatMap((folder) => createRequire(join(folder, 'index.js')).resolve.paths('weirgate') ?? []);
  const folders = [here, ...paths.map((path) => join(path, 'weirgate'))];
  const found = folders.find((folder) => folder && existsSync(join(folder, 'src', 'native.cjs')));
  if (found) return found;
  throw new Error(
    'weirgate has been bundled without its native library, and node_modules/weirgate is not deployed. Leave it out of ' +
      "the bundle and deploy it: `--external:weirgate` in esbuild, or `serverExternalPackages: ['weirgate']` in Next.js.",
  );
}

const file = findBuild(join(packageFolder(), 'prebuilds'));
/** @type {Native} */
const native = createRequire(file)(file);
module.exports = { native };
