// An ordinary Express application with sessions, a cache and tokens. Only the routes have anything to do with packing.
const { randomBytes } = require('node:crypto');
const { RedisStore } = require('connect-redis');
const express = require('express');
const session = require('express-session');

const SECRET = 'a secret for the benchmark';
const DAY_SECONDS = 86_400;

/** The arguments of `packRoute`. */
const ROUTES = [
  ['packed:sess', 'sess:*'],
  ['packed:cache', 'cache:*'],
  ['packed:token', 'token:*'],
];
const USER_ROUTE = ['packed:user', 'user:*', { types: ['string', 'hash'] }];

/** What every response says of the session, so that the visitor can tell that it was found and is up to date. */
const describe = ({ csrfSecret, views = 0 }) => `${csrfSecret} ${views}`;

/** Loads the user's hash for each request that is signed in, as Passport's `deserializeUser` would. */
function addUsers(app, redis) {
  app.use(async (req, res, next) => {
    const { passport } = req.session;
    if (passport) res.set('X-User', (await redis.hgetall(`user:${passport.user}`)).createdAt);
    next();
  });
  app.post('/users/:id', async (req, res) => res.json(await redis.hincrby(`user:${req.params.id}`, 'logins', 1)));
  app.get('/users/:id', async (req, res) => res.json(await redis.hgetall(`user:${req.params.id}`)));
}

function createApp(redis, hasUsers) {
  const app = express();
  app.use(
    session({
      store: new RedisStore({ client: redis }),
      secret: SECRET,
      resave: false,
      saveUninitialized: false,
      cookie: { maxAge: DAY_SECONDS * 1000, sameSite: 'lax' },
    }),
  );
  app.use((req, res, next) => {
    res.set('X-Session', describe(req.session));
    next();
  });

  if (hasUsers) addUsers(app, redis);

  app.get('/me', (req, res) => res.json({ user: req.session.passport?.user }));

  app.get('/products/:id', async (req, res) => res.json(JSON.parse(await redis.get(`cache:product:${req.params.id}`))));

  app.get('/pages/:id', async (req, res) => res.type('html').send(await redis.get(`cache:page:${req.params.id}`)));

  app.post('/views/:id', (req, res) => {
    req.session.views = (req.session.views ?? 0) + 1;
    req.session.lastViewed = { product: Number(req.params.id), at: new Date() };
    res.json({ views: req.session.views });
  });

  app.post('/login/:user', async (req, res) => {
    const user = Number(req.params.user);
    const token = randomBytes(24).toString('base64url');
    const key = `token:${token}`;
    const grant = JSON.stringify({ user, scope: 'read write', issuedAt: Date.now() });
    const steps = await redis.multi().set(key, grant).expire(key, DAY_SECONDS).sadd(`tokens-of:${user}`, token).exec();
    for (const [error] of steps) if (error) throw error;
    res.json({ token });
  });

  app.get('/tokens/:token', async (req, res) => res.json(JSON.parse(await redis.get(`token:${req.params.token}`))));

  return app;
}

module.exports = { DAY_SECONDS, ROUTES, SECRET, USER_ROUTE, createApp, describe };
