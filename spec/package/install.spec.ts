import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { nodeForKeyv6 } from '../support/binaries';
import { useDeployment } from '../support/harness';
import { ROOT } from '../support/setup';

jest.setTimeout(600_000);

const servers = useDeployment();
const folder = mkdtempSync(join(tmpdir(), 'packhash-package-'));
const clone = join(folder, 'clone');
afterAll(() => rmSync(folder, { recursive: true }));

const run = (...args) => runOn(process.execPath, ...args);

/** Runs a program with this Node first on the PATH. */
async function runOn(node, cwd, program, ...args) {
  const PATH = [dirname(node), process.env.PATH].join(delimiter);
  const env = { ...process.env, PATH, REDIS_URL: servers.target.url, npm_config_prefer_offline: 'true' };
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

let tarball;

beforeAll(async () => {
  const files = await run(ROOT, 'git', 'ls-files', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\n')) cpSync(join(ROOT, file), join(clone, file));
  await run(clone, 'git', 'init');
  await run(clone, 'git', 'add', '.');
  await run(clone, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Snapshot');
  await run(clone, 'npm', 'run', 'setup');
  tarball = join(folder, (await run(clone, 'npm', 'pack', '--pack-destination', folder)).split('\n').at(-1));
});

function newApp(name) {
  const app = join(folder, name);
  mkdirSync(app);
  writeFileSync(join(app, 'package.json'), '{}');
  return app;
}

const TSC = [require.resolve('typescript/bin/tsc'), '--strict', '--noEmit', '--types', 'node', '--target', 'es2022'];

const USE = `const redis = new Redis(process.env.REDIS_URL);
redis.packSet('n', 'a', fnv1a('a')).then(() => redis.packGet('n', 'a')).then(console.log).then(() => redis.quit());`;

const PROGRAMS = {
  'common.cjs': `const Redis = require('ioredis'); const { fnv1a } = require('ioredis-packhash');
${USE}
if (Object.keys(require.cache).some((file) => /commander|cli-progress|keyv/.test(file.split('node_modules/')[1]?.split('/')[0]) || file.includes('dist/proxy'))) throw new Error('loaded');`,
  'module.mjs': `import Redis from 'ioredis'; import { fnv1a } from 'ioredis-packhash'; import { KeyvPackhash } from 'ioredis-packhash/keyv';
import { PackRateLimitStore } from 'ioredis-packhash/rate-limit';
${USE}`,
  'proxy.mjs': `import Redis from 'ioredis'; import { serve } from 'ioredis-packhash/proxy';
const proxy = await serve({ url: process.env.REDIS_URL, routes: { packed: { match: 'k:*', start: 'packed' } } });
const client = new Redis(proxy.url);
await client.set('k:a', 3826002220);
console.log(await client.get('k:a'));
await client.quit();
await proxy.close();`,
};

test.each([
  ['a tarball', 5],
  ['a git URL', 6],
])('installed from %s beside ioredis %i, it works from CommonJS, ESM and TypeScript', async (source, major) => {
  const app = newApp(`app${major}`);
  const location = source === 'a tarball' ? tarball : `git+file://${clone}`;
  await run(app, 'npm', 'install', location, `ioredis@${major}`, 'keyv@5', '@types/node@20');
  expect(existsSync(join(app, 'node_modules/express-session'))).toBe(false);
  const installed = (name) => readFileSync(join(app, 'node_modules/ioredis-packhash', name), 'utf8');
  const newestEntry = /^## (.*)/m.exec(installed('CHANGELOG.md'))[1];
  expect(newestEntry).toBe(JSON.parse(installed('package.json')).version);

  for (const [name, program] of Object.entries(PROGRAMS)) {
    writeFileSync(join(app, name), program);
    expect(await run(app, process.execPath, name)).toBe('3826002220');
  }
  expect(await run(app, 'npx', '--no-install', 'packhash', 'get', 'n', 'a')).toBe('3826002220');

  for (const name of ['typed.cts', 'typed.mts'])
    writeFileSync(join(app, name), readFileSync(join(__dirname, 'typed.ts')));
  expect(await run(app, process.execPath, ...TSC, '--module', 'nodenext', 'typed.cts', 'typed.mts')).toBe('');
  expect(await run(app, process.execPath, ...TSC, '--module', 'preserve', 'typed.mts')).toBe('');
});

/** Valid as JavaScript and as TypeScript. */
const STORES = `import { promisify } from 'node:util';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import { Redis } from 'ioredis';
import { KeyvPackhash } from 'ioredis-packhash/keyv';
import { PackRateLimitStore } from 'ioredis-packhash/rate-limit';
import { PackSessionStore } from 'ioredis-packhash/session';
import { Keyv } from 'keyv';
const redis = new Redis(String(process.env.REDIS_URL));
const [sessions, hits] = [new PackSessionStore(redis, { ttl: 60 }), new PackRateLimitStore(redis)];
session({ store: sessions, secret: 'test', resave: false, saveUninitialized: false });
rateLimit({ store: hits });
await promisify(sessions.set.bind(sessions))('id', { cookie: { originalMaxAge: null } });
await hits.increment('client');
await new Keyv(new KeyvPackhash(redis), { namespace: 'pages' }).set('home', 1);
const counts = ['express-session', 'rate-limit', 'packhash:pages'].map((name) => redis.packCount(name));
console.log((await Promise.all(counts)).join());
await redis.quit();`;

test('installed into a project with Keyv 6 and the express middleware, each store runs and compiles', async () => {
  const [app, node] = [newApp('stores'), nodeForKeyv6()];
  const packages = ['ioredis@6', 'keyv@6', 'express@5', 'express-session@1', 'express-rate-limit@8'];
  await runOn(node, app, 'npm', 'install', ...packages, '@types/express-session@1', '@types/node@22');
  await runOn(node, app, 'npm', 'install', tarball);
  for (const name of ['stores.mjs', 'stores.mts']) writeFileSync(join(app, name), STORES);
  expect(await run(app, node, 'stores.mjs')).toBe('1,1,1');
  expect(await run(app, node, ...TSC, '--module', 'nodenext', 'stores.mts')).toBe('');
});

test('no version of a framework in the project makes the install fail', async () => {
  const app = newApp('old');
  await run(app, 'npm', 'install', 'ioredis@5', 'keyv@4', 'express-session@1.15', 'express-rate-limit@5');
  await run(app, 'npm', 'install', tarball);
  writeFileSync(join(app, 'common.cjs'), PROGRAMS['common.cjs']);
  expect(await run(app, process.execPath, 'common.cjs')).toBe('3826002220');
});
