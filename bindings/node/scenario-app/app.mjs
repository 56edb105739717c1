// The routes that bindings/scenarios/README.md asks for.
import cluster from 'node:cluster';
import { urlencoded } from 'express';
import session from 'express-session';
import passport from 'passport';
import { Strategy } from 'passport-local';
import { rateLimit } from 'weirgate';

const { PORT, WORKERS, POLICY, STORE, QUOTA, EXTRA, EXPRESS = 'express' } = process.env;

async function serve() {
  const { default: express } = await import(EXPRESS);
  const attributes = (req) => ({ user: req.get('x-user'), tier: req.get('x-tier'), cost: req.get('x-cost') });
  const limited = (options) => rateLimit({ attributes, ...options });
  const handled = (res) => res.set('X-Handled', String(process.pid));
  const ok = (req, res) => handled(res).end();
  let [held, release] = [0];
  const released = new Promise((resolve) => (release = resolve));

  passport.use(new Strategy((name, password, done) => done(null, name === 'ann' && password === 'secret' && { id: name })));
  passport.serializeUser((user, done) => done(null, user.id));
  const sessions = session({ secret: 'scenarios', resave: false, saveUninitialized: false });
  const signIn = passport.authenticate('local', { successRedirect: '/', failureRedirect: '/login' });
  const quotas = [EXTRA, QUOTA].filter(Boolean).map((limit) => limited({ limit }));

  express()
    .use(rateLimit({ policy: POLICY, store: STORE, attributes, skip: (req) => 'x-skip' in req.headers }))
    .all('/p/:name', async (req, res) => {
      if (req.query.tokens) await req.rateLimit.settle({ tokens: Number(req.query.tokens) });
      const { degraded = false, remaining = null } = req.rateLimit ?? {};
      handled(res).status(Number(req.query.status ?? 200)).json({ degraded, remaining });
    })
    .get('/hold', async (req, res) => {
      held++;
      await released;
      ok(req, res);
    })
    .get('/held', (req, res) => handled(res).json(held))
    .get('/release', (req, res) => release(ok(req, res)))
    .get('/throw', () => {
      throw new Error('as asked');
    })
    .get('/inline/a', limited({ limit: '2/minute' }), ok)
    .get('/inline/b', limited({ limit: '2/minute' }), ok)
    .get('/named/a', limited({ limit: '2/minute', name: 'pair' }), ok)
    .get('/named/b', limited({ limit: '2/minute', name: 'pair' }), ok)
    .get('/stacked', limited({ limit: '10/minute', name: 'route' }), ok)
    .get('/hundred', limited({ limit: '100/24h', name: 'hundred' }), ok)
    .get('/quota', ...quotas, ok)
    .post('/login', urlencoded({ extended: false }), sessions, signIn)
    .listen(Number(PORT), '127.0.0.1');
}

if (cluster.isPrimary && WORKERS > 1) for (let count = 0; count < WORKERS; count++) cluster.fork();
else await serve();
