import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import express from 'express';
import { chromium } from 'playwright-core';
import { serve } from './support/serve.mjs';

const folder = (path) => fileURLToPath(new URL(path, import.meta.url));

test('in Chromium', async (t) => {
  const site = express()
    .get('/', (req, res) => res.send('<!doctype html><title>fetch</title>'))
    .use(express.static(folder('..')), express.static(folder('../../../crates/weirgate-client/tests')));
  const executablePath = process.env.CHROMIUM ?? execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-quic'] });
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
});
