// What the application has stored when the benchmark begins. It is the same on every run, apart from the dates.
const { createHash } = require('node:crypto');
const { seeded } = require('../../support/random');
const { users, uuid } = require('../datasets');
const { drive } = require('../measure');
const { DAY_SECONDS } = require('./app');

const DAY = DAY_SECONDS * 1000;
const PAGE_BYTES = 10_000;

const secret = (name, bytes) => createHash('sha512').update(name).digest().toString('base64url', 0, bytes);

/** Makes sentences from real English words. */
function writer(random) {
  const labels = require('emojibase-data/en/compact.json').slice(26);
  const words = [...new Set(labels.flatMap(({ tags = [] }) => tags).filter((word) => /^[a-z]+$/.test(word)))];
  // Early words are the likelier, as some words are in a real text.
  return (count) => Array.from({ length: count }, () => words[random(random(words.length) + 1)]).join(' ');
}

/** Gives `{ sessions, products, pages }`. The sessions are `[id, object]`, and the others are the cached strings. */
function makeData(sessionCount) {
  const random = seeded(19);
  const pick = (choices) => choices[random(choices.length)];
  const words = writer(random);
  const now = Date.now();
  const productCount = Math.ceil(sessionCount / 5);

  const anonymous = () => ({});
  const member = () => ({ passport: { user: random(1_000_000) }, locale: pick(['en-US', 'en-GB', 'de-DE', 'fr-FR']) });
  const shopper = () => ({
    ...member(),
    cart: Array.from({ length: 1 + random(5) }, () => ({ product: random(productCount), quantity: 1 + random(3) })),
  });
  const signingIn = (i) => ({
    oauth: { state: secret(`state ${i}`, 16), verifier: secret(`verifier ${i}`, 32) },
    returnTo: `/products/${random(productCount)}`,
    flash: { info: ['Please sign in to continue.'] },
  });
  const shapes = [anonymous, anonymous, anonymous, member, member, member, member, shopper, shopper, signingIn];

  function session(_, i) {
    const expires = new Date(now + DAY / 2 + random(DAY / 2));
    const cookie = { originalMaxAge: DAY, expires, httpOnly: true, path: '/', sameSite: 'lax' };
    return [secret(`id ${i}`, 24), { cookie, csrfSecret: secret(`csrf ${i}`, 18), ...pick(shapes)(i) }];
  }

  const product = (_, id) =>
    JSON.stringify({
      id,
      sku: uuid(id),
      name: words(3),
      description: words(33),
      price: { amount: 99 + 100 * random(300), currency: pick(['USD', 'EUR', 'GBP']) },
      stock: random(500),
      rating: (10 + random(41)) / 10,
      tags: words(4).split(' '),
      image: `/images/products/${id}.webp`,
      updatedAt: new Date(now - random(30 * DAY)),
    });

  function page() {
    let html = `<!doctype html><html lang="en"><head><title>${words(4)}</title></head><body>\n`;
    while (html.length < PAGE_BYTES)
      html += `<article class="card"><h2><a href="/products/${random(productCount)}">${words(3)}</a></h2><p>${words(25)}</p></article>\n`;
    return `${html}</body></html>`;
  }

  return {
    sessions: Array.from({ length: sessionCount }, session),
    products: Array.from({ length: productCount }, product),
    pages: Array.from({ length: Math.ceil(sessionCount / 250) }, page),
  };
}

/** Adds `users`, a map from the id of each user who is signed in to the fields of that user's hash. */
function withUsers(data) {
  const ids = data.sessions.flatMap(([, { passport }]) => passport?.user ?? []);
  const { entry } = users(ids.length);
  return { ...data, users: new Map(ids.map((id) => [id, JSON.parse(entry(id)[1])])) };
}

/** Stores the data as ordinary keys. Each string has a TTL. */
async function storeData(redis, { sessions, products, pages, users = [] }) {
  const sets = [
    ...sessions.map(([id, session]) => [`sess:${id}`, JSON.stringify(session), 'PXAT', +session.cookie.expires]),
    ...products.map((product, id) => [`cache:product:${id}`, product, 'EX', 3600]),
    ...pages.map((page, id) => [`cache:page:${id}`, page, 'EX', 3600]),
  ];
  await drive(sets.length, 256, (i) => redis.set(...sets[i]));
  const hashes = [...users];
  await drive(hashes.length, 256, (i) => redis.hset(`user:${hashes[i][0]}`, hashes[i][1]));
}

module.exports = { makeData, secret, storeData, withUsers };
