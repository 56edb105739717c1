import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { file, scratch, start } from './support/environment.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const run = (command, ...args) => execFileSync(command, args, { cwd: scratch, encoding: 'utf8' }).trim();

test('the tarball, installed outside the checkout', async (t) => {
  const { devDependencies: versions } = JSON.parse(readFileSync(join(root, 'package.json')));
  const others = ['express', '@types/express', '@types/node'].map((name) => `${name}@${versions[name]}`);
  file('package.json', '{}');
  const tarball = run('npm', 'pack', '--silent', root);
  run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', `./${tarball}`, ...others);

  await t.test('runs its example', async (t) => {
    copyFileSync(join(root, 'example/app.mjs'), join(scratch, 'app.mjs'));
    const { line: url } = await start(t, 'node', ['app.mjs'], /^http/, { env: { ...process.env, PORT: '0' } });
    assert.deepEqual(await (await fetch(`${url}/search`)).json(), { remaining: 99 });
    const statuses = [];
    while (statuses.length < 6) statuses.push((await fetch(`${url}/login`, { method: 'POST' })).status);
    assert.deepEqual(statuses, [401, 401, 401, 401, 401, 429]);
  });

  await t.test('can be required, and lets the process end', () => {
    const script = "console.log(typeof require('weirgate').rateLimit(), typeof require('weirgate/fetch').createFetch())";
    assert.equal(run('node', '--no-warnings', '-e', script), 'function function');
  });

  await t.test('has types for ESM and CommonJS', () => {
    const source = `
      import express from 'express';
      import { Limiter, rateLimit } from 'weirgate';
      import { createFetch } from 'weirgate/fetch';
      express().use(rateLimit({ limit: '5/s', attributes: (req) => ({ user: req.get('x-user') }) }));
      express().get('/', rateLimit(), (req, res) => { res.json(req.rateLimit?.remaining); });
      new Limiter().check('ann').then((decision) => decision.settle({ tokens: 5, success: true }));
      export const response: Promise<Response> = createFetch({ retries: 1 })('/');
      // @ts-expect-error
      rateLimit({ limit: 5 });`;
    const files = [file('use.mts', source), file('use.cts', source)];
    assert.equal(run(join(root, 'node_modules/.bin/tsc'), '--noEmit', '--strict', '--module', 'nodenext', ...files), '');
  });
});
