import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { BINARY, inRepository, LISTENERS, run, scratch, serve, until } from './support.js';

const monitoring = (name) => inRepository(`deploy/monitoring/${name}`);

test('promtool accepts the metrics and the alerts, which use no other metrics', async (t) => {
  const server = await serve(t, 'rules: [{name: api, limit: 5/hour}]');
  await server.check({ user: 'ann' }, 6);
  const metrics = await (await fetch(`${server.admin}/metrics`)).text();
  execFileSync('promtool', ['check', 'metrics'], { input: metrics });
  execFileSync('promtool', ['check', 'rules', monitoring('alerts.yaml')]);
  execFileSync('promtool', ['test', 'rules', monitoring('alerts.test.yaml')]);

  const served = new Set(metrics.match(/^weirgate_\w+/gm));
  const alerted = readFileSync(monitoring('alerts.yaml'), 'utf8').match(/weirgate_\w+/g);
  assert.deepEqual(alerted.filter((name) => !served.has(name)), []);
  const manual = readFileSync(inRepository('docs/metrics.md'), 'utf8');
  assert.deepEqual(metrics.match(/(?<=^# TYPE )\w+/gm).filter((name) => !manual.includes(`\`${name}\``)), []);
});

test('every Grafana panel gets numbers from a real Prometheus', async (t) => {
  const folder = scratch(t);
  const upstream = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  await once(upstream, 'listening');
  t.after(() => upstream.close());
  const options = ['--upstream', `http://127.0.0.1:${upstream.address().port}`, '--limit', '2/s', '--store', `file:${folder}/store`];
  const proxy = await run(t, BINARY, ['proxy', ...options, ...LISTENERS], /Weirgate is ready/);
  const [main, admin] = ['main', 'admin'].map((name) => proxy.log.match(`${name} listener on (\\S+)`)[1]);
  const job = { job_name: 'weirgate', scrape_interval: '1s', static_configs: [{ targets: [admin] }] };
  writeFileSync(join(folder, 'prometheus.yaml'), JSON.stringify({ scrape_configs: [job] }));
  const flags = [`--config.file=${folder}/prometheus.yaml`, `--storage.tsdb.path=${folder}/data`, '--web.listen-address=127.0.0.1:0'];
  const { log } = await run(t, 'prometheus', flags, /Listening on.*address=\S+\s/);
  const api = `http://${log.match(/Listening on.*address=(\S+)/)[1]}/api/v1`;

  const { panels } = JSON.parse(readFileSync(monitoring('grafana.json'), 'utf8'));
  const expressions = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
  assert.ok(expressions.length > 10);
  for (const expression of expressions) {
    const query = expression.replaceAll('$__rate_interval', '1m').replaceAll(/\$job|\$rule/g, '.+');
    await until(query, async () => {
      await (await fetch(`http://${main}/`)).text();
      const response = await fetch(`${api}/query?${new URLSearchParams({ query })}`);
      // It answers 503 while it starts.
      return response.ok && (await response.json()).data.result.some(({ value: [, number] }) => number !== 'NaN');
    });
  }
});
