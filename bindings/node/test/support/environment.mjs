import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';

export const scratch = mkdtempSync(join(tmpdir(), 'weirgate-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
process.env.STATE_DIRECTORY = scratch;
process.env.WEIRGATE_LOG = 'off';

export function file(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

export async function until(condition) {
  for (const deadline = Date.now() + 30_000; !(await condition()); await setTimeout(10)) {
    if (Date.now() > deadline) throw new Error(`never true: ${condition}`);
  }
}

/** Runs a program until the test ends, and waits for a line of its output that matches. */
export async function start(t, command, args, ready, options) {
  const child = spawn(command, args, { cwd: scratch, stdio: ['ignore', 'pipe', 'inherit'], ...options });
  t.after(() => child.kill('SIGKILL'));
  for await (const line of createInterface(child.stdout)) if (ready.test(line)) return { child, line };
  throw new Error(`${command} ended before it was ready`);
}

export async function redis(t) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const { child } = await start(t, 'redis-server', ['--bind', '127.0.0.1', '--port', port, '--save', ''], /Ready to accept/);
  return { child, store: `redis://127.0.0.1:${port}` };
}
