import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import express from 'express';
import { chromium } from 'playwright-core';
import { rateLimit } from 'weirgate';
import { serve } from './support/serve.mjs';

const folder = (path) => fileURLToPath(new URL(path, import.meta.url));

test('in Chromium', async (t) => {
  const site = express()
    .get('/', (req, res) => res.send('<!doctype html><title>fetch</title>'))
    .use(express.static(folder('..')), express.static(folder('../../../crates/weirgate-client/tests')));
  const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-quic', '--disable-background-networking'] });
  t.after(() => browser.close());
  const page = await browser.newPage({ timezoneId: 'Asia/Tokyo' });
  await page.goto(await serve(t, site));

  await t.test('the shared cases pass', async () => {
    const passed = await page.evaluate(async () => {
      const { runCase } = await import('/test/support/fetch-cases.mjs');
      const { cases, unix_ms: unixMs } = await (await fetch('/cases.json')).json();
      for (const each of cases) await runCase(each, unixMs);
      return cases.length;
    });
    assert.ok(passed > 50);
  });

  await t.test("a page on another origin obeys the middleware's refusal", async (t) => {
    const statuses = [];
    const cors = (req, res, next) => {
      res.set('Access-Control-Allow-Origin', '*').on('finish', () => statuses.push(res.statusCode));
      next();
    };
    const limiter = rateLimit({ limit: '1/s', store: 'memory' });
    const api = await serve(t, express().use(cors, limiter, (req, res) => res.end()));
    await page.evaluate(async (api) => {
      const { createFetch } = await import('/src/fetch/index.mjs');
      // Were Retry-After hidden from the page, the one retry would come at once and be refused.
      const retrying = createFetch({ pace: false, retries: 1, baseDelayMs: 1 });
      await Promise.all([retrying(`${api}/a`), retrying(`${api}/b`)]);
    }, api);
    assert.equal(statuses.filter((status) => status === 200).length, 2);
  });
});
