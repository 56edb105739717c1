// One caller's microseconds for each request. It takes the arguments of bench/src/door.rs.
import { readFileSync } from 'node:fs';
import { Limiter } from 'weirgate';

const [call, policy, file, outcome, warmUp, length, ...ending] = process.argv.slice(2);
const pairs = (words) => words.flatMap((word, index) => (index % 2 ? [] : [[word, words[index + 1]]]));
const settlement = Object.fromEntries(pairs(ending).map(([name, number]) => [name, Number(number)]));
const requests = readFileSync(file, 'utf8').split('\n').map((line) => {
  const words = line.split('\t');
  return words.length === 2 && words[0] === 'user' ? words[1] : Object.fromEntries(pairs(words));
});
const limiter = new Limiter({ policy });
const [waits, mustAdmit] = [call === 'wait', outcome === 'admitted'];
let next = 0;

async function send(count) {
  for (let sent = 0; sent < count; sent++) {
    const request = requests[next++ % requests.length];
    const { allowed, ticket } = await (waits ? limiter.wait(request) : limiter.check(request));
    if (mustAdmit && !allowed) throw new Error('a request was refused');
    if (ticket && !(await limiter.settle(ticket, settlement))) throw new Error('a ticket was not open');
  }
}

async function round(milliseconds) {
  const [started, first] = [performance.now(), next];
  while (performance.now() < started + milliseconds) await send(20);
  return ((performance.now() - started) * 1000) / (next - first);
}

await send(Math.min(requests.length, 1000));
await round(Number(warmUp));
console.log(await round(Number(length)));
