// Runs the manual's JavaScript and TypeScript. A block goes to the first case whose key is a piece of its text.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Server } from 'node:net';
import { after, test } from 'node:test';
import jwt from '@fastify/jwt';
import { serve as serveHono } from '@hono/node-server';
import express from 'express';
import session from 'express-session';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { Passport } from 'passport';
import { Strategy } from 'passport-local';
import { forgetMemory, Limiter, rateLimit, RequestLimiter } from 'weirgate';
import fastifyLimit from 'weirgate/fastify';
import { createFetch } from 'weirgate/fetch';
import { withRateLimit } from 'weirgate/web';
import { file, redis, scratch } from './support/environment.mjs';
import { blocks, load } from './support/manual.mjs';
import { nestApplication } from './support/nest.mjs';
import { serve } from './support/serve.mjs';

process.chdir(scratch);
file('weirgate.yaml', 'rules: [{name: api, limit: 100/minute}]');

// Until its first request, a route's limit may take the store of another block's application, so this outlives them all.
const { store } = await redis({ after });

const LOCKED_OUT = [401, 401, 401, 401, 401, 429];
const login = (req, res) => res.sendStatus(401);
const post = (url, form) => fetch(url, { method: 'POST', body: new URLSearchParams(form), redirect: 'manual' });
const limitOf = (response) => response.headers.get('x-ratelimit-limit');

async function statuses(count, send) {
  const all = [];
  while (all.length < count) all.push((await send()).status);
  return all;
}

/** Runs a block that adds to an Express application, and returns the application's URL and the block's exports. */
async function inExpress(t, run, names, options) {
  const app = express().use(express.urlencoded(), options?.first ?? []);
  const exports = await run({ app, rateLimit, login, ...names }, options);
  return { url: await serve(t, app), ...exports };
}

