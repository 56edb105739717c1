// What every adapter does, beyond the scenarios that it shares with the other languages.
import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { describe, test } from 'node:test';
import { ADAPTERS, remaining, statuses } from './support/adapters.mjs';
import { redis, until } from './support/environment.mjs';

const ok = () => 'ok';
const ann = () => ({ user: 'ann' });

for (const [name, start] of Object.entries(ADAPTERS)) {
  describe(name, () => {
    test('a failing function or a bad attribute admits nothing', async (t) => {
      for (const attributes of [() => assert.fail(), () => Promise.reject(), () => ({ user: {} })]) {
        let hasRun = false;
        const { url } = await start(t, { attributes }, () => String((hasRun = true)));
        t.mock.method(console, 'error', () => {});
        assert.deepEqual([await statuses(url, '/'), hasRun], [[500], false]);
      }
    });

    test("an account that is not one value is the client's mistake", async (t) => {
      for (const account of [{ $ne: null }, ['ann@example.com'], '\ud800']) {
        let hasRun = false;
        const options = { limit: '5/15m', key: 'account', count: 'failures', attributes: () => ({ account }) };
        const { url } = await start(t, options, () => String((hasRun = true)));
        t.mock.method(console, 'error', () => {});
        assert.deepEqual([await statuses(url, '/'), hasRun], [[400], false]);
      }
    });

    test('a slot is held while the response streams, and freed when it ends or its client leaves', async (t) => {
      const streams = [];
      const { url, controls } = await start(t, { concurrency: 1, attributes: ann }, () => {
        streams.push(new PassThrough());
        streams.at(-1).write('first');
        return streams.at(-1);
      });
      t.mock.method(console, 'error', () => {});
      const isFree = async () => (await remaining(controls, 'ann'))[0] === 1;
      const whole = await fetch(url);
      assert.deepEqual(await statuses(url, '/'), [429]);
      streams[0].end(' and last');
      assert.equal(await whole.text(), 'first and last');
      await until(isFree);

      await (await fetch(url)).body.cancel();
      await until(isFree);
    });

    test('a client that leaves does not free its slot until the handler ends', async (t) => {
      let finish;
      const { url } = await start(t, { concurrency: 1 }, () => (finish ? 'ok' : new Promise((resolve) => (finish = resolve))));
      t.mock.method(console, 'error', () => {});
      const abort = new AbortController();
      const left = assert.rejects(fetch(url, { signal: abort.signal }));
      await until(() => finish);
      abort.abort();
      await left;
      assert.deepEqual(await statuses(url, '/', '/'), [429, 429]);
      finish('too late');
      await until(async () => (await statuses(url, '/'))[0] === 200);
    });

    test('HEAD frees its slot', async (t) => {
      const { url } = await start(t, { concurrency: 1 }, ok);
      assert.deepEqual(await statuses(url, ['/', { method: 'HEAD' }]), [200]);
      await until(async () => (await statuses(url, '/'))[0] === 200);
    });

    test('the sizes of bodies are charged', async (t) => {
      const rules = ['request_bytes', 'response_bytes'].map((cost) => ({ name: cost, limit: '10000/24000h', cost }));
      const { url, controls } = await start(t, { rules, attributes: ann }, async (_, read) => `${await read()}é`);
      for (const body of ['x'.repeat(100), new Blob(['x'.repeat(50)]).stream()]) {
        const response = await fetch(url, { method: 'POST', body, duplex: 'half', headers: { 'content-type': 'text/plain' } });
        assert.match(await response.text(), /^x{50,100}é$/);
      }
      await until(async () => (await remaining(controls, 'ann')).join() === '9850,9846');
      await controls.reset('ann');
    });

    test('the application can inspect, refund, reset, ban and unban a client', async (t) => {
      const { store } = await redis(t);
      const { url, controls } = await start(t, { limit: '2/hour', store, storeTimeout: '30s', attributes: ann }, ok);
      assert.deepEqual(await statuses(url, '/', '/', '/'), [200, 200, 429]);
      assert.equal((await remaining(controls, 'ann'))[0], 0);
      await controls.refund('ann');
      assert.deepEqual(await statuses(url, '/', '/'), [200, 429]);
      await controls.reset('ann');
      await controls.ban('ann');
      assert.deepEqual(await statuses(url, '/'), [403]);
      await controls.unban('ann');
      assert.deepEqual(await statuses(url, '/', '/', '/'), [200, 200, 429]);
    });

    test('a bad option stops start-up and names itself', async (t) => {
      await assert.rejects(start(t, { limt: '5/s' }, ok), /`limt`.*`limit`/);
      await assert.rejects(start(t, { skip: true }, ok), /`skip` must be a function/);
      await assert.rejects(start(t, { store: 'postgres://db' }, ok), /`store`/);
    });
  });
}
