import { createFetch } from '../../src/fetch/index.mjs';
import { virtualClock } from './virtual-clock.mjs';

const BODY = 'the same bytes';
const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());

/** Runs one of the cases that all retrying clients share, and throws if it fails. Works in Node and in browsers. */
export async function runCase({ name, options = {}, random = 0, requests }, unixMs) {
  const clock = virtualClock(unixMs);
  const check = (holds, fault) => {
    if (!holds) throw new Error(`${name}: ${fault}`);
  };
  let script;
  const fetch = createFetch({
    ...Object.fromEntries(Object.entries(options).map(([key, value]) => [camelCase(key), value])),
    clock,
    random: () => random,
    async fetch(request) {
      const attempt = script.shift();
      check(Math.abs(clock.now() - attempt?.at) <= 2, `sent at ${clock.now()}, not ${attempt?.at}`);
      check(!request.body || (await request.text()) === BODY, 'the body changed');
      if (attempt.error) throw new TypeError('network error');
      return new Response(null, attempt);
    },
  });
  for (const { origin = 'http://a.test', method, headers, body, attempts } of requests) {
    script = [...attempts];
    const bodies = { bytes: BODY, stream: new Response(BODY).body };
    const sending = fetch(origin, { method, headers, body: bodies[body], duplex: 'half' });
    const { status } = await clock.run(sending).catch((error) => {
      if (error.message !== 'network error') throw error;
      return {};
    });
    check(status === attempts.at(-1).status && !script.length, `ended with ${status}, ${script.length} attempts short`);
  }
}
