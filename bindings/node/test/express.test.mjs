import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, test } from 'node:test';
import express5 from 'express';
import express4 from 'express4';
import { rateLimit } from 'weirgate';
import { file, redis, until } from './support/environment.mjs';
import { serve } from './support/serve.mjs';

const ok = (req, res) => res.json(req.rateLimit ?? null);
// eslint-disable-next-line no-unused-vars -- Express knows an error handler by its four parameters.
const failed = (error, req, res, next) => res.status(500).send(error.message);
const from = (address) => ({ 'x-forwarded-for': address });

async function client(t, app) {
  const url = await serve(t, app.use(ok, failed));
  const get = (headers, path = '/', signal) => fetch(url + path, { headers, signal });
  get.statuses = async (...requests) => {
    const statuses = [];
    for (const request of requests) statuses.push((await (typeof request === 'string' ? get({}, request) : get(request))).status);
    return statuses;
  };
  return get;
}

for (const [version, express] of Object.entries({ 4: express4, 5: express5 })) {
  const limited = (t, options, app = express()) => client(t, app.use(rateLimit({ limit: '1/hour', ...options })));

  describe(`Express ${version}`, () => {
    test('the handler sees the decision', async (t) => {
      let seen;
      const app = express().use(rateLimit({ limit: '4/hour', name: `seen-${version}` }), (req, res, next) => {
        seen = req.rateLimit;
        next();
      });
      await (await client(t, app))();
      assert.deepEqual([seen.allowed, seen.degraded, seen.limit, seen.used, seen.remaining], [true, false, 4, 1, 3]);
      assert.deepEqual(seen.limits, [
        { name: `seen-${version}`, rule: `seen-${version}`, limit: 4, remaining: 3, resetMs: 900_000, shadow: false },
      ]);
      assert.ok(Math.abs(seen.resetTime - Date.now() - 900_000) < 60_000);
    });

    test('the signed-in user is the key, else the address', async (t) => {
      const signIn = (req, res, next) => next(void Object.assign(req, JSON.parse(req.get('x-session') ?? '{}')));
      const get = await limited(t, {}, express().use(signIn));
      const as = (session) => ({ 'x-session': JSON.stringify(session) });
      const sessions = [as({ user: { id: 7 } }), as({ auth: { sub: '7' } }), as({ user: 'bo' }), {}, as({ user: null })];
      assert.deepEqual(await get.statuses(...sessions), [200, 429, 200, 200, 429]);
    });

    test('a forwarding header counts only under `trust proxy`', async (t) => {
      const requests = [from('203.0.113.1'), from('203.0.113.2'), from('198.51.100.1, 203.0.113.2:99')];
      assert.deepEqual(await (await limited(t)).statuses(...requests), [200, 429, 429]);
      for (const setting of [1, 'loopback']) {
        const get = await limited(t, {}, express().set('trust proxy', setting));
        assert.deepEqual(await get.statuses(...requests), [200, 200, 429]);
      }
    });

    test('trusting every proxy stops start-up', () => {
      for (const setting of [true, () => true, ['0.0.0.0/1', '128.0.0.0/1']]) {
        assert.throws(() => express().set('trust proxy', setting).use(rateLimit()), /`trust proxy` trusts every/);
      }
    });

    test('trusting every proxy, where start-up cannot see it, admits nothing', async (t) => {
      const get = await client(t, express().set('trust proxy', true).get('/', rateLimit()));
      assert.match(await (await get()).text(), /`trust proxy` trusts every/);
    });

    test('`trustedProxies` wins over `trust proxy`', async (t) => {
      const get = await limited(t, { trustedProxies: ['10.0.0.0/8'] }, express().set('trust proxy', true));
      assert.deepEqual(await get.statuses(from('203.0.113.1'), from('203.0.113.2')), [200, 429]);
    });

    test('`attributes` and `skip` may be async, and may name any key', async (t) => {
      const attributes = async (req) => ({ org: req.get('org') });
      const get = await limited(t, { key: 'org', attributes, skip: async (req) => req.get('org') === 'us' });
      const orgs = ['a', 'a', 'b', 'us', 'us'].map((org) => ({ org }));
      assert.deepEqual(await get.statuses(...orgs), [200, 429, 200, 200, 200]);
    });

    test('a failing hook or a bad attribute is an error, and admits nothing', async (t) => {
      for (const [attributes, message] of [
        [() => assert.fail('sync'), /sync/],
        [async () => assert.fail('async'), /async/],
        [() => Promise.reject(), /rate limiting failed/],
        [() => 'ann', /attributes must be an object/],
        [() => ({ user: {} }), /attribute `user`/],
        [() => ({ user: '\ud800' }), /attribute `user`/],
        [() => ({ cost: -1 }), /cost/],
        [() => ({ weirgate_panic: true }), /Weirgate panicked/],
      ]) {
        const response = await (await limited(t, { attributes }))();
        assert.equal(response.status, 500);
        assert.match(await response.text(), message);
      }
    });

    test('`handler` answers refusals', async (t) => {
      const get = await limited(t, { handler: async (req, res) => res.send(`by ${req.rateLimit.deniedBy.length}`) });
      await get();
      const response = await get();
      assert.deepEqual([response.status, await response.text(), response.headers.has('retry-after')], [429, 'by 1', true]);
    });

    test('only successes, or only failures, count', async (t) => {
      const counting = (options) =>
        client(t, express().use(rateLimit({ limit: '1/hour', ...options })).get('/bad', (req, res) => res.sendStatus(400)));
      let get = await counting({ count: 'successes' });
      assert.deepEqual(await get.statuses('/bad', '/bad', '/', '/'), [400, 400, 200, 429]);
      get = await counting({ count: 'failures', requestWasSuccessful: (req) => req.path !== '/wrong' });
      assert.deepEqual(await get.statuses('/', '/bad', '/wrong', '/'), [200, 400, 200, 429]);
    });

    test('a client that leaves does not free its slot until the handler ends', async (t) => {
      let working;
      const app = express().use(rateLimit({ concurrency: 1 })).get('/slow', (req, res) => (working = res));
      const [get, abort] = [await client(t, app), new AbortController()];
      const left = assert.rejects(get({}, '/slow', abort.signal));
      await until(() => working);
      abort.abort();
      await left;
      await until(() => working.destroyed);
      assert.equal((await get()).status, 429);
      working.send('too late');
      assert.equal((await get()).status, 200);
    });

    test('the sizes of bodies are charged', async (t) => {
      const [uploads, downloads] = ['request_bytes', 'response_bytes'].map((cost) => rateLimit({ limit: '1000/2400h', cost }));
      const echo = (req, res) => req.pipe(res, { end: false }) && req.on('end', () => res.end('é'));
      const url = await serve(t, express().use(uploads, downloads).post('/', echo).use(ok));
      for (const body of ['x'.repeat(100), new Blob(['x'.repeat(50)]).stream()]) {
        await (await fetch(url, { method: 'POST', body, duplex: 'half' })).text();
      }
      const { limits } = await (await fetch(url)).json();
      assert.deepEqual(limits.map((limit) => limit.remaining), [850, 846]);
    });

    test('requests that are decided together keep their own context, and their own errors', async (t) => {
      const storage = new AsyncLocalStorage();
      const limiter = rateLimit({ limit: '2/hour', attributes: (req) => ({ cost: req.query.cost }) });
      const app = express()
        .use((req, res, next) => storage.run(req.url, next), limiter)
        .use((req, res) => res.send(`<${storage.getStore()}>`), failed);
      const socket = connect(new URL(await serve(t, app)).port, '127.0.0.1').setEncoding('utf8');
      const request = (path) => `GET ${path} HTTP/1.1\r\nHost: a\r\n${path === '/c' ? 'Connection: close\r\n' : ''}\r\n`;
      let text = '';
      socket.on('data', (chunk) => (text += chunk)).write(['/a', '/?cost=x', '/b', '/c'].map(request).join(''));
      await once(socket, 'close');
      assert.deepEqual(text.match(/(?<=HTTP\/1.1 )\d+|<.*?>/g), ['200', '</a>', '500', '200', '</b>', '429']);
    });

    test('a `handler` that throws admits nothing', async (t) => {
      const get = await limited(t, { limit: '0/s', handler: () => assert.fail('in the handler') });
      assert.match(await (await get()).text(), /in the handler/);
    });

    test('a router sees the whole path, and one limiter charges a request once', async (t) => {
      const limiter = rateLimit({ limit: '2/hour', match: { path: '/api/login' } });
      const get = await client(t, express().use('/api', express.Router().use(limiter)).use(limiter));
      assert.deepEqual(await get.statuses('/api/login', '/API/login/', '/api//login', '/login'), [200, 200, 429, 200]);
    });

    test('the delays of two limiters add up', async (t) => {
      const waits = [];
      const setTimeout = globalThis.setTimeout;
      // Skips the queues' waits, which are the only timers of ten minutes or more.
      t.mock.method(globalThis, 'setTimeout', (run, ms, ...rest) => setTimeout(run, ms > 600_000 ? waits.push(ms) : ms, ...rest));
      const queue = (limit) => rateLimit({ limit, algorithm: 'leaky_bucket', queue: 2 });
      const get = await client(t, express().use(queue('1/hour'), queue('2/hour')));
      await get();
      const { delayMs } = await (await get()).json();
      assert.deepEqual(waits.map((ms) => Math.ceil(ms / 600_000)), [6, 3]);
      assert.equal(delayMs, waits[0] + waits[1]);
    });

    test("the application's exposed headers are kept", async (t) => {
      const cors = (req, res, next) => next(void res.set('Access-Control-Expose-Headers', 'ETag'));
      const response = await (await limited(t, {}, express().use(cors)))();
      assert.match(response.headers.get('access-control-expose-headers'), /^ETag, .*X-RateLimit-Limit/i);
    });
  });
}

