// node express.mjs PORT bare|weirgate|peer [like|default [STORE]]
import express from 'express';

const [port, limiter, headers, store] = process.argv.slice(2);
const app = express();
if (limiter === 'weirgate') {
  const { rateLimit } = await import('weirgate');
  app.use(rateLimit({ limit: '1000000/minute', store, attributes: (req) => ({ user: req.headers['x-user'] }) }));
} else if (limiter === 'peer') {
  const standardHeaders = headers === 'like' ? 'draft-8' : undefined;
  const { rateLimit } = await import('express-rate-limit');
  app.use(rateLimit({ windowMs: 60_000, limit: 1_000_000, standardHeaders, keyGenerator: (req) => req.headers['x-user'] }));
}
app.get('/', (req, res) => res.send('ok')).listen(Number(port), '127.0.0.1');
