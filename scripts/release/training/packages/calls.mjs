// Puts each visit through the Node package: half as plain checks, and half as HTTP requests.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';

/** @type {typeof import('../../../../bindings/node/src/index.cjs')} */
const { Limiter, RequestLimiter } = createRequire(resolve('index.js'))('weirgate');

const [policy, store, file] = process.argv.slice(2);
const limiter = new Limiter({ policy, store });
const requests = new RequestLimiter({ policy, store });

/**
 * @param {string} line
 * @param {number} number
 */
async function decide(line, number) {
  const [user, tier, ip, method, path] = line.split(' ');
  if (number % 4 === 0) return (await limiter.check(user)).allowed;
  if (number % 4 === 1) {
    const { allowed, ticket } = await limiter.check({ user, tier, ip, method, path });
    if (ticket) await limiter.settle(ticket, { status: 401, tokens: 300 });
    return allowed;
  }
  const request = { method, url: path, headers: { host: 'shop.example' }, peer: ip };
  const admission = await requests.admit(request, number % 4 === 2 ? { user, tier } : undefined);
  admission.setHeaders(new Headers());
  admission.finish({ status: 200 });
  return !admission.refusal;
}

const lines = readFileSync(file, 'utf8').split('\n');
let admitted = 0;
for (let start = 0; start < lines.length; start += 16) {
  admitted += (await Promise.all(lines.slice(start, start + 16).map(decide))).filter(Boolean).length;
}
console.log(`${admitted} ${lines.length - admitted}`);
