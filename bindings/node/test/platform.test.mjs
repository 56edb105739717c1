import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { findBuild, platformName } from '../src/platform.cjs';
import { scratch } from './support/environment.mjs';

const maps = (...files) => files.map((file) => `7f3a1c000000-7f3a1c014000 r--p 00000000 fe:00 1835    ${file}\n`).join('');

test('the build is chosen by the C library that is loaded', () => {
  for (const [expected, ...files] of [
    ['linux-x64', '/usr/lib/x86_64-linux-gnu/libc.so.6'],
    ['linux-x64', '/usr/lib64/libc-2.17.so'],
    ['linux-x64', '/home/musl/bin/node', '/usr/lib/libc.so.6 (deleted)'],
    ['linux-x64'],
    ['linux-x64-musl', '/lib/ld-musl-x86_64.so.1'],
    ['linux-x64-musl', '/lib/libgcompat.so.0', '/lib/ld-musl-x86_64.so.1'],
    ['linux-x64-musl', '/usr/lib/x86_64-linux-musl/libc.so'],
    ['linux-x64-musl', '/usr/lib/libc.so (deleted)'],
  ]) {
    assert.equal(platformName({ platform: 'linux', arch: 'x64' }, maps(...files)), expected, String(files));
  }
  assert.equal(platformName({ platform: 'darwin', arch: 'arm64' }, ''), 'darwin-arm64');
});

test('a build for another C library is not taken, and the error lists those that there are', () => {
  const folder = join(scratch, 'prebuilds');
  assert.throws(() => findBuild(folder, 'linux-x64'), /no build for linux-x64\. Make one/);
  mkdirSync(folder);
  for (const name of ['darwin-arm64.node', 'linux-x64.node']) writeFileSync(join(folder, name), '');
  assert.equal(findBuild(folder, 'linux-x64'), join(folder, 'linux-x64.node'));
  assert.throws(() => findBuild(folder, 'linux-x64-musl'), /no build for linux-x64-musl, only for darwin-arm64, linux-x64\./);
});
