// node cluster.mjs PORT: four workers with default settings, which listen once all are ready.
import cluster from 'node:cluster';
import { once } from 'node:events';
import express from 'express';
import { rateLimit } from 'weirgate';

if (cluster.isPrimary) {
  const workers = Array.from({ length: 4 }, () => cluster.fork());
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  for (const worker of workers) worker.send('listen');
} else {
  const app = express().use(rateLimit({ limit: '100/24h' }), (req, res) => res.send('ok'));
  process.once('message', () => app.listen(Number(process.argv[2]), '127.0.0.1')).send('ready');
}
