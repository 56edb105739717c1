import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';
import axe from 'axe-core';
import { WAIT_LIMIT_MS, launch, post, serve } from './support.js';

const POLICY = `
attributes: [org]
rules:
  - {name: api, limit: 5/hour, tiers: {premium: 3x}}
  - {name: login, match: {method: POST, path: /login}, key: ip, limit: 2/hour}
  - {name: constructor, match: {org: "*"}, key: org, limit: 1/hour, shadow: true}
`;

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

async function open(t, url, options) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(WAIT_LIMIT_MS);
  const [errors, origins] = [[], new Set()];
  page.on('pageerror', (error) => errors.push(error.message));
  page.on('console', (message) => message.text().includes('Content Security') && errors.push(message.text()));
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  t.after(() => page.close());
  await page.goto(url);
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return { page, errors, origins, shows };
}

async function act(page, action, fields) {
  await page.selectOption('#action', action);
  for (const [id, value] of Object.entries(fields)) {
    await (id === 'rule' ? page.selectOption('#rule', value) : page.fill(`#${id}`, value));
  }
  await page.click('#submit');
}

const cells = (page, selector) => page.locator(selector).first().locator('td').allInnerTexts();

test('it shows who is refused and why, and keeps up', async (t) => {
  const server = await serve(t, POLICY);
  await server.check({ user: 'ann' }, 8);
  const { page, errors, origins, shows } = await open(t, server.admin);
  await shows('#legend', 'refused 3');
  assert.deepEqual(await cells(page, '#by-refusals tr'), [await server.pseudonym('ann'), 'api', '3']);
  assert.deepEqual(await cells(page, '#rules tr'), ['api\nevery request', '5/hour\ntoken bucket, premium 3x', 'user', '', '5', '3']);
  assert.equal(await page.innerText('#refused-share'), '37.5% in the last minute');
  assert.ok(await page.evaluate(() => document.querySelector('#chart rect.refused').getBoundingClientRect().height > 10));

  await server.check({ user: 'bob', org: 'acme' }, 3);
  await page.selectOption('#charted', 'constructor');
  await shows('#legend', 'shadow 2');
  assert.doesNotMatch(await page.innerText('main'), /\b(ann|bob|NaN|undefined)\b/);
  assert.deepEqual([errors, [...origins]], [[], [server.admin]]);
});

test('every action does what it says', async (t) => {
  const server = await serve(t, POLICY);
  const [{ page, errors, shows }, ann] = [await open(t, server.admin), await server.pseudonym('ann')];
  await server.check({ user: 'ann' }, 5);

  await act(page, 'explain', { subject: 'user=ann method=POST path=/login' });
  await shows('#result', 'It would be refused. Over the limit of api.');
  await act(page, 'lookup', { subject: 'ann' });
  await shows('#result', `Known as ${ann}.`);
  await act(page, 'override', { rule: 'api', limit: '7/hour', duration: '3d' });
  await shows('#orders', 'api: 7/hour');
  assert.equal((await server.check({ user: 'ann' })).limits[0].remaining, 1);
  await page.getByRole('button', { name: `Clear ${ann}` }).click();
  await shows('#result', 'no longer has 7/hour');
  await act(page, 'reset', { subject: 'ann' });
  await shows('#result', `Reset ${ann} under api.`);
  assert.equal((await server.check({ user: 'ann' })).limits[0].remaining, 4);
  await act(page, 'ban', { duration: 'a while' });
  await shows('#result', 'Ban failed: "a while"');
  await act(page, 'ban', { duration: '' });
  await shows('#result', 'is banned for good. The server counts in memory');
  assert.deepEqual((await server.check({ user: 'ann' })).denied_by, ['ban']);
  await page.getByRole('button', { name: `Unban ${ann}` }).click();
  await shows('#orders', 'There are no bans');
  assert.ok((await server.check({ user: 'ann' })).allowed);
  assert.deepEqual(errors, []);
});

test('a client can be found and banned by keyboard, while the lists change', async (t) => {
  const server = await serve(t, POLICY);
  await server.check({ user: 'eve' }, 6);
  const [{ page, shows }, eve] = [await open(t, server.admin), await server.pseudonym('eve')];
  await shows('#by-refusals', eve);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  for (let presses = 0; presses < 10 && (await focused()) !== eve; presses++) await page.keyboard.press('Tab');

  await server.check({ user: 'mallory' }, 9);
  await shows('#by-refusals tr:first-child', await server.pseudonym('mallory'));
  assert.equal(await focused(), eve);
  await page.keyboard.press('Enter');
  await shows('#result', '0 of 5');
  for (const key of ['B', 'Tab', 'Tab', '1', 'h', 'Enter']) await page.keyboard.press(key);
  await shows('#result', `${eve} is banned for 60 min.`);
});

