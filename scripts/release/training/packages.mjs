// Calls through the three packages. Each has a program in packages/, which takes a policy, a store and a file of visits.
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { run } from './programs.mjs';
import { visit } from './traffic.mjs';

/** @import { Scene } from './scene.mjs' */

/**
 * @param {Scene} scene
 * @param {string[]} command it prints how many calls were admitted, and how many refused
 */
async function calling({ policy, store, env, count, tally }, command) {
  const visits = Array.from({ length: count }, visit);
  const lines = visits.map(({ user, tier, ip, method, path }) => `${user} ${tier} ${ip} ${method} ${path}`);
  writeFileSync('visits.txt', lines.join('\n'));
  [tally.admitted, tally.refused] = (await run([...command, policy, store, 'visits.txt'], env)).split(' ').map(Number);
}

/** @param {Scene} scene */
export const node = (scene) => calling(scene, [process.execPath, join(import.meta.dirname, 'packages/calls.mjs')]);

/** @param {Scene} scene */
export const python = (scene) => calling(scene, ['python', join(import.meta.dirname, 'packages/calls.py')]);

/** @param {Scene} scene */
export const java = (scene) => calling(scene, ['java', '-XX:TieredStopAtLevel=1', '-cp', `weirgate.jar${delimiter}.`, 'Calls']);
