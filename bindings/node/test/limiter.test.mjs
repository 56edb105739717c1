import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { advanceClock, forgetMemory, Limiter } from 'weirgate';
import { redis, scratch } from './support/environment.mjs';

const stores = { memory: () => 'memory', 'a file': () => `file:${scratch}/counts`, Redis: async (t) => (await redis(t)).store };

for (const [name, open] of Object.entries(stores)) {
  test(`on ${name}`, async (t) => {
    const store = await open(t);
    const storeTimeout = '30s';

    await t.test('checks are exact, and peeking is free', async () => {
      const limiter = new Limiter({ limit: '50/24h', store, storeTimeout });
      assert.equal((await limiter.peek('ann')).allowed, true);
      const decisions = await Promise.all(Array.from({ length: 80 }, () => limiter.check('ann')));
      assert.equal(decisions.filter((decision) => decision.allowed).length, 50);
      const refused = await limiter.check({ user: 'ann' });
      assert.deepEqual([refused.status, refused.remaining, refused.retryAfterMs > 0], [429, 0, true]);
      assert.equal((await limiter.check({ user: 'bo', cost: 51 })).retryAfterMs, null);
      await assert.rejects(limiter.check({ cost: 'many' }), /cost/);
    });

    await t.test('an estimate settles once', async () => {
      const limiter = new Limiter({ limit: '1000/2400h', cost: 'tokens', estimate: 100, store, storeTimeout });
      const decision = await limiter.check('ann');
      assert.deepEqual([await decision.settle({ tokens: 700 }), await decision.settle({ tokens: 1 })], [true, false]);
      assert.equal((await limiter.check('ann')).remaining, 200);
    });

    await t.test('a ticket holds a slot', async () => {
      const limiter = new Limiter({ concurrency: 1, store, storeTimeout });
      const { ticket } = await limiter.check();
      assert.deepEqual([(await limiter.check()).allowed, await limiter.renew(ticket)], [false, true]);
      assert.deepEqual([await limiter.settle(ticket), (await limiter.check()).allowed], [true, true]);
    });
  });
}

test('metrics count decisions', async () => {
  const limiter = new Limiter({ name: 'counted', store: 'memory' });
  await limiter.check();
  assert.match(limiter.metrics(), /^weirgate_decisions_total\{rule="counted",outcome="allowed"\} 1$/m);
});

test('many limiters share a thread', async () => {
  const threads = () => readdirSync('/proc/self/task').length;
  const before = threads();
  const limiters = Array.from({ length: 50 }, (_, number) => new Limiter({ name: `many-${number}` }));
  assert.ok(threads() - before < 10);
  assert.equal((await limiters[49].check()).remaining, 99);
});

test('forgetMemory empties memory stores', async () => {
  const limiter = new Limiter({ limit: '1/hour', store: 'memory' });
  await limiter.check();
  forgetMemory();
  assert.equal((await limiter.check()).allowed, true);
});

test('advanceClock refills a limit', async () => {
  const limiter = new Limiter({ limit: '1/5h' });
  const allowed = async () => (await limiter.check()).allowed;
  assert.deepEqual([await allowed(), advanceClock(4 * 3_600_000), await allowed()], [true, undefined, false]);
  advanceClock(3_600_000);
  assert.equal(await allowed(), true);
  assert.throws(() => advanceClock('1h'), /milliseconds/);
});

test("a bare value is the key's, and an unknown attribute is an error", async () => {
  const limiter = new Limiter({ limit: '1/hour', key: 'ip' });
  const decisions = await Promise.all(['192.0.2.1', '192.0.2.2', '192.0.2.1'].map((address) => limiter.check(address)));
  assert.deepEqual(decisions.map((decision) => decision.allowed), [true, true, false]);
  await assert.rejects(limiter.check('ann'), /`ip`/);
  await assert.rejects(new Limiter().check({ userId: 7 }), /unknown attribute "userId"/);
  assert.equal((await new Limiter().check(7)).remaining, 99);
});

test('worker threads count together', async () => {
  const entry = JSON.stringify(createRequire(import.meta.url).resolve('weirgate'));
  const options = { limit: '9/25h', store: `file:${scratch}/threads` };
  const code = `new (require(${entry}).Limiter)(${JSON.stringify(options)}).check()`;
  await Promise.all([1, 2].map(() => once(new Worker(code, { eval: true }), 'exit')));
  assert.equal((await new Limiter(options).check()).remaining, 6);
});
