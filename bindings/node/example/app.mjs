// node app.mjs, then: curl -i localhost:3000/search
import express from 'express';
import { rateLimit } from 'weirgate';

const app = express();
app.use(rateLimit({ limit: '100/minute' }));

app.get('/search', (req, res) => res.json({ remaining: req.rateLimit.remaining }));

// Only failed attempts count.
app.post('/login', rateLimit({ limit: '5/15m', key: 'ip', count: 'failures' }), (req, res) => res.sendStatus(401));

const server = app.listen(process.env.PORT ?? 3000, '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${server.address().port}`);
});