test('a reloaded policy can read a header that the old one did not', async (t) => {
  const policy = file('reload.yaml', 'rules: [{name: a, limit: 1/hour}]');
  const get = await client(t, express5().use(rateLimit({ policy })));
  assert.deepEqual(await get.statuses({ org: 'a' }, { org: 'b' }), [200, 429]);
  file('reload.yaml', 'rules: [{name: b, key: header.org, limit: 1/hour}]');
  await until(async () => (await get()).headers.get('ratelimit').includes('"b"'));
  assert.deepEqual(await get.statuses({ org: 'a' }, { org: 'b' }, { org: 'a' }), [200, 200, 429]);
});

test('a stalled Redis does not block the event loop', async (t) => {
  const { child, store } = await redis(t);
  let waiting = false;
  const attributes = () => void (waiting = true);
  const get = await client(t, express5().use('/limited', rateLimit({ store, storeTimeout: '60s', attributes })));
  child.kill('SIGSTOP');
  let answered = false;
  const stalled = get({}, '/limited').finally(() => (answered = true));
  await until(() => waiting);
  assert.deepEqual([(await get()).status, answered], [200, false]);
  child.kill('SIGCONT');
  assert.equal((await (await stalled).json()).remaining, 99);
});

test('a bad option fails at start-up and names itself', () => {
  for (const [options, message] of [
    ['100/minute', /options must be an object/],
    [{ limit: 100 }, /`limit`/],
    [{ limit: '100/fortnight' }, /`limit`/],
    [{ limit: () => 5 }, /`limit` cannot be a function/],
    [{ burst: NaN }, /`burst` cannot be NaN/],
    [{ limt: '5/s' }, /`limt`.*`limit`/],
    [{ windowMs: 1000 }, /`windowMs`; use `limit/],
    [{ skip: true }, /`skip` must be a function/],
    [{ key: 'usr' }, /`key`/],
    [{ concurrency: 1, slotTimeout: 'soon' }, /`slotTimeout`/],
    [{ store: 'postgres://db' }, /`store`/],
    [{ policy: 'missing.yaml' }, /missing\.yaml/],
  ]) {
    assert.throws(() => rateLimit(options), message);
  }
});
