'use strict';
// Which of the package's native libraries fits this process. In a bundle, only `process` has Node's own modules.
const { existsSync, readdirSync, readFileSync } = process.getBuiltinModule('node:fs');
const { basename, join } = process.getBuiltinModule('node:path');

/** The files that this process has mapped, on Linux. Without them, its C library is taken to be the usual glibc. */
function mappedFiles() {
  try {
    return readFileSync('/proc/self/maps', 'utf8');
  } catch {
    return '';
  }
}

/**
 * The name of a platform's build, such as `linux-x64` or `linux-x64-musl`. The C library that counts is the one that
 * is loaded, since a machine may have both.
 * @param {{ platform: string, arch: string }} system
 */
function platformName({ platform, arch } = process, mapped = mappedFiles()) {
  // musl's file is ld-musl-x86_64.so.1 or libc.so, and glibc's is libc.so.6 or libc-2.17.so.
  return `${platform}-${arch}${/\/(ld-musl-|libc\.so\s)/.test(mapped) ? '-musl' : ''}`;
}

/** @param {string} folder where the package keeps its native libraries */
function findBuild(folder, platform = platformName()) {
  const file = join(folder, `${platform}.node`);
  if (existsSync(file)) return file;
  const others = existsSync(folder) ? readdirSync(folder).map((name) => basename(name, '.node')) : [];
  throw new Error(
    `This weirgate package has no build for ${platform}${others.length ? `, only for ${others.join(', ')}` : ''}. ` +
      'Make one on this platform with `npm run build` in bindings/node.',
  );
}

module.exports = { findBuild, platformName };