/** Runs a block that starts a server, on a free port of loopback whatever it asks for, and returns the URL. */
async function listening(t, run, names) {
  const { listen } = Server.prototype;
  const { mock } = t.mock.method(Server.prototype, 'listen', function () { return listen.call(this, 0, '127.0.0.1'); });
  await run(names);
  mock.restore();
  const server = mock.calls[0].this;
  t.after(() => server.close().closeAllConnections());
  if (!server.listening) await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** An API that refuses its first request. */
function reluctantApi(t) {
  let calls = 0;
  return serve(t, (req, res) => res.writeHead(calls++ ? 200 : 429, { 'Retry-After': '0' }).end());
}

const CASES = {
  async 'Try again in'(t, run) {
    const api = await serve(t, express().use(rateLimit({ limit: '1/hour' }), login));
    await fetch(api);
    const { mock } = t.mock.method(console, 'log', () => {});
    await run({}, { api });
    assert.match(mock.calls[0].arguments[0], /^Try again in 3\d{3} s$/);
  },
  async 'deadlineMs'(t, run) {
    const { response } = await run({}, { api: await reluctantApi(t), exports: 'response' });
    assert.equal(response.status, 200);
  },
  async 'createFetch({ limiter })'(t, run) {
    const { fetch, limiter } = await run({ Limiter, createFetch }, { exports: 'fetch, limiter' });
    assert.equal((await fetch(await reluctantApi(t))).status, 200);
    assert.match(limiter.metrics(), /rule="crm".* 2$/m);
  },
  async 'exportAll'(t, run) {
    const { url } = await inExpress(t, run, { exportAll: (req, res) => res.end() });
    assert.deepEqual(await statuses(4, () => post(`${url}/export`)), [200, 200, 200, 429]);
  },
  async 'passport.authenticate'(t, run) {
    const passport = new Passport().use(new Strategy((name, password, done) => done(null, false)));
    const first = session({ secret: 'test', resave: false, saveUninitialized: false });
    const { url } = await inExpress(t, run, { passport }, { first });
    const guess = () => post(`${url}/login`, { username: 'ann', password: 'wrong' });
    assert.deepEqual(await statuses(6, guess), [302, 302, 302, 302, 302, 429]);
  },
  async 'req.rateLimit.settle'(t, run) {
    const { url } = await inExpress(t, run, { model: async () => ({ tokens: 900_000 }) });
    assert.deepEqual(await statuses(2, () => post(`${url}/chat`)), [200, 429]);
  },
  async 'logins.reset'(t, run) {
    const { url, logins } = await inExpress(t, run, {}, { exports: 'logins' });
    const guess = () => post(`${url}/login`, { email: 'ann@example.com' });
    assert.deepEqual(await statuses(6, guess), LOCKED_OUT);
    await logins.reset({ account: 'ann@example.com' });
    assert.equal((await guess()).status, 401);
  },
  async 'limiter.metrics()'(t, run) {
    const { url } = await inExpress(t, run);
    await fetch(url);
    assert.match(await (await fetch(`${url}/metrics`)).text(), /rule="api".* 1$/m);
  },
  async 'advanceClock'(t, run) {
    const app = express().post('/login', rateLimit({ limit: '5/15m', count: 'failures' }), login);
    const [url, tests] = [await serve(t, app), []];
    await run({
      app,
      afterEach: (hook) => t.afterEach(hook),
      test: (...args) => tests.push(args),
      useUpTheLimit: async () => assert.deepEqual(await statuses(6, () => post(`${url}/login`)), LOCKED_OUT),
      request: () => ({ post: (path) => ({ expect: async (status) => assert.equal((await post(url + path)).status, status) }) }),
    });
    await t.test(...tests[0]);
  },
  async 'weirgate/fastify'(t, run) {
    const { app } = await run({ login: (request, reply) => reply.code(401).send() }, { exports: 'app' });
    t.after(() => app.close());
    const url = await app.listen({ host: '127.0.0.1', port: 0 });
    assert.deepEqual(await statuses(6, () => fetch(`${url}/login`, { method: 'POST' })), LOCKED_OUT);
    assert.equal(limitOf(await fetch(`${url}/health`)), null);
  },
  async 'jwtVerify'(t, run) {
    const app = await Fastify().register(jwt, { secret: 'test' }).register(fastifyLimit);
    await run({ app, orders: async (request) => request.rateLimit.remaining });
    const left = async (sub) => (await app.inject({ url: '/orders', headers: { authorization: `Bearer ${app.jwt.sign({ sub })}` } })).body;
    await app.ready();
    assert.deepEqual([await left('ann'), await left('bob')], ['59', '59']);
  },
  async 'weirgate/nest'(t, run) {
    const before = `
      import { Controller, Get, Module, Post } from '@nestjs/common';
      import { APP_GUARD } from '@nestjs/core';
      class AuthGuard { canActivate() { return true; } }`;
    const { AppModule, Accounts } = await run({}, { before });
    const app = await nestApplication('express', { imports: [AppModule], controllers: [Accounts] });
    t.after(() => app.close());
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    assert.deepEqual([limitOf(await post(`${url}/login`)), limitOf(await fetch(`${url}/health`))], ['5', null]);
  },
  async 'weirgate/hono'(t, run) {
    const url = await listening(t, run, { login: (c) => c.text('no', 401) });
    assert.equal(limitOf(await fetch(url)), '100');
    assert.deepEqual(await statuses(6, () => post(`${url}/login`)), LOCKED_OUT);
  },
  async 'export const GET'(t, run) {
    const { GET } = await run({});
    const response = await GET(new Request('http://shop.test/api/search', { headers: { 'x-forwarded-for': '192.0.2.1' } }));
    assert.deepEqual(await response.json(), { remaining: 29 });
  },
  async 'export const POST'(t, run) {
    const { POST } = await run({ withRateLimit, createOrder: () => new Response(), userId: (request) => request.headers.get('x-user') });
    const order = (user) => POST(new Request('http://shop.test/', { method: 'POST', headers: { 'x-user': user, 'x-forwarded-for': '192.0.2.1' } }));
    assert.ok((await statuses(20, () => order('ann'))).includes(429));
    assert.equal((await order('bob')).status, 200);
  },
  async 'withRateLimit(app.fetch'(t, run) {
    assert.equal(limitOf(await fetch(await listening(t, run, { serve: serveHono, withRateLimit, app: new Hono() }))), '100');
  },
  async 'createServer('(t, run) {
    const response = await fetch(await listening(t, run, {}));
    assert.deepEqual([await response.text(), limitOf(response)], ['hello', '100']);
  },
  async 'onExport'(t, run) {
    const { onExport } = await run({ RequestLimiter }, { exports: 'onExport' });
    const admit = async (client) => (await onExport.admit({ headers: { 'x-forwarded-for': client }, peer: '10.0.0.1' })).refusal ?? { status: 200 };
    assert.deepEqual(await statuses(4, () => admit('192.0.2.1')), [200, 200, 200, 429]);
    assert.equal((await admit('192.0.2.2')).status, 200);
  },
  async 'limiter.check('(t, run) {
    const { allowed, retryAfterMs } = await run({}, { exports: 'allowed, retryAfterMs' });
    assert.deepEqual([allowed, retryAfterMs], [true, 0]);
  },
  async "app.post('/login'"(t, run) {
    const { url } = await inExpress(t, run);
    assert.equal(limitOf(await fetch(url)), '100');
    assert.deepEqual(await statuses(6, () => post(`${url}/login`)), LOCKED_OUT);
  },
  async 'app.use(rateLimit('(t, run) {
    assert.equal(limitOf(await fetch((await inExpress(t, run)).url)), '100');
  },
};

const unused = new Set(Object.keys(CASES));

for (const block of blocks()) {
  const piece = Object.keys(CASES).find((piece) => block.text.includes(piece));
  unused.delete(piece);
  test(block.place, async (t) => {
    assert.ok(piece, 'No case runs this block. Add one, or mark its fence with `fragment`.');
    forgetMemory();
    await CASES[piece](t, (names, { api = 'no-api:', before = '', exports = '' } = {}) => {
      const code = block.text.replaceAll('https://api.example.com', api).replace(/'redis:[^']*'/g, `'${store}', storeTimeout: '30s'`);
      return load(t, block, `${before}\n${code}\nexport { ${exports} };`, names);
    });
  });
}

test('every case has a block', () => assert.deepEqual([...unused], []));
