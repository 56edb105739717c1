// A scene is one kind of work, under one policy and on one store.
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isInstalled, withRedis } from './programs.mjs';
import { QUICK, scaled } from './traffic.mjs';

export const JWT_SECRET = 'a secret that only the training uses';

/** The work of a scene reports each decision here. */
export class Tally {
  admitted = 0;
  refused = 0;

  /** @param {boolean} allowed */
  add(allowed) {
    if (allowed) this.admitted++;
    else this.refused++;
  }

  /** @param {number} status anything but an admission or a refusal means that the training is wrong */
  addStatus(status) {
    if (![200, 401, 403, 429].includes(status)) throw new Error(`unexpected status ${status}`);
    this.add(status === 200);
  }
}

/**
 * @typedef {object} Scene
 * @property {string} policy the policy's file
 * @property {string} store the store's URL
 * @property {number} count how many requests to make
 * @property {Tally} tally
 * @property {NodeJS.ProcessEnv} env for the programs that read the policy
 *
 * @typedef {'memory' | 'file' | 'redis'} Store
 * @typedef {(scene: Scene) => Promise<void>} Work
 */

for (const folder of ['policies', '../../../examples/policies']) {
  cpSync(join(import.meta.dirname, folder), 'policies', { recursive: true });
}

// Every request comes from this machine, which is believed about the client. If it is busy, that is no outage.
const SETTINGS = 'trusted_proxies: [127.0.0.1]\nstore_timeout: 10s\n';

/** @param {string} name */
function withSettings(name) {
  const file = resolve('policies', `${name}.training.yaml`);
  writeFileSync(file, `${readFileSync(join('policies', `${name}.yaml`))}\n${SETTINGS}`);
  return file;
}

/**
 * Does the work, and fails if the policy did not both admit and refuse.
 * @param {Work} work
 * @param {string} policy the name of a file in policies/ or examples/policies
 * @param {Store} store
 * @param {number} count
 */
export async function play(work, policy, store, count) {
  const title = `${work.name}, ${policy}, ${store}`;
  if (store === 'redis' && !isInstalled('redis-server')) return console.log(`${title}: left out, as there is no Redis`);
  const started = performance.now();
  const tally = new Tally();
  const env = { ...process.env, JWT_SECRET, LIMIT: String(Math.ceil(scaled(count) / 50)) };
  /** @param {string} url */
  const on = (url) => work({ policy: withSettings(policy), store: url, count: scaled(count), tally, env });
  if (store === 'redis') await withRedis(on);
  else await on(store === 'file' ? `file:${resolve(mkdtempSync('store-'))}` : store);

  const seconds = ((performance.now() - started) / 1000).toFixed(1);
  console.log(`${title}: ${tally.admitted} admitted and ${tally.refused} refused in ${seconds} s`);
  if (!tally.admitted) throw new Error(`${title}: nothing was admitted`);
  // A quick run is too short to reach the other policies' limits.
  if (!tally.refused && (!QUICK || policy === 'one-limit')) throw new Error(`${title}: nothing was refused`);
}
