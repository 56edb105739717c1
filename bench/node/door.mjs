// node door.mjs POLICY KEYS: one caller's microseconds for each decision, in the second of two rounds.
import { readFileSync } from 'node:fs';
import { Limiter } from '../../bindings/node/src/index.mjs';

const limiter = new Limiter({ policy: process.argv[2] });
const keys = readFileSync(process.argv[3], 'utf8').split('\n');
let next = 0;

async function round() {
  const [started, first] = [performance.now(), next];
  while (performance.now() < started + 150) {
    for (let call = 0; call < 50; call++) await limiter.check(keys[next++ % keys.length]);
  }
  return ((performance.now() - started) * 1000) / (next - first);
}

await round();
console.log(await round());
