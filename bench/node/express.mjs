// node express.mjs PORT bare|weirgate|express-rate-limit [STANDARD_HEADERS]
import express from 'express';

const [port, limiter, standardHeaders] = process.argv.slice(2);
const app = express();
if (limiter === 'weirgate') {
  const { rateLimit } = await import('../../bindings/node/src/index.mjs');
  app.use(rateLimit({ limit: '1000000/minute', attributes: (req) => ({ user: req.headers['x-user'] }) }));
} else if (limiter === 'express-rate-limit') {
  const { rateLimit } = await import('express-rate-limit');
  app.use(rateLimit({ windowMs: 60_000, limit: 1_000_000, standardHeaders, keyGenerator: (req) => req.headers['x-user'] }));
}
app.get('/', (req, res) => res.send('ok')).listen(Number(port), '127.0.0.1');
