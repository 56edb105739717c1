// Builds the native part with cargo and copies it into prebuilds/. Any arguments replace cargo's default ones.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, renameSync } from 'node:fs';
import { platformName } from '../src/platform.cjs';

const platform = platformName();
// A shared library cannot hold a C library of its own.
if (platform.endsWith('-musl')) process.env.RUSTFLAGS = `${process.env.RUSTFLAGS ?? ''} -Ctarget-feature=-crt-static`;

const given = process.argv.slice(2);
const selection = given.length ? given : ['--release', '--package', 'weirgate-node'];
const output = execFileSync('cargo', ['build', '--message-format=json-render-diagnostics', ...selection], {
  cwd: new URL('../native', import.meta.url),
  encoding: 'utf8',
  maxBuffer: Infinity,
  stdio: ['ignore', 'pipe', 'inherit'],
});
const messages = output.trim().split('\n').map((line) => JSON.parse(line));
const [library] = messages.find(({ target, filenames }) => filenames && target.name === 'weirgate_node').filenames;

const folder = new URL('../prebuilds/', import.meta.url);
mkdirSync(folder, { recursive: true });
// Writing over a library crashes any process that has it loaded; renaming does not.
copyFileSync(library, new URL('next', folder));
renameSync(new URL('next', folder), new URL(`${platform}.node`, folder));
