// Asks the server for news, and keeps the page in step.

import { offerRules, startActions } from './actions.js';
import { Problem, call, hasToken, signIn } from './api.js';
import { showOrders, showTop } from './clients.js';
import { find, show } from './dom.js';
import { showHealth } from './health.js';
import { History } from './history.js';
import { charted, showChart, showTraffic } from './traffic.js';

/** @import {Policy, Status} from './types.js' */

const REFRESH_MS = 2000;

const [main, signInForm, pause] = [find('main'), find('#sign-in'), find('#pause')];
const history = new History();
let paused = false;
let nowMs = 0;
/** @type {{edition: string, policy: Policy} | undefined} */
let loaded;

/**
 * @param {string} text
 * @param {'good' | 'bad' | 'muted'} tone
 */
function showConnection(text, tone) {
  show(find('#connection'), text);
  find('#connection').className = `badge ${tone}`;
  main.classList.toggle('stale', tone === 'bad');
}

async function update() {
  /** @type {Status} */
  const status = await call('status');
  const edition = `${status.started_ms} ${status.reloads.succeeded}`;
  const [policy, points, top, { bans }, { overrides }] = await Promise.all([
    loaded?.edition === edition ? loaded.policy : call('policy'),
    call(`history?after=${history.latest}`),
    call('top'),
    call('bans'),
    call('overrides'),
  ]);
  loaded = { edition, policy };
  nowMs = status.now_ms;
  history.extend(points);
  showHealth(status);
  showTraffic(history, policy, status);
  showTop(top);
  showOrders(bans, overrides, nowMs);
  offerRules(policy);
}

async function refresh() {
  try {
    await update();
    [main.hidden, signInForm.hidden] = [false, true];
    showConnection(paused ? 'Paused' : 'Live', paused ? 'muted' : 'good');
  } catch (error) {
    if (!(error instanceof Problem && error.status === 401)) return showConnection('No answer', 'bad');
    [main.hidden, signInForm.hidden] = [true, false];
    show(find('#sign-in-problem'), hasToken() ? 'That token is wrong.' : '');
    showConnection('Signed out', 'muted');
    find('#token').focus();
  }
}

async function keepFresh() {
  if (!paused && !document.hidden && signInForm.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

signInForm.addEventListener('submit', (event) => {
  event.preventDefault();
  const token = find('#token', HTMLInputElement);
  signIn(token.value);
  token.value = '';
  void refresh();
});
pause.addEventListener('click', () => {
  paused = !paused;
  show(pause, paused ? 'Resume' : 'Pause');
  void refresh();
});
charted.addEventListener('change', () => showChart(history));
startActions(refresh, () => nowMs);
void keepFresh();
