import { writeFileSync } from 'node:fs';
import express from 'express';
import { Limiter, rateLimit } from 'weirgate';

const { env } = process;
const limit = (size) => ({
  limit: `${size}/3650d`,
  ...(env.STORE && { store: env.STORE }),
  ...(env[`NAME_${size}`] && { name: env[`NAME_${size}`] }),
});

if (env.REQUESTS) {
  const [limiter, tickets] = [new Limiter({ policy: env.POLICY, store: env.POLICY_STORE }), []];
  for (const line of env.REQUESTS.split('\n')) {
    tickets.push((await limiter.check(Object.fromEntries(line.split(' ').map((pair) => pair.split('='))))).ticket);
  }
  writeFileSync(env.TICKETS, tickets.join(' '));
}

const plain = new Limiter(limit(3));
express()
  .use(rateLimit(limit(9)))
  .get('/route', rateLimit(limit(1)))
  .get('/plain', async (req, res) => res.sendStatus((await plain.check(req.ip)).allowed ? 200 : 429))
  .use((req, res) => res.end())
  .listen(env.PORT, '127.0.0.1');
