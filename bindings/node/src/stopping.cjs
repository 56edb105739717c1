'use strict';
// On Unix, the native part closes its stores when the process exits. SIGTERM ends a process without an exit, and
// Windows stops a library's threads before it tells the library, so both are handled here.
const { isMainThread } = process.getBuiltinModule('node:worker_threads');
const { native } = require('./native.cjs');

let isListening = false;

function closeWhenStopped() {
  if (isListening) return;
  isListening = true;
  if (process.platform === 'win32' && isMainThread) process.once('exit', () => native.closeAll());
  // It goes first and only once, so that other listeners find the process as they would without it.
  process.prependOnceListener('SIGTERM', () => {
    if (process.listenerCount('SIGTERM') > 0) {
      // The application will finish its requests, and may then end by raising the signal again.
      native.leaveAll();
    } else {
      native.closeAll();
      process.kill(process.pid, 'SIGTERM');
    }
  });
}

module.exports = { closeWhenStopped };
