// Reads the code in the manual, today's and release 0.1.0's, and runs it as a module of a project that has the package.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { scratch } from './environment.mjs';

const PACKAGE = fileURLToPath(new URL('../..', import.meta.url));
const ROOT = join(PACKAGE, '../..');
const [project, released] = [join(scratch, 'project'), join(scratch, '0.1.0')];
for (const folder of [project, released, join(scratch, 'node_modules')]) mkdirSync(folder);
symlinkSync(PACKAGE, join(scratch, 'node_modules/weirgate'));
symlinkSync(join(PACKAGE, 'node_modules'), join(project, 'node_modules'));

function blocksIn(root, prefix) {
  const pages = readdirSync(join(root, 'docs')).filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`);
  return ['README.md', ...pages].flatMap((page) => {
    const markdown = readFileSync(join(root, page), 'utf8');
    return [...markdown.matchAll(/^ *```(js|ts)\b(?!.*\bfragment\b).*\n([^]*?)^ *```$/gm)].map(({ 1: language, 2: text, index }) => (
      { place: `${prefix}${page}:${markdown.slice(0, index).split('\n').length}`, language, text }
    ));
  });
}

/** Every JavaScript and TypeScript block whose fence does not say `fragment`. */
export function blocks() {
  execFileSync(join(ROOT, 'scripts/released-files'), [released]);
  return [...blocksIn(ROOT, ''), ...blocksIn(released, '0.1.0:')];
}

/** Runs a block's code, in which `names` are global until the test ends, and returns its exports. */
export async function load(t, { place, language }, code, names) {
  const path = join(project, place.replace(/\W/g, '-'));
  writeFileSync(`${path}.m${language}`, code);
  if (language === 'ts') {
    const options = ['--strict', '--module', 'nodenext', '--types', 'node', '--experimentalDecorators', '--skipLibCheck'];
    execFileSync(join(PACKAGE, 'node_modules/.bin/tsc'), [...options, `${path}.mts`], { cwd: project, stdio: 'inherit' });
  }
  Object.assign(globalThis, names);
  t.after(() => Object.keys(names).forEach((name) => delete globalThis[name]));
  return import(pathToFileURL(`${path}.mjs`));
}
