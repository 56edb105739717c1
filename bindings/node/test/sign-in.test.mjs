import assert from 'node:assert/strict';
import { test } from 'node:test';
import express from 'express';
import session from 'express-session';
import { Passport } from 'passport';
import { Strategy } from 'passport-local';
import { rateLimit } from 'weirgate';
import './support/environment.mjs';
import { serve } from './support/serve.mjs';

const passport = new Passport();
passport.use(new Strategy((name, password, done) => done(null, password === 'secret' && { id: name })));
passport.serializeUser((user, done) => done(null, user.id));
passport.deserializeUser((id, done) => done(null, { id }));

const sessions = () => [session({ secret: 'test', resave: false, saveUninitialized: false }), passport.session()];
const redirecting = passport.authenticate('local', { successRedirect: '/', failureRedirect: '/login' });
const withCallback = (answer) => (req, res, next) => passport.authenticate('local', (_, user) => answer(user, req, res))(req, res, next);
const logIn = (fail) => withCallback((user, req, res) => (user ? req.logIn(user, () => res.redirect('/')) : fail(res)));

const HANDLERS = {
  failureRedirect: redirecting,
  'a callback that redirects': logIn((res) => res.redirect('/login')),
  'a callback that shows the page again': logIn((res) => res.send('<p>Wrong password')),
  'a callback that answers JSON': logIn((res) => res.json({ ok: false })),
};

/** Returns a function that posts forms with one browser's cookie, and gives their statuses as R (refused) or dots. */
async function browser(t, app) {
  const url = await serve(t, app);
  let cookie = '';
  return async (...forms) => {
    let outcomes = '';
    for (const form of forms) {
      const body = new URLSearchParams(form);
      const response = await fetch(`${url}/login`, { method: 'POST', body, headers: { cookie }, redirect: 'manual' });
      await response.text();
      assert.notEqual(response.status, 500);
      cookie = response.headers.get('set-cookie')?.split(';')[0] ?? cookie;
      outcomes += response.status === 429 ? 'R' : '.';
    }
    return outcomes;
  };
}

const [right, wrong] = ['secret', 'wrong'].map((password) => ({ username: 'ann', password }));
const limiter = (options) => rateLimit({ limit: '2/hour', key: 'ip', count: 'failures', ...options });

for (const [name, handler] of Object.entries(HANDLERS)) {
  test(`with ${name}, only wrong passwords count, even from someone who is signed in`, async (t) => {
    const form = express.urlencoded();
    for (const app of [
      express().use(form, sessions()).post('/login', limiter(), handler),
      express().use(limiter(), form, sessions()).post('/login', handler),
    ]) {
      assert.equal(await (await browser(t, app))(right, right, right, wrong, wrong, wrong, right), '.....RR');
    }
  });

  test(`with ${name}, a form with no password clears no failures`, async (t) => {
    const app = express().use(express.urlencoded(), sessions()).post('/login', limiter({ clearOnSuccess: true }), handler);
    assert.match(await (await browser(t, app))(wrong, { username: 'ann' }, wrong, wrong), /R$/);
  });
}

test('a good password that is answered with a token does not count', async (t) => {
  const issue = withCallback((user, req, res) => res.status(user ? 200 : 401).json({}));
  const app = express().use(express.urlencoded(), passport.initialize()).post('/login', limiter(), issue);
  assert.equal(await (await browser(t, app))(right, right, right, wrong, wrong, wrong), '.....R');
});

test('a sign-up that signs no one in is still a success', async (t) => {
  const signUp = (req, res) => res.redirect('/check-your-mail');
  const app = express().use(express.urlencoded(), sessions()).post('/login', limiter({ count: 'successes' }), signUp);
  assert.equal(await (await browser(t, app))(right, right, right), '..R');
});

test('`requestWasSuccessful` wins over Passport', async (t) => {
  const app = express().use(express.urlencoded(), sessions());
  app.post('/login', limiter({ requestWasSuccessful: () => true }), redirecting);
  assert.equal(await (await browser(t, app))(wrong, wrong, wrong), '...');
});
