/** Like for like, Weirgate sends only the three headers that @fastify/rate-limit and @nestjs/throttler do. */
export function weirgateOptions(headers, store) {
  const forms = headers === 'like' ? { forms: ['x-ratelimit-delta'], expose: false } : undefined;
  return { limit: '1000000/minute', headers: forms, store, attributes: (request) => ({ user: request.headers['x-user'] }) };
}
