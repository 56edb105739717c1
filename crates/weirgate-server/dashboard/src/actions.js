// The form of admin actions.

import { banned, explained, inspected, sentence } from './answers.js';
import { call } from './api.js';
import { lasting } from './clients.js';
import { element, find, show, showChoices } from './dom.js';
import { choice } from './traffic.js';

/** @import {Policy} from './types.js' */

/**
 * @typedef {object} Action
 * @property {string} title
 * @property {string} hint
 * @property {('rule' | 'limit' | 'for')[]} takes
 * @property {(answer: any, nowMs: number) => Node[]} tell
 */

const CLIENT = 'A user, an address, a pseudonym, or attributes such as org=acme.';
const NOT_DURABLE = ' The server counts in memory, so this lasts only until it restarts.';

/** @type {Record<string, Action>} */
const ACTIONS = {
  inspect: { title: 'Inspect', hint: CLIENT, takes: ['rule'], tell: inspected },
  explain: {
    title: 'Explain',
    hint: 'Attributes such as user=ann method=POST path=/login. Nothing is charged.',
    takes: [],
    tell: explained,
  },
  lookup: {
    title: 'Look up',
    hint: 'Gives the pseudonym of a user, an address, or attributes such as org=acme.',
    takes: [],
    tell: ({ clients }) => [sentence('Known as ', element('span', 'client', clients.join(', ')), '.')],
  },
  reset: {
    title: 'Reset',
    hint: `${CLIENT} Forgets what it has used.`,
    takes: ['rule'],
    tell: (/** @type {{reset: {rule: string, client: string | null}[]}} */ { reset }) =>
      reset.map(({ rule, client }) => sentence(`Reset ${client ?? 'everyone'} under ${rule}.`)),
  },
  ban: {
    title: 'Ban',
    hint: 'A user, an address or a pseudonym. Its requests get 403 on every node.',
    takes: ['for'],
    tell: ({ ban, durable }, nowMs) => [sentence(banned(ban, nowMs), durable ? '' : NOT_DURABLE)],
  },
  unban: {
    title: 'Unban',
    hint: 'A user, an address or a pseudonym.',
    takes: [],
    tell: ({ lifted: [ban] }) => [sentence(ban ? `${ban.client} is no longer banned.` : 'That client had no ban.')],
  },
  override: {
    title: 'Override',
    hint: `${CLIENT} It gets this limit on every node.`,
    takes: ['rule', 'limit', 'for'],
    tell: ({ override: { client, limit, rule, expires_ms: expiresMs }, durable }, nowMs) => [
      sentence(`${client} has ${limit} under ${rule} ${lasting(expiresMs, nowMs)}.`, durable ? '' : NOT_DURABLE),
    ],
  },
  'clear-override': {
    title: 'Clear override',
    hint: CLIENT,
    takes: ['rule'],
    tell: ({ cleared }) => [
      sentence(cleared ? `${cleared.client} no longer has ${cleared.limit}.` : 'That client had no override there.'),
    ],
  },
};

const action = find('#action', HTMLSelectElement);
const subject = find('#subject', HTMLInputElement);
const fields = {
  rule: find('#rule', HTMLSelectElement),
  limit: find('#limit', HTMLInputElement),
  for: find('#duration', HTMLInputElement),
};

/**
 * Reads `name=value` pairs. A value runs to the next pair, so it may hold spaces.
 * @param {string} text
 */
function attributesIn(text) {
  const pairs = text.split(/\s+(?=[\w.-]+=[^=\s])/).map((pair) => /^([\w.-]+)=(=*[^=].*)$/s.exec(pair));
  return pairs.every((pair) => pair !== null) ? Object.fromEntries(pairs.map(([, name, value]) => [name, value])) : null;
}

function formBody() {
  const text = subject.value.trim();
  if (action.value === 'explain') {
    const attributes = text ? attributesIn(text) : {};
    if (!attributes) throw new Error('write each attribute as name=value, such as user=ann');
    return attributes;
  }
  const given = ACTIONS[action.value].takes.map((name) => [name, fields[name].value.trim()]);
  return { key: attributesIn(text) ?? text, ...Object.fromEntries(given.filter(([, value]) => value)) };
}

function arrangeForm() {
  const { title, hint, takes } = ACTIONS[action.value];
  const isRequest = action.value === 'explain';
  for (const [name, field] of Object.entries(fields)) {
    field.disabled = !takes.some((taken) => taken === name);
    field.closest('label')?.toggleAttribute('hidden', field.disabled);
  }
  fields.rule.required = action.value.endsWith('override');
  if (fields.rule.length > 0) show(fields.rule.options[0], fields.rule.required ? 'Choose one' : 'All rules');
  subject.required = !isRequest && !['inspect', 'reset'].includes(action.value);
  show(find('#subject-label'), isRequest ? 'Request' : 'Client');
  show(find('#hint'), hint);
  show(find('#submit'), title);
}

/** @param {Policy} policy */
export function offerRules(policy) {
  showChoices(fields.rule, [['', 'All rules'], ...policy.rules.map((rule) => choice(rule.name))]);
  arrangeForm();
}

/**
 * @param {() => Promise<void>} refresh Brings the rest of the page up to date.
 * @param {() => number} now The server's time.
 */
export function startActions(refresh, now) {
  const result = find('#result');
  let latest = 0;
  async function submit() {
    const [name, number] = [action.value, ++latest];
    try {
      const answer = await call(name, formBody());
      await refresh();
      if (number === latest) result.replaceChildren(...ACTIONS[name].tell(answer, now()));
    } catch (error) {
      const cause = error instanceof Error ? error.message : error;
      if (number === latest) result.replaceChildren(element('p', 'bad', `${ACTIONS[name].title} failed: ${cause}`));
    }
    result.scrollIntoView({ block: 'nearest' });
  }

  showChoices(action, Object.entries(ACTIONS).map(([name, { title }]) => [name, title]));
  arrangeForm();
  action.addEventListener('change', arrangeForm);
  find('#actions').addEventListener('submit', (event) => {
    event.preventDefault();
    void submit();
  });
  find('main').addEventListener('click', ({ target }) => {
    if (!(target instanceof HTMLButtonElement && target.dataset.action)) return;
    action.value = target.dataset.action;
    subject.value = target.dataset.client ?? '';
    fields.rule.value = target.dataset.rule ?? '';
    arrangeForm();
    action.focus();
    void submit();
  });
}
