'use strict';
const { existsSync } = require('node:fs');
const { join } = require('node:path');

/**
 * A decision's JSON, as `encoded.rs` in weirgate-host writes it. Fields that only the engine reads are `unknown` here.
 * @typedef {[name: string, rule: string, limit: number, remaining: number, resetMs: number, shadow: boolean,
 *   ...unknown[]]} RawLimit
 * @typedef {[status: number, degraded: boolean, delayMs: number, retryAfterMs: number | null, deniedBy: string[],
 *   ticket: string | null, limits: RawLimit[], binding: number | null, now: unknown, hidden: unknown,
 *   http: [headers: string[], body: string, waitMs: number]]} RawDecision
 *
 * @typedef {{ text: string, countsBytes: boolean,
 *   finish(status?: number, success?: boolean, read?: number, written?: number): void }} HeldDecision
 * @typedef {{ version: number, headers: string[], method: boolean, target: boolean, user: boolean, ownProxies: boolean }} Needs
 *
 * Attributes and headers cross as flat lists: name, value, name, value.
 * @typedef {object} Engine
 * @property {() => boolean} enabled
 * @property {() => Needs} needs
 * @property {(setting: string) => void} refuseOpenProxy
 * @property {(version: number, method: string, target: string, peer: string, client?: string, headers?: string[],
 *   attributes?: string[], earlier?: string) => string | HeldDecision | Promise<string | HeldDecision> | null} admit
 *   null if `version` is out of date
 * @property {(attributes: string[] | undefined, charge: boolean) => string | Promise<string>} check
 * @property {(ticket: string, settlement: string) => boolean | Promise<boolean>} settle
 * @property {(ticket: string) => boolean | Promise<boolean>} renew
 * @property {() => string} metrics
 *
 * @typedef {object} Native
 * @property {new (options: string, name: string | undefined, customAttributes: boolean) => Engine} Engine
 * @property {() => void} forgetMemory
 */

const platform = `${process.platform}-${process.arch}`;
const file = join(__dirname, '..', 'prebuilds', `${platform}.node`);
if (!existsSync(file)) {
  throw new Error(`This weirgate package has no build for ${platform}. Make one with \`npm run build\` in bindings/node.`);
}

/** @type {Native} */
const native = require(file);
module.exports = { native };
