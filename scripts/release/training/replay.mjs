// Replays of an access log and of a trace.
import { writeFileSync } from 'node:fs';
import { run } from './programs.mjs';
import { below, visit } from './traffic.mjs';

/** @import { Scene } from './scene.mjs' */

/**
 * @param {Scene} scene
 * @param {(time: Date) => string} line
 */
async function replaying({ policy, env, count, tally }, line) {
  const start = Date.UTC(2026, 9, 10, 12);
  // Servers write their lines a little out of order.
  const times = Array.from({ length: count }, (_, number) => new Date(start + number * 20 + below(900)));
  writeFileSync('replayed.log', `${times.map(line).join('\n')}\n`);
  const summary = await run(['weirgate', 'replay', '--policy', policy, '--json', 'replayed.log'], env);
  const { allowed, denied } = JSON.parse(summary);
  Object.assign(tally, { admitted: allowed, refused: denied });
}

/** @param {Scene} scene */
export function accessLog(scene) {
  return replaying(scene, (time) => {
    const { ip, method, path } = visit();
    const when = `10/Oct/2026:${time.toISOString().slice(11, 19)} +0000`;
    return `${ip} - - [${when}] "${method} ${path} HTTP/1.1" ${below(20) ? 200 : 404} ${below(9000)} "-" "Mozilla/5.0"`;
  });
}

/** @param {Scene} scene */
export function trace(scene) {
  return replaying(scene, (time) => JSON.stringify({ time, ...visit(), status: below(3) ? 401 : 200 }));
}
