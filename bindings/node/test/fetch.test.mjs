import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { createFetch } from 'weirgate/fetch';
import { runCase } from './support/fetch-cases.mjs';
import { serve } from './support/serve.mjs';
import { virtualClock } from './support/virtual-clock.mjs';

const shared = JSON.parse(readFileSync(new URL('../../../crates/weirgate-client/tests/cases.json', import.meta.url)));
for (const each of shared.cases) test(each.name, () => runCase(each, shared.unix_ms));

/** 1,000 requests against a token bucket of 100 a second, in virtual time. */
async function crowd(clients, tasksEach) {
  const clock = virtualClock();
  let [fullAt, refused, seed] = [0, 0, 1];
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  async function bucket() {
    await clock.sleep(random() * 10);
    const now = clock.now();
    const allowed = fullAt + 10 <= now + 1000;
    if (allowed) fullAt = Math.max(fullAt, now) + 10;
    else refused++;
    const remaining = Math.floor((now + 1000 - fullAt) / 10);
    const headers = { ratelimit: `"api";r=${remaining};t=1`, 'ratelimit-policy': '"api";q=100;w=1' };
    await clock.sleep(random() * 10);
    return new Response(null, allowed ? { headers } : { status: 429, headers: { ...headers, 'retry-after': 1 } });
  }
  async function task(fetch) {
    for (let sent = 0; sent < 1000 / clients / tasksEach; sent++) assert.equal((await fetch('http://a.test')).status, 200);
  }
  const fetches = Array.from({ length: clients }, () => createFetch({ fetch: bucket, clock, random }));
  await clock.run(Promise.all(fetches.flatMap((fetch) => Array.from({ length: tasksEach }, () => task(fetch)))));
  return { time: clock.now(), refused };
}

for (const [clients, tasksEach, mostRefused] of [[20, 1, 49], [1, 20, 49], [1, 1000, 900]]) {
  test(`${clients} clients of ${tasksEach} tasks on one key finish within 10% of the least time`, async () => {
    const { time, refused } = await crowd(clients, tasksEach);
    assert.ok(time <= 9900 && refused <= mostRefused, `${time} ms, ${refused} refused`);
  });
}

test('survives a dropped connection and a refusal with the same form data', async (t) => {
  const bodies = [];
  const url = await serve(t, async (req, res) => {
    const attempt = bodies.push(await text(req));
    if (attempt === 1) req.socket.destroy();
    else res.writeHead(attempt === 2 ? 429 : 200, { 'retry-after': '0.01' }).end('done');
  });
  const body = new FormData();
  body.set('file', new Blob(['x'.repeat(1024)]));
  const response = await createFetch({ baseDelayMs: 1 })(new Request(url, { method: 'PUT', body }));
  assert.equal(await response.text(), 'done');
  assert.deepEqual(bodies, [bodies[0], bodies[0], bodies[0]]);
  assert.ok(bodies[0].length > 1024);
});

test('aborting ends a wait, and a place in line', async () => {
  const abort = new AbortController();
  const fetch = createFetch({ fetch: async () => new Response(null, { status: 429, headers: { 'retry-after': 100 } }) });
  const calls = [];
  for (let count = 0; count < 3; count++) {
    calls.push(assert.rejects(fetch('http://a.test', { signal: abort.signal }), { name: 'AbortError' }));
    await new Promise(setImmediate);
  }
  abort.abort();
  await Promise.all(calls);
});

test('a bad option names itself', () => {
  assert.throws(() => createFetch({ retry: 1 }), /unknown option `retry`/);
  assert.throws(() => createFetch({ retries: '1' }), /`retries` must be of type number/);
  assert.throws(() => createFetch({ deadlineMs: NaN }), /`deadlineMs` must be between/);
});
