// The lists of clients. Their buttons name what they act on, and actions.js answers them.

import { element, find, showRows } from './dom.js';
import { duration, exact } from './format.js';

/** @import {Ban, Override, Top, TopClient} from './types.js' */

const TOP_ROWS = 10;
const MOST_ORDERS = 100;

/**
 * @param {string} className
 * @param {string} text
 * @param {{action: string, client: string, rule?: string}} request
 */
function actionButton(className, text, request) {
  const button = element('button', `link ${className}`, text);
  Object.assign(button.dataset, request);
  return button;
}

/** @param {string} client */
const clientButton = (client) => actionButton('client', client, { action: 'inspect', client });

/** @param {TopClient} row */
function topRow({ client, rule, outcome, count }) {
  const reason = ['allowed', 'refused', 'blocked', 'banned'].includes(outcome) ? rule : `${rule} (${outcome})`;
  return { key: `${client} ${rule} ${outcome}`, cells: [[clientButton(client)], [reason], [exact(count)]] };
}

/** @param {Top} top */
export function showTop(top) {
  showRows(find('#by-refusals'), top.by_refusals.slice(0, TOP_ROWS).map(topRow), 'No client has been refused lately.');
  showRows(find('#by-use'), top.by_use.slice(0, TOP_ROWS).map(topRow), 'No client has been admitted lately.');
}

/**
 * @param {number | null} expiresMs
 * @param {number} nowMs
 */
export function lasting(expiresMs, nowMs) {
  return expiresMs === null ? 'for good' : `for ${duration(Math.max(0, expiresMs - nowMs))}`;
}

/**
 * @param {Ban[]} bans
 * @param {Override[]} overrides
 * @param {number} nowMs
 */
export function showOrders(bans, overrides, nowMs) {
  const row = (/** @type {Ban} */ order, /** @type {string} */ terms, /** @type {HTMLElement} */ undo) => {
    undo.ariaLabel = `${undo.textContent} ${order.client}`;
    const cells = [[clientButton(order.client)], [terms], [lasting(order.expires_ms, nowMs)], [undo]];
    return { key: `${order.client} ${terms}`, cells };
  };
  const rows = [
    ...overrides.slice(0, MOST_ORDERS).map((order) => {
      const undo = actionButton('', 'Clear', { action: 'clear-override', client: order.client, rule: order.rule });
      return row(order, `${order.rule}: ${order.limit}`, undo);
    }),
    ...bans
      .slice(0, MOST_ORDERS)
      .map((order) => row(order, 'banned', actionButton('', 'Unban', { action: 'unban', client: order.client }))),
  ];
  showRows(find('#orders'), rows, 'There are no bans or overrides.');
}
