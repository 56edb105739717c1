'use strict';
// The native part closes its stores when the process exits. SIGTERM ends a process without an exit, so it is handled here.
const { native } = require('./native.cjs');

let isListening = false;

function closeOnSigterm() {
  if (isListening) return;
  isListening = true;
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

module.exports = { closeOnSigterm };
