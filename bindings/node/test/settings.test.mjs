// What a route's limiter takes from its application's.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import express from 'express';
import { rateLimit } from 'weirgate';
import { redis } from './support/environment.mjs';
import { client, from } from './support/express.mjs';

const [ann, bob] = [from('203.0.113.1'), from('203.0.113.2')];

test('a route that was built first takes Redis and the proxies, even if the application skips it', async (t) => {
  const { store } = await redis(t);
  for (const [index, [mount, skip]] of [['/'], ['/', () => true], ['/api']].entries()) {
    const route = rateLimit({ limit: '1/hour', name: `route-${index}` });
    const site = rateLimit({ store, storeTimeout: '30s', trustedProxies: ['loopback'], skip });
    const get = await client(t, express().use(mount, site).get('/', route));
    assert.deepEqual(await get.statuses(ann, bob, ann), [200, 200, 429]);
    await get({}, '/api');

    const elsewhere = rateLimit({ limit: '1/hour', name: `route-${index}`, store, storeTimeout: '30s', trustedProxies: 1 });
    assert.equal((await (await client(t, express().use(elsewhere)))(bob)).status, 429);
  }
});

test("another application's proxies are not believed", async (t) => {
  await (await client(t, express().use(rateLimit({ trustedProxies: 'loopback' }))))();
  express().use(rateLimit({ trustedProxies: 1 }));
  const get = await client(t, express().get('/', rateLimit({ limit: '1/hour' })));
  assert.deepEqual(await get.statuses(ann, bob), [200, 429]);
});

test("a route's own settings win, and `enabled` is not handed on", async (t) => {
  const site = rateLimit({ enabled: false, trustedProxies: 1 });
  const get = await client(t, express().use(site).get('/', rateLimit({ limit: '1/hour', trustedProxies: '10.0.0.0/8' })));
  assert.deepEqual(await get.statuses(ann, bob), [200, 429]);
});
