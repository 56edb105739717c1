// A page in a real browser calls an API behind the proxy, on another origin.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { BINARY, LISTENERS, launch, run, scratch } from './support.js';

/** Serves an empty page, and allows every cross-origin call as an API would. */
async function application(t) {
  const server = createServer((request, response) => {
    response.setHeader('access-control-allow-origin', request.headers.origin ?? '*');
    response.setHeader('access-control-allow-credentials', 'true');
    response.setHeader('access-control-allow-headers', 'x-app');
    response.setHeader('content-type', 'text/html').end();
  });
  t.after(() => (server.closeAllConnections(), server.close()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

test('a page on another origin reads its refusals, and its preflights cost nothing', async (t) => {
  const port = await application(t);
  const policy = join(scratch(t), 'weirgate.yaml');
  writeFileSync(policy, `cors: http://listed.test:${port}\nrules: [{key: ip, limit: 3/hour}]`);
  const flags = ['--policy', policy, '--upstream', `http://127.0.0.1:${port}`, ...LISTENERS];
  const { log } = await run(t, BINARY, ['proxy', ...flags], /Weirgate is ready/);
  const api = `http://${log.match(/main listener on (\S+)/)[1]}`;
  const browser = await launch();
  t.after(() => browser.close());
  const page = await browser.newPage();

  let calls = 0;
  const call = (credentials) =>
    page.evaluate(
      ([url, credentials]) =>
        fetch(url, { headers: { 'x-app': '1' }, credentials }).then(
          (response) => [response.status, response.headers.get('x-ratelimit-remaining')],
          (error) => error.message,
        ),
      [`${api}/${calls++}`, credentials],
    );

  await page.goto(`http://other.test:${port}/`);
  for (const expected of [[200, '2'], [200, '1'], [200, '0'], [429, '0']]) assert.deepEqual(await call('omit'), expected);
  assert.equal(await call('include'), 'Failed to fetch');
  await page.goto(`http://listed.test:${port}/`);
  assert.deepEqual(await call('include'), [429, '0']);

  assert.equal((await page.goto(api)).status(), 429);
  assert.equal(await page.textContent('h1'), 'Too Many Requests');
});
