// The package under the test runners and bundlers in ../toolchains.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { scratch, start } from './support/environment.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));
// Inside toolchains/, a project finds the tools as if they were its own dependencies.
const projects = mkdtempSync(join(root, 'toolchains', 'project-'));
after(() => rmSync(projects, { recursive: true }));
const env = { ...process.env, NEXT_TELEMETRY_DISABLED: '1' };
const tool = (name) => join(root, 'toolchains/node_modules/.bin', name);

/** Writes a project with the package installed, and returns a function that runs a command in it. */
function project(name, files) {
  const cwd = join(projects, name);
  for (const part of ['package.json', 'src', 'prebuilds']) cpSync(join(root, part), join(cwd, 'node_modules/weirgate', part), { recursive: true });
  for (const [path, text] of Object.entries({ 'package.json': JSON.stringify({ name }), ...files })) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  return Object.assign((command, ...args) => promisify(execFile)(command, args, { cwd, env }), { cwd });
}

const SUITE = `test('a limit is fresh, and refills', async () => {
  const limiter = new Limiter({ limit: '1/year' });
  const allowed = async () => (await limiter.check('ann')).allowed;
  expect([await allowed(), await allowed()]).toEqual([true, false]);
  advanceClock(367 * 86_400_000);
  expect([await allowed(), await allowed()]).toEqual([true, false]);
  const middleware = rateLimit({ limit: '1/year' });
  const req = { headers: {}, socket: { remoteAddress: '192.0.2.1' } };
  await new Promise((next) => middleware(req, { getHeader() {}, setHeader() {} }, next));
  expect(req.rateLimit.allowed).toBe(true);
});`;

test('Jest passes twice, with two files in one process', async () => {
  const source = `const { advanceClock, Limiter, rateLimit } = require('weirgate');\n${SUITE}`;
  const run = project('jest', { 'a.test.js': source, 'b.test.js': source });
  for (const mode of ['--runInBand', '--maxWorkers=2']) {
    assert.match((await run(tool('jest'), mode, `--cacheDirectory=${scratch}/jest`)).stderr, /Tests: +2 passed/);
  }
});

test('Vitest passes twice, in processes and in threads', async () => {
  const source = `import { advanceClock, Limiter, rateLimit } from 'weirgate';\n${SUITE}`;
  const run = project('vitest', { 'a.test.mjs': source, 'b.test.mjs': source });
  for (const pool of ['forks', 'threads']) {
    assert.match((await run(tool('vitest'), 'run', '--globals', '--no-color', `--pool=${pool}`)).stdout, /Tests +2 passed/);
  }
});

test('an esbuild bundle runs, and says what to do if it is deployed without the package', async () => {
  const source = "import { Limiter } from 'weirgate'; new Limiter({ limit: '9/year' }).check().then((it) => console.log(it.used));";
  const run = project('esbuild', { 'main.js': source });
  for (const [index, [format, file]] of [['cjs', 'dist/main.cjs'], ['esm', 'dist/main.mjs']].entries()) {
    await run(tool('esbuild'), 'main.js', '--bundle', '--minify', '--platform=node', `--format=${format}`, `--outfile=${file}`);
    assert.equal((await run('node', file)).stdout, `${index + 1}\n`);
  }
  renameSync(join(run.cwd, 'node_modules'), join(run.cwd, 'gone'));
  await assert.rejects(run('node', 'dist/main.cjs'), /bundled without its native library.*--external:weirgate/);
});

test('a Next.js route limits after `next build`', async (t) => {
  const route = `import { Limiter } from 'weirgate';
    const limiter = new Limiter({ limit: '1/year' });
    export const POST = async () => new Response(null, { status: (await limiter.check('ann')).status });`;
  const config = `module.exports = { turbopack: { root: ${JSON.stringify(join(root, 'toolchains'))} } };`;
  const run = project('next', { 'app/api/route.js': route, 'next.config.js': config });
  await run(tool('next'), 'build');
  const { line } = await start(t, tool('next'), ['start', '-H', '127.0.0.1', '-p', '0'], /Local:/, { cwd: run.cwd, env });
  const send = async () => (await fetch(`${line.match(/http:\/\/[\d.:]+/)}/api`, { method: 'POST' })).status;
  assert.deepEqual([await send(), await send()], [200, 429]);
});
