// The requests that the application gets. Every response is checked, because a miss is quicker than the work.
const { deepStrictEqual, strictEqual } = require('node:assert');
const { createHmac } = require('node:crypto');
const { setTimeout: sleep } = require('node:timers/promises');
const { Pool } = require('undici');
const { seeded } = require('../../support/random');
const { drive } = require('../measure');
const { SECRET, describe } = require('./app');

const CONNECTIONS = 32;

/** How many of the latest changed sessions, tokens and users are read back at the end. */
const READ_BACK = 300;

function cookieFor(id) {
  const signature = createHmac('sha256', SECRET).update(id).digest('base64').replace(/=+$/, '');
  return `connect.sid=${encodeURIComponent(`s:${id}.${signature}`)}`;
}

/** The owners of the sessions in `data`. They make the same requests in the same order at any `origin`. */
function visitorsOf(origin, { sessions, products, pages, users }) {
  const pool = new Pool(origin, { connections: CONNECTIONS, keepAliveTimeout: 600_000 });
  const random = seeded(32);
  const visitors = sessions.map(([id, session]) => ({ cookie: cookieFor(id), session: { ...session } }));
  const [changed, grants] = [[], []];
  const userIds = [...(users?.keys() ?? [])];
  const logins = new Map();

  async function request({ cookie, session }, method, path) {
    const { statusCode, headers, body } = await pool.request({ method, path, headers: { cookie } });
    const text = await body.text();
    strictEqual(statusCode, 200, `${method} ${path} gave ${statusCode}`);
    strictEqual(headers['x-session'], describe(session), `${method} ${path} did not find its session as it was left`);
    if (users) strictEqual(headers['x-user'], users.get(session.passport?.user)?.createdAt, 'The user is wrong');
    return text;
  }

  const readSession = async (visitor) =>
    strictEqual(JSON.parse(await request(visitor, 'GET', '/me')).user, visitor.session.passport?.user);

  const readCached = (folder, values) => async (visitor) => {
    const id = random(values.length);
    strictEqual(await request(visitor, 'GET', `/${folder}/${id}`), values[id]);
  };

  async function changeSession(visitor) {
    await request(visitor, 'POST', `/views/${random(products.length)}`);
    visitor.session.views = (visitor.session.views ?? 0) + 1;
    changed.push(visitor);
  }

  async function logIn(visitor) {
    const user = random(1_000_000);
    grants.push({ visitor, user, token: JSON.parse(await request(visitor, 'POST', `/login/${user}`)).token });
  }

  async function changeUser(visitor) {
    const id = userIds[random(userIds.length)];
    logins.set(id, (logins.get(id) ?? Number(users.get(id).logins)) + 1);
    await request(visitor, 'POST', `/users/${id}`);
  }

  /** How many of 60 requests are of each kind. */
  const mix = [
    [20, readCached('products', products)],
    [6, changeSession],
    [3, readCached('pages', pages)],
    [1, logIn],
    [3, users ? changeUser : readSession],
    [27, readSession],
  ].flatMap(([share, kind]) => Array(share).fill(kind));

  // The visitors take turns, so no two requests race for one session.
  let turn = 0;
  const visit = () => mix[random(mix.length)](visitors[turn++ % visitors.length]);

  return {
    /** Makes `count` requests: evenly at `rate` a second, or with no rate as fast as they are answered. */
    send(count, rate = Infinity) {
      const start = performance.now();
      return drive(count, CONNECTIONS, async (i) => {
        const wait = start + (i * 1000) / rate - performance.now();
        if (wait > 0) await sleep(wait);
        await visit();
      });
    },
    async checkWrites() {
      for (const visitor of changed.slice(-READ_BACK)) await readSession(visitor);
      for (const { visitor, user, token } of grants.slice(-READ_BACK))
        strictEqual(JSON.parse(await request(visitor, 'GET', `/tokens/${token}`))?.user, user, 'A token was lost');
      for (const [id, count] of [...logins].slice(-READ_BACK)) {
        const user = JSON.parse(await request(visitors[0], 'GET', `/users/${id}`));
        deepStrictEqual(user, { ...users.get(id), logins: `${count}` });
      }
    },
    close: () => pool.destroy(),
  };
}

module.exports = { visitorsOf };
