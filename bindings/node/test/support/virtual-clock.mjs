/** A clock that jumps to its next timer whenever nothing else can run. Works in Node and in browsers. */
export function virtualClock(unixStart = 0) {
  let now = 0;
  const timers = new Set();
  const yieldToTasks = globalThis.setImmediate ?? ((resolve) => globalThis.scheduler.postTask(resolve));
  return {
    now: () => now,
    unixTime: () => unixStart + now,
    sleep: (ms, signal) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const timer = { at: now + Math.ceil(ms), resolve };
        timers.add(timer);
        signal?.addEventListener('abort', () => timers.delete(timer) && reject(signal.reason));
      }),
    async run(promise) {
      let done = false;
      const finish = () => (done = true);
      promise.then(finish, finish);
      for (await new Promise(yieldToTasks); !done; await new Promise(yieldToTasks)) {
        let next;
        for (const timer of timers) if (!next || timer.at < next.at) next = timer;
        if (!timers.delete(next)) continue;
        now = Math.max(now, next.at);
        next.resolve();
      }
      return promise;
    },
  };
}
