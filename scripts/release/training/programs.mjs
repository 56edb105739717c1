// Starts and stops the programs that the training drives. All of them listen on loopback.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';

/** @import { AddressInfo, Server } from 'node:net' */

/** Ends a program that hangs, and with it the training. */
const PATIENCE = { timeout: 300_000, killSignal: /** @type {const} */ ('SIGKILL') };

/** @param {string} program */
export const isInstalled = (program) => !spawnSync(program, ['--version']).error;

/**
 * Runs a program to its end, and returns what it printed.
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} [env]
 */
export async function run([program, ...args], env) {
  return (await promisify(execFile)(program, args, { ...PATIENCE, env, maxBuffer: Infinity })).stdout;
}

/** @param {Server} server */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return /** @type {AddressInfo} */ (server.address()).port;
}

/**
 * Keeps a server running for as long as `use` takes. A profile is written only on a clean exit, so that is checked.
 * @param {string[]} command
 * @param {NodeJS.ProcessEnv} env
 * @param {string} ready what the server's log says once it listens
 * @param {(log: string) => Promise<void>} use
 */
async function withServer([program, ...args], env, ready, use) {
  const server = spawn(program, args, { ...PATIENCE, env, stdio: ['ignore', 'pipe', 'pipe'] });
  const ended = once(server, 'close');
  let log = '';
  const started = new Promise((resolve) => {
    for (const input of [server.stdout, server.stderr]) {
      createInterface({ input }).on('line', (line) => {
        log += `${line}\n`;
        if (line.includes(ready)) resolve(true);
      });
    }
  });
  if ((await Promise.race([started, ended])) !== true) throw new Error(`${program} did not start:\n${log}`);
  try {
    await use(log);
  } catch (cause) {
    throw new Error(`the work failed. The log of ${program} is:\n${log}`, { cause });
  } finally {
    server.kill();
  }
  const [code] = await ended;
  if (code !== 0 && process.platform !== 'win32') throw new Error(`${program} did not stop cleanly:\n${log}`);
}

/** @param {(url: string) => Promise<void>} use */
export async function withRedis(use) {
  // Redis cannot choose a port itself.
  const placeholder = createServer();
  const port = await listen(placeholder);
  await once(placeholder.close(), 'close');
  const command = ['redis-server', '--bind', '127.0.0.1', '--port', String(port), '--save', ''];
  await withServer(command, process.env, 'Ready to accept', () => use(`redis://127.0.0.1:${port}`));
}

/**
 * @param {string[]} args `serve` or `proxy`, and its flags
 * @param {NodeJS.ProcessEnv} env
 * @param {(port: number) => Promise<void>} use
 */
export async function withWeirgate(args, env, use) {
  const command = ['weirgate', ...args, '--listen', '127.0.0.1:0', '--admin-listen', '127.0.0.1:0'];
  await withServer(command, env, 'Weirgate is ready', async (log) => {
    /** @param {string} name */
    const port = (name) => Number(log.match(`${name} listener on \\S*:(\\d+)`)?.[1]);
    await use(port('main'));
    await (await fetch(`http://127.0.0.1:${port('admin')}/metrics`)).text();
  });
}
