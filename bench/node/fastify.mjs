// node fastify.mjs PORT bare|weirgate|peer [like|default [STORE]]
import Fastify from 'fastify';
import { weirgateOptions } from './options.mjs';

const [port, limiter, headers, store] = process.argv.slice(2);
const app = Fastify();
if (limiter === 'weirgate') {
  await app.register(import('weirgate/fastify'), weirgateOptions(headers, store));
} else if (limiter === 'peer') {
  await app.register(import('@fastify/rate-limit'), { timeWindow: 60_000, max: 1_000_000, cache: 20_000, keyGenerator: (request) => request.headers['x-user'] });
}
await app.get('/', (request, reply) => void reply.send('ok')).listen({ port: Number(port), host: '127.0.0.1' });
