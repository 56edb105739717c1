// node express.mjs PORT bare|tuned|weirgate|express-rate-limit [STORE]
import express from 'express';

const [port, limiter, store] = process.argv.slice(2);
const app = express();
if (limiter === 'weirgate') {
  const { rateLimit } = await import('../../bindings/node/src/index.mjs');
  app.use(rateLimit({ limit: '1000000/minute', store, attributes: (req) => ({ user: req.headers['x-user'] }) }));
} else if (limiter === 'tuned') {
  const { speedUpAccess } = await import('../../bindings/node/src/express-request.cjs');
  app.use((req, res, next) => {
    speedUpAccess(req, res);
    setImmediate(next);
  });
} else if (limiter === 'express-rate-limit') {
  const { rateLimit } = await import('express-rate-limit');
  app.use(rateLimit({ windowMs: 60_000, limit: 1_000_000, keyGenerator: (req) => req.headers['x-user'] }));
}
app.get('/', (req, res) => res.send('ok')).listen(Number(port), '127.0.0.1');
