// node nest.mjs PORT bare|weirgate|peer [like|default [STORE]]
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { weirgateOptions } from './options.mjs';

const [port, limiter, headers, store] = process.argv.slice(2);

class Root {
  get() {
    return 'ok';
  }
}
Get()(Root.prototype, 'get', Object.getOwnPropertyDescriptor(Root.prototype, 'get'));
Controller()(Root);

let [imports, guards] = [[], []];
if (limiter === 'weirgate') {
  const { RateLimitGuard, RateLimitModule } = await import('weirgate/nest');
  [imports, guards] = [[RateLimitModule.forRoot(weirgateOptions(headers, store))], [RateLimitGuard]];
} else if (limiter === 'peer') {
  const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler');
  const throttler = { ttl: 60_000, limit: 1_000_000, getTracker: (request) => request.headers['x-user'] };
  [imports, guards] = [[ThrottlerModule.forRoot([throttler])], [ThrottlerGuard]];
}

class App {}
Module({ imports, controllers: [Root], providers: guards.map((useClass) => ({ provide: APP_GUARD, useClass })) })(App);
await (await NestFactory.create(App, { logger: ['error'] })).listen(Number(port), '127.0.0.1');