test('a bad reload and a lost server are shown, and names stay text', async (t) => {
  const markup = '<img src=x onerror=alert(1)>';
  const server = await serve(t, `rules: [{name: api, limit: 5/hour, tiers: {"${markup}": 2x}}]`);
  const { page, errors, shows } = await open(t, server.admin);
  await shows('#rules', markup);
  await act(page, 'explain', { subject: 'user=<img/> tier=<b>x</b>' });
  await shows('#result', 'user=<img/>');
  server.rewrite(`rules: [{name: api, limit: "${markup}"}]`);
  await shows('#notices', markup);
  assert.equal(await page.locator('main img, main b').count(), 0);

  server.rewrite('rules: [{name: mended, limit: 9/hour}]');
  await shows('#rules', 'mended');
  assert.ok(await page.isHidden('#notices'));
  await server.stop();
  await shows('#connection', 'No answer');
  assert.deepEqual(errors, []);
});

test('it asks for the token, and keeps it for the tab', async (t) => {
  const server = await serve(t, POLICY, '--admin-token', 'open-sesame');
  const { page, shows } = await open(t, server.admin);
  for (const [token, selector, text] of [
    ['wrong', '#sign-in', 'That token is wrong.'],
    ['open-sesame', '#rules', 'login'],
  ]) {
    await page.fill('#token', token);
    await page.keyboard.press('Enter');
    await shows(selector, text);
  }
  await page.reload();
  await shows('#rules', 'login');
});

test('it is accessible and fits, in light and dark and on a phone', async (t) => {
  const server = await serve(t, `${POLICY}  - {name: ${'long'.repeat(15)}, limit: [1000000/minute, 100000000/hour]}`);
  await server.check({ user: 'ann', org: 'acme' }, 8);
  await post(`${server.admin}/v1/override`, { rule: 'api', key: 'bob', limit: '5000/minute', for: '7d' });
  const { page, shows } = await open(t, server.admin);
  await act(page, 'explain', { subject: 'user=ann org=acme' });
  await shows('#result', 'refused');
  await page.evaluate(axe.source);
  const backgrounds = new Set();
  for (const [colorScheme, width] of [
    ['light', 1280],
    ['dark', 1280],
    ['light', 360],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate(() => window.axe.run());
    assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  }
  assert.equal(backgrounds.size, 2);
});

test('another page can neither steer the server nor spend quota', async (t) => {
  const server = await serve(t, POLICY);
  const site = createServer((request, response) => response.setHeader('content-type', 'text/html').end('<p>Hello'));
  await once(site.listen(0, '127.0.0.1'), 'listening');
  t.after(() => site.close().closeAllConnections());

  // The second is of the same site as the server, and differs only in its port.
  for (const host of ['other.test', '127.0.0.1']) {
    const { page } = await open(t, `http://${host}:${site.address().port}`);
    const statuses = [];
    page.on('response', (response) => response.request().method() === 'POST' && statuses.push(response.status()));
    await page.evaluate(
      async ({ main, admin }) => {
        const send = (url, body) => fetch(url, { method: 'POST', mode: 'no-cors', body }).catch(() => {});
        await send(`${admin}/v1/ban`, '{"key": "ann"}');
        await send(`${main}/v1/check`, '{"user": "ann"}');
        const frame = Object.assign(document.createElement('iframe'), { src: admin });
        await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
      },
      { main: server.main, admin: server.admin },
    );
    assert.deepEqual(statuses, [403, 403]);
    assert.equal(await page.frames()[1].locator('#actions').count(), 0);
  }

  // After DNS rebinding, a page has the server's own origin.
  for (const [url, requests] of [
    [server.admin, [['/'], ['/v1/top'], ['/v1/ban', '{"key": "ann"}']]],
    [server.main, [['/v1/check', '{"user": "ann"}']]],
  ]) {
    const { page } = await open(t, `${url.replace('127.0.0.1', 'rebound.test')}/healthz`);
    for (const request of requests) {
      const send = async ([path, body]) => (await fetch(path, { method: body ? 'POST' : 'GET', body })).status;
      assert.equal(await page.evaluate(send, request), 403, request[0]);
    }
  }
  assert.equal((await server.check({ user: 'ann' })).limits[0].remaining, 4);
});
